"""Fields for data that numbers its classes in a way of its own. Classes are matched by name."""

from collections.abc import Mapping
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipemode.errors import ConfigError
from pipemode.fields.array import Array
from pipemode.fields.base import Field
from pipemode.fields.classes import Class, Numbering
from pipemode.wording import excerpt

Numberings = Mapping[str, Numbering]
"""By attribute."""


def has_names(field: Field | None) -> bool:
    """Whether it names classes. Names that only count from 0 say no more than an array does."""
    return isinstance(field, Class) and field.names != tuple(map(str, range(len(field.names))))


def named_fields(fields: Mapping[str, Field]) -> dict[str, Field]:
    return {name: field for name, field in fields.items() if has_names(field)}


def by_name(
    fields: Mapping[str, Field], stored: Numberings, learnt: Numberings | None = None
) -> dict[str, Field]:
    """`fields`, for data whose class numbers stand for the names in `stored`.

    A class gets its place among a class field's names or, where the field has none, the number
    that it has in `learnt`, which is of the training data.
    """
    found, learnt = dict(fields), learnt or {}
    for name in stored.keys() & fields.keys():
        field = fields[name]
        if not (numbers := renumbering(name, field, stored[name], learnt.get(name, {}))):
            continue
        if isinstance(field, Class):
            found[name] = field.renumbered(numbers)
        elif isinstance(field, Array):
            found[name] = _RenumberedArray(field, numbers)
    return found


def renumbering(name: str, field: Field, stored: Numbering, learnt: Numbering) -> dict[int, int]:
    """The number that each stored one is to become, where the field would give another."""
    if isinstance(field, Class) and (has_names(field) or {*stored.values()} <= {*field.names}):
        wanted = {number: field.place_of(meaning) for number, meaning in stored.items()}
        if lacking := [stored[number] for number, place in wanted.items() if place is None]:
            raise ConfigError(
                f"the data has the class {excerpt(lacking[0])}, which is not among the names of "
                f"{name!r}: {excerpt(list(field.names), 200)}",
                "classes are matched by name, so call each one the same in both, or add it",
            )
        return {n: to for n, to in wanted.items() if to is not None and to != field.index_of(n)}
    known = {meaning: number for number, meaning in learnt.items()}
    # A class that training lacks keeps its number, unless that stands for one that it has.
    spare = (number for number in count() if number not in learnt and number not in stored)
    numbers = {
        number: known[meaning] if meaning in known else next(spare)
        for number, meaning in stored.items()
        if meaning in known or number in learnt
    }
    return {number: to for number, to in numbers.items() if number != to}


class _RenumberedArray(Array):
    _numbers: Mapping[int, int]

    def __init__(self, field: Array, numbers: Mapping[int, int]) -> None:
        vars(self).update(vars(field), _numbers=numbers)

    def convert(self, values: NDArray[Any]) -> NDArray[Any]:
        numbers = [self._numbers.get(number, number) for number in values.ravel().tolist()]
        return super().convert(np.reshape(numbers, values.shape))
