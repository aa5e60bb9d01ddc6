"""A manifest's objects with their line numbers: quickly if it is strict, and anyhow if not."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from pipemode.errors import ConfigError, PipeModeError
from pipemode.fields.text import too_deep
from pipemode.listings.lenient_json import Malformed, depth_limit, parse, parse_strict
from pipemode.listings.text import USE_UTF8, LineLimit, TextFile, Unreadable, read_text
from pipemode.progress import progress
from pipemode.storage.limit import OverLimit
from pipemode.storage.text import UNDECODED
from pipemode.wording import excerpt

Row = dict[str, Any]
Detail = str | PipeModeError
Note = Callable[[str, int, Detail], None]
"""Takes a kind of problem, its line and the details."""

_BLOCK = 1 << 16
_BLANK = re.compile(r"[ \t\x0c\xa0]*")
_UNREADABLE = ("syntax", "undecoded", "unreadable", "limit")
"""The kinds of problem after which a line has no object."""
_compact = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


class NumberedRows(NamedTuple):
    lines: Sequence[int]
    rows: list[Row]


def as_sent(value: Any) -> str:
    """An inline attribute as the service sends it: a string without quotes, the rest as JSON."""
    return value if isinstance(value, str) else _compact(value)


def read_batches(
    file: TextFile, note: Note | None = None, chunks: Iterable[bytes] | None = None
) -> Iterator[NumberedRows]:
    """Every object, however it is saved. Without `note`, one that cannot be read is an error."""

    def refuse(kind: str, line: int, detail: Detail) -> None:
        if kind in _UNREADABLE:
            raise (ConfigError(detail) if isinstance(detail, str) else detail).at(file.place(line))

    return ManifestReader(chunks or file.location.chunks(), note or refuse, file.encoding).batches()


def read_rows(file: TextFile, title: str, total: int | None = None) -> Iterator[tuple[Row, int]]:
    """Each object with its line, showing the progress under `title`."""
    with progress(title, "lines", total) as advance:
        for batch in read_batches(file):
            yield from zip(batch.rows, batch.lines, strict=True)
            advance(len(batch.rows))


class ManifestReader:
    """Reads once. What is not one strict JSON object a line goes to `note`, and reading goes on."""

    def __init__(self, chunks: Iterable[bytes], note: Note, encoding: str | None = None) -> None:
        self._oddities: dict[str, str] = {}
        self._pieces = read_text(chunks, encoding, self._oddities)
        self._note = note
        self._noted: set[str] = set()
        self._length, self._depth = LineLimit(), depth_limit()
        self._text, self._at, self._line = "", 0, 1
        self._ended = self._in_array = False
        self._on_line: str | None = None
        """What came last on the current line: None, "object" or "mark"."""
        self._indent = 0

    def batches(self) -> Iterator[NumberedRows]:
        try:
            while self._fill(_BLOCK):
                end = self._text.rfind("\n", self._at, self._at + 4 * _BLOCK)
                batch = self._strict_lines(end) or self._odd_lines(max(end, self._at))
                if batch.rows:
                    yield batch
            if self._in_array:
                self._note("syntax", self._line, "the JSON array never ends; is the file cut?")
            elif self._on_line == "object":
                self._note("last-newline", self._line, "the last line has no newline")
        except (Unreadable, OverLimit) as error:
            self._note("limit" if isinstance(error, OverLimit) else "unreadable", self._line, error)

    def _fill(self, wanted: int) -> bool:
        """Hold `wanted` unread characters if there are as many; say whether any are left."""
        held = len(self._text) - self._at
        if held < wanted and not self._ended:
            pieces = [self._text[self._at :]]
            for piece in self._pieces:
                pieces.append(piece)
                if (held := held + len(piece)) >= wanted:
                    break
            else:
                self._ended = True
            self._text, self._at = "".join(pieces), 0
            for kind, detail in self._oddities.items():
                self._once(kind, detail)
        return held > 0

    def _once(self, kind: str, detail: str) -> None:
        if kind not in self._noted:
            self._noted.add(kind)
            self._note(kind, self._line, detail)

    def _strict_lines(self, end: int) -> NumberedRows | None:
        """The lines up to `end`, if nothing at all is odd about them."""
        if end < 0 or self._in_array or self._on_line:
            return None
        block = self._text[self._at : end]
        if not block.isascii() and UNDECODED.search(block):
            return None
        lines = block.split("\n")
        lengths = tuple(map(len, lines))
        longest, depth = max(lengths), self._depth.value
        if longest > self._length.value:
            return None
        if longest > 2 * depth and any(too_deep(line, depth) for line in lines):
            return None
        try:
            rows, ends = zip(*map(parse_strict, lines), strict=True)
        except (ValueError, RecursionError):
            return None
        if ends != lengths or set(map(type, rows)) != {dict}:
            return None
        first, self._line, self._at = self._line, self._line + len(rows), end + 1
        return NumberedRows(range(first, self._line), list(rows))

    def _odd_lines(self, end: int) -> NumberedRows:
        """Whatever starts before `end`, a step at a time."""
        lines, rows, text = [], [], self._text
        end = max(end, min(self._at + _BLOCK, len(text) - 1)) if self._in_array else end
        while self._text is text and self._at <= end and self._at < len(text):
            line = self._line
            # Most lines are in order, even in a faulty block.
            plain = text.startswith('{"', self._at) and not (self._on_line or self._in_array)
            one = self._strict_lines(text.find("\n", self._at)) if plain else None
            if (row := one.rows[0] if one else self._step()) is not None:
                lines.append(line)
                rows.append(row)
        return NumberedRows(lines, rows)

    def _step(self) -> Row | None:
        blank = _BLANK.match(self._text, self._at)
        start = blank.end() if blank else self._at
        if self._on_line is None:
            self._indent = start - self._at
        if self._text[self._at : start].strip(" \t"):
            self._note("stray", self._line, f"found {excerpt(self._text[self._at : start])}")
        self._at, mark = start, self._text[start : start + 1]
        if mark == "\n":
            if self._on_line is None and not self._in_array:
                self._note("blank-line", self._line, "the line is blank")
            self._line, self._on_line = self._line + 1, None
        elif mark == "\ufeff":  # Files were joined, and each had a mark.
            self._note("encoding", self._line, "the line has a byte order mark (BOM)")
        elif mark == "," and (self._on_line == "object" or self._in_array):
            if not self._in_array:
                self._note("trailing-comma", self._line, "a comma follows the object")
            self._on_line = "mark"
        elif mark == ("]" if self._in_array else "[") and (self._in_array or self._opens_array()):
            self._once("array", "the file is a JSON array")
            self._in_array, self._on_line = not self._in_array, "mark"
        else:
            return self._object() if mark else None
        self._at += 1
        return None

    def _opens_array(self) -> bool:
        self._fill(1024)
        return self._text[self._at + 1 : self._at + 1024].lstrip()[:1] in ("{", "]")

    def _object(self) -> Row | None:
        try:
            value, end, kinds = self._parse()
        except Malformed as error:
            self._report(error)
            self._skip()
            return None
        source, line = self._text[self._at : end], self._line
        self._length.require(len(source))
        if self._on_line == "object" and not self._in_array:
            self._note("joined", line, "another object is on the same line")
        self._at, self._on_line = end, "object"
        self._line += source.count("\n")
        if not isinstance(value, dict):
            self._note("syntax", line, f"expected a JSON object, found {excerpt(source)}")
            if not self._in_array:
                self._skip()
            return None
        if UNDECODED.search(source):
            self._note("undecoded", line, ConfigError("the line is not UTF-8", USE_UTF8))
            return None
        if "\n" in source and not self._in_array:
            self._note("pretty", line, f"the object goes on to line {self._line}")
        for kind in sorted(kinds):
            self._note(kind, line, excerpt(source))
        return value

    def _parse(self) -> tuple[Any, int, set[str]]:
        while True:
            text, at = self._text, self._at
            if text[at] == "{":
                with suppress(ValueError, RecursionError):
                    value, end = parse_strict(text, at)
                    if not too_deep(text[at:end], self._depth.value):
                        return value, end, set()
            held, whole = len(text) - at, text.find("\n", at) >= 0
            self._length.require(0 if whole else held)
            # Wait for the line's end before the slow parser starts on a long one.
            if whole or self._ended or self._in_array or held < 2 * _BLOCK:
                try:
                    return parse(text, at, self._depth.value)
                except Malformed as error:
                    # A fault on the last line that we hold may only be where the text stops.
                    if self._ended or error.too_deep or text.find("\n", error.position) >= 0:
                        raise
            self._length.require(held)
            self._fill(2 * held)

    def _report(self, error: Malformed) -> None:
        if error.too_deep:
            excess = self._depth.exceeded("the line's nesting depth is over", "levels")
            self._note("limit", self._line, excess)
            return
        detail, below = str(error), self._text.count("\n", self._at, error.position)
        if self._text[self._at] not in "{[":
            start = self._text[self._at : self._at + 80].partition("\n")[0]
            detail = f"expected a JSON object, found {excerpt(start)}"
        elif below:
            detail = f"the object is unfinished: on line {self._line + below}, {detail}"
        self._note("syntax", self._line, detail)

    def _skip(self) -> None:
        """Go past the rest of a bad line, and past the lines that continue its object."""
        skipped = 0
        while self._fill(_BLOCK // 2):
            end = self._text.find("\n", self._at)
            stop = len(self._text) if end < 0 else end
            self._length.require(skipped := skipped + stop - self._at)
            tail = self._text[self._at : stop].rstrip()[-2:]
            self._at, self._on_line = stop, "mark"
            if end < 0 and not self._ended:
                continue
            self._fill(1024)
            following = self._text[self._at + 1 : self._at + 1024]
            words = following.lstrip(" \t")
            deeper = len(following) - len(words) > self._indent and not words.startswith('{"')
            if end < 0 or not (deeper or words.startswith("}")):
                self._in_array = self._in_array and tail != "}]"
                return
            self._at, self._line, skipped = self._at + 1, self._line + 1, 0
