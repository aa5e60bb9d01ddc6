"""Parse the two kinds of manifest into the items that a channel sends."""

import codecs
import json
import posixpath
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, NoReturn

from local_pipe_emulator.errors import DataError
from local_pipe_emulator.shapes import suggestion

MAX_LINE_BYTES = 256 << 20
Notify = Callable[[str], None]


class Item(NamedTuple):
    """What shuffling and sharding move as one: an object, or a line of an augmented manifest."""

    parts: tuple[str | bytes, ...]
    """Each is the URI of an object, or an inline value."""
    line: int = 0
    name: str = ""
    """Its path in a File mode channel."""


def listed_items(uri: str, data: bytes, notify: Notify) -> list[Item]:
    """Read a ManifestFile: `[{"prefix": URI}, "key", ...]`."""
    form = 'a ManifestFile is one JSON array: [{"prefix": "s3://bucket/folder/"}, "key", ...]'
    data = _without_mark(uri, data, notify)
    try:
        entries = _parse(data)
    except ValueError as error:
        raise DataError(f"{_shown(uri)}: {error}; {form}") from error
    head = entries[0] if isinstance(entries, list) and entries else None
    if not (isinstance(head, dict) and isinstance(head.get("prefix"), str)):
        raise DataError(f"{_shown(uri)} does not start with a prefix; {form}")
    items = []
    for number, key in enumerate(entries[1:], 1):
        try:
            if not (isinstance(key, str) and key):
                raise ValueError(f"expected a key, found {json.dumps(key)[:60]}; {form}")
            items.append(Item((_resolve(head["prefix"] + key, uri),), name=key))
        except ValueError as error:
            raise DataError(f"{_shown(uri)}, entry {number}: {error}") from error
    return items


def augmented_items(
    uri: str, chunks: Iterable[bytes], attributes: Sequence[str], notify: Notify
) -> list[Item]:
    """Read an augmented manifest: one JSON object a line."""
    items: list[Item] = []
    blank, reported = 0, False
    for number, line in enumerate(_lines(uri, chunks), 1):
        if number == 1:
            line = _without_mark(uri, line, notify)
        if not line.strip():
            blank = blank or number
            continue
        if blank and not reported:
            _doubtful(uri, f"line {blank} is blank", "remove it", notify)
            reported = True
        try:
            items.append(Item(_parts(line, attributes, uri), number))
        except ValueError as error:
            raise DataError(f"{_shown(uri)}, line {number}: {error}") from error
    return items


def _lines(uri: str, chunks: Iterable[bytes]) -> Iterator[bytes]:
    pending = bytearray()
    for chunk in chunks:
        *ended, rest = chunk.split(b"\n")
        if ended:
            yield bytes(pending) + ended[0]
            yield from ended[1:]
            pending.clear()
        pending += rest
        if len(pending) > MAX_LINE_BYTES:
            raise DataError(
                f"{_shown(uri)} has a line of over {MAX_LINE_BYTES >> 20} MB; "
                "an augmented manifest holds one JSON object a line"
            )
    yield bytes(pending)


def _parts(line: bytes, attributes: Sequence[str], manifest: str) -> tuple[str | bytes, ...]:
    form = "an augmented manifest holds one whole JSON object a line, ended by LF or CRLF"
    try:
        entry = _parse(line)
    except ValueError as error:
        raise ValueError(f"{error}; {form}") from error
    if not isinstance(entry, dict):
        raise ValueError(f"not a JSON object; {form}")
    parts: list[str | bytes] = []
    for name in attributes:
        if name not in entry:
            others = [key for key in entry if key not in attributes]
            advice = suggestion(name, others) or "; every line needs each of the AttributeNames"
            raise ValueError(f"attribute {name!r} is missing{advice}")
        value = entry[name]
        if not name.endswith("-ref"):
            parts.append((value if isinstance(value, str) else _ENCODER.encode(value)).encode())
        elif isinstance(value, str) and value:
            parts.append(_resolve(value, manifest))
        else:
            raise ValueError(f"{name!r} ends in -ref, so it must hold a URI, not {value!r:.60}")
    return tuple(parts)


def _resolve(reference: str, manifest: str) -> str:
    if reference.startswith("s3://"):
        return reference
    if not manifest.startswith("file://"):
        raise ValueError(f"{reference!r} is not an s3:// URI; a manifest in S3 can hold no other")
    if reference.startswith("file://"):
        return reference
    if "://" in reference:
        raise ValueError(f"{reference!r} is neither an s3:// URI nor a local path")
    return "file://" + posixpath.join(posixpath.dirname(_shown(manifest)), reference)


def _not_a_number(name: str) -> NoReturn:
    raise ValueError(f"{name} is not JSON")


_DECODER = json.JSONDecoder(parse_constant=_not_a_number)
_ENCODER = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), allow_nan=False)


def _parse(data: bytes) -> Any:
    try:
        return _DECODER.decode(data.decode())
    except UnicodeDecodeError as error:
        raise ValueError(
            f"byte {error.start + 1} is not UTF-8, so save the file as UTF-8"
        ) from None
    except json.JSONDecodeError as error:
        raise ValueError(f"not JSON at character {error.pos + 1} ({error.msg})") from None
    except RecursionError:
        raise ValueError("nested too deeply") from None


def _without_mark(uri: str, start: bytes, notify: Notify) -> bytes:
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or b"\0" in start[:2]:
        raise DataError(f"{_shown(uri)} is UTF-16, UTF-32 or not text; save it as UTF-8")
    if start.startswith(b"\x1f\x8b"):
        raise DataError(f"{_shown(uri)} is gzipped; a manifest must be plain text")
    if start.startswith(codecs.BOM_UTF8):
        _doubtful(uri, "it starts with a byte order mark", "save it without one", notify)
    return start.removeprefix(codecs.BOM_UTF8)


def _doubtful(uri: str, what: str, remedy: str, notify: Notify) -> None:
    """A manifest in S3 is the one that the service will read; a local one may be rewritten."""
    message = f"{_shown(uri)}: {what}, which SageMaker may refuse; {remedy}"
    if not uri.startswith("file://"):
        raise DataError(message)
    notify(message)


def _shown(uri: str) -> str:
    return uri.removeprefix("file://")
