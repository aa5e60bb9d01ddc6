"""One sample per row of a field."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from pipemode.errors import ConfigError, StreamError
from pipemode.fields.base import Spec
from pipemode.stream.drops import Dropped, place_of
from pipemode.stream.position import Pass
from pipemode.stream.sample import Deferred, Sample, own_copy
from pipemode.stream.step import Specs, Step, require_fields


def _part(whole: Deferred, field: str, name: str, row: int) -> Any:
    value = whole.get()[name]
    if name == field:
        value = value[row] if value.dtype == object else value[row, ...]
    # A row is copied too: as a view in a shuffle buffer it would keep the whole array alive.
    return own_copy(value)


@dataclass(frozen=True)
class Unbatching(Step):
    """Each row of `field`, with the sample's other values. `rows` is its length, if fixed."""

    name, saved = "unbatch", ("field",)

    field: str
    rows: int | None

    def apply(self, elements: Iterator[Sample], this: Pass) -> Iterator[Sample]:
        field, rows = self.field, self.rows
        for sample in elements:
            if field not in sample.names():
                raise StreamError(f"there is no field {field!r} to unbatch.", place=sample.place())
            whole = Deferred(sample.values)
            if rows is None and np.ndim(whole.get()[field]) == 0:
                raise StreamError(f"field {field!r} has no rows to unbatch.", place=sample.place())
            count = len(whole.get()[field]) if rows is None else rows
            if not count and this.drops:
                this.drops.add(Dropped(place_of(sample)))
            for row in range(count):
                parts = {name: partial(_part, whole, field, name, row) for name in sample.names()}
                if sample.mark.number <= this.replayed:
                    yield sample.replace({name: Deferred(part) for name, part in parts.items()})
                else:
                    yield sample.replace({name: part() for name, part in parts.items()})

    def specs(self, given: Specs) -> Specs:
        require_fields([self.field], given, "unbatch:")
        shape, dtype = given[self.field]
        if not shape:
            raise ConfigError(f"unbatch: field {self.field!r} is a scalar, so it has no rows.")
        return {**given, self.field: Spec(shape[1:], dtype)}

    def count(self, given: int) -> int | None:
        return None if self.rows is None else given * self.rows
