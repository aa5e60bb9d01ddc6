"""The loss or metric that a name stands for: one of Keras', or `file.py:name` of the user's."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

from pipemode.errors import ConfigError
from pipemode.job import code
from pipemode.job.keys.losses import ACCURACY, class_metric
from pipemode.job.keys.train import is_own
from pipemode.job.targets import TargetSpec
from pipemode.trainer.objective.class_metrics import ClassMetric
from pipemode.wording import suggest


def by_name(module: Any, name: str, key: str) -> Any:
    """A Keras loss, metric or optimizer."""
    try:
        found = module.get(name)
    except (ValueError, TypeError) as error:
        known = [known for known in dir(module) if not known.startswith("_")]
        cause = f"{name!r} {'needs arguments' if name in known else 'is unknown'}"
        remedy = "" if name in known else suggest(name, known)
        raise ConfigError(cause, remedy, place=f"train.{key}") from error
    return found() if inspect.isclass(found) else found


def loss_function(name: str, folder: Path) -> Callable[[Any, Any], Any]:
    """It gives a loss for each sample, not yet their mean."""
    found = _own(name, "loss", folder) if is_own(name) else by_name(keras.losses, name, "loss")
    function: Callable[[Any, Any], Any] = found.call if isinstance(found, keras.Loss) else found
    return function


def new_metric(name: str, folder: Path, target: TargetSpec) -> Any:
    """What `accuracy` means depends on the `target`."""
    if score := class_metric(name, target):
        return ClassMetric(score, target)
    if name in ACCURACY:
        found = _accuracy(target)
    elif name == "rmse":
        found = keras.metrics.RootMeanSquaredError()
    elif is_own(name):
        found = _own(name, "metrics", folder)
    else:
        found = by_name(keras.metrics, name, "metrics")
    return found if isinstance(found, keras.Metric) else keras.metrics.MeanMetricWrapper(found)


def _own(reference: str, key: str, folder: Path) -> Any:
    found: Any = code.load(reference, folder)
    if isinstance(found, keras.Metric):  # Each use needs a count of its own.
        return type(found).from_config(found.get_config())
    is_class = inspect.isclass(found)
    try:
        inspect.signature(found).bind(*(() if is_class else ("y_true", "y_pred")))
    except TypeError as error:
        advice = "give its arguments defaults" if is_class else "it must take (y_true, y_pred)"
        cause = f"cannot call {reference}: {error}"
        raise ConfigError(cause, advice, place=f"train.{key}") from None
    return found() if is_class else found


def _accuracy(target: TargetSpec) -> Any:
    if target.sparse:
        return keras.metrics.SparseCategoricalAccuracy()
    if target.activation == "softmax":
        return keras.metrics.CategoricalAccuracy()
    if target.activation == "sigmoid":
        return keras.metrics.BinaryAccuracy()
    return _rounds_to_target


def _rounds_to_target(y: Any, output: Any) -> Any:
    return tf.cast(tf.round(output) == y, tf.float32)
