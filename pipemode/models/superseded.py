"""`temporal_cnn` and `image_cnn`, which `encoder_head` has replaced.

They stay because stored job files and checkpoints name them, so their layers must never change.
"""

import math
from collections.abc import Mapping
from typing import Any

import keras
import numpy as np
from keras import layers, ops

from pipemode.errors import ConfigError
from pipemode.fields.base import OBJECT_DTYPES, Spec
from pipemode.models.pixels import first_dtype, pixels

_INSTEAD = "use model: encoder_head"
_GRID = 16
"""The encoder halves its feature maps until the shorter side is at most this."""
_MEMORIES = (0.0, 0.5, 0.8)
"""How slowly each temporal filter forgets, before training."""
_LOOKS_WEIGHT = 0.1
"""At full weight, the head learns each clip's looks by heart before it finds the motion."""


def temporal_cnn(
    inputs: Mapping[str, Spec],
    target: Spec,
    *,
    classes: int | None = None,
    activation: str | None = None,
    width: int = 16,
    resolution: int = 128,
) -> tuple[Any, Any]:
    """The encoder has no dropout or batch statistics, so shared frames give the dense gradients."""
    axes = ("frames", "height", "width")
    spec = _only_input("temporal_cnn", inputs, axes)
    encoder = _encoder(Spec(spec.shape[1:], spec.dtype), width, resolution)
    features = keras.Input((spec.shape[0], *encoder.output.shape[1:]), dtype=encoder.output.dtype)
    output = _prediction(_temporal(features, width), target, classes, activation)
    return encoder, keras.Model(features, output, name="head")


def image_cnn(
    inputs: Mapping[str, Spec],
    target: Spec,
    *,
    classes: int | None = None,
    activation: str | None = None,
    width: int = 16,
    resolution: int = 128,
) -> Any:
    spec = _only_input("image_cnn", inputs, ("height", "width"))
    image = keras.Input(spec.shape, dtype=spec.dtype)
    x, filters, dtype = pixels(image, resolution), width, first_dtype(spec)
    while True:
        x = layers.Conv2D(filters, 3, padding="same", activation="relu", dtype=dtype)(x)
        x = layers.MaxPooling2D(2, padding="same")(x)
        filters, dtype = min(2 * filters, 4 * width), None
        if max(x.shape[1:3]) <= 8:
            break
    x = layers.Dense(8 * width, activation="relu", dtype="float32")(layers.Flatten()(x))
    return keras.Model(image, _prediction(x, target, classes, activation), name="image_cnn")


def _encoder(spec: Spec, width: int, resolution: int) -> Any:
    """A frame to features of shape (4 quadrants, positions, channels)."""

    def halving(filters: int, size: int, activation: str | None, dtype: str | None = None) -> Any:
        return layers.Conv2D(
            filters,
            size,
            2,
            "same",
            activation=activation,
            kernel_initializer="he_normal",
            dtype=dtype,
        )

    frame = keras.Input(spec.shape, dtype=spec.dtype)
    channels = max(2, width // 2)
    x = halving(channels, 5, "relu", first_dtype(spec))(pixels(frame, resolution))
    while min(x.shape[1:3]) > 2 * _GRID:
        x = halving(width, 3, "relu")(x)
    x = halving(channels, 3, None)(x)
    x = layers.ZeroPadding2D(((0, x.shape[1] % 2), (0, x.shape[2] % 2)))(x)
    x = layers.Reshape((2, x.shape[1] // 2, 2, x.shape[2] // 2, channels))(x)
    x = layers.Reshape((4, -1, channels))(layers.Permute((1, 3, 2, 4, 5))(x))
    return keras.Model(frame, x, name="encoder")


def _temporal(features: Any, width: int) -> Any:
    """Learnt filters over time give pairs of maps, one a frame behind the other."""
    _, frames, *shape = features.shape
    count = len(_MEMORIES)
    maps = layers.EinsumDense("btf,tk->bkf", (2 * count, None), kernel_initializer=_fading(frames))(
        layers.Reshape((frames, -1))(features)
    )
    maps = layers.Reshape((2 * count, *shape))(maps)
    looks = ops.mean(maps, axis=3, keepdims=True)
    # Without its contrast, a quadrant of a dull scene moves just as one of a vivid scene does.
    maps = layers.LayerNormalization((3, 4), 1e-5, center=False, scale=False)(maps - looks)
    # Motion shows as one feature taking another's place, so as an asymmetry in their correlation.
    now, before = ops.split(maps, 2, axis=1)  # The gradients of slices take far longer.
    follows = ops.matmul(ops.swapaxes(now, -1, -2), before)
    motion = (follows - ops.swapaxes(follows, -1, -2)) * (4 / shape[1])
    x = layers.Concatenate()(
        [layers.Flatten()(motion), layers.Flatten()(looks[:, :count] * _LOOKS_WEIGHT)]
    )
    return layers.Dense(4 * width, activation="relu", dtype="float32")(x)


def _fading(frames: int) -> Any:
    ages = np.arange(frames)[::-1, None]
    now = np.power(_MEMORIES, ages)
    before = np.power(_MEMORIES, np.maximum(ages - 1, 0)) * (ages >= min(1, frames - 1))
    weights = np.concatenate([now, before], axis=1)
    return keras.initializers.Constant((weights / weights.sum(axis=0)).tolist())


def _only_input(model: str, inputs: Mapping[str, Spec], axes: tuple[str, ...]) -> Spec:
    """The one input's spec, which must have `axes` of fixed size and may have channels too."""
    if len(inputs) != 1:
        raise ConfigError(f"{model} takes one input, not {list(inputs)}", _INSTEAD)
    ((name, spec),) = inputs.items()
    shape = spec.shape
    if len(shape) - len(axes) not in (0, 1) or None in shape or spec.dtype in OBJECT_DTYPES:
        raise ConfigError(
            f"{model} takes numbers of a fixed shape ({', '.join(axes)}, channels), and {name!r} "
            f"is {spec.dtype} {shape}",
            _INSTEAD,
        )
    return spec


def _prediction(features: Any, target: Spec, classes: int | None, activation: str | None) -> Any:
    """An output of the target's shape or, with `classes`, a probability for each class."""
    if None in target.shape or target.dtype in OBJECT_DTYPES:
        raise ConfigError(
            f"the target is {target.dtype} {target.shape}, and a built-in model predicts numbers "
            "of a fixed shape",
            "declare it as an array, or convert it in a transform",
        )
    shape = tuple(size or 1 for size in target.shape)
    if classes:
        shape = (classes,) if shape == (1,) else (*shape, classes)
    # In float32 under mixed precision too: bfloat16 has only 14 values from 1000 to 1100.
    output = layers.Dense(math.prod(shape), dtype="float32")(features)
    if len(shape) > 1:
        output = layers.Reshape(shape, dtype="float32")(output)
    activation = activation or ("softmax" if classes else "linear")
    return layers.Activation(activation, dtype="float32")(output)
