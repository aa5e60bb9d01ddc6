"""The first 1,900 windows of a new process, against sagemaker-tensorflow. Every job starts so.

Each run has a process of its own, which has only imported TensorFlow. `benchmarks.windows` shows
that these sides deliver the same windows.
"""

from collections import defaultdict

from benchmarks import frames
from benchmarks.compare import Ratio, Report
from benchmarks.fifos import Reader, served
from benchmarks.footage import BATCH

REPEAT, ROUNDS = 48, 3
SIDES = {
    "shared frames": {"side": "our_windows", "shared": True},
    "dense": {"side": "our_windows", "shared": False},
    "peer": {"side": "expert_windows", "batch": BATCH},
}


def main():
    rates, seconds = defaultdict(list), defaultdict(list)
    for _ in range(ROUNDS):
        for name, arguments in SIDES.items():
            with (
                served(frames.stream(), repeat=REPEAT) as root,
                Reader(peer=name == "peer") as reader,
            ):
                found = reader.call("first_windows", root=root, **arguments)
            rates[name].append(found["rate"])
            seconds[name].append(found["seconds"])
    with Report("cold") as report:
        report.record(
            "The first 1,900 windows into tf.data, from the first request",
            rates,
            unit="windows/s",
            ratios=[
                Ratio("shared frames", "peer", at_least=8),
                Ratio("dense", "peer", at_least=4.5),
            ],
        )
        report.record(
            "The same, with importing the reader, building its pipeline and closing it",
            seconds,
            unit="s",
            ratios=[Ratio("peer", "shared frames"), Ratio("peer", "dense")],
        )


if __name__ == "__main__":
    main()
