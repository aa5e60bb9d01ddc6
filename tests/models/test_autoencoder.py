import keras
import numpy as np
import pytest

import pipemode as pm
from pipemode.models import autoencoder


def grid(size, channels, dtype="float32"):
    return pm.Spec((size, size, channels), dtype)


def test_it_narrows_through_64_32_and_16_filters_and_mirrors_them():
    model = autoencoder.build({"epsilon": grid(128, 1)}, grid(128, 6))
    convolutions = [layer for layer in model.layers if isinstance(layer, keras.layers.Conv2D)]
    assert [(layer.filters, layer.output.shape[1]) for layer in convolutions] == [
        (64, 128), (32, 64), (16, 32), (16, 16), (32, 32), (64, 64), (6, 128),
    ]  # fmt: skip
    assert {layer.kernel_size for layer in convolutions} == {(3, 3)}
    assert sum(isinstance(layer, keras.layers.LeakyReLU) for layer in model.layers) == 6
    assert model.layers[-1].activation is keras.activations.linear


def test_it_takes_several_inputs_by_their_dataset_paths():
    inputs = {"sim/mask": grid(8, 1, "uint8"), "epsilon": grid(8, 2, "float64")}
    model = autoencoder.build(inputs, grid(8, 3), filters=[4])
    batch = {name: np.ones((5, *spec.shape), spec.dtype) for name, spec in inputs.items()}
    assert model(batch).shape == (5, 8, 8, 3)


@pytest.mark.parametrize(
    ("given", "target", "message"),
    [
        (grid(100, 1), grid(100, 6), "that 8 divides"),
        (grid(64, 1), grid(128, 6), "the same height and width"),
        (pm.Spec((64, 64), "float32"), grid(64, 6), r"\(height, width, channels\)"),
    ],
)
def test_shapes_that_it_cannot_map_are_explained(given, target, message):
    with pytest.raises(pm.ConfigError, match=message):
        autoencoder.build({"x": given}, target)
