"""The `Class` field: a class's name or number, as its index among the names."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property, partial
from numbers import Real

import numpy as np
from numpy.typing import NDArray

from pipemode.errors import ConfigError, SampleError
from pipemode.fields.base import MISSING, Field, Origin, Raw, Spec, as_bytes, describe
from pipemode.fields.text import as_text, decode_distinct, unquote
from pipemode.wording import excerpt

NO_CLASS = -1
"""What a missing value becomes."""

_NUMBER = re.compile(r"[-+]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]{1,4})?")


@dataclass(frozen=True, init=False)
class Class(Field):
    """One of `names`, stored by name or by index, as an int64 scalar: its index.

    A name wins over an index. Where a number could be either, as with the names 1, 2 and 3, every
    number is taken as a name. With `missing`, an absent label becomes -1.
    """

    names: tuple[str, ...]
    missing: bool

    def __init__(self, names: Sequence[str | float], *, missing: bool = False) -> None:
        wrong = partial(ConfigError, place="Class")
        if not isinstance(names, tuple | list | np.ndarray) or not len(names):
            raise wrong(f"names must be a list such as ['cat', 'dog'], not {excerpt(names)}")
        for name in names:
            if isinstance(name, bool) or name is None:
                raise wrong(
                    f"a name must be text, not {name}",
                    "put words such as yes, no, on, off and null in quotes",
                )
            if not isinstance(name, str | Real) or not str(name).strip():
                raise wrong(f"a name must be text or a number, not {excerpt(name)}")
        vars(self).update(names=tuple(map(str, names)), missing=missing)
        if repeated := [name for name, count in Counter(self.names).items() if count > 1]:
            raise wrong(f"the name {excerpt(repeated[0])} is there twice", "list each class once")

    def specs(self, name: str) -> dict[str, Spec]:
        return {name: Spec((), "int64")}

    def decode(self, raw: Raw, origin: Origin) -> NDArray[np.int64]:
        text = _label(raw)
        for key in (text, _meaning(text)):
            if key in self._indices:
                return np.array(self._indices[key], np.int64)
        absent = text.strip() in MISSING or _meaning(text) == NO_CLASS
        if absent and self.missing:
            return np.array(NO_CLASS, np.int64)
        expected = f"one of the names {excerpt(list(self.names), 200)}"
        if self._takes_indices:
            expected += f" or a number from 0 to {len(self.names) - 1}"
        if absent:
            remedy = "give it a class, or set missing=True"
        elif isinstance(_meaning(text), Decimal) and not self._takes_indices:
            remedy = "these names are numbers, so store the name and not its index"
        else:
            remedy = "correct the label, or add it to the field's names"
        raise SampleError(f"expected {expected}, found {excerpt(text)}", remedy)

    def decode_together(self, raws: Sequence[Raw]) -> Sequence[NDArray[np.int64] | None]:
        if type(self) is not Class:  # A subclass may decode in its own way.
            return super().decode_together(raws)
        return [index if index is None else index.copy() for index in decode_distinct(self, raws)]

    @cached_property
    def _takes_indices(self) -> bool:
        """Whether no name is the index of another."""
        numbers = set(range(len(self.names)))
        meanings = enumerate(map(_meaning, self.names))
        return all(meaning == index or meaning not in numbers for index, meaning in meanings)

    @cached_property
    def _indices(self) -> dict[object, int]:
        """Each way in which a class may be stored. The later ones win."""
        found: dict[object, int] = {}
        if self._takes_indices:
            found |= {index: index for index in range(len(self.names))}
        found |= {_meaning(name): index for index, name in enumerate(self.names)}
        return found | {name: index for index, name in enumerate(self.names)}


def _meaning(text: str) -> str | Decimal:
    """What spellings of one label share: 7, 7.0 and 007, or JSON's true and Python's True."""
    text = text.strip()
    if _NUMBER.fullmatch(text):
        return Decimal(text)
    return text.lower() if text.lower() in ("true", "false") else text


def _label(raw: Raw) -> str:
    if isinstance(raw, np.ndarray | list) and not np.size(raw):
        return ""
    if not isinstance(raw, np.ndarray):
        return as_text(unquote(as_bytes(raw, "one class")), "a class")
    if raw.size > 1:
        raise SampleError(
            f"expected one class, found {describe(raw)}", "use an Array with multi_hot"
        )
    return str(raw.flat[0])
