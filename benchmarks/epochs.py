"""The gap between one epoch's last element and the next one's first, when the pipe exists."""

import time
from itertools import pairwise

import pipemode as pm
from benchmarks import frames
from benchmarks.compare import Report
from benchmarks.fifos import served

EPOCHS = 21
WARM_EPOCHS = 4


def channel(root):
    return pm.Channel("train", frames.FIELDS, root=root)


def drop_in(root):
    folders = [root / "pipe_state", root / "input/data", root / "input/config"]
    return pm.PipeModeDataset("train", "RecordIO", *folders)


READERS = {
    "Channel": channel,
    "Channel.to_tf": lambda root: channel(root).to_tf("image-ref", "label"),
    "PipeModeDataset": drop_in,
}


def gaps(reader):
    """In milliseconds. For a `Channel` they include decoding the first frames."""
    with served(frames.stream(), epochs=WARM_EPOCHS + EPOCHS + 1) as root:
        dataset = reader(root)
        epochs = [[time.perf_counter() for _ in dataset] for _ in range(WARM_EPOCHS + EPOCHS + 1)]
    return [1000 * (new[0] - old[-1]) for old, new in pairwise(epochs[WARM_EPOCHS:])]


def main():
    with Report("epochs") as report:
        runs = {name: gaps(reader) for name, reader in READERS.items()}
        for name, median in report.record("Gap between epochs", runs, unit="ms").items():
            report.figure(f"Median gap, {name}", median, "ms", at_most=20)


if __name__ == "__main__":
    main()
