"""The memory and time that a million keys of 100 dimensions take to load and use.

Each load runs in a fresh process. Its memory is the rise in that process's peak, beyond what
importing TensorFlow took, as a multiple of the float32 matrix.
"""

import multiprocessing
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks.compare import Report

KEYS, DIMENSIONS = 1_000_000, 100
MATRIX_BYTES = 4 * KEYS * DIMENSIONS


def write_files(folder):
    # The rows repeat, since formatting 100 million numbers takes longer than reading them.
    rows = np.random.default_rng(0).normal(size=(1000, DIMENSIONS)).astype("<f4")
    texts = [" ".join(f"{value:.5f}" for value in row).encode() for row in rows]
    with (folder / "glove.txt").open("wb") as glove, (folder / "word2vec.bin").open("wb") as binary:
        binary.write(b"%d %d\n" % (KEYS, DIMENSIONS))
        for number in range(KEYS):
            glove.write(b"word%d %s\n" % (number, texts[number % 1000]))
            binary.write(b"word%d %s\n" % (number, rows[number % 1000].tobytes()))


def resident_bytes(kind):
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) * 1024 for line in lines if line.startswith(kind))


def load(path, save_as=None):
    import keras

    from pipemode import PretrainedEmbedding

    before, started = resident_bytes("VmRSS"), time.perf_counter()
    if path.suffix == ".keras":
        layer = keras.saving.load_model(path).layers[0]
    else:
        layer = PretrainedEmbedding.from_file(path)
    assert layer([f"word{KEYS - 1}"]).numpy().any()
    measured = (resident_bytes("VmHWM") - before) / MATRIX_BYTES, time.perf_counter() - started
    if save_as:
        keras.Sequential([keras.Input((), dtype="string"), layer]).save(save_as)
    return measured


def main():
    fresh = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as scratch, Report("embedding") as report:
        folder = Path(scratch)
        write_files(folder)
        for name, save_as in (
            ("glove.txt", None),
            ("word2vec.bin", folder / "model.keras"),
            ("model.keras", None),
        ):
            with ProcessPoolExecutor(1, fresh) as process:
                memory, took = process.submit(load, folder / name, save_as).result()
            report.figure(f"Peak memory to load {name}", memory, "× the matrix", at_most=3)
            report.figure(f"Time to load {name}", took, "s")
        size = (folder / "model.keras").stat().st_size
        report.figure("Size of model.keras", size / MATRIX_BYTES, "× the matrix")


if __name__ == "__main__":
    main()
