"""How many frames and events each class has, for the summary."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

from pipemode.fields.video.clock import Numbers
from pipemode.listings.manifest import as_sent
from pipemode.prepare.build.labels.values import MISSING
from pipemode.prepare.build.videos import Run
from pipemode.wording import excerpt, plural

_MOST_NUMBERS = 30
"""An attribute with more whole numbers than these holds measurements."""
_MOST_NAMES = 100


class ClassCounts:
    """`lists` are the attributes whose lists hold classes, and not numbers that go together."""

    def __init__(self, lists: Collection[str] = ()) -> None:
        self._lists = lists
        self._frames: defaultdict[str, Counter[Any]] = defaultdict(Counter)
        self._events: Counter[tuple[str, Any]] = Counter()
        self._measured: set[str] = set()

    def add(self, runs: Iterable[Run], kept: Mapping[str, Numbers]) -> None:
        """Those of one recording. Only the frames that are `kept` of each video count."""
        before: dict[tuple[str, str], list[Any]] = {}
        for run in runs:
            first, end = kept[run.video].searchsorted([run.start, run.stop]).tolist()
            for name, value in run.attributes.items() if end > first else ():
                classes = value if name in self._lists and isinstance(value, list) else [value]
                if name in self._measured or not all(isinstance(one, str | int) for one in classes):
                    self._measured.add(name)
                    continue
                for one in classes:
                    self._frames[name][one] += end - first
                    self._events[name, one] += one not in before.get((name, run.sequence), ())
                before[name, run.sequence] = classes

    def lines(self) -> Iterator[str]:
        for name, frames in self._frames.items():
            numbers = sum(isinstance(one, int) for one in frames)
            if name in self._measured or (numbers > _MOST_NUMBERS and name not in self._lists):
                continue
            yield f"  {name}:"
            for one, count in frames.most_common(_MOST_NAMES):
                shown = "(unknown)" if one == MISSING else excerpt(as_sent(one)).strip("'")
                events = plural(self._events[name, one], "event")
                yield f"    {shown:<16} {plural(count, 'frame'):>16} in {events}"
            if len(frames) > _MOST_NAMES:
                yield f"    and {len(frames) - _MOST_NAMES:,} more"
