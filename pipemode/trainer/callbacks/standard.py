"""The job's Keras callbacks, and their state across a restart."""

import logging
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

from pipemode.errors import ConfigError
from pipemode.job import code
from pipemode.job.keys.schema import Job
from pipemode.job.keys.train import EarlyStoppingConfig
from pipemode.trainer.objective.optimizer import Schedule

log = logging.getLogger("pipemode")

_KERAS_STATE = ("wait", "best", "best_epoch", "stopped_epoch", "cooldown_counter")
"""What EarlyStopping, ReduceLROnPlateau and ModelCheckpoint remember, weights aside."""


class Decay(keras.callbacks.Callback):
    def __init__(self, factor: float) -> None:
        super().__init__()
        self._factor = factor

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        optimizer = self.model.optimizer
        optimizer.learning_rate = float(optimizer.learning_rate.numpy()) * self._factor


class BestSoFar(keras.callbacks.EarlyStopping):
    """Remembers the best epoch's weights, and never stops the training.

    If it `restores` them, it does so after the last checkpoint, so a rerun goes on from the last
    epoch. Otherwise they serve only a job that runs out of time.
    """

    def __init__(self, settings: EarlyStoppingConfig) -> None:
        monitor, mode = settings.monitor, settings.mode
        super().__init__(monitor, patience=sys.maxsize, mode=mode, restore_best_weights=True)
        self.restores = settings.restore_best_weights

    def on_train_end(self, logs: Any = None) -> None:
        if self.restores:
            super().on_train_end(logs)


def best_so_far(callbacks: Sequence[Any]) -> Any:
    """The callback that keeps the best epoch's weights, if it has any."""
    keepers = [c for c in callbacks if getattr(c, "best_weights", None) is not None]
    return keepers[-1] if keepers else None


def restored(callbacks: Sequence[Any]) -> Any:
    """The callback whose `best_weights` a finished job ends with, if there is one."""
    best = best_so_far(callbacks)
    return best if getattr(best, "restores", True) else None


class Scalars(keras.callbacks.Callback):
    """Each epoch's metrics for TensorBoard, where Keras' own callback would put them.

    That callback reads distributed variables, which hangs if only one host runs it.
    """

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self._folder = folder
        self._writers: dict[str, Any] = {}

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        try:
            for name, value in logs.items():
                run = "validation" if name.startswith("val_") else "train"
                if run not in self._writers:
                    self._writers[run] = tf.summary.create_file_writer(str(self._folder / run))
                with self._writers[run].as_default():
                    tf.summary.scalar(f"epoch_{name.removeprefix('val_')}", value, step=epoch)
            for writer in self._writers.values():
                writer.flush()
        except tf.errors.OpError as error:
            log.warning("warning: cannot write for TensorBoard: %s", error.message)


def make_callbacks(
    job: Job, folder: Path, tensorboard: Path | None, modes: Mapping[str, str]
) -> list[Any]:
    callbacks: list[Any] = []
    if job.train.callbacks:
        given = code.load(job.train.callbacks, folder)()
        callbacks += given if isinstance(given, list | tuple) else [given]
        if not all(isinstance(callback, keras.callbacks.Callback) for callback in callbacks):
            raise ConfigError(f"{job.train.callbacks} must return a list of Keras callbacks")
        if any(isinstance(callback, keras.callbacks.BackupAndRestore) for callback in callbacks):
            raise ConfigError(
                f"{job.train.callbacks} returns BackupAndRestore, which repeats part of an epoch",
                "remove it, as the trainer's own checkpoints resume exactly",
            )
    if job.train.schedule and any(
        isinstance(callback, keras.callbacks.LearningRateScheduler) for callback in callbacks
    ):
        raise ConfigError(
            f"{job.train.callbacks} returns LearningRateScheduler, and the job has train.schedule",
            "keep one of them",
        )
    if job.train.early_stopping:
        callbacks.append(keras.callbacks.EarlyStopping(**job.train.early_stopping.model_dump()))
    if "validation" in job.channels and not any(
        getattr(callback, "restore_best_weights", False) for callback in callbacks
    ):
        # First, so that the user's callbacks have the last word on the weights.
        callbacks.insert(0, BestSoFar(job.train.early_stopping or EarlyStoppingConfig()))
    if job.train.learning_rate_decay != 1:
        callbacks.append(Decay(job.train.learning_rate_decay))
    if job.train.schedule:
        callbacks.append(Schedule(job.train.schedule, job.train.epochs))
    if job.train.tensorboard and tensorboard:
        callbacks.append(Scalars(tensorboard))
    for callback in callbacks:
        # Keras settles "auto" only for metrics that `compile` was given.
        if getattr(callback, "mode", None) == "auto":
            monitor = getattr(callback, "monitor", "")
            callback.mode = modes.get(monitor) or modes.get(monitor.removeprefix("val_"), "auto")
    return callbacks


def _keyed(callbacks: Sequence[Any]) -> dict[str, Any]:
    """By class and what they watch, so that adding a callback leaves the others their state."""
    keyed: dict[str, Any] = {}
    for callback in callbacks:
        key = f"{type(callback).__name__}({getattr(callback, 'monitor', '')})"
        while key in keyed:
            key += "+"
        keyed[key] = callback
    return keyed


def capture_states(callbacks: Sequence[Any]) -> tuple[dict[str, Any], dict[str, list[Any]]]:
    states, arrays = {}, {}
    for key, callback in _keyed(callbacks).items():
        values: dict[str, Any] = {name: getattr(callback, name, None) for name in _KERAS_STATE}
        state = {
            name: value if isinstance(value, int) else float(value)
            for name, value in values.items()
            if hasattr(value, "__float__")
        }
        own = callback.state_dict() if hasattr(callback, "state_dict") else None
        states[key] = {"attributes": state, "own": own}
        if getattr(callback, "best_weights", None) is not None:
            arrays[f"best weights of {key}"] = callback.best_weights
    return states, arrays


def restore_states(
    callbacks: Sequence[Any], states: Mapping[str, Any], arrays: Mapping[str, list[Any]]
) -> None:
    for key, callback in _keyed(callbacks).items():
        if key not in states:
            continue
        for name, value in states[key]["attributes"].items():
            setattr(callback, name, value)
        if states[key]["own"] is not None:
            callback.load_state_dict(states[key]["own"])
        if f"best weights of {key}" in arrays:
            callback.best_weights = arrays[f"best weights of {key}"]
