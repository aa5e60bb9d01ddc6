"""The `tf.data` pipelines under test, run on request in either reader's own environment."""

import json
import sys
import time
import zlib

import tensorflow as tf

from benchmarks.delivery import measure_windows, rate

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
    return rate(dataset, lambda batch: batch.shape[0])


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
    return measure_windows(expert_pipeline(root, batch), check)


def expert_jpeg_windows(file, batch, shape, ratio, shared, check=False):
    """Plain `tf.data`, from a TFRecord file in the page cache. The decoder scales by `ratio`."""
    features = {
        "image": tf.io.FixedLenFeature([], tf.string),
        "label": tf.io.FixedLenFeature([3], tf.int64),
    }

    def decode(record):
        example = tf.io.parse_single_example(record, features)
        image = tf.io.decode_jpeg(example["image"], channels=3, ratio=ratio)
        if ratio > 1:
            image = tf.cast(tf.image.resize(image, shape[:2], antialias=True) + 0.5, tf.uint8)
        return tf.ensure_shape(image, shape), example["label"]

    def windows(images, labels):
        index = tf.range(tf.shape(images)[0] - LENGTH + 1)[:, None] + tf.range(LENGTH)
        x = {"image-ref": images, "window_index": index} if shared else tf.gather(images, index)
        return x, labels[LENGTH - 1 :]

    span = batch + LENGTH - 1
    dataset = (
        tf.data.TFRecordDataset(file)
        .map(decode, num_parallel_calls=tf.data.AUTOTUNE)
        .window(span, shift=batch)
        .flat_map(lambda *columns: tf.data.Dataset.zip(columns).batch(span))
        .filter(lambda images, _: tf.shape(images)[0] >= LENGTH)
        .map(windows)
        .prefetch(tf.data.AUTOTUNE)
    )
    return measure_windows(dataset, check)


def our_windows(root, shared, footage="photographs", resize=None, check=False):
    from benchmarks.footage import FOOTAGE

    batches = FOOTAGE[footage].batches(root, shared, resize)
    return measure_windows(batches.to_tf("image-ref", "label"), check)


def first_windows(side, **arguments):
    """Windows a second from the first request, and the seconds with importing and building too."""
    start = time.perf_counter()
    return {"rate": globals()[side](**arguments), "seconds": time.perf_counter() - start}


if __name__ == "__main__":
    for line in sys.stdin:
        function, arguments = json.loads(line)
        print(json.dumps(globals()[function](**arguments)), flush=True)
