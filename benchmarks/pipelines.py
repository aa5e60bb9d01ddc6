"""The `tf.data` pipelines under test, run on request in either reader's own environment."""

import json
import sys
import time
import zlib

import numpy as np
import tensorflow as tf

LENGTH = 16
SHAPE = (512, 512, 1)


def _open(root, record_format):
    try:
        from sagemaker_tensorflow import PipeModeDataset
    except ImportError:
        from pipemode import PipeModeDataset
    return PipeModeDataset(
        "train",
        record_format,
        state_dir=f"{root}/pipe_state",
        pipe_dir=f"{root}/input/data",
        config_dir=f"{root}/input/config",
    )


def records(root, record_format, batch, singly=False, check=False):
    """The same script for both readers. Returns records a second, or a checksum of them all.

    With `singly`, a step stands before `batch`, so that each record is an element of its own.
    """
    dataset = _open(root, record_format)
    dataset = (dataset.take(1 << 60) if singly else dataset).batch(batch).prefetch(2)
    if check:
        return zlib.crc32(b"\n".join(record for batch in dataset for record in batch.numpy()))
    return _rate(dataset, lambda batch: batch.shape[0])


def expert_pipeline(root, batch):
    """Windows as an expert writes them for sagemaker-tensorflow: each frame is decoded once."""

    def decode(pair):
        image = tf.ensure_shape(tf.io.decode_png(pair[0], channels=1), SHAPE)
        numbers = tf.strings.split(tf.strings.regex_replace(pair[1], r"[\[\] ]", ""), ",")
        return image, tf.ensure_shape(tf.strings.to_number(numbers, tf.int64), [3])

    def join(images, labels):
        last = labels.skip(LENGTH - 1)
        return tf.data.Dataset.zip((images.batch(LENGTH, drop_remainder=True), last))

    return (
        _open(root, "RecordIO")
        .batch(2)
        .map(decode, num_parallel_calls=tf.data.AUTOTUNE)
        .window(LENGTH, shift=1, drop_remainder=True)
        .flat_map(join)
        .batch(batch)
        .prefetch(tf.data.AUTOTUNE)
    )


def expert_windows(root, batch, check=False):
    return _measure_windows(expert_pipeline(root, batch), check)


def our_windows(root, batch, shared, check=False):
    import pipemode as pm

    fields = {"image-ref": pm.Image(SHAPE), "label": pm.Array((3,), "int64")}
    windows = pm.Channel("train", fields, root=root).window(LENGTH, last=["label"])
    dataset = windows.batch(batch, share_frames=shared).to_tf("image-ref", "label")
    return _measure_windows(dataset, check)


def _measure_windows(dataset, check):
    """Windows a second, or a checksum of the dense windows and their labels."""
    if not check:
        return _rate(dataset, lambda batch: batch[1].shape[0])
    checksum = 0
    for x, y in dataset:
        dense = tf.gather(x["image-ref"], x["window_index"]) if isinstance(x, dict) else x
        for values in (dense, y):
            checksum = zlib.crc32(np.ascontiguousarray(values), checksum)
    return checksum


def _rate(dataset, size):
    """Up to the last element: tf.data's autotuner can take seconds to stop, on either side."""
    start, count = time.perf_counter(), 0
    for element in dataset:
        count += size(element)
        end = time.perf_counter()
    return count / (end - start)


if __name__ == "__main__":
    for line in sys.stdin:
        function, arguments = json.loads(line)
        print(json.dumps(globals()[function](**arguments)), flush=True)
