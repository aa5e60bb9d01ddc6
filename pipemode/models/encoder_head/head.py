"""The head: the encoder's vectors, and a sample's other numbers, to the targets.

Everything here works on (batch, frames, ...). A single image is a sample of one frame.
"""

import math
from itertools import accumulate
from typing import Any, NamedTuple

import keras
from keras import layers, ops

from pipemode.errors import ConfigError
from pipemode.fields.base import OBJECT_DTYPES, Spec
from pipemode.models.encoder_head.encoder import Shapes
from pipemode.models.encoder_head.inputs import Inputs
from pipemode.models.encoder_head.temporal import TEMPORAL
from pipemode.models.network import FEATURES, keras_inputs, one_or_all
from pipemode.models.standardise import in_target_units, standardised


class Target(NamedTuple):
    name: str
    spec: Spec
    classes: int | None
    activation: str | None
    every_frame: bool


def make_head(
    inputs: Inputs, shapes: Shapes, targets: Target | dict[str, Target], temporal: str, width: int
) -> Any:
    length, sizes = inputs.length or 1, [math.prod(shape) for shape in shapes.values()]
    encoded = Spec((length, sum(sizes)) if inputs.length else (sum(sizes),), "float32")
    given = keras_inputs({FEATURES: encoded, **inputs.per_sample})

    features = ops.reshape(given[FEATURES], (-1, length, sum(sizes)))
    cuts = list(accumulate(sizes))[:-1]
    parts = ops.split(features, cuts, axis=2) if cuts else [features]
    found = []
    for (name, shape), part in zip(shapes.items(), parts, strict=True):
        if name in inputs.cameras:
            found.append(_camera(ops.reshape(part, (-1, length, *shape)), width))
        else:
            found.append(_numbers(part, name, inputs, width))
    for name in inputs.per_sample:
        part = ops.reshape(given[name], (-1, 1, math.prod(given[name].shape[1:])))
        found.append(_numbers(part, name, inputs, width))
    x = layers.Activation("relu")(layers.Add()(found) if len(found) > 1 else found[0])
    if length > 1:
        x = TEMPORAL[temporal](x)
    if isinstance(targets, Target):
        outputs = _prediction(x, targets)
    else:
        outputs = {name: _prediction(x, target) for name, target in targets.items()}
    return keras.Model(one_or_all(given), outputs, name="head")


def _camera(maps: Any, width: int) -> Any:
    x = layers.Dense(16)(maps)
    x = layers.Reshape((maps.shape[1], -1))(x)
    return layers.Dense(width)(x)


def _numbers(x: Any, name: str, inputs: Inputs, width: int) -> Any:
    """A missing class is none of them. A missing number is the mean, and is marked as missing."""
    if classes := inputs.classes.get(name):
        x = ops.one_hot(ops.cast(x, "int32"), classes)
        return layers.Dense(width)(ops.reshape(x, (-1, x.shape[1], x.shape[2] * classes)))
    x = standardised(x, name)
    missing = ops.isnan(x)
    x = ops.concatenate([ops.where(missing, 0.0, x), ops.cast(missing, "float32")], axis=2)
    return layers.Dense(width)(x)


def _prediction(x: Any, target: Target) -> Any:
    """An output of the target's shape or, with `classes`, a probability for each class."""
    name, (shape, dtype), classes, activation, every_frame = target
    if None in shape or dtype in OBJECT_DTYPES:
        raise ConfigError(
            f"the target {name!r} is {dtype} {shape}, and encoder_head predicts numbers of a fixed "
            "shape",
            "declare it as an array or a class, or convert it in a transform",
        )
    frames = shape[:1] if every_frame else ()
    value = tuple(size or 1 for size in shape[len(frames) :])
    if classes:
        value = (classes,) if value == (1,) else (*value, classes)
    # In float32 under mixed precision too: bfloat16 has only 14 values from 1000 to 1100.
    output = layers.Dense(math.prod(value), dtype="float32")(x if every_frame else x[:, -1])
    if not classes and not activation:
        output = in_target_units(output, name)
    output = layers.Reshape((*frames, *(value or (1,))), dtype="float32")(output)
    activation = activation or ("softmax" if classes else "linear")
    return layers.Activation(activation, dtype="float32")(output)
