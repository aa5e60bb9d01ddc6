"""The base of every mapping in a job file."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any, get_args
from unicodedata import normalize

from pydantic import BaseModel, ConfigDict, model_validator

KeyPath = tuple[str | int, ...]


class KeyProblem(ValueError):
    """Raised by a validator to blame a key inside its section, so that the line can be named."""

    def __init__(self, keys: KeyPath, message: str) -> None:
        super().__init__(message)
        self.keys = keys


def suggest(word: str, known: Iterable[str]) -> str:
    """The nearest of `known` in any letter case, or else all of them."""
    folded = {name.casefold(): name for name in known}
    if ":" in word and word.partition(":")[0] in folded:
        return "put a space after the colon"
    if nearest := get_close_matches(normalize("NFKC", word[:200]).casefold(), folded, n=1):
        return f"did you mean {folded[nearest[0]]!r}?"
    return "use one of: " + ", ".join(folded.values())


class Section(BaseModel):
    """Immutable, and strict about unknown keys."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, protected_namespaces=(), allow_inf_nan=False
    )

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, data: Any) -> Any:
        """Do what `extra="forbid"` does, and remember which keys would have been right."""
        if not isinstance(data, dict):
            return data
        known = [field.alias or name for name, field in cls.model_fields.items()]
        for key, value in data.items():
            if key not in known:
                raise KeyProblem((key,), f"unknown key {key!r}; {suggest(str(key), known)}")
            field = cls.model_fields.get(key)
            # pydantic reads true as 1, which would turn `shuffle: true` into a buffer of one.
            if isinstance(value, bool) and field and not _takes_bool(field.annotation):
                raise KeyProblem((key,), "this is not a switch; write a value, not true or false")
        return data


def _takes_bool(annotation: Any) -> bool:
    return annotation in (bool, Any) or any(_takes_bool(part) for part in get_args(annotation))
