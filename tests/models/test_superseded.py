import keras
import numpy as np
import pytest
import tensorflow as tf

import pipemode as pm
from pipemode.models.network import Network
from pipemode.models.pixels import pixels
from pipemode.models.superseded import image_cnn, temporal_cnn

TARGET = pm.Spec((3,), "int64")


def temporal(shape, target=TARGET, **arguments):
    inputs = {"x": pm.Spec(shape, "uint8")}
    return Network(temporal_cnn(inputs, target, **arguments), inputs, {"x"})


def test_shared_frames_give_the_dense_loss_and_gradients():
    network = temporal((4, 32, 32, 1), resolution=16)
    weights = network.model().trainable_weights
    rng = np.random.default_rng(0)
    frames = rng.integers(0, 256, (11, 32, 32, 1), np.uint8)
    index = np.array([0, 1, 2, 6, 7])[:, None] + np.arange(4)
    y = rng.normal(size=(5, 3)).astype("float32")
    results = []
    for x in ({"x": frames[index]}, {"x": frames, "window_index": index}):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean((network(x, training=True) - y) ** 2)
        results.append([loss, *tape.gradient(loss, weights)])
    for dense, shared in zip(*results, strict=True):
        np.testing.assert_allclose(shared, dense, rtol=1e-3, atol=1e-6)
    assert np.abs(results[0][1]).max() > 1e-4
    assert network.batch_dependent_layers() == []


@pytest.mark.parametrize("shape", [(1, 3, 3, 1), (2, 37, 50, 3), (3, 20, 20), (2, 290, 387, 3)])
def test_temporal_cnn_takes_frames_of_any_size(shape):
    output = temporal(shape).model()(np.zeros((2, *shape), np.uint8))
    assert output.shape == (2, 3)
    assert np.isfinite(output).all()


@pytest.mark.parametrize(
    ("shape", "classes", "expected"),
    [((), None, (1,)), ((2, 3), None, (2, 3)), ((), 5, (5,)), ((1,), 5, (5,)), ((3,), 5, (3, 5))],
)
def test_the_output_follows_the_target(shape, classes, expected):
    inputs = {"x": pm.Spec((9, 9, 1), "uint8")}
    model = image_cnn(inputs, pm.Spec(shape, "int64"), classes=classes)
    assert model.output.shape[1:] == expected


def test_shrinking_is_average_pooling():
    image = keras.Input((13, 18, 3), dtype="float32")
    x = np.random.default_rng(0).random((2, 13, 18, 3), np.float32)
    shrunk = keras.Model(image, pixels(image, 4))(x)
    np.testing.assert_allclose(shrunk, keras.layers.AveragePooling2D(3)(x), rtol=1e-5)


def test_a_model_on_the_wrong_kind_of_input_names_one_that_takes_it():
    with pytest.raises(pm.ConfigError, match="use model: encoder_head"):
        image_cnn({"x": pm.Spec((4, 8, 8, 1), "uint8")}, TARGET)
    with pytest.raises(pm.ConfigError, match="use model: encoder_head"):
        temporal_cnn({"x": pm.Spec((8, 8), "uint8")}, TARGET)
