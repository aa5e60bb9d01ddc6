"""Check a value against botocore's service model, which boto3 itself does only in part."""

import difflib
import re
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any

# Python's `re` has no Unicode classes. These are the ones that the model uses.
_CLASSES = {r"\p{L}": r"\w", r"\p{N}": r"\d", r"\p{Z}": " \u00a0\u3000", r"\p{Alnum}": "a-zA-Z0-9"}
_TYPES: dict[str, tuple[type | tuple[type, ...], str]] = {
    "structure": (Mapping, "a dict"),
    "map": (Mapping, "a dict"),
    "list": ((list, tuple), "a list"),
    "string": (str, "a string"),
    "integer": (int, "an integer"),
    "long": (int, "an integer"),
    "boolean": (bool, "True or False"),
}


@cache
def request_shape() -> Any:
    import botocore.session

    service = botocore.session.Session().get_service_model("sagemaker")
    return service.operation_model("CreateTrainingJob").input_shape


def shape_problems(value: Any, shape: Any, place: str, *, local: bool) -> Iterator[str]:
    """Yield each way in which `value` departs from `shape`. `local` admits file:// URIs."""
    kind = shape.type_name
    if kind not in _TYPES:
        return
    expected, wording = _TYPES[kind]
    fits = isinstance(value, expected) and isinstance(value, bool) == (kind == "boolean")
    if not fits:
        yield f"{place or 'the request'} must be {wording}, not {_shown(value)}"
        return
    if outside := list(_bound_problems(value, shape, place)):
        yield from outside
    elif kind == "structure":
        yield from _structure_problems(value, shape, place, local)
    elif kind == "map":
        for key, item in value.items():
            yield from shape_problems(key, shape.key, f"{place} key {_shown(key)}", local=local)
            yield from shape_problems(item, shape.value, f"{place}[{_shown(key)}]", local=local)
    elif kind == "list":
        for index, item in enumerate(value):
            yield from shape_problems(item, shape.member, f"{place}[{index}]", local=local)
    elif kind == "string" and not (local and shape.name == "S3Uri" and value.startswith("file://")):
        yield from _string_problems(value, shape, place)


def _structure_problems(
    value: Mapping[str, Any], shape: Any, place: str, local: bool
) -> Iterator[str]:
    prefix = f"{place}." if place else ""
    for name, item in value.items():
        if name in shape.members:
            yield from shape_problems(item, shape.members[name], prefix + name, local=local)
        else:
            yield f"{prefix}{name} is not a known key{suggestion(str(name), list(shape.members))}"
    for name in shape.required_members:
        if name not in value:
            yield f"{prefix}{name} is required"


def _bound_problems(value: Any, shape: Any, place: str) -> Iterator[str]:
    low, high = shape.metadata.get("min"), shape.metadata.get("max")
    if low is None and high is None:
        return
    if isinstance(value, int):
        size, found = value, f"is {value}"
    else:
        size = len(value)
        found = f"has {size:,} {'characters' if isinstance(value, str) else 'entries'}"
    if low is not None and size < low:
        yield f"{place} {found}; the least is {low:,}"
    if high is not None and size > high:
        yield f"{place} {found}; the limit is {high:,}"


def _string_problems(value: str, shape: Any, place: str) -> Iterator[str]:
    pattern = shape.metadata.get("pattern")
    if shape.enum and value not in shape.enum:
        advice = f"; use one of {', '.join(shape.enum)}"
        if len(shape.enum) > 8:
            advice = suggestion(value, shape.enum)
        yield f"{place} is {_shown(value)}, which the service does not know{advice}"
    elif pattern and (compiled := _compile(pattern)) and not compiled.fullmatch(value):
        advice = "be an s3:// URI" if shape.name == "S3Uri" else f"match {pattern}"
        if pattern in (".*", ".+"):
            advice = "be one line"
        yield f"{place} is {_shown(value)}; it must {advice}"


@cache
def _compile(pattern: str) -> re.Pattern[str] | None:
    for theirs, ours in _CLASSES.items():
        pattern = pattern.replace(theirs, ours)
    try:
        return re.compile(pattern)
    except re.error:  # A later model may use syntax that Python lacks.
        return None


def suggestion(word: str, known: list[str]) -> str:
    near = difflib.get_close_matches(word[:100], known, n=1)
    return f"; did you mean {near[0]!r}?" if near else ""


def _shown(value: Any) -> str:
    text = repr(value)
    return text if len(text) <= 80 else f"{text[:77]}..."
