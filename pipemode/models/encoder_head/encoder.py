"""The encoder: all of a frame's inputs to one vector.

It has no dropout and no batch statistics, so shared frames give the dense gradients.
"""

import math
from typing import Any

import keras
from keras import layers, ops

from pipemode.errors import ConfigError
from pipemode.fields.base import Spec
from pipemode.models.encoder_head.inputs import Inputs
from pipemode.models.network import keras_inputs, one_or_all
from pipemode.models.parts import first_dtype, pixels
from pipemode.models.pretrained import backbone

SMALL = "small"
_RESOLUTION = 128
"""`small` shrinks a frame by a whole factor, as far as leaves its shorter side this long."""
_FILTERS = (16, 32, 32)
_MOST_VALUES = 32_768
"""A larger map is pooled, which bounds the head's work and the size of a cached frame."""

Shapes = dict[str, tuple[int, ...]]


def frame_encoder(
    inputs: Inputs, source: str, frozen: bool | int | None, stages: int | None
) -> tuple[Any, Shapes]:
    """With the shape of each input's part of the vector: a camera's map, or its own numbers."""
    _check(source, frozen, stages)
    frames = keras_inputs(inputs.per_frame)
    parts = dict(frames)
    for number, name in enumerate(inputs.cameras):
        spec = inputs.per_frame[name]
        if source == SMALL:
            model = _small(spec)
        else:
            model = backbone(source, spec, frozen=frozen is None or frozen, stages=stages)
        model.name = f"backbone_{number}"
        parts[name] = _pooled(model(frames[name]))
    shapes = {name: tuple(part.shape[1:]) for name, part in parts.items()}
    # In float32 under mixed precision too, as the numbers are not standardised yet.
    flat = [
        ops.cast(ops.reshape(part, (-1, math.prod(shapes[name]))), "float32")
        for name, part in parts.items()
    ]
    return keras.Model(one_or_all(frames), ops.concatenate(flat, axis=1), name="encoder"), shapes


def _check(source: Any, frozen: bool | int | None, stages: int | None) -> None:
    if not isinstance(source, str):
        remedy = f"give {SMALL}, hf://NAME or a folder"
        raise ConfigError(f"encoder is {source!r}", remedy, place="model_args")
    if source == SMALL and (frozen or stages is not None):
        raise ConfigError(
            f"{'frozen' if frozen else 'stages'} is for pretrained encoders, and {SMALL} starts "
            "from scratch",
            "remove it, or set encoder to hf://NAME or a folder",
            place="model_args",
        )


def _small(spec: Spec) -> Any:
    frame = keras.Input(spec.shape, dtype=spec.dtype)
    x, dtype = pixels(frame, _RESOLUTION), first_dtype(spec)
    for filters in _FILTERS:
        x = layers.Conv2D(
            filters, 3, 2, "same", activation="relu", kernel_initializer="he_normal", dtype=dtype
        )(x)
        dtype = None
    return keras.Model(frame, x)


def _pooled(x: Any) -> Any:
    _, rows, columns, channels = x.shape
    size = 1
    while size < max(rows, columns):
        if math.ceil(rows / size) * math.ceil(columns / size) * channels <= _MOST_VALUES:
            break
        size += 1
    return x if size == 1 else layers.AveragePooling2D(size, padding="same")(x)
