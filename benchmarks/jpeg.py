"""Windows of 16 JPEG frames, against tf.data, webdataset, SPDL and the decoder alone.

    python -m benchmarks.jpeg [video] [drive]

We read a FIFO, and decode the drive's steering and clip too. The rivals read only the frames and
labels, from the page cache. Sides share frames between windows unless they are marked as dense.
The rivals' malloc is tuned to keep freed memory.
"""

import multiprocessing
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np
import simplejpeg

from benchmarks.compare import Ratio, Report
from benchmarks.delivery import require_same
from benchmarks.fifos import TUNED_MALLOC, Reader, served
from benchmarks.footage import BATCH, FOOTAGE, LENGTH, at_hand
from benchmarks.pytorch import TORCH, write_shards
from pipemode import native
from pipemode.fields.image.resizing import Box
from pipemode.framing import example, tfrecord
from pipemode.stream.threads import worker_count

REPEAT = {"video": 8, "drive": 32}
DIVISOR = {"video": 2, "drive": 1}
TOLERANCE = 2
"""Levels of 255. TensorFlow's inverse DCT is the fast one, and each side has its own resize."""
TARGETS = {
    "video": {"tf.data": 2, "decoder alone": 0.8, "webdataset": 1, "SPDL": 1},
    "drive": {"tf.data": None, "decoder alone": 0.7, "webdataset": None, "SPDL": None},
}


def decode_for(seconds, files, divisor):
    """Frames a second, by the faster of our two builds of libjpeg-turbo. It does not resize."""
    height, width = (side // divisor for side in simplejpeg.decode_jpeg_header(files[0])[:2])
    image = np.empty((height, width, 3), np.uint8)

    def rate(decode):
        start, count = time.perf_counter(), 0
        while (elapsed := time.perf_counter() - start) < seconds:
            count += len(decode())
        return count / elapsed

    one = partial(simplejpeg.decode_jpeg, min_height=height, min_width=width, buffer=image)
    decoders = [lambda: [one(file) for file in files]]
    if native.libjpeg and divisor == 1:
        decoders.append(lambda: native.libjpeg.decode(files, [image] * len(files)))
    elif native.libjpeg:  # It has to resize, so it is given a single pixel.
        pixels = [np.empty((1, 1, 3), np.uint8)] * len(files)
        reduced = (divisor, image, Box(0, 0, 1, 1).blends(1, 1))
        decoders.append(lambda: native.libjpeg.decode_reduced(files, pixels, *reduced))
    return max(map(rate, decoders))


def write_tfrecords(folder, samples):
    path = Path(folder, f"{len(samples)}.tfrecord")
    with path.open("wb") as file:
        for image, label, *_ in samples:
            features = {"image": image, "label": [*map(int, label[1:-1].split(b","))]}
            file.write(tfrecord.encode(example.build(features)))
    return path


def compare(report, name, stack):
    footage, repeats, cores = FOOTAGE[name], (1, REPEAT[name]), worker_count()
    folder = stack.enter_context(tempfile.TemporaryDirectory())
    pool = stack.enter_context(ProcessPoolExecutor(cores, multiprocessing.get_context("spawn")))
    tf, tuned_tf, rivals = (
        stack.enter_context(Reader(**options))
        for options in ({}, {"env": TUNED_MALLOC}, {"command": TORCH, "env": TUNED_MALLOC})
    )
    shards = {repeat: write_shards(folder, footage.samples * repeat) for repeat in repeats}
    files = {repeat: write_tfrecords(folder, footage.samples * repeat) for repeat in repeats}

    def ours(reader, repeat=REPEAT[name], **arguments):
        with served(footage.stream, repeat=repeat) as root:
            return reader.call("our_windows", root=root, footage=name, **arguments)

    def expert(repeat=REPEAT[name], **arguments):
        arguments |= {"batch": BATCH, "shape": footage.image.shape, "ratio": DIVISOR[name]}
        return tuned_tf.call("expert_jpeg_windows", file=files[repeat], **arguments)

    def rival(function, repeat=REPEAT[name], **arguments):
        return rivals.call(function, shards=shards[repeat], footage=name, shared=True, **arguments)

    sides = {
        "pipemode": partial(ours, tf, shared=True),
        "pipemode, tuned malloc": partial(ours, tuned_tf, shared=True),
        "pipemode, dense": partial(ours, tf, shared=False),
        "tf.data": partial(expert, shared=True),
        "tf.data, dense": partial(expert, shared=False),
        "webdataset": partial(rival, "webdataset_windows"),
        "SPDL": partial(rival, "spdl_windows"),
    }
    checked = {side: partial(run, repeat=1) for side, run in sides.items()}
    if footage.image.resize:
        checked["resize: true"] = partial(ours, tf, repeat=1, shared=True, resize=True)
    for side, distance in require_same(checked, f"{folder}/windows.npz", TOLERANCE).items():
        report.figure(f"The frame furthest from ours, {name}, {side}", distance, "levels")
    # With shift 1 each frame makes one window. Processes share no GIL, so nothing is faster.
    some = [sample[0] for sample in footage.samples[::8]]
    alone = partial(decode_for, files=some, divisor=DIVISOR[name])
    sides["decoder alone"] = lambda: sum(pool.map(alone, [0.5] * cores))
    sides["decoder alone"]()  # As the check did for the others, this starts its processes.
    ratios = [Ratio("pipemode", side, least) for side, least in TARGETS[name].items()]
    report.compare(
        f"Windows of {LENGTH}, batches of {BATCH}: {footage.title}",
        sides,
        unit="windows/s",
        ratios=[
            *ratios,
            Ratio("pipemode, tuned malloc", "decoder alone"),
            Ratio("pipemode, dense", "tf.data, dense"),
        ],
        rounds=5,
    )


def main():
    with Report("jpeg") as report:
        for name in at_hand(sys.argv[1:] or REPEAT):
            with ExitStack() as stack:
                compare(report, name, stack)


if __name__ == "__main__":
    main()
