"""Putting a listing's frames in time order, and ending a sequence at every hole."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from itertools import groupby, pairwise

from pipemode.errors import ConfigError
from pipemode.listings.footage.counting import NameCount
from pipemode.listings.footage.frames import Frame, Labelled
from pipemode.listings.footage.holes import Reading, is_time, piece_name, recording_of, steady_gap
from pipemode.listings.footage.names import Series, series_in
from pipemode.wording import plural

_CAMERA, _JUMP, _EPISODE, _DROPPED = (
    "the names change, as for another camera",
    "the numbers or times jump",
    "an episode starts",
    "unlabelled frames were left out",
)


class Cutter:
    """`frames` orders a folder before it is labelled, and `pieces` cuts it afterwards.

    Where labels bring times, those are the clock, and not the numbers in the names.
    """

    def __init__(self, *, max_gap: float | None = None, ignore_gaps: bool = False) -> None:
        if max_gap is not None and not 0 < max_gap < math.inf:
            raise ConfigError(f"--max-gap must be above 0, not {max_gap:g}")
        if max_gap and ignore_gaps:
            raise ConfigError("--max-gap cuts at gaps, and --ignore-gaps does not", "choose one")
        self._timed, self._cuts = False, not ignore_gaps
        self._max_gap = Decimal(str(max_gap)) if max_gap else None
        self._named: dict[str, tuple[list[str], Sequence[Reading]]] = {}
        """The paths of each sequence that is yet to be cut, and the clock in their names."""
        self._after: dict[str, str] = {}
        """The frames that follow a hole, by path, and what made the hole."""
        self._made: defaultdict[str, NameCount] = defaultdict(NameCount)
        self._unchecked = NameCount()

    def frames(self, paths: Sequence[str], sequence: str) -> Iterator[Frame]:
        """The frames of one folder, whose `paths` are in natural order."""
        found = series_in([_name(path) for path in paths])
        if len(found) > 1 and not self._cuts:
            found = [Series(list(range(len(paths))), [])]
        for number, (places, clock) in enumerate(found):
            ordered = [paths[at] for at in places]
            name = piece_name(sequence, _name(ordered[0])) if number else sequence
            if number:
                self._made[_CAMERA].add(ordered[0])
            self._named[name] = ordered, clock
            timed = any(map(is_time, clock[:2]))
            for at, path in enumerate(ordered):
                yield Frame(path, name, at, float(clock[at]) if timed else None)

    def pieces(
        self, found: Iterable[Labelled], left_out: NameCount, *, timed: bool = False
    ) -> Iterator[tuple[Labelled, str]]:
        """Each frame that has attributes, with its sequence. `left_out` counts the others."""
        self._timed = timed
        for sequence, run in groupby(found, key=lambda item: item.frame.sequence):
            kept = self._kept(run, left_out)
            if (named := self._named.pop(sequence, None)) and not timed:
                self._mark_jumps(sequence, *named)
            name = sequence
            for number, item in enumerate(self._by_time(sequence, kept) if timed else kept):
                path = item.frame.path
                if (cause := self._after.pop(path, None)) and number and self._cuts:
                    name = piece_name(recording_of(sequence), _name(path))
                    self._made[cause].add(item.frame)
                yield item, name

    def summary(self) -> list[str]:
        lines = [
            f"  made {plural(cuts.count, 'cut')} where {cause}, before {cuts}"
            for cause, cuts in self._made.items()
        ]
        if lines:
            lines.append("  no window will span a cut; --ignore-gaps makes none")
        if self._unchecked.count and self._cuts:
            count = plural(self._unchecked.count, "sequence")
            lines.append(
                f"  could not look for holes in {count} with no regular step: {self._unchecked}. "
                "If that is footage, give --max-gap N" + ", or --time COLUMN" * (not self._timed)
            )
        return lines

    def _kept(self, run: Iterable[Labelled], left_out: NameCount) -> Iterator[Labelled]:
        before = None
        for item in run:
            dropped = before is not None and before.attributes is None
            if item.attributes is None:
                left_out.add(item.frame, example=not (dropped and item.frame.video))
            else:
                if cause := _DROPPED if dropped else before and self._break(before, item):
                    self._after[item.frame.path] = cause
                yield item
            before = item

    def _break(self, before: Labelled, item: Labelled) -> str | None:
        """Inside a video, the rate may vary by design, so only a stated gap cuts."""
        if item.episode != before.episode:
            return _EPISODE
        if self._max_gap and item.frame.video and not self._timed:
            step = (item.frame.seconds or 0) - (before.frame.seconds or 0)
            return _JUMP if round(step, 9) > float(self._max_gap) else None
        return None

    def _by_time(self, sequence: str, run: Iterable[Labelled]) -> list[Labelled]:
        items = list(run)
        clock = list(map(_time, items))
        order = sorted(range(len(items)), key=clock.__getitem__)
        if items and not items[0].frame.video and not _restarts(clock, order):
            items, clock = [items[at] for at in order], sorted(clock)
        self._mark_jumps(sequence, [item.frame.path for item in items], clock)
        return items

    def _mark_jumps(self, sequence: str, paths: Sequence[str], clock: Sequence[Reading]) -> None:
        gap = clock and (self._max_gap or steady_gap(clock))
        if not gap and len(paths) > 2:
            self._unchecked.add(sequence)
        for at, (before, after) in enumerate(pairwise(clock), 1):
            if after < before or (gap and after - before > gap):
                self._after.setdefault(paths[at], _JUMP)


def _restarts(clock: Sequence[Decimal], order: Sequence[int]) -> bool:
    """Whether the clock was set back, so that `order` would interleave two recordings."""
    setbacks = sum(after < before for before, after in pairwise(clock))
    moves = sum(after != before + 1 for before, after in pairwise(order))
    return 4 * setbacks <= len(clock) and moves > 3 * setbacks


def _time(item: Labelled) -> Decimal:
    if item.time is None or not math.isfinite(item.time):
        cause = f"the time column has no value for {str(item.frame)!r}"
        raise ConfigError(cause, "fill it in, or leave --time out")
    return Decimal(str(item.time))  # As it was written, so that 0.8 - 0.6 is not over 0.2.


def _name(path: str) -> str:
    return path.rpartition("/")[2]
