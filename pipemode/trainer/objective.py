"""The loss and the metrics that a job names."""

import inspect
from typing import Any

import keras
import tensorflow as tf

from pipemode.errors import ConfigError
from pipemode.fields.base import OBJECT_DTYPES, Spec
from pipemode.job.schema import Job
from pipemode.trainer.keras_private import rises
from pipemode.trainer.missing import Known
from pipemode.wording import suggest

_ACCURACY = ("accuracy", "acc")


def is_sparse(loss: str) -> bool:
    """Whether the loss takes class numbers, and a model that gives a value for each class."""
    return loss.lower().startswith("sparse")


def output_activation(loss: str) -> str | None:
    name = loss.lower()
    if "crossentropy" in name or name in ("bce", "cce"):
        return "sigmoid" if name.startswith("b") else "softmax"
    return None


def class_count(job: Job) -> int | None:
    """How many values the model gives for a `class` target, if the loss wants one for each."""
    field, loss = job.target_fields[job.target_names[0]], job.train.loss
    wanted = is_sparse(loss) or output_activation(loss) == "softmax"
    return len(field.names) if wanted and field and field.type == "class" else None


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


class Objective:
    """Make it in the strategy's scope: the metrics then sum over every replica of every host."""

    def __init__(self, job: Job, output: Any, target: Spec) -> None:
        """`output` is the model's symbolic output."""
        loss, metrics = job.train.loss, job.train.metrics
        function = by_name(keras.losses, loss, "loss")
        self._loss = function.call if isinstance(function, keras.Loss) else function
        self._sparse = is_sparse(loss)
        self._shape = _target_shape(output, target, loss)
        if (classes := class_count(job)) and output.shape[-1] != classes:
            raise ConfigError(
                f"the model gives {output.shape[-1]} values for {classes} classes",
                f"give one value for each name of the field {job.target!r}",
            )
        missing = getattr(job.target_fields[job.target_names[0]], "missing", False)
        self._known = Known(loss, self._sparse) if missing else None
        self.loss = keras.metrics.Mean(name="loss")
        self.metrics = {name: _metric(name, loss) for name in metrics if name != "loss"}

    @property
    def masked(self) -> bool:
        """Whether targets may be missing."""
        return self._known is not None

    def known(self, y: Any, rows: Any) -> Any:
        """How many values the mean loss of `y` is over. Filler has no `rows`, and counts none."""
        count = rows if self._known is None else self._known.count(y[:rows])
        return tf.cast(count, tf.float32)

    def mean_loss(self, y: Any, output: Any) -> Any:
        output = tf.cast(output, tf.float32)
        if self._known:
            return self._known.mean(self._loss, y, output)
        return tf.reduce_mean(self._loss(self._shaped(y), output))

    def update(self, loss: Any, weight: Any, y: Any, output: Any, rows: Any) -> None:
        """Count a replica's batch, of which the first `rows` rows are real."""
        self.loss.update_state(loss, sample_weight=weight)
        output = tf.cast(output, tf.float32)[:rows]
        for name, metric in self.metrics.items():
            if self._known:
                known = Known(type(metric).__name__ if name in _ACCURACY else name, self._sparse)
                metric.update_state(*known.only(y[:rows], output))
            else:
                metric.update_state(self._shaped(y)[:rows], output)

    def results(self) -> dict[str, Any]:
        named = {"loss": self.loss, **self.metrics}
        return {name: tf.reduce_mean(metric.result()) for name, metric in named.items()}

    @property
    def modes(self) -> dict[str, str]:
        """Whether each metric is best at its "min" or its "max"."""
        rising = {
            name for name, metric in self.metrics.items() if rises(metric) or "acc" in name.lower()
        }
        return {name: "max" if name in rising else "min" for name in self.metrics}

    @property
    def trackers(self) -> list[Any]:
        return [self.loss, *self.metrics.values()]

    def reset(self) -> None:
        for metric in self.trackers:
            metric.reset_state()

    def _shaped(self, y: Any) -> Any:
        y = y if self._sparse else tf.cast(y, tf.float32)
        return y if self._shape is None else tf.reshape(y, (-1, *self._shape))


def _target_shape(output: Any, target: Spec, loss: str) -> tuple[int | None, ...] | None:
    """The shape to give the target. Broadcasting would hide a mismatch, and train on nonsense."""
    if not isinstance(output, keras.KerasTensor):
        raise ConfigError("the model gives several outputs, and a job has one target", "give one")
    if target.dtype in OBJECT_DTYPES:
        raise ConfigError(f"the target is {target.dtype}", "declare it as an array of numbers")
    given = tuple(output.shape[1:])
    wanted = given[:-1] if is_sparse(loss) else given
    if None in (*wanted, *target.shape):
        return None
    if [size for size in wanted if size != 1] != [size for size in target.shape if size != 1]:
        advice = "make them equal, or for class numbers use loss: sparse_categorical_crossentropy"
        if is_sparse(loss):
            advice = "the output needs the target's shape and then an axis of classes"
        raise ConfigError(
            f"the model's output has shape {given} and the target {target.shape}, which {loss} "
            "cannot compare",
            advice,
        )
    return wanted if wanted or is_sparse(loss) else None


def _metric(name: str, loss: str) -> Any:
    found = _accuracy(loss) if name in _ACCURACY else by_name(keras.metrics, name, "metrics")
    metric = found if isinstance(found, keras.Metric) else keras.metrics.MeanMetricWrapper(found)
    metric.name = name
    return metric


def _accuracy(loss: str) -> Any:
    if is_sparse(loss):
        return keras.metrics.SparseCategoricalAccuracy()
    if output_activation(loss) == "softmax":
        return keras.metrics.CategoricalAccuracy()
    if output_activation(loss) == "sigmoid":
        return keras.metrics.BinaryAccuracy()
    return _rounds_to_target


def _rounds_to_target(y: Any, output: Any) -> Any:
    return tf.cast(tf.round(output) == y, tf.float32)
