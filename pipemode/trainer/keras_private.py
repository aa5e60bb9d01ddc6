"""What the trainer needs of Keras that has no public name. Each fails loudly if it has gone."""

from collections.abc import Callable
from functools import partial
from typing import Any

import keras

from pipemode.errors import TrainingError


def _changed(part: str) -> TrainingError:
    return TrainingError(
        f"Keras {keras.__version__} has changed {part}, on which the trainer depends",
        'install a version that pipemode is tested with: pip install ".[cpu]"',
    )


def global_seed() -> tuple[Any, Callable[[], None]]:
    """The variable behind unseeded `keras.random` calls, and a function to lend it to a thread.

    Keras keeps one for each thread, and each replica is traced on a thread of its own.
    """
    try:
        from keras.src.backend.common import global_state
        from keras.src.random.seed_generator import global_seed_generator
    except ImportError as error:
        raise _changed("its global seed generator") from error
    generator, key = global_seed_generator(), "global_seed_generator"
    if global_state.get_global_attribute(key) is not generator:
        raise _changed("its global seed generator")
    return generator.state, partial(global_state.set_global_attribute, key, generator)


def run_in_turn(callbacks: Any) -> None:
    """Keep a `CallbackList` from calling batch hooks on other threads, racing with checkpoints."""
    for flag in ("_async_train", "_async_test"):
        if not hasattr(callbacks, flag):
            raise _changed("how callbacks are run")
        setattr(callbacks, flag, False)


def rises(metric: Any) -> bool:
    """Whether Keras knows that more of `metric` is better."""
    if not hasattr(keras.metrics.Accuracy(), "_direction"):
        raise _changed("how a metric says which way is better")
    return getattr(metric, "_direction", None) == "up"
