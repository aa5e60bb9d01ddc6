"""The serial share of a frame's CPU time, and the ceiling that it projects for more cores.

The calls that are known to release the GIL are timed. All other CPU time counts as holding it,
which overstates the serial share. The projection assumes that cores are as fast as these, and
leaves out the cost of more threads contending for the GIL and for memory.
"""

import multiprocessing
import os
import time
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from unittest.mock import patch

import imagecodecs
import numpy as np

import pipemode as pm
from benchmarks import frames
from benchmarks.compare import Report
from benchmarks.fifos import served
from pipemode import native
from pipemode.stream import stacking

REPEAT = 50
ROUNDS = 3
BATCH = 32


def costs(root, shared):
    """CPU milliseconds for each frame, in each of `ROUNDS` epochs, by where they go."""
    windows = pm.Channel("train", frames.FIELDS, root=root).window(16, last=["label"])
    batches = windows.batch(BATCH, share_frames=shared)
    spent = defaultdict(list)

    def timed(part, function):
        def call(*arguments, **keywords):
            start = time.thread_time()
            try:
                return function(*arguments, **keywords)
            finally:
                spent[part].append(time.thread_time() - start)

        return call

    runs = defaultdict(list)
    with ExitStack() as patches:
        for owner, name, part in [
            (native.core, "join_png_data", "decoding, parallel"),
            (imagecodecs, "deflate_decode", "decoding, parallel"),
            (native.core, "unfilter", "decoding, parallel"),
            (np, "concatenate", "copying into batches"),
            (os, "splice", "reading the pipe"),
            (os, "readv", "reading the pipe"),
        ]:
            patches.enter_context(patch.object(owner, name, timed(part, getattr(owner, name))))
        for _ in range(ROUNDS):
            spent.clear()
            start = time.process_time()
            for _ in batches:
                pass
            parts = {part: sum(times) for part, times in spent.items()}
            parts["under the GIL"] = time.process_time() - start - sum(parts.values())
            for part, seconds in parts.items():
                runs[part].append(1000 * seconds / (REPEAT * frames.COUNT))
    return dict(runs)


def ceiling(cost, cores, shared):
    """Windows a second, by the tightest of four limits: cores, GIL, pipe and copying."""
    batch_bytes = 512 * 512 * (BATCH + 15 if shared else BATCH * 16)
    copying = cost["copying into batches"] / stacking.copy_threads(batch_bytes, cores)
    # The writer's copy into the FIFO is not measured here, and costs about twice the reader's.
    pipe = 2 * cost["reading the pipe"]
    return 1000 / max(sum(cost.values()) / cores, cost["under the GIL"], pipe, copying)


def main():
    with Report("scaling") as report:
        for name, shared in {"shared frames": True, "dense": False}.items():
            # In a process of its own, so that the writer's time is left out.
            with (
                served(frames.stream(), repeat=REPEAT, epochs=ROUNDS) as root,
                ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process,
            ):
                runs = process.submit(costs, root, shared).result()
            cost = report.record(f"CPU time for each frame, {name}", runs, unit="ms")
            share = 100 * cost["under the GIL"] / sum(cost.values())
            report.figure(f"Serial share, {name}", share, "%")
            for cores in (16, 64):
                title = f"Projected ceiling at {cores} cores (not measured), {name}"
                report.figure(title, ceiling(cost, cores, shared), "windows/s")


if __name__ == "__main__":
    main()
