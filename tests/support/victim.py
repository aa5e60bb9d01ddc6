"""The code of the job in kills.py: as much state as a job can have, and a signal on cue."""

import json
import os
import signal
import threading
import time

import keras
import numpy as np
from keras import layers, ops


def jitter(sample, rng):
    return {**sample, "x": sample["x"] + rng.normal(size=3).astype("float32") / 10}


class Tally(layers.Layer):
    """Counts each trained window among the model's own variables, so only if its step commits."""

    def __init__(self, ids, **arguments):
        super().__init__(**arguments)
        self.seen = self.add_weight((ids,), "zeros", trainable=False)

    def call(self, x, ids, training=False):
        if training:
            self.seen.assign_add(ops.sum(ops.one_hot(ids, self.seen.shape[0]), axis=0))
            x += keras.random.normal(ops.shape(x), stddev=0.01)
        return x


def build(inputs, target, ids):
    frame = keras.Input((3,))
    features = keras.Input((inputs["x"].shape[0], 4), name="features")
    number = keras.Input((), dtype="int32", name="id")
    x = layers.Dropout(0.2)(layers.BatchNormalization()(layers.Flatten()(features)))
    head = keras.Model({"features": features, "id": number}, layers.Dense(1)(Tally(ids)(x, number)))
    return keras.Model(frame, layers.Dense(4)(frame)), head


class Killer(keras.callbacks.Callback):
    def __init__(self, step, kind, delay):
        super().__init__()
        self.step, self.delay, self.in_checkpoint = step, delay, "checkpoint" in kind
        self.signal = getattr(signal, kind.split()[0])

    def on_train_batch_end(self, batch, logs=None):
        time.sleep(0.004)  # Or the job could end before a delayed signal.
        if self.step is None or int(self.model.optimizer.iterations) < self.step:
            return
        self.step = None
        if not self.in_checkpoint:
            threading.Timer(self.delay, os.kill, [os.getpid(), self.signal]).start()
            return
        write = np.lib.format.write_array

        def write_and_signal(file, array, *arguments, **keywords):
            write(file, array, *arguments, **keywords)
            if array.ndim == 2:
                os.kill(os.getpid(), self.signal)

        np.lib.format.write_array = write_and_signal


def callbacks():
    point = json.loads(os.environ.get("KILL_AT", "null"))
    return [
        keras.callbacks.ReduceLROnPlateau(patience=2, factor=0.5, min_delta=100),
        keras.callbacks.LearningRateScheduler(lambda epoch, rate: rate * 0.95),
        *([Killer(*point)] if point else []),
    ]
