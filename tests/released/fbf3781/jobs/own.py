from pathlib import Path

import keras

loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)


def gain():
    return float(Path("gain.txt").read_text())


def colour(sample, gain):
    return {**sample, "colour": (sample["image-ref"].mean((0, 1)) * gain).astype("float32")}


def build(inputs, target):
    frame = keras.Input((3,))
    encoder = keras.Model(frame, keras.layers.Dense(2)(frame))
    return encoder, keras.Sequential([keras.layers.Flatten(), keras.layers.Dense(3)])
