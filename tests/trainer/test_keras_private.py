import sys

import keras
import pytest

import pipemode as pm
from pipemode.trainer import keras_private


def test_the_global_seed_is_the_one_that_unseeded_calls_advance():
    state, _ = keras_private.global_seed()
    before = state.numpy()
    first = keras.random.normal([4])
    state.assign(before)
    assert (keras.random.normal([4]).numpy() == first.numpy()).all()


def test_a_part_that_has_gone_is_a_loud_error(monkeypatch):
    monkeypatch.setitem(sys.modules, "keras.src.random.seed_generator", None)
    with pytest.raises(pm.TrainingError, match="has changed its global seed generator"):
        keras_private.global_seed()
    callbacks = keras.callbacks.CallbackList([])
    del callbacks._async_train
    with pytest.raises(pm.TrainingError, match="has changed how callbacks are run"):
        keras_private.run_in_turn(callbacks)


def test_keras_says_which_metrics_rise():
    assert keras_private.rises(keras.metrics.AUC())
    assert not keras_private.rises(keras.metrics.MeanAbsoluteError())
