"""The same encoder and head as `TimeDistributed`, on the windows that an expert's tf.data makes.

Each frame is decoded once and kept in memory. Only a few steps are timed.
"""

import json
import sys
import time
from itertools import groupby, pairwise
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

import pipemode as pm
from pipemode.models import encoder_head


def windows(manifest, length):
    lines = map(json.loads, Path(manifest).read_text().splitlines())
    clips = [list(clip) for _, clip in groupby(lines, lambda line: line["clip"])]
    paths = [str(Path(manifest).parent / line["image-ref"]) for clip in clips for line in clip]
    labels = tf.constant([line["steering"] for clip in clips for line in clip])
    files = tf.data.Dataset.from_tensor_slices(paths)
    decoded = files.map(lambda path: tf.io.decode_jpeg(tf.io.read_file(path), 3), tf.data.AUTOTUNE)
    frames = decoded.batch(len(paths)).get_single_element()
    starts = np.cumsum([0, *map(len, clips)])
    ends = np.concatenate([np.arange(a + length - 1, b) for a, b in pairwise(starts)])

    def gathered(last):
        return tf.gather(frames, last[:, None] + np.arange(1 - length, 1)), tf.gather(labels, last)

    return tf.data.Dataset.from_tensor_slices(ends).shuffle(len(ends)), gathered


class Pace(keras.callbacks.Callback):
    def __init__(self):
        super().__init__()
        self.ends = []

    def on_train_batch_end(self, batch, logs=None):
        self.ends.append(time.perf_counter())

    on_test_batch_end = on_train_batch_end


def pace(manifest, encoder, length, batch_size, steps):
    """The seconds that a step takes once it has been traced, in training and in validation."""
    order, gathered = windows(manifest, length)
    batches = order.batch(batch_size).map(gathered).prefetch(tf.data.AUTOTUNE).take(steps + 1)
    spec = pm.Spec((length, 120, 160, 3), "uint8")
    target = pm.Spec((), "float32")
    per_frame, head = encoder_head.build({"x": spec}, target, encoder=encoder, framed=["x"])
    x = keras.Input(spec.shape, dtype=spec.dtype)
    model = keras.Model(x, head(keras.layers.TimeDistributed(per_frame)(x)))
    model.compile("adam", "mse")
    training, validation = Pace(), Pace()
    model.fit(batches, verbose=0, shuffle=False, callbacks=[training])
    model.evaluate(batches, verbose=0, callbacks=[validation])
    return [float(np.median(np.diff(timed.ends))) for timed in (training, validation)]


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](**json.loads(sys.argv[2]))))
