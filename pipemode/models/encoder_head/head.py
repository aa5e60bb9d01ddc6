"""The head: the encoder's vectors, and a sample's other numbers, to the targets.

Everything here works on (batch, frames, ...). A single image is a sample of one frame.
"""

import math
from itertools import accumulate, chain
from typing import Any, NamedTuple

import keras
from keras import layers, ops

from pipemode.errors import ConfigError
from pipemode.fields.base import OBJECT_DTYPES, Spec
from pipemode.models.encoder_head.encoder import FeatureLayout
from pipemode.models.encoder_head.inputs import Inputs
from pipemode.models.encoder_head.maps import looks, motion
from pipemode.models.encoder_head.temporal import TEMPORAL
from pipemode.models.network import FEATURES, keras_inputs, one_or_all
from pipemode.models.standardise import in_target_units, standardised


class OutputLayout(NamedTuple):
    """What the last layers must give for one target."""

    name: str
    spec: Spec
    classes: int | None
    activation: str | None
    every_frame: bool


def make_head(
    inputs: Inputs,
    layout: FeatureLayout,
    targets: OutputLayout | dict[str, OutputLayout],
    temporal: str,
    width: int,
) -> Any:
    size = sum(map(math.prod, chain(*layout.values())))
    encoded = Spec((inputs.length, size) if inputs.length else (size,), "float32")
    given = keras_inputs({FEATURES: encoded, **inputs.per_sample})
    parts = _unpacked(given[FEATURES], inputs.length or 1, layout)
    parts |= {name: [ops.expand_dims(given[name], 1)] for name in inputs.per_sample}

    found = []
    for name, values in parts.items():
        if name in inputs.cameras:
            found += [looks(values[0]), motion(values[-1])] if inputs.has_time else [looks(*values)]
        else:
            found.append(_numbers(values[0], name, inputs.classes.get(name)))
    # A layer for each, so that one number does not start as faint beside a thousand features.
    found = [layers.Dense(width, kernel_initializer="lecun_normal")(x) for x in found]
    x = layers.Activation("relu")(layers.Add()(found) if len(found) > 1 else found[0])
    if inputs.has_time:
        x = TEMPORAL[temporal](x)
    if isinstance(targets, OutputLayout):
        outputs = _prediction(x, targets)
    else:
        outputs = {name: _prediction(x, target) for name, target in targets.items()}
    return keras.Model(one_or_all(given), outputs, name="head")


def _unpacked(features: Any, length: int, layout: FeatureLayout) -> dict[str, list[Any]]:
    cuts = list(accumulate(map(math.prod, chain(*layout.values()))))[:-1]
    pieces = iter(ops.split(features, cuts, axis=-1) if cuts else [features])
    return {
        name: [ops.reshape(next(pieces), (-1, length, *shape)) for shape in shapes]
        for name, shapes in layout.items()
    }


def _numbers(x: Any, name: str, classes: int | None) -> Any:
    """A missing class is none of them. A missing number is the mean, and is marked as missing."""
    frames, size = x.shape[1], math.prod(x.shape[2:])
    if classes:
        x = ops.one_hot(ops.cast(x, "int32"), classes)
        return ops.reshape(x, (-1, frames, size * classes))
    x = standardised(ops.reshape(x, (-1, frames, size)), name)
    missing = ops.isnan(x)
    return ops.concatenate([ops.where(missing, 0.0, x), ops.cast(missing, "float32")], axis=2)


def _prediction(x: Any, target: OutputLayout) -> Any:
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
    # A model that starts near a constant has no noise of its own to unlearn.
    faint = keras.initializers.RandomNormal(stddev=0.01)
    # In float32 under mixed precision too: bfloat16 has only 14 values from 1000 to 1100.
    last = layers.Dense(math.prod(value), kernel_initializer=faint, dtype="float32")
    output = last(x if every_frame else x[:, -1])
    if not classes and not activation:
        output = in_target_units(output, name)
    output = layers.Reshape((*frames, *(value or (1,))), dtype="float32")(output)
    activation = activation or ("softmax" if classes else "linear")
    return layers.Activation(activation, dtype="float32")(output)
