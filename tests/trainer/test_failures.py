"""Nothing spoilt or partial is saved, and nothing sound is lost."""

import errno
import os
import re
import resource

import numpy as np
import pytest
import tensorflow as tf

import pipemode as pm
from pipemode.trainer.checkpoints import Checkpoints
from tests.support.jobs import LINEAR, change_rows, edit, last_checkpoint, rows_job, train_here

LENGTH = """
import keras

def build(inputs, target):
    x = keras.Input((2,))
    return keras.Model(x, keras.ops.norm(keras.layers.Dense(2, use_bias=False)(x), axis=1))

def callbacks():
    return [keras.callbacks.ModelCheckpoint("seen.weights.h5", save_weights_only=True, save_freq=5)]
"""


@pytest.mark.parametrize(
    "train", [{}, {"checkpoint_steps": 1}, {"callbacks": "model.py:callbacks"}]
)
def test_a_nan_gradient_at_a_finite_loss_is_never_saved(tmp_path, monkeypatch, train):
    path = rows_job(tmp_path / "job", model=LENGTH, validation=None, epochs=1, shuffle=0, **train)
    change_rows(path, "train", lambda number, _: number == 19 and {"x": [0, 0]})
    monkeypatch.chdir(path.parent)
    with pytest.raises(pm.TrainingError, match=r"gradient was NaN.*step 5 dense/kernel holds NaN"):
        train_here(path, tmp_path, export=True)
    names = Checkpoints(tmp_path / "checkpoints").names()
    assert names[:1] == ["step-000000004-epoch-0000.npz"] * ("checkpoint_steps" in train)
    assert not [*tmp_path.glob("ml-0/model/*"), *tmp_path.rglob("*.h5")]


@pytest.mark.parametrize(("epochs", "harm"), [(1, "skipped every step"), (12, "step after step")])
def test_float16_may_not_skip_its_way_through_a_job(tmp_path, monkeypatch, epochs, harm):
    monkeypatch.setattr("pipemode.trainer.run.dtype_policy", lambda *_: "mixed_float16")
    path = rows_job(tmp_path / "job", model=LENGTH, validation=None, epochs=epochs)
    change_rows(path, "train", lambda *_: {"x": [0, 0]})
    with pytest.raises(pm.TrainingError, match=harm):
        train_here(path, tmp_path)


def test_a_bad_sample_saves_the_work_and_max_bad_goes_on_from_there(tmp_path, caplog):
    path = rows_job(tmp_path / "job", shuffle=0)
    change_rows(path, "train", lambda number, _: number == 13 and {"x": [1]})
    with pytest.raises(pm.SampleError, match="channel 'train', epoch 0"):
        train_here(path, tmp_path)
    assert last_checkpoint(tmp_path).state["progress"]["step"] == 3
    edit(path, channels={"train": {"manifest": "train.manifest", "max_bad": 1}})
    resumed = train_here(path, tmp_path)
    assert "resuming from step 3" in caplog.text
    np.testing.assert_equal(resumed.weights(), train_here(path, tmp_path / "whole").weights())


FLAT = """
import keras

def build(inputs, target):
    return keras.Sequential([keras.layers.Flatten(), keras.layers.Dense(1)])

def widen(sample):
    return {**sample, "x": sample["x"].repeat(2)}
"""


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"window": {"length": 5}}, r"'validation', epoch 0: the epoch is empty"),
        (
            {"transforms": [{"map": "model.py:widen", "channels": "validation"}]},
            r"field 'x' is .*\(2,\).* in training and .*\(4,\).* in validation",
        ),
    ],
)
def test_an_unusable_validation_channel_saves_the_trained_epoch(tmp_path, changes, message):
    with pytest.raises(pm.PipeModeError, match=message):
        train_here(edit(rows_job(tmp_path / "job", model=FLAT), **changes), tmp_path)
    progress = last_checkpoint(tmp_path).state["progress"]
    assert (progress["phase"], progress["epoch_steps"] >= 4) == ("validation", True)


def test_an_export_that_cannot_be_written_leaves_nothing_and_says_so(tmp_path):
    wide = LINEAR.replace("(1)(x)", "(1)(keras.layers.Dense(200_000)(x))")
    path = rows_job(tmp_path / "job", model=wide, epochs=1, rows=4, optimizer="sgd")
    edit(path, train={"learning_rate": 1e-4})
    train_here(path, tmp_path)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, limits[1]))
    try:
        with pytest.raises(pm.TrainingError) as failure:
            train_here(path, tmp_path, export=True)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert re.fullmatch(r".*ml-1/model: cannot write the model: .*; free .*", str(failure.value))
    assert not list((tmp_path / "ml-1/model").iterdir())


@pytest.mark.parametrize(
    "error",
    [
        OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)),
        tf.errors.ResourceExhaustedError(None, None, "variables; No space left on device"),
    ],
)
def test_a_disk_that_fills_between_the_two_formats_leaves_neither(tmp_path, monkeypatch, error):
    def save(*_):
        raise error

    monkeypatch.setattr("keras.Model.save", save)
    with pytest.raises(pm.TrainingError, match="cannot write the model: the disk is full; free"):
        train_here(rows_job(tmp_path / "job", epochs=1), tmp_path, export=True)
    assert not list((tmp_path / "ml-0/model").iterdir())


@pytest.mark.parametrize(
    "body",
    [
        "keras.Sequential([keras.Input((2,)), keras.layers.Dense(2**45)])",
        "keras.Sequential([keras.layers.Dense(2**45)])",
        "keras.Sequential([keras.layers.Dense(2**62)])",
    ],
)
def test_a_model_too_large_to_build_gets_one_line(tmp_path, body):
    model = f"import keras\nbuild = lambda inputs, target: {body}"
    with pytest.raises(pm.TrainingError) as failure:
        train_here(rows_job(tmp_path / "job", model=model), tmp_path)
    assert re.fullmatch(
        r"model model.py:build: its weights do not fit.*; give .*", str(failure.value)
    )


def test_a_compiled_loss_is_not_ignored_silently(tmp_path, caplog):
    model = (
        LINEAR.replace("return ", "model = ") + "    model.compile('sgd', 'mae')\n    return model"
    )
    train_here(rows_job(tmp_path / "job", model=model, epochs=1), tmp_path)
    assert re.search(r"compiles its model \(loss: mae\).*loss mse, optimizer adam", caplog.text)
