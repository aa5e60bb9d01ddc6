"""Peak memory against the stream's length, and what a window costs in the shuffle buffer."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pipemode as pm
from benchmarks import frames
from benchmarks.compare import Ratio, Report
from benchmarks.fifos import served

REPEAT = 30
FRAME_MB = 512 * 512 / 1e6


def windows(root, size, run):
    stream = pm.Channel("train", frames.FIELDS, root=root).window(16, last=["label"])
    return stream.shuffle(size, 0, run).batch(8, share_frames=True)


def records(root):
    folders = [root / "pipe_state", root / "input/data", root / "input/config"]
    return pm.PipeModeDataset("train", "RecordIO", *folders).batch(32)


def drain(reader, *arguments):
    for _ in reader(*arguments):
        pass
    # Not ru_maxrss, which starts from the parent's.
    status = Path("/proc/self/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


def peak(repeat, reader, *arguments):
    """The largest resident size, in MB, of a fresh process that reads one epoch."""
    with (
        served(frames.stream(), repeat=repeat) as root,
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process,
    ):
        return process.submit(drain, reader, root, *arguments).result()


def main():
    short, long = (f"{repeat * frames.COUNT:,} frames" for repeat in (REPEAT, 10 * REPEAT))
    readers = {"128 shuffled windows": (windows, 128, 1), "PipeModeDataset": (records,)}
    with Report("memory") as report:
        for name, reader in readers.items():
            runs = {short: [peak(REPEAT, *reader)], long: [peak(10 * REPEAT, *reader)]}
            ratios = [Ratio(long, short, at_most=1.1)]
            report.record(f"Peak memory, {name}", runs, unit="MB", ratios=ratios)
        for run in (1, 8):
            small, large = (peak(4 * REPEAT, windows, size, run) for size in (64, 576))
            cost = (large - small) / 512 / FRAME_MB
            title = f"Memory for each window of 16 in the shuffle buffer, runs of {run}"
            report.figure(title, cost, "frames")


if __name__ == "__main__":
    main()
