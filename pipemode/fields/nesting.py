"""How deeply JSON text nests, measured before a recursive parser is let at it."""

import re
from itertools import accumulate

MAX_DEPTH = 100

# The optional closing quote keeps the scan linear when a string never ends.
_NOT_BRACKETS = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"?|[^\[\]{}"]+', re.DOTALL)
_STEP = {"[": 1, "{": 1, "]": -1, "}": -1}


def too_deep(text: str, limit: int) -> bool:
    """Whether lists and objects in `text` nest more than `limit` deep."""
    if text.count("[") + text.count("{") <= limit:
        return False
    depths = accumulate(map(_STEP.__getitem__, _NOT_BRACKETS.sub("", text)))
    return any(map(limit.__lt__, depths))
