"""`tf.train.Example` and `SequenceExample` without TensorFlow."""

import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from pipemode.errors import ConfigError, SampleError
from pipemode.framing.detect import describe

Value = bytes | list[bytes] | np.ndarray[Any, Any]

_NUMBERED = re.compile(r"([0-9]{1,9})/(.+)|(.+)/([0-9]{1,9})")


def _message_classes() -> list[Any]:
    """The message types, in a pool of our own so that they cannot clash with TensorFlow's."""
    kinds = descriptor_pb2.FieldDescriptorProto
    one, many = kinds.LABEL_OPTIONAL, kinds.LABEL_REPEATED
    file = descriptor_pb2.FileDescriptorProto(name="example.proto", syntax="proto3")

    feature = file.message_type.add(name="Feature")
    feature.oneof_decl.add(name="kind")
    items = {"bytes": kinds.TYPE_BYTES, "float": kinds.TYPE_FLOAT, "int64": kinds.TYPE_INT64}
    for number, (name, kind) in enumerate(items.items(), 1):
        values = file.message_type.add(name=f"{name.title()}List")
        values.field.add(name="value", number=1, label=many, type=kind)
        feature.field.add(
            name=f"{name}_list", number=number, label=one, type_name=values.name, oneof_index=0
        )

    steps = file.message_type.add(name="FeatureList")
    steps.field.add(name="feature", number=1, label=many, type_name="Feature")
    for item in ("Feature", "FeatureList"):
        by_name = file.message_type.add(name=f"{item}s")
        entry = by_name.nested_type.add(name="FeatureEntry", options={"map_entry": True})
        entry.field.add(name="key", number=1, label=one, type=kinds.TYPE_STRING)
        entry.field.add(name="value", number=2, label=one, type_name=item)
        by_name.field.add(name="feature", number=1, label=many, type_name="FeatureEntry")

    # A SequenceExample's context is stored as an Example's features are.
    messages = [file.message_type.add(name=name) for name in ("Example", "SequenceExample")]
    for message in messages:
        message.field.add(name="features", number=1, label=one, type_name="Features")
    messages[1].field.add(name="lists", number=2, label=one, type_name="FeatureLists")

    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return [message_factory.GetMessageClass(pool.FindMessageTypeByName(m.name)) for m in messages]


_Example, _SequenceExample = _message_classes()


def parse(data: bytes, names: Collection[str] | None = None) -> dict[str, Value]:
    """An Example's features or a SequenceExample's context, or those of `names` that it has.

    Numbers come as a flat float32 or int64 array, and a bytes list of one item as that item.
    """
    features = _message(_Example, data).features.feature
    wanted = sorted(features) if names is None else names
    return {name: _value(features[name]) for name in wanted if name in features}


def parse_steps(data: bytes, names: Collection[str] | None = None) -> dict[str, list[Value]]:
    """The features that have a value for each step, or those of `names` among them.

    They are a SequenceExample's feature lists, and features that differ only by a step's number:
    `0/image`, `1/image` and so on, or `image/0`, make `image`.
    """
    message = _message(_SequenceExample, data)
    features, lists = message.features.feature, message.lists.feature
    steps = {name: [features[key] for key in keys] for name, keys in numbered(features).items()}
    steps |= {name: lists[name].feature for name in lists}
    wanted = sorted(steps) if names is None else names
    return {name: list(map(_value, steps[name])) for name in wanted if name in steps}


def numbered(names: Iterable[str]) -> dict[str, list[str]]:
    """The names that count up from 0 or 1 with no gap, in order, by what they have in common."""
    found: dict[str, dict[int, str]] = {}
    for match in filter(None, map(_NUMBERED.fullmatch, names)):
        found.setdefault(match[2] or match[3], {})[int(match[1] or match[4])] = match[0]
    return {
        name: [keys[number] for number in sorted(keys)]
        for name, keys in found.items()
        if min(keys) <= 1 and max(keys) - min(keys) + 1 == len(keys)
    }


def kind(data: bytes) -> str:
    """The name of the record's type."""
    sequence = _message(_SequenceExample, data).lists.feature
    return "tf.train.SequenceExample" if sequence else "tf.train.Example"


def _message(message_class: Any, data: bytes) -> Any:
    try:
        return message_class.FromString(data)
    except (DecodeError, UnicodeDecodeError) as error:
        raise SampleError(
            f"expected a tf.train.Example, found {describe(data)}",
            "write each sample as one Example, with a feature for each field",
        ) from error


def _value(feature: Any) -> Value:
    kind = feature.WhichOneof("kind")
    # NumPy reads a list, which a slice is, far sooner than it reads protobuf's own container.
    if kind == "int64_list":
        return np.array(feature.int64_list.value[:], np.int64)
    if kind == "float_list":
        return np.array(feature.float_list.value[:], np.float32)
    items = feature.bytes_list.value
    value: Value = items[0] if len(items) == 1 else list(items)
    return value


def build(features: Mapping[str, Any]) -> bytes:
    """An Example. Each value is bytes or text, a list of those, or numbers of any shape.

    Integers and booleans are stored as int64 and other numbers as float32: the format has no more.
    """
    example = _Example()
    for name, value in features.items():
        feature = example.features.feature[name]
        items = [value] if isinstance(value, bytes | str) else value
        if isinstance(items, list | tuple) and all(isinstance(i, bytes | str) for i in items):
            feature.bytes_list.value.extend(i.encode() if isinstance(i, str) else i for i in items)
            continue
        array = np.asarray(value).ravel()
        if array.dtype.kind == "f":
            feature.float_list.value.extend(array.tolist())
        elif array.dtype.kind in "biu" and array.max(initial=0) < 1 << 63:
            feature.int64_list.value.extend(array.astype(np.int64).tolist())
        else:
            raise ConfigError(
                f"a tf.train.Example cannot hold these {array.dtype} values",
                "give bytes, text, floats or integers that fit int64",
                place=f"feature {name!r}",
            )
    return bytes(example.SerializeToString(deterministic=True))
