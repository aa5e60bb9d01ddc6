"""The natural order of names, in which frame2 comes before frame10."""

import re
from functools import lru_cache

_PARTS = re.compile(r"([^0-9]*)0*([0-9]{0,9999})")


@lru_cache(4096)  # Folders of frames mostly use the same names.
def natural(name: str, *, keep_case: bool = False) -> str:
    """A sort key. Letter case only settles ties, unless it is to be kept."""
    parts = _PARTS.findall(name if keep_case else name.casefold())
    return "".join([f"{text}\0{chr(len(digits))}{digits}" for text, digits in parts]) + name
