"""`--set KEY=VALUE`: a change to a job file's keys, made before they are checked."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pipemode.errors import ConfigError
from pipemode.job.document import Document
from pipemode.job.section import KeyPath
from pipemode.job.train import TrainConfig
from pipemode.wording import plural, printable


def apply_setting(data: dict[str, Any], text: str, verbatim: Sequence[KeyPath]) -> KeyPath:
    """Change `data`, and say at which keys. The value is read as it would be in the file."""
    name, equals, value = text.partition("=")
    place, parts = f"--set {printable(text)}", re.sub(r"\[(\d+)\]", r".\1", name.strip()).split(".")
    if not equals or not all(parts):
        raise ConfigError("this is not KEY=VALUE", "write it as in train.epochs=5", place=place)
    if parts[0] in TrainConfig.model_fields:
        raise ConfigError(f"unknown key {parts[0]!r}", f"write train.{name}", place=place)
    section: Any = data
    keys: KeyPath = ()
    while True:
        key, parts = _first_key(section, parts, place)
        keys += (key,)
        if not parts:
            break
        if isinstance(section, dict) and section.get(key) is None:
            section[key] = {}
        section = section[key]
    inside = [path[len(keys) :] for path in verbatim if path[: len(keys)] == keys[: len(path)]]
    try:
        found = Document(Path(), inside, value).data
    except ConfigError as error:
        raise error.but(place=place) from None
    if found is not None:
        section[key] = found
    elif isinstance(section, list) or key in section:
        del section[key]
    return keys


def _first_key(section: Any, parts: list[str], place: str) -> tuple[Any, list[str]]:
    """The key or index in `section` that `parts` start with, and the rest of them."""
    if isinstance(section, list):
        if parts[0] not in map(str, range(len(section))):
            cause = f"there is no item {parts[0]!r} in a list of {plural(len(section), 'item')}"
            raise ConfigError(cause, "count from 0, or set the whole list", place=place)
        return int(parts[0]), parts[1:]
    if not isinstance(section, dict):
        raise ConfigError(f"{section!r:.60} has no keys inside it", "set all of it", place=place)
    # A field's name may have dots in it.
    length = next((n for n in range(len(parts), 1, -1) if ".".join(parts[:n]) in section), 1)
    return ".".join(parts[:length]), parts[length:]
