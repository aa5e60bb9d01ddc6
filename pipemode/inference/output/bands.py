"""How segments are drawn as coloured bands, alike in the report and in `--video`."""

import colorsys
from collections import defaultdict
from collections.abc import Iterable
from itertools import count

from pipemode.job.segments.runs import Segment

_COLOURS = ("#c9a2f5", "#56b4e9", "#e69f00", "#2fc49a", "#f0e442", "#e58fbf", "#f0784a", "#a8c7c0")
"""Most are Okabe and Ito's, for people who are colour-blind, made light enough for black text."""
_GOLDEN_TURN = 0.381966


def colour(label: int) -> str:
    """Beyond the first few, each class is as far round the hues from the others as it can be."""
    if label < len(_COLOURS):
        return _COLOURS[label]
    parts = colorsys.hls_to_rgb(label * _GOLDEN_TURN % 1, (0.62, 0.8, 0.71)[label % 3], 0.7)
    return "#" + bytes(round(255 * part) for part in parts).hex()


def lanes(*sides: Iterable[Segment]) -> dict[int, int]:
    """A lane for each label, so that no band hides another. One class at a time needs only one."""
    together: defaultdict[int, set[int]] = defaultdict(set)
    for segments in sides:
        going: list[Segment] = []
        for segment in sorted(segments):
            going = [*(other for other in going if other.end > segment.start), segment]
            for other in going:
                together[other.label].add(segment.label)
                together[segment.label].add(other.label)
    found: dict[int, int] = {}
    for label in sorted(together):
        taken = {found.get(other) for other in together[label]}
        found[label] = next(lane for lane in count() if lane not in taken)
    return found
