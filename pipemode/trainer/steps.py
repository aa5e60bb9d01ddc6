"""One step of training or validation, on every replica.

Each replica counts by its share of the step's real rows, on all hosts together. So uneven parts
give the gradients of one large batch, and filler changes nothing, batch statistics included.
"""

from collections.abc import Mapping
from functools import partial
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from pipemode.errors import ConfigError
from pipemode.fields.base import Spec
from pipemode.job.schema import Job
from pipemode.models.network import Network
from pipemode.stream.stages.batch import WINDOW_INDEX
from pipemode.trainer import keras_private
from pipemode.trainer.building import (
    framed_names,
    memory_for_weights,
    shares_frames,
    uses_xla,
    warn_if_compiled,
)
from pipemode.trainer.feeding import Feeder, Load
from pipemode.trainer.objective import Objective, by_name
from pipemode.trainer.replicas import Replicas
from pipemode.trainer.seeds import HostSeeds

_SMALLEST_LOSS_SCALE = 2.0**-24
"""Gradients that overflow float16 even at this scale are not large but broken."""


def _if_real(rows: Any, value: Any) -> Any:
    """Zero for filler. A weight of zero is not enough, as filler may give NaN."""
    if isinstance(value, tf.IndexedSlices):
        return tf.IndexedSlices(_if_real(rows, value.values), value.indices, value.dense_shape)
    return value if value is None else tf.where(rows > 0, value, tf.zeros_like(value))


def _finite(variable: Any) -> bool:
    return "float" not in variable.dtype or bool(np.isfinite(variable.numpy()).all())


def _traced(step: Any, signature: list[Any]) -> Any:
    """AutoGraph takes most of the time of tracing, and only a user's `if` on a tensor needs it."""
    function = tf.function(step, signature, autograph=False)
    try:
        function.get_concrete_function()
    except tf.errors.OperatorNotAllowedInGraphError:
        return tf.function(step, signature)
    return function


class Steps:
    """The network with its objective and optimizer. Make this in the strategy's scope."""

    def __init__(
        self, job: Job, network: Network, specs: Mapping[str, Spec], replicas: Replicas
    ) -> None:
        self._network, self._target_name, self._replicas = network, job.target_names[0], replicas
        self.model = model = network.model()
        if not model.trainable_weights:
            raise ConfigError(f"the model {job.model} has no trainable weights", "unfreeze a layer")
        train = job.train
        warn_if_compiled(job, network)
        self.objective = Objective(job, model.output, specs[job.target_names[0]])
        optimizer = by_name(keras.optimizers, train.optimizer, "optimizer")
        optimizer.learning_rate = train.learning_rate
        # Compiling gives callbacks their `model.optimizer`, and adds loss scaling for float16.
        model.compile(optimizer=optimizer, loss=train.loss, jit_compile=False)
        with memory_for_weights(job):
            model.optimizer.build(model.trainable_weights)
        seeds = [keras_private.global_seed_state()]
        self._share_global_seed = keras_private.global_seed_sharer()
        self._state = [*model.non_trainable_variables, *seeds]  # What a forward pass may assign.
        weights, cluster = {id(weight) for weight in model.weights}, replicas.cluster
        generators = [variable for variable in self._state if id(variable) not in weights]
        self._seeds = HostSeeds(generators, cluster.index, cluster.size)
        # A constant, such as an attention mask, may be infinite on purpose.
        self._once_finite = [v for v in (*model.weights, *model.optimizer.variables) if _finite(v)]
        self.variables = {
            "model": model.variables,
            "optimizer": model.optimizer.variables,
            "metrics": [v for metric in self.objective.trackers for v in metric.variables],
            "seeds": seeds,
        }

        self.shared = shares_frames(job, network)
        self.xla = uses_xla(job, replicas.capability, network.inputs)
        self.specs = used = {name: specs[name] for name in (*job.input_names, *job.target_names)}
        framed = used.keys() & framed_names(job, specs) if self.shared else set()
        self.feeder = Feeder(used, framed, replicas.devices, pad=self.xla)
        self._gradients = self._gradients_of
        if self.xla:
            network.avoid_cudnn()
            self._gradients = tf.function(self._gradients_of, jit_compile=True, autograph=False)
        rows = tf.TensorSpec([len(replicas.devices)], tf.int32)
        totals = tf.TensorSpec([], tf.int32), tf.TensorSpec([], tf.float32)
        self._signature = [self.feeder.signature, rows, *totals]
        self._traced: dict[bool, Any] = {}

    def traced(self, training: bool) -> Any:
        """The step as a graph, which is made at the first call."""
        if training not in self._traced:
            step = partial(self._on_all, self._train_one if training else self._validate_one)
            self._traced[training] = _traced(step, self._signature)
        return self._traced[training]

    def known(self, load: Load) -> float:
        """How many of the load's targets the loss will count."""
        if not self.objective.masked:
            return sum(load.rows)
        parts = zip(load.parts, load.rows, strict=True)
        return sum(float(self.objective.known(self._target(part), rows)) for part, rows in parts)

    def run(
        self, load: Load, total: int, training: bool, known: float | None = None
    ) -> dict[str, float]:
        """Take a step, and return the epoch's metrics so far.

        All hosts together have `total` rows, and `known` targets, which one host need not say.
        """
        known = self.known(load) if known is None else known
        counts = tf.constant(load.rows), tf.constant(total), tf.constant(known, tf.float32)
        results = self.traced(training)(load.parts, *counts)
        return {name: float(results[name]) for name in ("loss", *self.objective.metrics)}

    def spoilt(self) -> str | None:
        """What gradients that were not finite have ruined, if anything. This reads every weight."""
        for variable in self._once_finite:
            if not _finite(variable):
                return f"{variable.path} holds NaN or infinity"
        scale = getattr(self.model.optimizer, "dynamic_scale", None)
        if scale is not None and scale.numpy() < _SMALLEST_LOSS_SCALE:
            return "float16's loss scaling has to skip step after step"
        return None

    def _target(self, part: dict[str, Any]) -> Any:
        y = part[self._target_name]
        return tf.gather(y, part[WINDOW_INDEX]) if self._target_name in self.feeder.shared else y

    def _forward(
        self, part: dict[str, Any], density: Any, training: bool
    ) -> tuple[Any, Any, dict[int, Any]]:
        self._share_global_seed()
        # Assignments are collected, not made: Keras would average them over filler too.
        with keras.StatelessScope(self._seeds.own(), collect_losses=True) as scope:
            output = self._network(part, training=training)
        self._seeds.put_back(scope)
        weights = self.model.trainable_weights
        penalties = [w.regularizer(w) for w in weights if w.regularizer is not None]
        loss = self.objective.mean_loss(self._target(part), output)
        if self.objective.masked:
            loss *= density
        for penalty in (*scope.losses, *penalties):
            loss += tf.reduce_sum(tf.cast(penalty, tf.float32))
        assigned = {n: scope.get_current_value(variable) for n, variable in enumerate(self._state)}
        return loss, output, {n: value for n, value in assigned.items() if value is not None}

    def _weighing(self, part: dict[str, Any], rows: Any, total: Any, known: Any) -> tuple[Any, Any]:
        """This replica's weight in the epoch's loss, and how densely its targets are known.

        The density is relative to the whole step. It turns a share of the rows, by which penalties
        and batch statistics count, into a share of the known targets.
        """
        if not self.objective.masked:
            return tf.cast(rows, tf.float32), tf.constant(1.0)
        weight = tf.cast(rows / total, tf.float32) * known
        return weight, tf.math.divide_no_nan(self.objective.known(self._target(part), rows), weight)

    def _gradients_of(
        self, part: dict[str, Any], share: Any, density: Any
    ) -> tuple[Any, Any, Any, Any]:
        with tf.GradientTape() as tape:
            loss, output, assigned = self._forward(part, density, training=True)
            scaled = self.model.optimizer.scale_loss(loss * share)
        return loss, output, assigned, tape.gradient(scaled, self.model.trainable_weights)

    def _train_one(self, part: dict[str, Any], rows: Any, total: Any, known: Any) -> dict[int, Any]:
        share = tf.cast(rows / total, tf.float32)
        weight, density = self._weighing(part, rows, total, known)
        loss, output, assigned, gradients = self._gradients(part, share, density)
        if self._replicas.distributed:
            loss, gradients = _if_real(rows, loss), [_if_real(rows, g) for g in gradients]
            assigned = {
                n: _if_real(rows, value * tf.cast(share, value.dtype))
                if value.dtype.is_floating
                else value
                for n, value in assigned.items()
            }
        self.model.optimizer.apply(gradients, self.model.trainable_weights)
        self.objective.update(loss, weight, self._target(part), output, rows)
        return dict(assigned)

    def _validate_one(
        self, part: dict[str, Any], rows: Any, total: Any, known: Any
    ) -> dict[int, Any]:
        weight, density = self._weighing(part, rows, total, known)
        loss, output, _ = self._forward(part, density, training=False)
        self.objective.update(_if_real(rows, loss), weight, self._target(part), output, rows)
        return {}

    def _on_all(self, step: Any, parts: Any, rows: Any, *totals: Any) -> dict[str, Any]:
        strategy, per_replica = self._replicas.strategy, self._replicas.per_replica
        assigned = strategy.run(step, (per_replica(parts), per_replica(tf.unstack(rows)), *totals))
        for number, values in assigned.items():
            value = strategy.experimental_local_results(values)[0]
            if value.dtype.is_floating and self._replicas.distributed:
                value = strategy.reduce("SUM", values, axis=None)
            self._state[number].assign(value)
        return self.objective.results()
