"""A convolutional autoencoder that maps one grid of values to another."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import keras
from keras import layers

from pipemode.errors import ConfigError, is_whole
from pipemode.fields.base import OBJECT_DTYPES, Spec
from pipemode.models.network import keras_inputs, one_or_all
from pipemode.models.pixels import first_dtype


def build(inputs: Mapping[str, Spec], target: Spec, filters: Sequence[int] = (64, 32, 16)) -> Any:
    """3×3 convolutions with LeakyReLU and pooling, mirrored with upsampling; a linear output.

    Several inputs are joined along their channels, and 8-bit inputs are scaled to 0–1.
    """
    _check(inputs, target, filters)
    given = keras_inputs(inputs)
    grids = [
        layers.Rescaling(1 / 255 if inputs[name].dtype == "uint8" else 1.0, dtype="float32")(tensor)
        for name, tensor in given.items()
    ]
    x = grids[0] if len(grids) == 1 else layers.Concatenate(dtype="float32")(grids)
    dtype = first_dtype(*inputs.values())
    for count in filters:
        x, dtype = layers.Conv2D(count, 3, padding="same", dtype=dtype)(x), None
        # LeakyReLU rises monotonically, so pooling first gives the same for a quarter of the work.
        x = layers.LeakyReLU()(layers.MaxPooling2D()(x))
    for count in reversed(filters):
        x = layers.Conv2D(count, 3, padding="same")(x)
        x = layers.UpSampling2D()(layers.LeakyReLU()(x))
    output = layers.Conv2D(target.shape[-1], 3, padding="same", dtype="float32")(x)
    return keras.Model(one_or_all(given), output, name="autoencoder")


def _check(inputs: Mapping[str, Spec], target: Spec, filters: Sequence[int]) -> None:
    wrong = partial(ConfigError, place="autoencoder")
    if not (isinstance(filters, list | tuple) and all(map(is_whole, filters))):
        raise wrong(f"filters must be a list like [64, 32, 16], not {filters!r}")
    named = {**{f"input {name!r}": spec for name, spec in inputs.items()}, "the target": target}
    for name, spec in named.items():
        if len(spec.shape) != 3 or spec.shape[2] is None or spec.dtype in OBJECT_DTYPES:
            raise wrong(
                f"{name} is {spec.dtype} {spec.shape}",
                "declare it as numbers of shape (height, width, channels)",
            )
        if spec.shape[:2] != target.shape[:2]:
            raise wrong(
                f"{name} is {spec.shape} and the target {target.shape}",
                "give them the same height and width",
            )
    step = 2 ** len(filters)
    if any(size and size % step for size in target.shape[:2]):
        raise wrong(
            f"{len(filters)} poolings need a height and width that {step} divides, "
            f"not {target.shape[:2]}",
            "crop or pad the data, or give fewer filters",
        )
