"""The windows job in plain Keras on one device and dense batches, to compare the trainer with."""

from itertools import zip_longest

import keras
import numpy as np

import pipemode as pm
from pipemode.demo.data import HELD_OUT
from pipemode.demo.footage import clip
from pipemode.job.file.load import load_job
from pipemode.models import encoder_head
from pipemode.models.network import Network


def reference(path, clips_by_host, batch_size):
    """Train on each step's batches of all hosts together. Returns the model and its val_loss."""
    job = load_job(path)
    length, size = job.window.length, job.fields["image-ref"].shape[0]
    frames = len(list(path.parent.glob("data/frames/clip-0/*")))

    def windows(seeds):
        return [
            (x[end - length : end], y[end - 1])
            for x, y in (clip(seed, frames, size) for seed in seeds)
            for end in range(length, frames + 1)
        ]

    def stacked(pairs):
        return [np.stack(column) for column in zip(*pairs, strict=True)]

    keras.utils.set_random_seed(job.train.seed)
    inputs = {"x": pm.Spec((length, size, size, 1), "uint8")}
    built = encoder_head.build(inputs, pm.Spec((3,), "int64"), **job.model_args)
    model = Network(built, inputs, {"x"}).model()
    model.compile(keras.optimizers.SGD(job.train.learning_rate), "mse")
    hosts = [
        [own[start : start + batch_size] for start in range(0, len(own), batch_size)]
        for own in map(windows, clips_by_host)
    ]
    for _ in range(job.train.epochs):
        for batches in zip_longest(*hosts, fillvalue=[]):
            model.train_on_batch(*stacked([pair for batch in batches for pair in batch]))
    x, y = stacked(windows([HELD_OUT]))
    return model, float(np.mean((model(x).numpy() - y) ** 2))
