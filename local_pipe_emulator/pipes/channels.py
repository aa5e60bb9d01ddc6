"""What a channel holds, by its prefix or manifest, and which host gets what in which order."""

import codecs
import json
import posixpath
import random
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, NoReturn

from local_pipe_emulator.errors import (
    DataError,
    EmulatorError,
    InvalidRequest,
    MissingObject,
    Notify,
    located,
)
from local_pipe_emulator.requests.validation import suggestion
from local_pipe_emulator.stores.fetching import object_chunks, relative_name
from local_pipe_emulator.stores.s3 import split_uri
from local_pipe_emulator.stores.store import Store

MAX_LINE_BYTES = 256 << 20
_KINDS = ("S3Prefix", "ManifestFile", "AugmentedManifestFile")
_LISTED = 'a ManifestFile is one JSON array: [{"prefix": "s3://bucket/folder/"}, "key", ...]'
_AUGMENTED = "an augmented manifest holds one whole JSON object a line, in UTF-8 with LF or CRLF"


class Item(NamedTuple):
    """What shuffling and sharding move as one: an object, or a line of an augmented manifest."""

    parts: tuple[str | bytes, ...]
    """Each is the URI of an object, or an inline value."""
    line: int = 0
    name: str = ""
    """Its path in a File mode channel."""


class InputChannel:
    """One entry of InputDataConfig. Making it lists the prefix, or reads the manifest."""

    def __init__(
        self, entry: Mapping[str, Any], mode: str, store: Store, notify: Notify, lazy: bool
    ) -> None:
        source = entry["DataSource"].get("S3DataSource", {})
        self.name: str = entry["ChannelName"]
        self.place = f"channel {self.name!r}"
        self.mode = mode
        self.wrapped = entry.get("RecordWrapperType") == "RecordIO"
        self.gzip = entry.get("CompressionType") == "Gzip"
        self.sharded = source.get("S3DataDistributionType") == "ShardedByS3Key"
        self.seed = entry.get("ShuffleConfig", {}).get("Seed")
        self.listed = source.get("S3DataType") == "ManifestFile"
        self.content_type = entry.get("ContentType")
        with located(self.place):
            if source.get("S3DataType") not in _KINDS:
                raise EmulatorError(f"the emulator plays only {', '.join(_KINDS)}")
            if self.name in (".", ".."):
                raise InvalidRequest("no folder can have this name", "choose another")
            try:
                self.uri = _plain_uri(source["S3Uri"], store)
                self.items = _items(self.uri, source, store, notify)
            except MissingObject as error:  # The service looks for data before it accepts a job.
                raise InvalidRequest(error.cause, error.remedy) from error
            if not lazy:
                deque(self.items, maxlen=0)  # Asking for every item checks every line.
        if not self.items:
            notify(f"{self.place}: {self.uri} lists nothing, so every epoch will be empty")

    def order(self, epoch: int, host: int, hosts: int) -> Sequence[int]:
        """Which items a host's epoch holds. Shuffling comes first, so data moves between hosts."""
        order: Sequence[int] = range(len(self.items))
        if self.seed is not None:
            order = list(order)
            random.Random(f"{self.seed}/{epoch}").shuffle(order)
        return order[host::hosts] if self.sharded else order

    def config(self) -> dict[str, str]:
        """The entry in inputdataconfig.json, which shows less than the request does."""
        return {
            **({"ContentType": self.content_type} if self.content_type else {}),
            "TrainingInputMode": self.mode,
            "S3DistributionType": "ShardedByS3Key" if self.sharded else "FullyReplicated",
            "RecordWrapperType": "RecordIO" if self.wrapped else "None",
        }


def _plain_uri(uri: str, store: Store) -> str:
    if uri.startswith("https://"):
        return "s3://{}/{}".format(*split_uri(uri))
    if uri.startswith("file://"):
        return f"file://{store.path(uri) or uri.removeprefix('file://')}"
    return uri


def _items(
    uri: str, source: Mapping[str, Any], store: Store, notify: Notify
) -> "list[Item] | AugmentedManifest":
    if source["S3DataType"] == "AugmentedManifestFile":
        return AugmentedManifest(uri, object_chunks(store, uri), source["AttributeNames"], notify)
    if source["S3DataType"] == "ManifestFile":
        return listed_items(uri, b"".join(object_chunks(store, uri)), notify)
    keys = store.keys(uri)
    if not keys:
        raise MissingObject(f"no objects found under {uri}", "check the prefix")
    return [Item((key,), name=relative_name(key, uri)) for key in keys]


def listed_items(uri: str, data: bytes, notify: Notify) -> list[Item]:
    """Read a ManifestFile: `[{"prefix": URI}, "key", ...]`."""
    with located(_shown(uri)):
        entries = _parse(_without_mark(uri, data, notify), _LISTED)
        head = entries[0] if isinstance(entries, list) and entries else None
        if not (isinstance(head, dict) and isinstance(head.get("prefix"), str)):
            raise DataError("it does not start with a prefix", _LISTED)
        items = []
        for number, key in enumerate(entries[1:], 1):
            with located(f"entry {number}"):
                if not (isinstance(key, str) and key):
                    raise DataError(f"expected a key, found {json.dumps(key)[:60]}", _LISTED)
                items.append(Item((_resolve(head["prefix"] + key, uri),), name=key))
    return items


class AugmentedManifest:
    """One JSON object a line. A line is parsed when its item is first asked for."""

    def __init__(
        self, uri: str, chunks: Iterable[bytes], attributes: Sequence[str], notify: Notify
    ) -> None:
        self._uri, self._attributes = uri, attributes
        with located(_shown(uri)):
            lines = list(_lines(chunks))
            lines[0] = _without_mark(uri, lines[0], notify)
            self._numbers = [number for number, line in enumerate(lines, 1) if line.strip()]
            if self._numbers and self._numbers[-1] > len(self._numbers):
                blank = next(number for number, line in enumerate(lines, 1) if not line.strip())
                _doubtful(uri, f"line {blank} is blank", "remove it", notify)
        self._lines: list[bytes | Item] = [*lines]

    def __len__(self) -> int:
        return len(self._numbers)

    def __iter__(self) -> Iterator[Item]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, index: int) -> Item:
        number = self._numbers[index]
        if isinstance(line := self._lines[number - 1], Item):
            return line
        try:  # `located` would slow a long manifest by a quarter.
            item = Item(_parts(line, self._attributes, self._uri), number)
        except DataError as error:
            raise error.at(f"line {number}").at(_shown(self._uri)) from None
        self._lines[number - 1] = item
        return item


def _lines(chunks: Iterable[bytes]) -> Iterator[bytes]:
    pending = bytearray()
    for chunk in chunks:
        *ended, rest = chunk.split(b"\n")
        if ended:
            yield bytes(pending) + ended[0]
            yield from ended[1:]
            pending.clear()
        pending += rest
        if len(pending) > MAX_LINE_BYTES:
            raise DataError(f"it has a line of over {MAX_LINE_BYTES >> 20} MB", _AUGMENTED)
    yield bytes(pending)


def _parts(line: bytes, attributes: Sequence[str], manifest: str) -> tuple[str | bytes, ...]:
    entry = _parse(line, _AUGMENTED)
    if not isinstance(entry, dict):
        raise DataError("not a JSON object", _AUGMENTED)
    parts: list[str | bytes] = []
    for name in attributes:
        if name not in entry:
            others = [key for key in entry if key not in attributes]
            advice = suggestion(name, others) or "every line needs each of the AttributeNames"
            raise DataError(f"attribute {name!r} is missing", advice)
        value = entry[name]
        if not name.endswith("-ref"):
            parts.append(_inline(value))
        elif isinstance(value, str) and value:
            parts.append(_resolve(value, manifest))
        else:
            raise DataError(f"{name!r} ends in -ref, so it must hold a URI, not {value!r:.60}")
    return tuple(parts)


def _inline(value: Any) -> bytes:
    try:
        return (value if isinstance(value, str) else _ENCODER.encode(value)).encode()
    except ValueError as error:  # Half a surrogate pair, or a number too large for a float.
        raise DataError(error) from error


def _resolve(reference: str, manifest: str) -> str:
    if reference.startswith("s3://"):
        return reference
    if not manifest.startswith("file://"):
        raise DataError(f"{reference!r} is not an s3:// URI", "a manifest in S3 can hold no other")
    if reference.startswith("file://"):
        return reference
    if "://" in reference:
        raise DataError(f"{reference!r} is neither an s3:// URI nor a local path")
    return "file://" + posixpath.join(posixpath.dirname(_shown(manifest)), reference)


def _not_a_number(name: str) -> NoReturn:
    raise ValueError(f"{name} is not JSON")


_DECODER = json.JSONDecoder(parse_constant=_not_a_number)
_ENCODER = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), allow_nan=False)


def _parse(data: bytes, form: str) -> Any:
    try:
        return _DECODER.decode(data.decode())
    except UnicodeDecodeError as error:
        remedy = "if the file is gzipped, UTF-16 or in another encoding, save it as plain UTF-8"
        raise DataError(f"byte {error.start + 1} is not UTF-8", remedy) from None
    except json.JSONDecodeError as error:
        raise DataError(f"not JSON at character {error.pos + 1} ({error.msg})", form) from None
    except ValueError as error:
        raise DataError(error, form) from None
    except RecursionError:
        raise DataError("nested too deeply", form) from None


def _without_mark(uri: str, start: bytes, notify: Notify) -> bytes:
    if start.startswith(codecs.BOM_UTF8):
        _doubtful(uri, "it starts with a byte order mark", "save it without one", notify)
    return start.removeprefix(codecs.BOM_UTF8)


def _doubtful(uri: str, what: str, remedy: str, notify: Notify) -> None:
    """A manifest in S3 is the one that the service will read; a local one may be rewritten."""
    error = DataError(f"{what}, which SageMaker may refuse", remedy)
    if not uri.startswith("file://"):
        raise error
    notify(f"{_shown(uri)}: {error}")


def _shown(uri: str) -> str:
    return uri.removeprefix("file://")
