"""Byte strings from Python into tf.data, many at a time, with faults as `InternalError`."""

import itertools
from collections.abc import Callable, Generator
from contextlib import closing
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray
from tensorflow.python.data.ops.from_generator_op import _GeneratorDataset
from tensorflow.python.data.ops.map_op import _MapDataset
from tensorflow.python.data.ops.unbatch_op import _UnbatchDataset

from pipemode.errors import PipeModeError
from pipemode.tfdata.record_epoch import Items

Arrays = Generator[NDArray[np.object_], None, None]


@tf.autograph.experimental.do_not_convert
def records(open_epoch: Callable[[], Items]) -> Any:
    return _rows(lambda: _singles(open_epoch()), [])


@tf.autograph.experimental.do_not_convert
def batches(open_epoch: Callable[[], Items], size: int, drop_remainder: bool) -> Any:
    shape = [size if drop_remainder else None]
    return _rows(lambda: _batches(open_epoch(), size, drop_remainder), shape)


def _rows(generate: Callable[[], Arrays], shape: list[int | None]) -> Any:
    """`from_generator(generate).unbatch()`, built from the parts that those use.

    They would hand each array to another thread, and add functions that widen the gap between
    epochs, since each iterator prepares them anew.
    """
    epochs: dict[int, Arrays] = {}
    keys = itertools.count()

    def start() -> np.int64:
        epochs[key := next(keys)] = generate()
        return np.int64(key)

    def end(key: np.int64) -> np.int64:
        epochs.pop(int(key)).close()
        return key

    def advance(key: np.int64) -> NDArray[np.object_]:
        return next(epochs[int(key)])

    def take(key: Any) -> Any:
        array = tf.numpy_function(advance, [key], tf.string)
        array.set_shape([None, *shape])
        return array

    same_key = _GeneratorDataset(
        0,
        lambda _: tf.numpy_function(start, [], tf.int64),
        lambda key: key,
        lambda key: tf.numpy_function(end, [key], tf.int64),
        tf.TensorSpec([], tf.int64),
    )
    # Only a map can stay on the calling thread. Without cardinality, StopIteration ends it.
    arrays = _MapDataset(same_key, take, use_inter_op_parallelism=False, preserve_cardinality=False)
    return _UnbatchDataset(arrays)


def _singles(items: Items) -> Arrays:
    with closing(items):
        for item in items:
            yield _array(item) if isinstance(item, list) else _failing(item, (1,))


def _batches(items: Items, size: int, drop_remainder: bool) -> Arrays:
    held: list[bytes] = []
    with closing(items):
        for item in items:
            if not isinstance(item, list):
                yield _failing(item, (1, size))
                continue
            held += item
            whole = len(held) - len(held) % size
            if whole or not item:
                yield _array(held[:whole]).reshape(-1, size)
                del held[:whole]
    if held and not drop_remainder:
        yield _array(held)[None]


def _array(records: list[bytes]) -> NDArray[np.object_]:
    return np.fromiter(records, object, len(records))


def _failing(error: PipeModeError, shape: tuple[int, ...]) -> NDArray[np.object_]:
    """A value that tf.data turns into an `InternalError` with this error's message.

    An exception would arrive as an `UnknownError` under a traceback. An object that is no string
    arrives as an `InternalError` that says "Unsupported object type", and the type's name.
    """
    message = f"in the pipe: {error}".encode("unicode_escape").decode().replace("\\\\", "\\")
    return np.full(shape, type(message, (), {})(), object)
