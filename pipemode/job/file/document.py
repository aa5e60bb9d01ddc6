"""A YAML file as plain values, with the line of every key.

The library composes the nodes. It does not make the values, since a job file reads `yes` as true,
and dates and `0x10` as text, and since an alias must count for all that it stands for.
"""

import io
import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.composer import MaxDepthExceededError
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.nodes import ScalarNode, SequenceNode
from ruamel.yaml.reader import ReaderError
from ruamel.yaml.resolver import VersionedResolver
from ruamel.yaml.tag import Tag

from pipemode.errors import ConfigError
from pipemode.job.keys.section import KeyPath
from pipemode.storage.limit import Limit
from pipemode.storage.text import open_text

_PLAIN = "unquoted"
_TAGS = {_PLAIN, *(f"tag:yaml.org,2002:{kind}" for kind in ("str", "seq", "map"))}
_INTEGER = re.compile(r"[-+]?[0-9]{1,30}(_[0-9]{1,30}){0,9}")
_FLOAT = re.compile(r"[-+]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?")
_WORDS = {
    **dict.fromkeys(["true", "yes", "on"], True),
    **dict.fromkeys(["false", "no", "off"], False),
    **dict.fromkeys(["null", "~", ""]),
}
_LOOKALIKES = {
    "\u00a0": ("a no-break space", "use a plain space"),
    "\u200b": ("an invisible zero-width space", "retype it"),
    "\ufeff": ("a byte-order mark", "retype it"),
    **dict.fromkeys("\u2018\u2019\u201c\u201d", ("curly quotes", "use straight ones")),
    **dict.fromkeys("\x85\u2028\u2029", ("a Unicode line end", "use ordinary line ends")),
}


class _Resolver(VersionedResolver):
    """Marks what has neither quotes nor a tag, and leaves its meaning to us."""

    def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
        plain = kind is ScalarNode and implicit[0]
        return Tag(suffix=_PLAIN) if plain else super().resolve(kind, value, implicit)


class Document:
    """Values at or under the keys in `verbatim` stay as they were typed."""

    def __init__(
        self, path: Path, verbatim: Sequence[KeyPath] = (), text: str | None = None
    ) -> None:
        """With `text`, nothing is read, and `path` only names it."""
        self._path, self._verbatim = path, verbatim
        self._lines: dict[KeyPath, int] = {}
        self._scalars: dict[ScalarNode, Any] = {}
        self._max_depth, self._max_values = Limit("JOB_DEPTH", 32), Limit("JOB_VALUES", 100_000)
        self.data, self._count = None, 0
        for root in self._compose(_read(path) if text is None else text):
            if (value := self._value(root, ())) is not None:
                if self.data is not None:
                    raise self._error(root, "a second document starts here", "keep one job a file")
                self.data = value

    def place(self, keys: KeyPath) -> str:
        """The file, and the line of the key or else of the nearest one around it."""
        while keys and keys not in self._lines:
            keys = keys[:-1]
        return _place(self._path, self._lines[keys]) if keys else str(self._path)

    def _compose(self, text: str) -> list[Any]:
        yaml = YAML(typ="safe", pure=True)
        yaml.Resolver, yaml.max_depth = _Resolver, self._max_depth.value + 1
        yaml.composer.warn_double_anchors = False
        try:
            return list(yaml.compose_all(text))
        except MaxDepthExceededError as error:
            raise self._too_deep(error.problem_mark.line + 1) from None
        except MarkedYAMLError as error:
            line, cause, remedy = _explain(error, text.split("\n"))
        except ReaderError as error:
            line = text.count("\n", 0, error.position) + 1
            cause = f"this line has the control character {chr(error.character)!r}"
            remedy = "remove it" if error.character else "save the file as UTF-8"
        except (AssertionError, OverflowError, ValueError) as error:  # %YAML 1.3, or "\UFFFFFFFF"
            raise ConfigError(f"this is not valid YAML: {error}", place=str(self._path)) from None
        raise ConfigError(cause, remedy, place=_place(self._path, line))

    def _value(self, node: Any, keys: KeyPath) -> Any:
        """An alias is the node of its anchor, so each use of it is counted, and copied."""
        self._count += 1 + (len(node.value) // 100 if isinstance(node, ScalarNode) else 0)
        if len(keys) > self._max_depth.value:
            raise self._too_deep(_line(node))
        if self._count > self._max_values.value:
            error = self._max_values.exceeded("with aliases expanded, the file passes", "values")
            raise error.at(_place(self._path, _line(node)))
        if node.tag not in _TAGS:
            raise self._error(node, "job files take no tags", f"remove {node.tag!r}")
        if isinstance(node, ScalarNode):
            if node not in self._scalars:
                self._scalars[node] = self._scalar(node, keys)
            return self._scalars[node]
        if isinstance(node, SequenceNode):
            self._lines |= {(*keys, index): _line(item) for index, item in enumerate(node.value)}
            return [self._value(item, (*keys, index)) for index, item in enumerate(node.value)]
        return self._mapping(node, keys)

    def _mapping(self, node: Any, keys: KeyPath) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        for name, item in node.value:
            if not isinstance(name, ScalarNode):
                raise self._error(name, "a key must be plain text")
            path = (*keys, key := self._text(name))
            if key in mapping:
                raise self._error(name, f"{key!r} is also on line {self._lines[path]}", "keep one")
            self._lines[path], self._count = _line(name), self._count + len(key) // 100
            mapping[key] = self._value(item, path)
        merged = mapping.pop("<<", [])
        for base in merged if isinstance(merged, list) else [merged]:
            if not isinstance(base, dict):
                raise ConfigError("'<<' merges only mappings", place=self.place((*keys, "<<")))
            mapping = base | mapping
        return mapping

    def _scalar(self, node: Any, keys: KeyPath) -> Any:
        text, verbatim = self._text(node), any(keys[: len(k)] == k for k in self._verbatim)
        if node.tag != _PLAIN or (text and verbatim):
            return text
        if _INTEGER.fullmatch(text):
            return int(text)
        if not _FLOAT.fullmatch(text):
            return _WORDS.get(text.lower(), text)
        if math.isinf(number := float(text)):  # JSON, in which the job travels, has no infinity.
            cause = f"{text[:40]} is too large for a number"
            raise self._error(node, cause, "quote it if it is text")
        return number

    def _text(self, node: Any) -> str:
        text: str = node.value
        for edge in (text[:1], text[-1:]) if node.tag == _PLAIN else ():
            if edge in _LOOKALIKES:
                what, remedy = _LOOKALIKES[edge]
                raise self._error(node, f"{text[:40]!r} has {what}", remedy)
        return text

    def _too_deep(self, line: int) -> ConfigError:
        error = self._max_depth.exceeded("this is nested deeper than", "levels")
        return error.at(_place(self._path, line))

    def _error(self, node: Any, cause: str, remedy: str = "") -> ConfigError:
        return ConfigError(cause, remedy, place=_place(self._path, _line(node)))


def _read(path: Path) -> str:
    limit = Limit("JOB_BYTES", 1 << 20)
    try:
        with path.open("rb") as file:
            data = file.read(limit.value + 1)
        if len(data) > limit.value:
            raise limit.exceeded("the file is larger than", "bytes").at(str(path))
        return open_text(io.BufferedReader(io.BytesIO(data)), errors="strict").read()
    except IsADirectoryError:
        remedy = f"name the job file, as in {path}/job.yaml"
        raise ConfigError(f"{path} is a folder", remedy) from None
    except OSError as error:
        raise ConfigError(f"cannot read the job file {path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        # Which legacy code page it is cannot be known, and a guess would change names and paths.
        place = _place(path, error.object.count(b"\n", 0, error.start) + 1)
        cause = f"this is not {error.encoding.upper()} text"
        raise ConfigError(cause, "save the file as UTF-8", place=place) from None


def _explain(error: Any, lines: list[str]) -> tuple[int, str, str]:
    """The line, the cause and the remedy of a syntax error."""
    mark, problem = error.problem_mark or error.context_mark, error.problem or error.context
    number = min(mark.line + 1, len(lines))
    if "\t" in lines[number - 1][: mark.column + 1]:
        return number, "this line has a tab", "YAML needs spaces, or quotes around a tab in a value"
    if lines[number - 1].startswith("```"):
        return number, "remove this Markdown fence, and the one at the end", ""
    # A key that is not read as one shows only on the line after it.
    for suspect in range(number, max(number - 2, 0), -1):
        for character, (what, remedy) in _LOOKALIKES.items():
            if character in lines[suspect - 1].partition(" #")[0]:
                return suspect, f"this line has {what}", remedy
    if "mapping values" in problem:
        above = "the line above is 'key: value' or a comment that starts with #"
        return number, "this is not valid YAML", f"check this line's indentation, and that {above}"
    opened = ""
    if (mark := error.context_mark) is not None and mark.line + 1 != number:
        opened = f" ({error.context} on line {mark.line + 1})"
    return number, f"this is not valid YAML: {problem}{opened}", ""


def _line(node: Any) -> int:
    return int(node.start_mark.line) + 1


def _place(path: Path, line: int) -> str:
    return f"{path}, line {line}"
