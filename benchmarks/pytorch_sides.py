"""The PyTorch pipelines under test, run on request in PyTorch's environment.

Each rival has a process on every core, started beforehand, that decodes into shared memory. For PNG
they use kornia-rs, the fastest decoder but ours in `benchmarks.decoders`. For JPEG they use
libjpeg-turbo at half size, and then PyTorch's antialiased resize of bytes, which is over three
times as fast as Pillow's or OpenCV's.
"""

import json
import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from pathlib import Path

import kornia_rs
import numpy as np
import simplejpeg
import spdl.io
import torch
import webdataset
from spdl.pipeline import PipelineBuilder
from torch.nn.functional import interpolate
from torch.utils.data import DataLoader

from benchmarks.delivery import measure_windows
from benchmarks.footage import BATCH, FOOTAGE, LENGTH
from pipemode.stream.threads import worker_count

MOST_FRAMES = BATCH + LENGTH - 1
CORES = worker_count()
SLOTS = 8 * CORES
"""More than either rival ever has in flight."""


@cache
def _our_loader(root, shared, workers):
    dataset = FOOTAGE["photographs"].batches(root, shared).to_torch("image-ref", "label")
    return DataLoader(dataset, batch_size=None, num_workers=workers, persistent_workers=workers > 0)


def our_windows(root, shared, workers=0, check=False):
    """The next epoch of the channel under `root`."""
    return measure_windows(_our_loader(root, shared, workers), check)


@cache
def _slots(footage):
    """Memory that the workers inherit and use again, which is faster than PyTorch's own passing."""
    shape = FOOTAGE[footage].image.shape
    return torch.zeros(SLOTS, MOST_FRAMES, *shape, dtype=torch.uint8).share_memory_().numpy()


def _png(file, target):
    target[:] = kornia_rs.io.decode_image_png_u8(file, target.shape[:2], "mono")


def _large_jpeg(file, target):
    half = torch.from_numpy(simplejpeg.decode_jpeg(file, min_height=360, min_width=640))
    planes = half[None].permute(0, 3, 1, 2)  # Still channels-last in memory, the fast layout.
    small = interpolate(planes, target.shape[:2], mode="bilinear", antialias=True)
    target[:] = small.permute(0, 2, 3, 1)[0].numpy()


def _small_jpeg(file, target):
    simplejpeg.decode_jpeg(file, buffer=target)


DECODERS = {"photographs": _png, "video": _large_jpeg, "drive": _small_jpeg}


def _decode(footage, number, files, labels):
    for file, target in zip(files, _slots(footage)[number % SLOTS], strict=False):
        DECODERS[footage](file, target)
    return number % SLOTS, [json.loads(label) for label in labels]


@cache
def _webdataset_loader(footage, shards):
    def decode(source):
        for shard in source:
            samples = list(webdataset.tarfile_samples([shard]))
            files, labels = ([sample[key] for sample in samples] for key in ("image", "json"))
            yield _decode(footage, shards.index(shard["url"]), files, labels)

    _slots(footage)
    pipeline = webdataset.DataPipeline(
        webdataset.SimpleShardList(list(shards)), webdataset.split_by_worker, decode
    )
    loader = DataLoader(pipeline, batch_size=None, num_workers=CORES, persistent_workers=True)
    list(loader)
    return loader


def webdataset_windows(shards, shared, footage="photographs", check=False):
    return measure_windows(
        _windows(footage, _webdataset_loader(footage, tuple(shards)), shared), check
    )


def _load_shard(footage, numbered):
    number, path = numbered
    files = [bytes(data) for _, data in spdl.io.iter_tarfile(Path(path).read_bytes())]
    return _decode(footage, number, files[::2], files[1::2])


@cache
def _processes(footage):
    _slots(footage)
    pool = ProcessPoolExecutor(
        CORES, multiprocessing.get_context("fork"), torch.set_num_threads, [1]
    )
    pool.submit(int).result()
    return pool


def spdl_windows(shards, shared, footage="photographs", check=False):
    load, pool = partial(_load_shard, footage), _processes(footage)
    pipeline = (
        PipelineBuilder()
        .add_source(enumerate(shards))
        .pipe(load, concurrency=2 * CORES, executor=pool, output_order="input")
        .add_sink(2)
        .build(num_threads=CORES)
    )

    def chunks():
        with pipeline.auto_stop():
            yield from pipeline

    return measure_windows(_windows(footage, chunks(), shared), check)


@cache
def _buffers(shape):
    return np.ones((MOST_FRAMES, *shape), np.uint8), np.ones((BATCH, LENGTH, *shape), np.uint8)


def _windows(footage, chunks, shared):
    """A frame buffer. Each batch overwrites the one before, which spares the rivals page faults."""
    (frames, dense), kept = _buffers(FOOTAGE[footage].image.shape), 0
    for slot, labels in chunks:
        count = kept + len(labels)
        frames[kept:count] = _slots(footage)[slot, : len(labels)]
        index = torch.arange(count).unfold(0, LENGTH, 1)
        if shared:
            x = {"image-ref": torch.from_numpy(frames[:count]), "window_index": index}
        else:
            for row in range(len(index)):
                dense[row] = frames[row : row + LENGTH]
            x = torch.from_numpy(dense[: len(index)])
        yield x, torch.tensor(labels[-len(index) :])
        kept = LENGTH - 1
        frames[:kept] = frames[count - kept : count]


if __name__ == "__main__":
    for line in sys.stdin:
        function, arguments = json.loads(line)
        print(json.dumps(globals()[function](**arguments)), flush=True)
