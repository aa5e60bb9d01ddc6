"""JSON as people write it: with Python's quotes and constants, and with trailing commas.

Those tokens are respelt, and `json` does the parsing. Only what has one possible meaning is
accepted. `ast` sees single strings alone, as it would also take tuples, sets and comments, and
can overflow the stack.
"""

import ast
import json
import math
import re
from collections import Counter
from contextlib import suppress
from typing import Any, NamedTuple, NoReturn

from pipemode.fields.text import MAX_DEPTH, too_deep
from pipemode.storage.limit import Limit
from pipemode.wording import excerpt

_TOKEN = re.compile(
    r"""(?: "[^"\\\n]*(?:\\.[^"\\\n]*)* (")? | '[^'\\\n]*(?:\\.[^'\\\n]*)* (')? )
    | [^\s,:\[\]{}"']+
    | [\[{][ \t\n]*,  # Not a trailing comma, as nothing comes before it.
    | ,(?=[ \t\n]*[\]}])""",
    re.VERBOSE,
)
_JSON_WORD = re.compile(r"true|false|null|(-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?)")
_PYTHON_ESCAPE = re.compile(r"\\(?:[\\'\"nrt]|x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8})")
_RESPELT = {"True": "true", "False": "false", "None": "null", ",": " "}
_EXPECTED = {
    "Expecting property name enclosed in double quotes": "a name in double quotes",
    "Expecting ':' delimiter": "':'",
    "Expecting ',' delimiter": "',' or a closing bracket",
}


class Malformed(ValueError):
    def __init__(self, message: str, position: int = 0, *, too_deep: bool = False) -> None:
        super().__init__(message)
        self.position, self.too_deep = position, too_deep


def depth_limit() -> Limit:
    return Limit("MANIFEST_DEPTH", MAX_DEPTH)


class _Change(NamedTuple):
    position: int
    growth: int
    kind: str


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        [(name, _)] = Counter(name for name, _ in pairs).most_common(1)
        raise Malformed(f"{excerpt(name)} is given twice; keep one")
    return found


def _refuse(constant: str) -> NoReturn:
    raise Malformed(f"{constant} is not JSON")


parse_strict = json.JSONDecoder(object_pairs_hook=_unique, parse_constant=_refuse).raw_decode
_quoted = json.JSONEncoder(ensure_ascii=False).encode


def parse(text: str, start: int, max_depth: int) -> tuple[Any, int, set[str]]:
    """The value at `start`, where it ends, and the kinds of problem that it has as JSON."""
    size = len(text[start : start + 256].partition("\n")[0]) + 1
    while True:
        strict, changes = _respelt(text[start : start + size])
        value = expected = None
        try:
            value, stop = parse_strict(strict)
        except json.JSONDecodeError as error:
            stop, expected = error.pos, _EXPECTED.get(error.msg, "a JSON value")
        except RecursionError:
            if not too_deep(strict, max_depth):
                raise Malformed("it nests deeper than Python can parse") from None
            stop = len(strict)
        if too_deep(strict[:stop], max_depth):
            raise Malformed("it nests too deeply", too_deep=True)
        changes = [change for change in changes if change.position < stop]
        end = start + stop - sum(change.growth for change in changes)
        token = _TOKEN.match(text, end)
        if start + size < len(text) and start + size <= (token.end() if token else end):
            size *= 2  # The value may go on past what we looked at.
        elif expected is None:
            return value, end, {change.kind for change in changes}
        else:
            rest = text[end : end + 40].partition("\n")[0]
            found = excerpt(rest, 30) if rest else "the end of the file"
            reason = _as_json(token)[1] if token else ""
            raise Malformed(reason or f"expected {expected}, found {found}", end)


def _respelt(text: str) -> tuple[str, list[_Change]]:
    changes, grown = [], 0

    def respell(token: re.Match[str]) -> str:
        nonlocal grown
        if (strict := _as_json(token)[0]) != token[0]:
            kind = "trailing-comma" if token[0] == "," else "python"
            changes.append(_Change(token.start() + grown, len(strict) - len(token[0]), kind))
            grown += changes[-1].growth
        return strict

    return _TOKEN.sub(respell, text), changes


def _as_json(token: re.Match[str]) -> tuple[str, str]:
    """The token in JSON, or else a `?`, at which `json` will stop, and perhaps the reason."""
    written = token[0]
    if written[0] not in "\"'":
        word = _JSON_WORD.fullmatch(written)
        if word and word[1] and math.isinf(float(written)):
            return "?", f"the number {excerpt(written)} is too large"
        return written if word or written[0] in "[{" else _RESPELT.get(written, "?"), ""
    if not token.lastindex:
        return "?", "a quote is never closed"
    if written[0] == '"':
        with suppress(ValueError):
            parse_strict(written)
            return written, ""
    # Python would keep the backslash of an unknown escape, and so half read a Windows path.
    if "\\" not in _PYTHON_ESCAPE.sub("", written) and min(written) >= " ":
        with suppress(SyntaxError, ValueError):
            return _quoted(ast.literal_eval(written) if "\\" in written else written[1:-1]), ""
    return "?", f"{excerpt(written)} has a lone backslash or a control character"
