"""The `Class` field: a class's name or number, as its index among the names."""

import copy
import json
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property, partial
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipemode.errors import ConfigError, SampleError
from pipemode.fields.base import MISSING, Field, Origin, Raw, Spec, as_bytes, describe
from pipemode.fields.text import as_text, decode_distinct, unquote
from pipemode.wording import excerpt, suggest

NO_CLASS = -1
"""What a missing value becomes."""

Numbering = dict[int, str]
"""The name that each class number stands for."""

_SEVERAL = "for several classes at once, set multiple=True"
_NUMBER = re.compile(r"[-+]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]{1,4})?")


@dataclass(frozen=True, init=False)
class Class(Field):
    """One of `names`, stored by name or by index, as an int64 scalar: its index.

    A name wins over an index. Where a number could be either, as with the names 1, 2 and 3, every
    number is taken as a name. With `missing`, an absent label becomes -1.

    With `multiple`, a label is a list of any number of classes. It becomes a float32 for each name,
    which is 1 or 0, or NaN if the label is missing.

    `background` is the class that is no event. With `multiple` it holds wherever no other does, and
    need not be among the names.
    """

    names: tuple[str, ...]
    missing: bool
    multiple: bool
    background: str | None

    def __init__(
        self,
        names: Sequence[str | float],
        *,
        missing: bool = False,
        multiple: bool = False,
        background: str | float | None = None,
    ) -> None:
        wrong = partial(ConfigError, place="Class")
        if not isinstance(names, tuple | list | np.ndarray) or not len(names):
            raise wrong(f"names must be a list such as ['cat', 'dog'], not {excerpt(names)}")
        names = tuple(map(checked_name, names))
        if repeated := [name for name, count in Counter(names).items() if count > 1]:
            raise wrong(f"the name {excerpt(repeated[0])} is there twice", "list each class once")
        background = None if background is None else checked_name(background)
        if background and background not in names and not multiple:
            cause = f"the background {excerpt(background)} is not one of the names"
            raise wrong(cause, f"add it to them, or {suggest(background, map(str, names))}")
        vars(self).update(names=names, missing=missing, multiple=multiple, background=background)

    @property
    def multi_hot(self) -> bool:
        """As in an `Array`: whether the stored value is a list of classes."""
        return self.multiple

    def specs(self, name: str) -> dict[str, Spec]:
        return {name: Spec((len(self.names),), "float32") if self.multiple else Spec((), "int64")}

    def decode(self, raw: Raw, origin: Origin) -> NDArray[Any]:
        if not self.multiple:
            return np.array(self._index(_label(raw)), np.int64)
        flags = np.zeros(len(self.names), np.float32)
        indices = [self._index(text) for text in self._labels(raw) if text != self.background]
        if NO_CLASS in indices:
            return np.full_like(flags, np.nan)
        flags[indices] = 1
        if self.background in self.names:
            at = self.names.index(self.background)
            flags[at] = set(indices) <= {at}
        return flags

    def decode_together(self, raws: Sequence[Raw]) -> Sequence[NDArray[Any] | None]:
        if type(self) is not Class:  # A subclass may decode in its own way.
            return super().decode_together(raws)
        return [index if index is None else index.copy() for index in decode_distinct(self, raws)]

    def place_of(self, name: str) -> int | None:
        """Among the names, in any spelling."""
        return self._places.get(name, self._places.get(_meaning(name)))

    def index_of(self, number: int) -> int | None:
        """What a stored number is decoded to."""
        return self._indices.get(number)

    def renumbered(self, indices: Mapping[int, int]) -> "Class":
        """This field, for data in which each of these numbers stands for the index beside it."""
        field = copy.copy(self)
        stored = {key: index for n, index in indices.items() for key in (n, str(n))}
        vars(field)["_indices"] = {**self._indices, **stored}
        return field

    def _labels(self, raw: Raw) -> list[str]:
        """The items of a list. Any other value stands for a list of one."""
        if isinstance(raw, np.ndarray):
            return [str(number) for number in raw.flat]
        if isinstance(raw, list):
            return [_label(item) for item in raw]
        text = _label(raw)
        if text.lstrip().startswith("[") and text not in self.names:
            with suppress(ValueError, RecursionError):
                return [
                    one if isinstance(one, str) else json.dumps(one) for one in json.loads(text)
                ]
        return [text]

    def _index(self, text: str) -> int:
        for key in (text, _meaning(text)):
            if key in self._indices:
                return self._indices[key]
        absent = text.strip() in MISSING or _meaning(text) == NO_CLASS
        if absent and self.missing:
            return NO_CLASS
        expected = f"one of the names {excerpt(list(self.names), 200)}"
        if self._takes_indices:
            expected += f" or a number from 0 to {len(self.names) - 1}"
        if absent:
            remedy = (
                f"give it {'a list, even []' if self.multiple else 'a class'}, or set missing=True"
            )
        elif text.startswith("[") and not self.multiple:
            remedy = _SEVERAL
        elif isinstance(_meaning(text), Decimal) and not self._takes_indices:
            remedy = "these names are numbers, so store the name and not its index"
        else:
            remedy = "correct the label, or add it to the field's names"
        raise SampleError(f"expected {expected}, found {excerpt(text)}", remedy)

    @cached_property
    def _takes_indices(self) -> bool:
        """Whether no name is the index of another."""
        numbers = set(range(len(self.names)))
        meanings = enumerate(map(_meaning, self.names))
        return all(meaning == index or meaning not in numbers for index, meaning in meanings)

    @cached_property
    def _places(self) -> dict[object, int]:
        """By each name and by its meaning. A name as it is written wins."""
        found: dict[object, int] = {_meaning(name): at for at, name in enumerate(self.names)}
        return found | {name: at for at, name in enumerate(self.names)}

    @cached_property
    def _indices(self) -> dict[object, int]:
        """Each way in which a class may be stored. A name wins over an index."""
        numbers = range(len(self.names) if self._takes_indices else 0)
        return {**{number: number for number in numbers}, **self._places}


def checked_name(name: object) -> str:
    """A class's name as text. YAML makes numbers and switches of some."""
    if isinstance(name, bool) or name is None:
        remedy = "put words such as yes, no, on, off and null in quotes"
        raise ConfigError(f"a name must be text, not {name}", remedy, place="Class")
    if not isinstance(name, str | Real) or not str(name).strip():
        raise ConfigError(f"a name must be text or a number, not {excerpt(name)}", place="Class")
    return str(name)


def _meaning(text: str) -> str | Decimal:
    """What spellings of one label share: 7, 7.0 and 007, or JSON's true and Python's True."""
    text = text.strip()
    if _NUMBER.fullmatch(text):
        return Decimal(text)
    return text.lower() if text.lower() in ("true", "false") else text


def _label(raw: Raw) -> str:
    if isinstance(raw, np.ndarray | list) and not np.size(raw):
        return ""
    if isinstance(raw, np.ndarray | list) and np.size(raw) > 1:
        raise SampleError(f"expected one class, found {describe(raw)}", _SEVERAL)
    if isinstance(raw, np.ndarray):
        return str(raw.flat[0])
    return as_text(unquote(as_bytes(raw, "one class")), "a class")
