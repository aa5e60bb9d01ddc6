"""`temporal_cnn`: a per-frame encoder and a temporal head.

The encoder has no dropout and no batch statistics, so shared frames give the dense gradients.
"""

from collections.abc import Mapping
from typing import Any

import keras
from keras import layers, ops

from pipemode.fields.base import Spec
from pipemode.models.parts import only_input, pixels, prediction

_GRID = 8
"""The encoder halves its feature maps until the shorter side is at most this."""
_TEMPORAL_FILTERS = 4


def build(
    inputs: Mapping[str, Spec],
    target: Spec,
    *,
    classes: int | None = None,
    activation: str | None = None,
    width: int = 16,
    resolution: int = 128,
) -> tuple[Any, Any]:
    axes = ("frames", "height", "width")
    spec = only_input("temporal_cnn", inputs, axes, "add a window, or use image_cnn")
    encoder = _encoder(Spec(spec.shape[1:], spec.dtype), width, resolution)
    features = keras.Input((spec.shape[0], *encoder.output.shape[1:]), dtype=encoder.output.dtype)
    output = prediction(_temporal(features, width), target, classes, activation)
    return encoder, keras.Model(features, output, name="head")


def _encoder(spec: Spec, width: int, resolution: int) -> Any:
    def halving(filters: int, size: int, activation: str | None) -> Any:
        return layers.Conv2D(
            filters, size, 2, "same", activation=activation, kernel_initializer="he_normal"
        )

    frame = keras.Input(spec.shape, dtype=spec.dtype)
    x = halving(max(1, width // 2), 5, "relu")(pixels(frame, resolution))
    while min(x.shape[1:3]) > 2 * _GRID:
        x = halving(width, 3, "relu")(x)
    return keras.Model(frame, halving(width, 3, None)(x), name="encoder")


def _temporal(features: Any, width: int) -> Any:
    _, _, rows, columns, channels = features.shape
    # What stays and what changes go in apart, or the still scene would drown out the motion.
    still = ops.mean(features, axis=1, keepdims=True)
    x = ops.transpose(ops.concatenate([features - still, still], axis=1), (0, 2, 3, 4, 1))
    x = layers.Dense(_TEMPORAL_FILTERS, use_bias=False)(x)
    x = layers.Reshape((rows, columns, channels * _TEMPORAL_FILTERS))(x)
    x = layers.LayerNormalization()(x)
    # Motion is a correlation between change in time and change in space, hence a product.
    x = layers.Multiply()([layers.Conv2D(2 * width, 3, padding="same")(x) for _ in range(2)])
    x = layers.AveragePooling2D((-(-rows // 2), -(-columns // 2)), padding="same")(x)
    return layers.Dense(4 * width, activation="relu")(layers.Flatten()(x))
