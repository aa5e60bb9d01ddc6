"""Undecoded records: `PipeModeDataset` against sagemaker-tensorflow, and framing against a FIFO."""

import random
import zlib
from functools import partial

from benchmarks.compare import Ratio, Report, rate
from benchmarks.fifos import PIPE_BYTES, TUNED_MALLOC, Reader, served
from pipemode.channels import layout
from pipemode.channels.numbering import Numbering
from pipemode.channels.pipes import Pipe
from pipemode.framing import recordio, tfrecord
from pipemode.framing.records import RecordReader
from pipemode.stream.position import Meter

FORMATS = {"RecordIO": recordio.encode, "TFRecord": tfrecord.encode}
BLOCK_BYTES = 8_000_000
ROUNDS = 15
"""Where the scheduler puts a run's threads can halve its rate."""
# Mean record size: its name, records a batch, blocks a run, and the target.
SIZES = {100: ("100 B", 1024, 2, 2), 4_000: ("4 kB", 256, 20, 1), 150_000: ("150 kB", 32, 160, 1)}
LARGE_CASES = {
    "an epoch of 320 MB": {"repeat": 40},
    "the same, and the writer leaves the pipe at 64 kB": {"repeat": 40, "enlarge": False},
}


def payloads(size):
    """Random bytes, in sizes that vary by a tenth around `size`, as real records' do."""
    draw = random.Random(size)
    sizes = (draw.randint(size - size // 10, size + size // 10) for _ in range(BLOCK_BYTES // size))
    return [draw.randbytes(size) for size in sizes]


def through_tensorflow(reader, data, repeat, enlarge=True, **arguments):
    with served(data, repeat=repeat, enlarge=enlarge) as root:
        return reader.call("records", root=root, **arguments)


def datasets(report, readers):
    for size, (name, batch, repeat, target) in SIZES.items():
        records = payloads(size)
        for record_format, encode in FORMATS.items():
            data = b"".join(map(encode, records))
            read = partial(through_tensorflow, data=data, record_format=record_format, batch=batch)
            for side, reader in readers.items():
                if read(reader, repeat=1, check=True) != zlib.crc32(b"\n".join(records)):
                    raise SystemExit(f"{side} did not deliver the {name} {record_format} records")
            timed = partial(read, repeat=repeat)
            sides = {side: partial(timed, reader) for side, reader in readers.items()}
            # `batch` directly on the dataset is a fast path, so the other case is shown too.
            sides["ours, singly"] = partial(timed, readers["ours"], singly=True)
            report.compare(
                f"PipeModeDataset, {record_format}, {name}",
                sides,
                unit="records/s",
                ratios=[
                    Ratio("ours", "peer", at_least=target),
                    Ratio("ours, singly", "peer"),
                    Ratio("ours", "peer, tuned malloc"),
                ],
                rounds=ROUNDS,
            )
            for case, changes in LARGE_CASES.items() if size == max(SIZES) else ():
                report.compare(
                    f"PipeModeDataset, {record_format}, {name}, {case}",
                    {side: partial(sides[side], **changes) for side in ("ours", "peer")},
                    unit="records/s",
                    ratios=[Ratio("ours", "peer")],
                    rounds=ROUNDS,
                )


def bare_fifo(root):
    """The least that a reader can do: large reads into one buffer, and nothing kept."""
    buffer, total = bytearray(PIPE_BYTES), 0
    with (root / "input/data/train_0").open("rb", buffering=0) as pipe:
        while size := pipe.readinto(buffer):
            total += size
    return total


def framed(root):
    numbering = Numbering("train", layout.state_dir(root), layout.config_file(root))
    pipe = Pipe("train", layout.data_dir(root), numbering, 60, Meter())
    return sum(len(record) for group in RecordReader(pipe.chunks()) for record in group)


def megabytes_a_second(read, data):
    with served(data, repeat=100) as root:
        return rate(partial(read, root)) / 1e6


def framing(report):
    records = payloads(150_000)
    streams = {name: b"".join(map(encode, records)) for name, encode in FORMATS.items()}
    sides = {name: partial(megabytes_a_second, framed, data) for name, data in streams.items()}
    report.compare(
        "Records without TensorFlow, 150 kB",
        {**sides, "bare FIFO": partial(megabytes_a_second, bare_fifo, streams["RecordIO"])},
        unit="MB/s",
        ratios=[Ratio(name, "bare FIFO", at_least=0.8) for name in FORMATS],
        rounds=7,
    )


def main():
    with Report("records") as report:
        framing(report)
        with (
            Reader() as ours,
            Reader(peer=True) as peer,
            Reader(peer=True, env=TUNED_MALLOC) as tuned,
        ):
            readers = {"ours": ours, "peer": peer, "peer, tuned malloc": tuned}
            datasets(report, readers)


if __name__ == "__main__":
    main()
