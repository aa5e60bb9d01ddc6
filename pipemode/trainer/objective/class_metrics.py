"""The scores of classes that `evaluate` reports, as metrics that training can watch."""

from typing import Any

import keras
import tensorflow as tf

from pipemode.job.targets import LEAST_PROBABILITY, TargetSpec


class ClassMetric(keras.Metric):
    """One of `CLASS_METRICS`. It takes labels as the stream gives them, with the missing ones."""

    def __init__(self, name: str, target: TargetSpec) -> None:
        super().__init__(name=name, dtype="float64")
        self.score, self._target = name, target
        self._count = target.score_count
        self._outcomes = self.add_variable((3, self._count), "zeros", "float64", name="outcomes")
        """For each class: how often it was true, was answered, and was both."""
        self._loss = self.add_variable((2,), "zeros", "float64", name="log_loss")
        """Its sum, and how many values it is of."""

    @property
    def rises(self) -> bool:
        return self.score != "log_loss"

    def update_state(self, y: Any, output: Any) -> None:
        y, chances = tf.cast(y, tf.float32), self._probabilities(output)
        if self._target.kind == "flags":
            y = tf.reshape(y, tf.shape(chances))
            known, true, answered = y >= 0, y > 0.5, chances > 0.5
            given = tf.where(true, chances, 1 - chances)[known]
        else:
            if self._target.kind == "one_hot":
                y = tf.reshape(y, tf.shape(chances))
                y = tf.where(tf.reduce_all(y >= 0, -1), tf.cast(tf.argmax(y, -1), y.dtype), -1.0)
            y, classes = tf.reshape(y, [-1, 1]), tf.range(self._count, dtype=tf.float32)
            known, true = y >= 0, y == classes
            answered = tf.cast(tf.argmax(chances, -1), tf.float32)[:, None] == classes
            given = chances[true]
        outcomes = tf.stack([true & known, answered & known, true & answered & known])
        self._outcomes.assign_add(tf.reduce_sum(tf.cast(outcomes, tf.float64), 1))
        losses = -tf.math.log(tf.clip_by_value(tf.cast(given, tf.float64), LEAST_PROBABILITY, 1))
        self._loss.assign_add([tf.reduce_sum(losses), tf.cast(tf.size(losses), tf.float64)])

    def result(self) -> Any:
        """The mean over the classes that were true or answered, or for balanced accuracy true."""
        share = tf.math.divide_no_nan
        if self.score == "log_loss":
            return tf.cast(share(*tf.unstack(self._loss.value)), tf.float32)
        true, answered, both = tf.unstack(self._outcomes.value)
        out_of = {"precision": answered, "f1": (true + answered) / 2}.get(self.score, true)
        seen = true if self.score == "balanced_accuracy" else true + answered
        classes = tf.math.count_nonzero(seen, dtype=tf.float64)
        return tf.cast(share(tf.reduce_sum(share(both, out_of)), classes), tf.float32)

    def _probabilities(self, output: Any) -> Any:
        """A row for each label, as `TargetSpec.probabilities` gives it."""
        count = self._count
        if self._target.kind == "flags":
            return tf.reshape(output, [-1, count])
        if self._target.activation != "softmax":
            position = tf.clip_by_value(tf.reshape(output, [-1, 1]), 0, count - 1)
            return tf.nn.relu(1 - abs(position - tf.range(count, dtype=tf.float32)))
        output = tf.reshape(output, [-1, count])
        whole = abs(tf.reduce_sum(output, -1, keepdims=True) - 1) <= 1e-2
        as_given = whole & tf.reduce_all(output >= 0, -1, keepdims=True)
        return tf.where(as_given, output, tf.nn.softmax(output))
