"""A stream's elements as a `tf.data.Dataset` that keeps Python's errors and Ctrl-C.

tf.data buries a generator's exception in an `UnknownError`, and no signal handler runs while the
main thread waits inside it. So plain iteration bypasses tf.data, and a dataset that is derived by
`map`, `prefetch` and the like is read from another thread while the caller's waits in Python.
"""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import cached_property
from typing import Any

import tensorflow as tf

from pipemode.adapters.tfdata.private import DatasetWrapper, uncap_keras
from pipemode.adapters.tfdata.source import Epoch, exiting, from_epochs
from pipemode.adapters.tfdata.tensors import tensor_spec, to_tensor
from pipemode.errors import Stopped, StreamError
from pipemode.stream.epochs import Epochs
from pipemode.stream.plan import Selection
from pipemode.stream.sample import Sample
from pipemode.stream.threads import Stop


def to_dataset(chosen: Selection) -> Any:
    def finish(sample: Sample) -> Any:
        return chosen.element(lambda name: to_tensor(sample.get(name), chosen.specs[name]))

    link = _Link(lambda stop: chosen.plan.read(finish, ahead=2, stop=stop), chosen.plan.epochs)
    spec = chosen.element(lambda name: tensor_spec(chosen.specs[name]))
    dataset = unsized = _unprefetched(link.inside, spec)
    if (length := chosen.plan.length()) is not None:
        dataset = dataset.apply(tf.data.experimental.assert_cardinality(length))
    return LinkedDataset(dataset, lambda: unsized, link, derived=False)


class LinkedDataset(DatasetWrapper):
    """What `to_tf` returns, and every dataset that is derived from that by a method.

    tf.data fails an epoch that is shorter than its dataset's length, as a resumed one is. For that
    epoch, `unsized` makes the same dataset without a length.
    """

    def __init__(
        self, dataset: Any, unsized: Callable[[], Any], link: "_Link", derived: bool
    ) -> None:
        self._unsized, self._link, self._derived = unsized, link, derived
        super().__init__(dataset)

    def _wrap(self, derived: Any, derive: Callable[[Any], Any]) -> "LinkedDataset":
        return LinkedDataset(derived, lambda: derive(self._unsized()), self._link, derived=True)

    def __iter__(self) -> Any:
        resumed = self._link.epochs.upcoming.consumed > 0
        if not tf.executing_eagerly():
            return iter(self._unsized()) if resumed else super().__iter__()
        stop = threading.Event()
        if self._derived:
            dataset = self._unsized() if resumed else self._dataset
            elements = self._link.outside(dataset.__iter__, stop)
        else:
            elements = self._link.open(stop)
        if (keras := uncap_keras()) == 2:  # It takes elements in a graph, from a real iterator.
            return iter(_unprefetched(lambda: elements, self.element_spec))
        return _Iterator(_for_keras(elements) if keras else elements, self.element_spec)


class _Link:
    """What the generator inside tf.data shares with whoever iterates outside it."""

    def __init__(self, open_epoch: Callable[[threading.Event], Epoch], epochs: Epochs) -> None:
        self.epochs = epochs
        self.open = open_epoch
        """Starts an epoch, whose waits end when the event is set."""
        self.stop: threading.Event | None = None
        self.error: Exception | None = None

    def inside(self) -> Epoch:
        try:
            yield from self.open(Stop(self.stop, exiting))
        except Stopped:
            if exiting.is_set():
                return
            raise tf.errors.CancelledError(None, None, "the iteration was abandoned") from None
        except Exception as error:
            self.error = error
            raise

    def outside(self, make_iterator: Callable[[], Any], stop: threading.Event) -> Epoch:
        self.stop, self.error = stop, None
        iterator = make_iterator()
        with ThreadPoolExecutor(1, "pipemode-tfdata") as thread:
            try:
                while (element := thread.submit(next, iterator, None).result()) is not None:
                    yield element
                    self.stop = stop
            except tf.errors.OpError:
                if self.error is None:
                    raise
                raise self.error from self.error.__cause__
            finally:
                stop.set()
                if self.stop is stop:
                    self.stop = None


def _unprefetched(open_epoch: Callable[[], Epoch], element_spec: Any) -> Any:
    def call(take: Callable[[Any], Any], key: Any) -> Any:
        types = [part.dtype for part in tf.nest.flatten(element_spec)]
        return tf.py_function(lambda key: tf.nest.flatten(take(key)), [key], types)

    options = tf.data.Options()
    # That prefetch would outlive its consumer, waiting on a pipe that nobody can interrupt.
    options.experimental_optimization.inject_prefetch = False
    return from_epochs(open_epoch, element_spec, call).with_options(options)


class _Iterator:
    """Not a `tf.data.Iterator`, so that Keras takes elements in Python and errors reach the user.

    It opens nothing until an element is asked for.
    """

    def __init__(self, elements: Epoch, element_spec: Any) -> None:
        self.element_spec = element_spec
        self._elements = elements

    def __iter__(self) -> "_Iterator":
        return self

    def __next__(self) -> Any:
        return next(self._elements if tf.executing_eagerly() else self._in_graph)

    def get_next(self) -> Any:
        try:
            return next(self)
        except StopIteration:
            raise tf.errors.OutOfRangeError(None, None, "End of sequence") from None

    def get_next_as_optional(self) -> Any:
        if not tf.executing_eagerly():
            return self._in_graph.get_next_as_optional()
        for element in self._elements:
            return tf.experimental.Optional.from_value(element)
        return tf.experimental.Optional.empty(self.element_spec)

    @cached_property
    def _in_graph(self) -> Any:
        elements = self._elements
        with tf.init_scope():
            return iter(_unprefetched(lambda: elements, self.element_spec))


def _for_keras(elements: Epoch) -> Epoch:
    """Keras expects TensorFlow's kind of ending, and would call an empty epoch a success."""
    empty = True
    with closing(elements):
        for element in elements:
            empty = False
            yield element
    if empty:
        raise StreamError(
            "the epoch is empty: the stream gave Keras no batch",
            "check that the channel has data and that its sequences are at least as long as the "
            "window.",
        )
    raise tf.errors.OutOfRangeError(None, None, "End of sequence")
