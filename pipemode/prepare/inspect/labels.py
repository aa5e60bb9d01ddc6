"""The field that suits a named attribute, which may hold classes, gaps or tracks."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress

from pipemode.fields.base import MISSING, Raw
from pipemode.listings.clips import SEQUENCE_NAMES
from pipemode.listings.manifest import as_sent
from pipemode.listings.pack import SEGMENT
from pipemode.listings.tracks import read_track
from pipemode.prepare.inspect.values import SuggestedField, suggest_field
from pipemode.prepare.manifest.attributes import RECORDING
from pipemode.storage.order import natural
from pipemode.wording import excerpt

MAX_CLASSES = 1000
TRACK = "a track: "
_SAMPLED = 240


def suggest_named(name: str, values: Sequence[Raw]) -> SuggestedField:
    """From the values of the first records."""
    if not all(isinstance(value, bytes) for value in values):
        return suggest_field(values)
    counts, tracked = Counter[bytes](), False
    for value in values:
        track = read_track(value)
        tracked |= track is not None
        for frames, one in track.runs if track else [(1, value)]:
            counts[one if isinstance(one, bytes) else as_sent(one).encode(errors="replace")] += (
                frames
            )
    found = suggest_counted(name, counts)
    more = ", in the first records" * (found.config["type"] == "class")
    return found._replace(found=TRACK * tracked + found.found + more)


def suggest_counted(name: str, counts: Counter[bytes]) -> SuggestedField:
    """From how often each stored value comes."""
    known = [value for value in counts if value.decode(errors="replace").strip() not in MISSING]
    found, gaps = suggest_field((known or list(counts))[:_SAMPLED]), len(known) < len(counts)
    if found.config["type"] == "array" and gaps:
        return found._replace(config=found.config | {"dtype": "float32", "missing": True})
    if found.config["type"] not in ("text", "json") or name in (
        *SEQUENCE_NAMES,
        RECORDING,
        SEGMENT,
    ):
        return found
    several = found.config["type"] == "json"
    names = _listed(known) if several else {value.decode(errors="replace") for value in known}
    # Captions and ids seldom come twice.
    most = MAX_CLASSES if name in ("label", "class") else min(MAX_CLASSES, counts.total() // 2)
    if not (1 if several else 2) <= len(names) <= most:
        return found
    return class_field(sorted(names, key=natural), multiple=several, missing=gaps)


def class_field(names: list[str], **options: bool) -> SuggestedField:
    config = {"type": "class", "names": names} | {key: on for key, on in options.items() if on}
    what = "lists of " * options.get("multiple", False)
    return SuggestedField(config, f"{what}{len(names):,} classes, such as {excerpt(names[0], 40)}")


def _listed(values: Iterable[bytes]) -> set[str]:
    """The names in lists of them. None, if any value is something else."""
    with suppress(ValueError, RecursionError):
        lists = list(map(json.loads, values))
        if all(isinstance(own, list) and all(isinstance(n, str) for n in own) for own in lists):
            return set().union(*lists) - MISSING
    return set()
