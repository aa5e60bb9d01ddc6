"""Checking what a user's function returns, so that shapes and dtypes stay static."""

from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np

from pipemode.errors import TransformError
from pipemode.fields.base import OBJECT_DTYPES, Spec

_OBJECT_TYPES = {"str": str, "bytes": bytes}


def _normalised(value: Any) -> Any:
    """Numbers, and lists of numbers or of text, as arrays; anything else as it is."""
    if isinstance(value, str | bytes):
        return value.item() if isinstance(value, np.generic) else value
    if value is None or isinstance(value, Mapping):
        return value
    try:
        array = np.asarray(value)
    except ValueError:  # Ragged.
        return value
    if array.dtype.kind in "US":
        return np.array(value, object)
    return value if array.dtype == object else array


@cache
def _name_of(dtype: np.dtype[Any]) -> str:
    """NumPy takes microseconds to work it out."""
    return dtype.name


def spec_of(value: Any) -> Spec:
    shape = value.shape if isinstance(value, np.ndarray) else ()
    if isinstance(value, np.ndarray):
        if value.dtype != object:
            return Spec(shape, _name_of(value.dtype))
        value = value.flat[0] if value.size else ""
    kinds = (dtype for dtype, kind in _OBJECT_TYPES.items() if isinstance(value, kind))
    return Spec(shape, next(kinds, "json"))


def conform(value: Any, spec: Spec | None, cast: bool) -> Any:
    """`value` as the stream carries it. Raises `ValueError` if it does not match `spec`.

    With `cast`, numbers take the spec's dtype unless that would wrap or truncate them.
    """
    if spec is not None and spec.dtype == "json":
        return value
    value = _normalised(value)
    if spec is None:
        return value
    found = spec_of(value)
    if found == spec:
        return value
    if len(found.shape) == len(spec.shape) and all(
        wanted in (None, size) for size, wanted in zip(found.shape, spec.shape, strict=True)
    ):
        if found.dtype == spec.dtype:
            return value
        if cast and not {found.dtype, spec.dtype} & OBJECT_DTYPES:
            with np.errstate(invalid="ignore", over="ignore"):
                converted = value.astype(spec.dtype)
            if converted.dtype.kind == "f":
                exact = np.array_equal(np.isfinite(converted), np.isfinite(value))
            else:
                exact = np.array_equal(converted, value)
            if exact:
                return converted
            raise ValueError(f"has {found.dtype} values that {spec.dtype} cannot hold")
    raise ValueError(f"is {found.dtype} {found.shape}, not {spec.dtype} {spec.shape}")


class _Returned(dict[str, Any]):
    """With `fields`, later steps are planned before it is known what the function drops."""

    function = ""

    def __missing__(self, name: str) -> Any:
        raise TransformError(
            f"{self.function}() left out {name!r}, which a later step needs",
            "return it too, as in {**sample, ...}.",
        )


class Outputs:
    """The specs of a map's results: those that were declared, and the rest as first seen.

    Unless they are `steady`, no result is held to the specs of an earlier one.
    """

    def __init__(
        self,
        name: str,
        declared: Mapping[str, Spec] | None,
        known: Mapping[str, Spec],
        *,
        steady: bool = True,
    ) -> None:
        self._name, self._steady = name, steady
        self._declared = declared or {}
        self._known = known
        self._complete = declared is not None
        self.specs: dict[str, Spec] | None = None
        """Known once the first result has been checked."""
        self._expected = {**known, **self._declared} if self._complete else {}

    def planned(self, given: dict[str, Spec]) -> dict[str, Spec] | None:
        """What later steps may count on. Without declared fields, only a first result tells."""
        if self._complete:
            return {**given, **self._declared}
        return None if self.specs is None else dict(self.specs)

    def check(self, returned: Any) -> dict[str, Any]:
        if not isinstance(returned, Mapping):
            raise TransformError(
                f"{self._name}() returned {type(returned).__name__}", "return the sample dict."
            )
        expected = self.specs or self._expected
        required = self.specs or self._declared
        if missing := [name for name in required if name not in returned]:
            raise TransformError(f"{self._name}() left out {missing[0]!r}", "return it every time.")
        if (self.specs or (self._complete and self._known)) and (
            extra := [name for name in returned if name not in expected]
        ):
            raise TransformError(
                f"{self._name}() returned the unexpected field {extra[0]!r}",
                "declare it in `fields` and return it every time.",
            )
        values = _Returned((n, self._conform(n, value, expected)) for n, value in returned.items())
        values.function = self._name
        if self.specs is None and self._steady:
            self.specs = {n: expected.get(n) or spec_of(value) for n, value in values.items()}
        return values

    def _conform(self, name: str, value: Any, expected: Mapping[str, Spec]) -> Any:
        spec = expected.get(name)
        was_json = name in self._known and self._known[name].dtype == "json"
        if spec is None and was_json and not isinstance(value, np.ndarray | np.generic):
            self._expected[name] = spec = Spec((), "json")
        try:
            return conform(value, spec, cast=name in self._declared)
        except ValueError as error:
            raise TransformError(
                f"field {name!r} from {self._name}() {error}",
                "return one shape and dtype for every sample, and declare them in `fields`.",
            ) from None
