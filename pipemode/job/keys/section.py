"""The base of every mapping in a job file, and its mistakes in the words of whoever edits it."""

import re
from pathlib import PurePosixPath
from typing import Annotated, Any, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    ValidationError,
    model_validator,
)

from pipemode.errors import ConfigError
from pipemode.wording import suggest

KeyPath = tuple[str | int, ...]

_MAPPINGS = ("model_type", "model_attributes_type", "dict_type")
_MEANT = {"size": "length", "lr": "learning_rate"}
"""Other tools' words for our keys. By its spelling, `size` would lead to `stride`."""


def inside_folder(path: str) -> str:
    parts = PurePosixPath(path.replace("\\", "/"))
    if parts.is_absolute() or ".." in parts.parts or not parts.parts:
        where = "inside the job file's folder, since it travels with the job"
        raise ConfigError(f"{path!r} must name something {where}", "move it there, or link to it")
    return str(parts)


def function_reference(reference: str) -> str:
    file, _, name = reference.rpartition(":")
    if not (file.endswith(".py") and name.isidentifier()):
        raise ValueError(f"write a function as file.py:name, not {reference!r}")
    return f"{inside_folder(file)}:{name}"


Function = Annotated[str, AfterValidator(function_reference)]
Names = Annotated[list[str], BeforeValidator(lambda one: [one] if isinstance(one, str) else one)]


class KeyProblem(ValueError):
    """Raised by a validator to blame a key inside its section, so that the line can be named."""

    def __init__(self, keys: KeyPath, cause: str, remedy: str = "") -> None:
        self.keys, self.cause, self.remedy = keys, cause, remedy

    @classmethod
    def of(cls, keys: KeyPath, error: Exception) -> "KeyProblem":
        """What a validator or a field raised for the value at `keys`."""
        if isinstance(error, KeyProblem):
            return cls(keys + error.keys, error.cause, error.remedy)
        if isinstance(error, ConfigError):
            return cls(keys, error.but(remedy="").summary, error.remedy)
        return cls(keys, str(error))

    def error(self, place: str = "") -> ConfigError:
        """The cause follows the key, as in `transforms[0].map: ...`."""
        name = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in self.keys)
        name = name[1:] if name.isprintable() else repr(name[1:])
        return ConfigError(": ".join(filter(None, [name, self.cause])), self.remedy, place=place)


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
                meant = _MEANT[key] if _MEANT.get(key) in known else str(key)
                raise KeyProblem((key,), f"unknown key {key!r}", suggest(meant, known))
            field = cls.model_fields.get(key)
            # pydantic reads true as 1, which would turn `shuffle: true` into a buffer of one.
            if isinstance(value, bool) and field and not _takes_bool(field.annotation):
                raise KeyProblem((key,), "this is not a switch", "write a value, not true or false")
        return data


def _takes_bool(annotation: Any) -> bool:
    return annotation in (bool, Any) or any(_takes_bool(part) for part in get_args(annotation))


def problems_in(error: ValidationError, data: Any) -> list[KeyProblem]:
    """One problem for each key that is wrong in `data`, which failed to validate."""
    problems: dict[KeyPath, KeyProblem] = {}
    for detail in error.errors():
        problem = _problem(detail, _written(detail["loc"], data))
        known = problems.get(problem.keys)
        if known is None or detail["type"] == "missing":
            problems[(*problem.keys, detail["loc"][-1]) if known else problem.keys] = problem
    return list(problems.values())


def _written(location: KeyPath, data: Any) -> KeyPath:
    """Keep the parts of `location` that are in the file; pydantic adds names of union members."""
    keys: list[str | int] = []
    for key in location:
        in_mapping = isinstance(data, dict) and key in data
        if in_mapping or (isinstance(data, list) and isinstance(key, int) and key < len(data)):
            keys.append(key)
            data = data[key]
    return tuple(keys)


def _problem(detail: Any, keys: KeyPath) -> KeyProblem:
    kind, found, context = detail["type"], detail["input"], detail.get("ctx", {})
    if cause := context.get("error"):
        return KeyProblem.of(keys, cause)
    if kind == "missing":
        return KeyProblem(keys, f"add the key {detail['loc'][-1]!r}")
    if kind == "union_tag_not_found":
        for key in found:
            if not (advice := suggest(key, ["type"])).startswith("use"):
                return KeyProblem((*keys, key), f"unknown key {key!r}", advice)
        return KeyProblem(keys, "add the key 'type', as in {type: text}")
    if kind == "union_tag_invalid":
        advice = suggest(context["tag"], re.findall("'(.*?)'", context["expected_tags"]))
        return KeyProblem((*keys, "type"), f"unknown type {context['tag']!r}", advice)
    if kind == "literal_error" and isinstance(found, str):
        advice = suggest(found, re.split(", | or ", context["expected"].replace("'", "")))
        return KeyProblem(keys, f"unknown value {found[:60]!r}", advice)
    expected = "should hold 'key: value' pairs" if kind in _MAPPINGS else detail["msg"]
    expected = expected.replace("a valid tuple", "a list, as in [1, 2]")
    expected = re.sub(r"^(Input|Value) |, unable to .*| after validation.*", "", expected)
    shown = "nothing" if found is None else f"{found!r:.60}"
    advice = "put it in quotes" if kind == "string_type" and isinstance(found, int | float) else ""
    return KeyProblem(keys, f"{expected[0].lower()}{expected[1:]}, found {shown}", advice)
