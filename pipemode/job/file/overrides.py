"""Changes to a job's keys, made before they are checked: `--set KEY=VALUE`, and hyperparameters.

The two differ only in how a name and a value are spelt. Each becomes an `Override`.
"""

import ast
import copy
import json
import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import ValidationError

from pipemode.errors import ConfigError
from pipemode.job.file.document import Document
from pipemode.job.keys.schema import Job, WindowConfig
from pipemode.job.keys.section import KeyPath, problems_in
from pipemode.job.keys.train import TrainConfig
from pipemode.job.saved import bundle
from pipemode.wording import plural, printable, suggest

# The SDKs and tuning jobs add these unasked, and the v2 TensorFlow estimator adds model_dir.
_NOT_OURS = (bundle.PREFIX, "sagemaker_", "_tuning_")
_REMOVE = object()


class Override(NamedTuple):
    place: str
    """What an error calls it."""
    parts: list[str]
    """Its name, split at the dots."""
    read: Callable[[KeyPath, Any], Any]
    """Gives the new value, from the keys that it goes to and the value that is there."""


class Overridden:
    """A copy of a job's keys with each override in place, and which of them set a key."""

    def __init__(self, keys: Mapping[str, Any], overrides: Sequence[Override]) -> None:
        self.data = copy.deepcopy(dict(keys))
        self._places: list[tuple[KeyPath, str]] = []
        for override in overrides:
            try:
                self._places.append((self._apply(override), override.place))
            except ConfigError as error:
                raise error.but(place=override.place) from None

    def place(self, keys: KeyPath) -> str | None:
        """The last override at, around or inside `keys`."""
        for own, place in reversed(self._places):
            if keys and keys[: len(own)] == own[: len(keys)]:
                return place
        return None

    def _apply(self, override: Override) -> KeyPath:
        section: Any = self.data
        keys: KeyPath = ()
        parts = override.parts
        while True:
            key, parts = _first_key(section, parts)
            keys += (key,)
            old = section[key] if isinstance(section, list) else section.get(key)
            if not parts:
                break
            section[key] = old or {}
            section = section[key]
        section[key] = override.read(keys, old)
        if section[key] is _REMOVE:
            del section[key]
        return keys


def _first_key(section: Any, parts: list[str]) -> tuple[Any, list[str]]:
    """The key or index in `section` that `parts` start with, and the rest of them."""
    if isinstance(section, list):
        if parts[0] not in map(str, range(len(section))):
            cause = f"there is no item {parts[0]!r} in a list of {plural(len(section), 'item')}"
            raise ConfigError(cause, "count from 0, or set the whole list")
        return int(parts[0]), parts[1:]
    if not isinstance(section, dict):
        raise ConfigError(f"{section!r:.60} has no keys inside it", "set all of it")
    # A field's name may have dots in it.
    length = next((n for n in range(len(parts), 1, -1) if ".".join(parts[:n]) in section), 1)
    return ".".join(parts[:length]), parts[length:]


def setting(text: str, verbatim: Sequence[KeyPath]) -> Override:
    """`--set KEY=VALUE`. The value is read as it would be in the file; none removes the key."""
    name, equals, value = text.partition("=")
    place, parts = f"--set {printable(text)}", re.sub(r"\[(\d+)\]", r".\1", name.strip()).split(".")
    if not equals or not all(parts):
        raise ConfigError("this is not KEY=VALUE", "write it as in train.epochs=5", place=place)
    if parts[0] in TrainConfig.model_fields:
        raise ConfigError(f"unknown key {parts[0]!r}", f"write train.{name}", place=place)

    def read(keys: KeyPath, _: Any) -> Any:
        inside = [path[len(keys) :] for path in verbatim if path[: len(keys)] == keys[: len(path)]]
        found = Document(Path(), inside, value).data
        return _REMOVE if found is None else found

    return Override(place, parts, read)


def read_overrides(hyperparameters: Mapping[str, str]) -> dict[str, Any]:
    return {
        name: _decode(text)
        for name, text in hyperparameters.items()
        if not name.startswith(_NOT_OURS) and name != "model_dir"
    }


def override(keys: Mapping[str, Any], values: Mapping[str, Any]) -> Job:
    """The job that `keys` describes, with each hyperparameter's value in its place."""
    changed = Overridden(keys, [_hyperparameter(*pair, keys) for pair in values.items()])
    try:
        return Job.model_validate(changed.data)
    except ValidationError as error:
        problem = problems_in(error, changed.data)[0]
    if values:
        raise problem.error(changed.place(problem.keys) or "with these hyperparameters")
    raise problem.error().but(details="The image may be older than the launcher; build it again.")


def _hyperparameter(name: str, value: Any, job: Mapping[str, Any]) -> Override:
    """Channels and fields cannot be changed: the request depends on them."""
    place, parts = f"hyperparameter {name!r}", name.split(".")
    arguments = job.get("model_args", {})
    if (key := parts[0].replace("-", "_")) in TrainConfig.model_fields:
        parts = ["train", key, *parts[1:]]
    elif parts[0] in arguments:
        parts = ["model_args", *parts]
    elif parts[0] == "window" and any(c.get("packed") for c in job["channels"].values()):
        raise ConfigError("the shards were packed for the job's window", place=place)
    elif name != "model" and not (parts[1:] and parts[0] in ("train", "model_args", "window")):
        known = [*TrainConfig.model_fields, *arguments, "model", "model_args.NAME"]
        known += [f"window.{key}" for key in WindowConfig.model_fields]
        raise ConfigError(f"unknown {place}", suggest(name, known))

    def read(_: KeyPath, old: Any) -> Any:
        """A tuning job quotes every categorical value, so text stays text only where text was."""
        return _decode(value) if isinstance(value, str) and not isinstance(old, str) else value

    return Override(place, parts, read)


def _decode(text: str) -> Any:
    """Read a value that was written as JSON, as Python's `str`, or as it is."""
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    with suppress(ValueError, SyntaxError, TypeError, RecursionError), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return ast.literal_eval(text)
    return text
