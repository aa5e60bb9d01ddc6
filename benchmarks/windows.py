"""Windows of 16 frames from a FIFO into `tf.data`, against sagemaker-tensorflow and the decoder."""

import multiprocessing
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from benchmarks import frames
from benchmarks.compare import Ratio, Report
from benchmarks.delivery import require_same
from benchmarks.fifos import TUNED_MALLOC, Reader, served
from benchmarks.footage import BATCH
from pipemode.fields.base import Origin
from pipemode.stream.threads import worker_count

REPEATS = {"our_windows": 60, "expert_windows": 15}
"""Each run takes a few seconds, so that starting and stopping weigh alike on both sides."""


def through(reader, function, repeat=None, **arguments):
    with served(frames.stream(), repeat=repeat or REPEATS[function]) as root:
        return reader.call(function, root=root, **arguments)


def decode_for(seconds):
    image, pngs = frames.FIELDS["image-ref"], frames.pngs()
    start, count = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - start) < seconds:
        count += len([image.decode(png, Origin()).shape for png in pngs])
    return count / elapsed


def main():
    cores = worker_count()
    with (
        Report("windows") as report,
        tempfile.NamedTemporaryFile(suffix=".npz") as file,
        Reader() as ours,
        Reader(peer=True) as peer,
        Reader(peer=True, env=TUNED_MALLOC) as tuned,
        ProcessPoolExecutor(cores, multiprocessing.get_context("spawn")) as pool,
    ):
        sides = {
            "shared frames": partial(through, ours, "our_windows", shared=True),
            "dense": partial(through, ours, "our_windows", shared=False),
            "peer": partial(through, peer, "expert_windows", batch=BATCH),
            "peer, tuned malloc": partial(through, tuned, "expert_windows", batch=BATCH),
        }
        require_same({name: partial(side, repeat=3) for name, side in sides.items()}, file.name)
        # With shift 1 each frame makes one window. Processes share no GIL, so nothing is faster.
        # `benchmarks.decoders` compares this decoder with the others.
        sides["decoder alone"] = lambda: sum(pool.map(decode_for, [0.7] * cores))
        sides["decoder alone"]()  # As the check did for the others, this starts its processes.
        report.compare(
            f"Windows of 16 into tf.data, batches of {BATCH}",
            sides,
            unit="windows/s",
            ratios=[
                Ratio("shared frames", "peer", at_least=4),
                Ratio("shared frames", "decoder alone", at_least=0.7),
                Ratio("dense", "peer", at_least=2),
                Ratio("shared frames", "peer, tuned malloc"),
                Ratio("dense", "peer, tuned malloc"),
            ],
        )


if __name__ == "__main__":
    main()
