"""`Image` against other decoders on 512×512 grey photographs as PNG: one thread, and all cores."""

import io
import os
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.util import find_spec

import cv2
import imagecodecs
import numpy as np
import PIL.Image

import pipemode as pm
from benchmarks.compare import Ratio, Report, rate
from benchmarks.frames import pngs
from pipemode.fields.base import Origin
from pipemode.stream.threads import worker_count

FRAMES = 240


def decoders():
    found = {
        "pipemode": partial(pm.Image((512, 512, 1)).decode, origin=Origin()),
        "imagecodecs": imagecodecs.png_decode,
        "OpenCV": lambda data: cv2.imdecode(np.frombuffer(data, "uint8"), cv2.IMREAD_UNCHANGED),
        "Pillow": lambda data: np.asarray(PIL.Image.open(io.BytesIO(data))),
    }
    if find_spec("kornia_rs"):
        import kornia_rs

        found["kornia-rs"] = lambda data: kornia_rs.io.decode_image_png_u8(data, (512, 512), "mono")
    return found


def decode_all(decode, files, threads):
    cores = sorted(os.sched_getaffinity(0))

    def share(first):
        # In so short a run, the scheduler may otherwise leave new threads on one core.
        os.sched_setaffinity(0, [cores[first % len(cores)]])
        for data in files[first::threads]:
            decode(data)

    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(share, range(threads)))
    return len(files)


def main():
    photographs, rivals = pngs(), decoders()
    files = [photographs[n % len(photographs)] for n in range(FRAMES)]
    for data in photographs:
        for name, decode in rivals.items():
            assert np.array_equal(np.squeeze(decode(data)), rivals["Pillow"](data)), name
    with Report("decoders") as report:
        for threads in sorted({1, worker_count()}):
            report.compare(
                f"PNG frames on {threads} thread{'s' * (threads > 1)}",
                {
                    name: partial(rate, partial(decode_all, decode, files, threads))
                    for name, decode in rivals.items()
                },
                unit="frames/s",
                ratios=[Ratio("pipemode", name) for name in list(rivals)[1:]],
                rounds=3,
            )


if __name__ == "__main__":
    main()
