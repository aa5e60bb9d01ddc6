"""What only a GPU would bring about, played on the CPU."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import pipemode as pm
from pipemode.job.file.load import load_job
from pipemode.models.built_in import BUILD_FUNCTIONS
from pipemode.models.network import Network
from pipemode.trainer.network.building import dtype_policy
from tests.support.jobs import edit, rows_job, train_here

HALF = pytest.mark.parametrize("policy", ["mixed_bfloat16", "mixed_float16"])
BUILT_IN = pytest.mark.parametrize(
    ("name", "shape", "target"),
    [
        ("image_cnn", (8, 8), (1,)),
        ("temporal_cnn", (2, 8, 8, 1), (1,)),
        ("autoencoder", (8, 8, 1), None),
    ],
    ids=["image_cnn", "temporal_cnn", "autoencoder"],
)


@pytest.fixture(autouse=True)
def _float32_afterwards():
    yield
    keras.config.set_dtype_policy("float32")


def built(name, shape, target, dtype, policy):
    keras.config.set_dtype_policy(policy)
    keras.utils.set_random_seed(0)
    inputs = {"x": pm.Spec(shape, dtype)}
    parts = BUILD_FUNCTIONS[name](inputs, pm.Spec(target or shape, "float32"))
    return parts, Network(parts, inputs, {"x"}).model()


@pytest.mark.parametrize("gpu", [(7, 5), (8, 6)])
@pytest.mark.parametrize("model", BUILD_FUNCTIONS)
def test_auto_keeps_float32_for_inputs_of_over_8_bits(tmp_path, caplog, gpu, model):
    job = load_job(edit(rows_job(tmp_path), model=model))
    assert dtype_policy(job, gpu, [pm.Spec((8, 8), "uint8")]).startswith("mixed")
    for dtype in ("uint16", "int16", "float16", "float32"):
        assert dtype_policy(job, gpu, [pm.Spec((8, 8), dtype)]) == "float32"
    job = load_job(edit(tmp_path / "job.yaml", train={"mixed_precision": True}))
    assert dtype_policy(job, gpu, [pm.Spec((8, 8), "uint16")]).startswith("mixed")
    assert "an input is uint16" in caplog.text


@HALF
@BUILT_IN
@pytest.mark.parametrize("dtype", ["uint16", "float32"])
def test_the_first_convolution_sees_every_level(name, shape, target, dtype, policy):
    x = np.random.default_rng(0).integers(61440, 65536, (2, *shape)).astype(dtype)
    seen = []
    for chosen in ("float32", policy):
        parts, _ = built(name, shape, target, dtype, chosen)
        part, given = (parts[0], x[:, 0]) if name == "temporal_cnn" else (parts, x)
        first = next(layer for layer in part.layers if isinstance(layer, keras.layers.Conv2D))
        seen.append(keras.Model(part.input, first.output)(given).numpy())
    np.testing.assert_array_equal(*seen)
    assert any(layer.compute_dtype != "float32" for layer in part.layers)


@HALF
@BUILT_IN
def test_large_outputs_keep_their_detail(name, shape, target, policy):
    x = np.random.default_rng(0).integers(0, 256, (16, *shape), np.uint8)
    outputs = []
    for chosen in ("float32", policy):
        _, model = built(name, shape, target, "uint8", chosen)
        model.weights[-1].assign(model.weights[-1] + 100_000)
        outputs.append(model(x).numpy() - 100_000)
    np.testing.assert_allclose(*outputs, atol=0.05 * np.abs(outputs[0]).max() + 0.01)


@HALF
@BUILT_IN
def test_large_targets_are_learnt_as_in_float32(name, shape, target, policy):
    rng = np.random.default_rng(0)
    levels = rng.integers(0, 200, (16, *[1] * len(shape)))
    x = (levels + rng.integers(0, 20, (16, *shape))).astype(np.uint8)
    y = 1000 + (levels.reshape(16, 1) if target else x) / 2
    errors = []
    for chosen in ("float32", policy):
        _, model = built(name, shape, target, "uint8", chosen)
        model.weights[-1].assign(model.weights[-1] + 1000)  # Spares the steps to get there.
        model.compile(keras.optimizers.Adam(0.003), "mse", steps_per_execution=50)
        model.fit(tf.data.Dataset.from_tensors((x, y)).repeat(150), shuffle=False, verbose=0)
        errors.append(np.sqrt(np.mean((model(x).numpy() - y) ** 2)))
    # float16 is a little behind, as it skips steps until it has found its loss scale.
    assert errors[1] < 1.5 * errors[0] + 0.25 < y.std()


RECURRENT = """
import keras
from keras import layers

@keras.saving.register_keras_serializable()
class Inside(keras.Layer):
    def __init__(self, **options):
        super().__init__(**options)
        self.parts = {"rnn": layers.LSTM(2)}

    def build(self, shape):
        self.parts["rnn"].build(shape)

    def call(self, x):
        return self.parts["rnn"](x)

def build(inputs, target):
    both = layers.Bidirectional(layers.GRU(2, return_sequences=True))
    return keras.Sequential([layers.GRU(2, return_sequences=True), both, Inside(), layers.Dense(1)])
"""


@pytest.mark.parametrize("xla", [False, True])
def test_recurrent_layers_export_and_compile_without_cudnn(tmp_path, monkeypatch, xla):
    path = rows_job(tmp_path / "job", 6, RECURRENT, None, epochs=1, xla=xla)
    edit(path, window={"length": 3})
    if not xla:
        train_here(path, tmp_path)  # On a GPU this would run cuDNN. The next run only exports.
    monkeypatch.setattr("keras.src.backend.tensorflow.rnn._is_gpu_available", lambda: True)
    trained = train_here(path, tmp_path, export=True)
    assert b"CudnnRNN" not in (trained.root / "model/1/saved_model.pb").read_bytes()


CUSTOM = """
import keras

@keras.saving.register_keras_serializable()
class Block(keras.Layer):
    def __init__(self, **options):
        super().__init__(**options)
        self.inner = {inner}

    def call(self, x, training=False):
        return {call}

def build(inputs, target):
    encoder = keras.Sequential([keras.layers.Dense(3), Block()])
    return encoder, keras.Sequential([keras.layers.Flatten(), keras.layers.Dense(1)])
"""


@pytest.mark.parametrize(
    ("inner", "call", "named"),
    [
        ("keras.layers.Dropout(0.5, name='hidden')", "self.inner(x)", "(hidden)"),
        ("keras.layers.BatchNormalization(name='hidden')", "self.inner(x)", "(hidden)"),
        ("None", "x + keras.random.normal(keras.ops.shape(x)) * training", "(in its own code)"),
        ("None", "x - keras.ops.mean(x, axis=0)", "(in its own code)"),
        ("keras.layers.LayerNormalization()", "self.inner(x)", None),
    ],
    ids=range(5),
)
def test_the_warning_about_shared_frames_looks_inside_layers(tmp_path, caplog, inner, call, named):
    path = rows_job(tmp_path / "job", 6, CUSTOM.format(inner=inner, call=call), None, epochs=1)
    train_here(edit(path, window={"length": 3}), tmp_path)
    assert f"statistics {named}" in caplog.text if named else "statistics" not in caplog.text
