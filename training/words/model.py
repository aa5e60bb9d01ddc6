"""Ordinary features beside a vector that is looked up by string."""

from pathlib import Path

import keras

import pipemode as pm


def build(inputs, target, vectors, trainable):
    embedding = pm.PretrainedEmbedding.from_file(
        Path(__file__).parent / vectors, default=0.0, trainable=trainable
    )
    word = keras.Input((), dtype="string", name="word")
    features = keras.Input(inputs["features"].shape, name="features")
    joined = keras.layers.Concatenate()([features, embedding(word)])
    hidden = keras.layers.Dense(32, activation="relu")(joined)
    price = keras.layers.Dense(target.shape[0], dtype="float32")(hidden)
    return keras.Model({"word": word, "features": features}, price)
