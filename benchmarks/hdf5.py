"""HDF5 pairs into tf.data: `Hdf5Files` against h5py in a `py_function` for each file.

Both sides give shuffled float32 batches from the same files, which the page cache holds.
"""

import tempfile
from functools import partial
from pathlib import Path

import h5py
import numpy as np
import tensorflow as tf

import pipemode as pm
from benchmarks.compare import Ratio, Report, rate

SHAPES = {"epsilon": (128, 128, 1), "field": (128, 128, 6)}
BATCH = 16


def write_files(folder, count, **storage):
    folder.mkdir()
    rng = np.random.default_rng(0)
    values = {name: rng.normal(size=shape).cumsum(0) for name, shape in SHAPES.items()}
    for number in range(count):
        with h5py.File(folder / f"{number}.h5", "w") as file:
            for name, array in values.items():
                file.create_dataset(name, data=array + number, **storage)
    return folder


def ours(folder, **options):
    fields = {name: pm.Array(shape, "float32") for name, shape in SHAPES.items()}
    return pm.Hdf5Files(folder, fields, shuffle=True, **options).batch(BATCH).to_tf(*SHAPES)


def by_py_function(folder, parallel):
    def read(path):
        with h5py.File(path.numpy().decode(), "r") as file:
            return [file[name][()].astype(np.float32) for name in SHAPES]

    def load(path):
        pair = tf.py_function(read, [path], [tf.float32, tf.float32])
        return tuple(map(tf.ensure_shape, pair, SHAPES.values()))

    paths = tf.data.Dataset.list_files(f"{folder}/*.h5")
    return paths.map(load, num_parallel_calls=parallel).batch(BATCH).prefetch(tf.data.AUTOTUNE)


def count_files(dataset):
    return sum(len(epsilon) for epsilon, _ in dataset)


def compare(report, title, datasets, ratios):
    sides = {
        name: partial(rate, partial(count_files, dataset)) for name, dataset in datasets.items()
    }
    report.compare(title, sides, unit="files/s", ratios=ratios, warmup=1)


def main():
    with tempfile.TemporaryDirectory() as scratch, Report("hdf5") as report:
        plain = write_files(Path(scratch, "plain"), 800)
        datasets = {
            "Hdf5Files": ours(plain),
            "py_function": by_py_function(plain, None),
            "py_function, parallel": by_py_function(plain, tf.data.AUTOTUNE),
        }
        ratios = [Ratio("Hdf5Files", other, at_least=2) for other in list(datasets)[1:]]
        compare(report, "HDF5 pairs, 128×128×(1+6) float64", datasets, ratios)

        # to_tf reads every file's metadata once, which the epochs above then do without.
        report.compare(
            "The same, building the dataset and reading one epoch",
            {
                "Hdf5Files": lambda: rate(lambda: count_files(ours(plain))),
                "py_function": lambda: rate(lambda: count_files(by_py_function(plain, None))),
            },
            unit="files/s",
            ratios=[Ratio("Hdf5Files", "py_function")],
            rounds=3,
        )

        gzipped = write_files(Path(scratch, "gzip"), 160, compression="gzip", shuffle=True)
        datasets = {
            "Hdf5Files": ours(gzipped),
            "Hdf5Files, cache folder": ours(gzipped, cache=Path(scratch, "cache")),
            "Hdf5Files, cache in memory": ours(gzipped, cache=True),
            "py_function, parallel": by_py_function(gzipped, tf.data.AUTOTUNE),
        }
        ratios = [Ratio(name, "py_function, parallel") for name in list(datasets)[:-1]]
        compare(report, "The same pairs, chunked and gzipped", datasets, ratios)


if __name__ == "__main__":
    main()
