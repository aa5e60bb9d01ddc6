"""Targets that may be missing, and `class` targets."""

import keras
import numpy as np
import pytest

import pipemode as pm
from pipemode.job.file.load import load_job
from pipemode.trainer.network.building import build_network
from pipemode.trainer.objective.missing import Known
from tests.support.jobs import LINEAR, change_rows, edit, last_checkpoint, rows_job, train_here
from tests.trainer.test_distribution import on_two_devices

CLASS = {"type": "class", "names": ["left", "right", "back"], "missing": True}


def patchy_job(folder, **train):
    """Two numbers to predict. The second batch has no target, and the others have some."""
    model = LINEAR.replace("Dense(1)", "Dense(2, kernel_regularizer='l2')")
    path = rows_job(folder, 13, model, 6, shuffle=0, metrics=["mae"], **train)
    edit(path, fields={"y": {"type": "array", "shape": [2], "dtype": "float32", "missing": True}})

    def blank(number, row):
        known = [number not in (0, 4, 5, 6, 7), number in (2, 3, 8, 12)]
        return {"y": [x if keep else None for x, keep in zip(row["x"], known, strict=True)]}

    rows = [change_rows(path, channel, blank) for channel in ("train", "validation")]
    return path, *([np.array([r[key] for r in own], float) for key in "xy"] for own in rows)


def by_hand(x, y):
    keras.utils.set_random_seed(0)
    kernel, bias = keras.Sequential([keras.Input((2,)), keras.layers.Dense(2)]).get_weights()
    for start in (0, 8, 12) * 2:
        xs, ys = x[start : start + 4], y[start : start + 4]
        slope = 2 * np.nan_to_num(xs @ kernel + bias - ys) / np.isfinite(ys).sum()
        kernel, bias = kernel - 0.05 * (xs.T @ slope + 0.02 * kernel), bias - 0.05 * slope.sum(0)
    return kernel, bias


def assert_as_by_hand(weights, out, train, validation):
    kernel, bias = by_hand(*train)
    np.testing.assert_allclose(np.vstack(weights), np.vstack([kernel, bias]), atol=1e-5)
    errors, logs = validation[0] @ kernel + bias - validation[1], last_checkpoint(out).state
    logs, penalty = logs["progress"]["logs"], 0.01 * np.sum(kernel**2)
    assert logs["val_loss"] == pytest.approx(np.nanmean(errors**2) + penalty, rel=1e-4)
    assert logs["val_mae"] == pytest.approx(np.nanmean(abs(errors)), rel=1e-4)


@pytest.mark.parametrize("xla", [False, True])
def test_the_loss_and_metrics_are_means_over_the_known_elements(tmp_path, caplog, xla):
    path, *data = patchy_job(tmp_path / "job", optimizer="sgd", xla=xla)
    assert_as_by_hand(train_here(path, tmp_path).weights(), tmp_path, *data)
    assert "left out 4 in train batches with no target" in caplog.text


def test_devices_count_by_their_known_targets(tmp_path):
    path, *data = patchy_job(tmp_path, optimizer="sgd")
    model = keras.saving.load_model(on_two_devices(path) / "model.keras")
    assert_as_by_hand(model.get_weights(), tmp_path, *data)


def test_a_channel_with_no_target_at_all_fails(tmp_path):
    path, *_ = patchy_job(tmp_path / "job")
    change_rows(path, "validation", lambda *_: {"y": [None, None]})
    with pytest.raises(pm.TrainingError, match=r"'validation'.*missing from every sample"):
        train_here(path, tmp_path)


@pytest.mark.parametrize(
    "name",
    ["huber", "binary_crossentropy", "categorical_crossentropy", "cosine_similarity", "Dice"],
)
def test_missing_rows_change_no_kind_of_loss(name):
    loss = keras.losses.get(name)
    loss = getattr(loss, "call", loss)
    y = keras.ops.array([[0, 1], [np.nan, np.nan], [1, 0]])
    output = keras.ops.array([[0.2, 0.8], [0.5, 0.5], [0.6, 0.4]])
    expected = np.mean(loss(y[::2], output[::2]))
    assert float(Known(name, sparse=False).mean(loss, y, output)) == pytest.approx(expected, 1e-5)


def test_a_class_target_with_no_loss_trains_a_classifier(tmp_path):
    model = LINEAR.replace("Dense(1)", "Dense(3, 'softmax')")
    path = rows_job(tmp_path / "job", 40, model, 9, epochs=10, metrics=["accuracy"])
    edit(path, fields={"y": CLASS})

    def label(number, row):
        side = number % 2
        return {"x": [4 * side - 2, row["x"][1]], "y": CLASS["names"][side] if number % 3 else None}

    for channel in ("train", "validation"):
        change_rows(path, channel, label)
    train_here(path, tmp_path)
    logs = last_checkpoint(tmp_path).state["progress"]["logs"]
    assert logs["val_accuracy"] == 1
    assert logs["val_loss"] < 0.1

    edit(path, fields={"y": CLASS | {"names": ["left", "right"]}})
    with pytest.raises(pm.ConfigError, match="gives 3 values for 2 classes"):
        train_here(path, tmp_path / "two")


@pytest.mark.parametrize(("loss", "outputs"), [(None, 3), ("mse", 1)])
def test_a_built_in_model_takes_its_classes_from_the_field(tmp_path, loss, outputs):
    path = edit(rows_job(tmp_path), fields={"y": CLASS}, model="image_cnn", train={"loss": loss})
    specs = {"x": pm.Spec((8, 8, 1), "uint8"), "y": pm.Spec((), "int64")}
    assert build_network(load_job(path), specs, tmp_path).model().output.shape == (None, outputs)
