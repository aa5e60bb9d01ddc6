"""A small classifier of clips: one convolution over each frame, then one layer over time."""

import keras
from keras import layers


def build(inputs, target):
    frames, height, width, colours = inputs["crops"].shape
    return keras.Sequential(
        [
            keras.Input(inputs["crops"].shape, dtype="uint8"),
            layers.Rescaling(1 / 64, offset=-1),
            # The frames become one tall image. No patch overlaps another, so none spans two frames.
            layers.Reshape((frames * height, width, colours)),
            layers.Conv2D(8, 4, strides=4, activation="relu"),
            layers.AveragePooling2D((height // 4, width // 4)),
            layers.Flatten(),
            layers.LayerNormalization(),
            layers.Dense(1, activation="sigmoid", dtype="float32"),
        ]
    )
