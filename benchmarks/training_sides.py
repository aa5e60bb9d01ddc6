"""Our trainer on `encoder_head`, timed. Each call is a process: `NAME JSON_ARGUMENTS`."""

import json
import sys
import threading
import time
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

import pipemode as pm
from pipemode.demo import data, footage
from pipemode.job.file.load import load_job
from pipemode.models import encoder_head
from pipemode.models.network import Network
from pipemode.trainer import run

WARM_UP = 2
VALIDATE_EVERY = 5


class Pace(keras.callbacks.Callback):
    def __init__(self, steps):
        super().__init__()
        self.steps, self.ends = steps, []

    def on_train_batch_end(self, batch, logs=None):
        self.ends.append(time.perf_counter())
        self.model.stop_training = len(self.ends) > WARM_UP + self.steps


class Race(keras.callbacks.Callback):
    """The seconds from the start of training until held-out accuracy first reaches a goal.

    The clock stands still while the accuracy is measured.
    """

    def __init__(self, goal):
        super().__init__()
        self.goal, self.steps, self.seconds, self.reached = goal, 0, 0.0, False
        seeds = range(data.HELD_OUT, data.HELD_OUT + data.VALIDATION_CLIPS)
        self.clips = [footage.clip(seed, data.FRAMES) for seed in seeds]

    def on_train_begin(self, logs=None):
        encoder, head = self.model.get_layer("encoder"), self.model.get_layer("head")
        index = np.arange(data.FRAMES - 15)[:, None] + np.arange(16)
        self.predict = tf.function(lambda frames: head(tf.gather(encoder(frames), index)))
        self.started = time.perf_counter()

    def on_train_batch_end(self, batch, logs=None):
        self.steps += 1
        if self.steps == 1:
            self.first = time.perf_counter() - self.started
        if self.steps % VALIDATE_EVERY:
            return
        self.seconds += time.perf_counter() - self.started
        right = [np.round(self.predict(frames)) == labels[15:] for frames, labels in self.clips]
        self.model.stop_training = self.reached = bool(np.mean(right) >= self.goal)
        self.started = time.perf_counter()


def _train(path, root, callback, shift=1, **settings):
    job = load_job(path, [f"window.shift={shift}"])
    job = job.model_copy(update={"train": job.train.model_copy(update=settings)})
    made = run.make_callbacks
    run.make_callbacks = lambda *arguments: [*made(*arguments), callback]
    run.train(job, root=Path(root), folder=Path(path).parent, stop=threading.Event())
    return callback


def pace(path, root, steps, **settings):
    """Windows a second, while frames are still being read and decoded."""
    ends = _train(path, root, Pace(steps), **settings).ends
    return 32 * steps / (ends[-1] - ends[WARM_UP])


def race(path, root, goal, **settings):
    result = _train(path, root, Race(goal), **settings)
    return {name: getattr(result, name) for name in ("seconds", "first", "steps", "reached")}


def save_step(folder):
    """The dense model's training step as a SavedModel: the peer's TensorFlow has no Keras 3."""
    inputs = {"x": pm.Spec((16, 512, 512, 1), "uint8")}
    model = Network(encoder_head.build(inputs, pm.Spec((3,), "int64")), inputs, {"x"}).model()
    optimizer, weights = keras.optimizers.Adam(), model.trainable_weights
    optimizer.build(weights)

    def step(x, y):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean((model(x, training=True) - tf.cast(y, tf.float32)) ** 2)
        optimizer.apply(tape.gradient(loss, weights), weights)
        return loss

    module = tf.Module()
    module.state = [variable.value for variable in (*model.variables, *optimizer.variables)]
    signature = [
        tf.TensorSpec((None, 16, 512, 512, 1), tf.uint8),
        tf.TensorSpec((None, 3), tf.int64),
    ]
    module.step = tf.function(step, signature)
    tf.saved_model.save(module, folder)


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](**json.loads(sys.argv[2]))))
