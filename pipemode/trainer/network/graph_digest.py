"""A digest of all that decides a traced function's results: its operations and its weights."""

import os
from collections.abc import Iterator
from typing import Any

import tensorflow as tf

from pipemode.stream.cache.remembering import digest

_UNSEEN = ("PyFunc", "ReadFile")
"""Parts of the names of operations whose results come from outside the graph."""


def graph_digest(function: Any) -> bytes | None:
    """Of a concrete function as it is now. None if it calls Python, or uses a file or a table."""
    graph = function.graph.as_graph_def()
    nodes = [*graph.node, *(node for inner in graph.library.function for node in inner.node_def)]
    if any(part in node.op for node in nodes for part in _UNSEEN):
        return None
    variables = {id(variable.handle): variable for variable in function.variables}
    taken = [variables.get(id(tensor), tensor) for tensor in function.captured_inputs]
    if any(value.dtype in (tf.resource, tf.variant, tf.string) for value in taken):
        return None
    weights = (value.numpy() for value in taken)
    return digest([digest(_platform()), digest(_operations(graph)), digest(weights)])


def _operations(graph: Any) -> Iterator[str | bytes]:
    """By number and not by name, which Keras takes from a count of all the layers made so far."""
    numbers = {node.name: number for number, node in enumerate(graph.node)}
    for node in graph.node:
        sources = (name.lstrip("^").partition(":") for name in node.input)
        yield f"{node.op} {node.device} {[(numbers[name], at) for name, _, at in sources]}"
        for name in sorted(name for name in node.attr if not name.startswith("_")):
            yield from (name, node.attr[name].SerializeToString(deterministic=True))
    yield graph.library.SerializeToString(deterministic=True)


def _platform() -> list[str]:
    """What changes how the same operations round."""
    cards = map(tf.config.experimental.get_device_details, tf.config.list_physical_devices("GPU"))
    tf32 = tf.config.experimental.tensor_float_32_execution_enabled()
    onednn = os.environ.get("TF_ENABLE_ONEDNN_OPTS")
    return [tf.__version__, os.uname().machine, str([*cards, tf32, onednn])]
