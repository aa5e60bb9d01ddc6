"""A JSON object of lists, read an item at a time.

Parsing a whole body takes up to 40 times its size in memory, and stops every other thread until it
is done, among them the one that answers `/ping`.
"""

import json
import re
from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass
from typing import Any

_decode = json.JSONDecoder().raw_decode
_SPACE = re.compile(r"[ \t\n\r]*")
_FIRST_PIECE = 1 << 12
_LONGEST_TOKEN = 16
"""Of those that a cut makes invalid, other than a string: as in -Infinity."""


class ValueTooLong(ValueError):
    """One value has more characters than may be parsed at once."""


@dataclass(frozen=True)
class Column:
    """A list that is not empty. Its syntax has been checked, and it is parsed again on demand."""

    length: int
    items: Callable[[], Iterator[Any]]

    def __repr__(self) -> str:
        return "[...]"


def read_columns(body: bytes, wanted: Container[str], longest: int) -> Any:
    """As `json.loads`, but an object keeps only the `wanted` keys, and its lists are `Column`s.

    `longest` bounds any other list or object, in characters. A string costs only its own size.
    """
    cursor = _Cursor(body.decode(json.detect_encoding(body), "surrogatepass"), 0, longest)
    found = cursor.columns(wanted) if cursor.peek() == "{" else cursor.value()
    if cursor.peek():
        raise cursor.error("Extra data")
    return found


class _Cursor:
    def __init__(self, text: str, at: int, longest: int) -> None:
        self._text, self._at, self._longest = text, at, longest

    def peek(self) -> str:
        """The next character that is not white space, or none at the end."""
        if space := _SPACE.match(self._text, self._at):
            self._at = space.end()
        return self._text[self._at : self._at + 1]

    def columns(self, wanted: Container[str]) -> dict[str, Any]:
        found = {}
        for _ in self._members("}"):
            if self.peek() != '"':
                raise self.error("Expecting property name enclosed in double quotes")
            key = self.value()
            self._pass(":")
            value = self._column() if self.peek() == "[" else self.value()
            if key in wanted:
                found[key] = value
        return found

    def items(self) -> Iterator[Any]:
        return (self.value() for _ in self._members("]"))

    def value(self) -> Any:
        if self.peek() not in ("[", "{"):
            value, self._at = _decode(self._text, self._at)
            return value
        # The parser cannot be told to stop, so it gets a longer piece until the value is whole.
        size = _FIRST_PIECE
        while True:
            size = min(size, self._longest)
            piece = self._text[self._at : self._at + size]
            try:
                value, length = _decode(piece)
            except json.JSONDecodeError as error:
                at_cut = error.pos > size - _LONGEST_TOKEN or error.msg.startswith("Unterminated")
                if not at_cut or self._at + size >= len(self._text):
                    raise self.error(error.msg, error.pos) from None
                if size == self._longest:
                    raise ValueTooLong(f"the value at character {self._at:,}") from None
                size *= 8
            else:
                self._at += length
                return value

    def error(self, cause: str, ahead: int = 0) -> json.JSONDecodeError:
        return json.JSONDecodeError(cause, self._text, self._at + ahead)

    def _column(self) -> Column | list[Any]:
        start = self._at
        if length := sum(1 for _ in self.items()):
            return Column(length, lambda: _Cursor(self._text, start, self._longest).items())
        return []

    def _members(self, closing: str) -> Iterator[None]:
        """From an opening bracket, stop before each member for the caller to read it."""
        self._at += 1
        if self.peek() != closing:
            yield
            while self.peek() != closing:
                self._pass(",")
                yield
        self._at += 1

    def _pass(self, delimiter: str) -> None:
        if self.peek() != delimiter:
            raise self.error(f"Expecting {delimiter!r} delimiter")
        self._at += 1
