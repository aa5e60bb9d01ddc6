"""Where the records that have been read lie, and where their sequences end.

With that, a resume can rebuild its windows and its shuffle buffer without reading them again. As
text, an outline is a checksum of the files' versions, and a line of JSON for each `RecordRange`.
"""

import json
import threading
import weakref
from collections.abc import Callable, Collection, Iterator
from dataclasses import astuple, dataclass, field
from typing import Any

import numpy as np

from pipemode.fields.base import Raw
from pipemode.stream.position import History
from pipemode.stream.source import Encoded, Unread, by_record

MAX_CHARACTERS = 2 << 20
"""An outline is part of every saved state, so it ends here. What follows is read again."""


@dataclass
class RecordRange:
    """Consecutive records of one of the epoch's parts, from byte `start` up to `stop`."""

    part: int
    start: int
    stop: int
    record: int
    records: int = 0
    runs: list[list[Any]] | None = field(default_factory=list)
    """[samples, whether they are one clip, their names' values], or None if they defy that."""


class Outline:
    """`names` are the fields that name sequences. It keeps `history.outline` up to date."""

    def __init__(self, history: History, stamp: int, names: list[str], resume: bool) -> None:
        self._history, self._names = history, names
        saved, *lines = history.outline.split("\n")
        if not (resume and saved == str(stamp)):
            history.outline, lines = str(stamp), []
        self.saved = [RecordRange(*json.loads(line)) for line in lines]

    def extend(self, stretch: RecordRange, samples: list[Encoded], records: int) -> None:
        stretch.records += records
        if stretch.runs is None or len(self._history.outline) >= MAX_CHARACTERS:
            return
        for record in by_record(samples):
            values = [[_kept(s.values.get(name)) for name in self._names] for s in record]
            if record[0].error or None in values[0] or values.count(values[0]) < len(values):
                stretch.runs = None
                return
            clip = record[0].frame is not None
            if not clip and stretch.runs and stretch.runs[-1][1:] == [False, values[0]]:
                stretch.runs[-1][0] += 1
            else:
                stretch.runs.append([len(record), clip, values[0]])

    def close(self, stretch: RecordRange) -> RecordRange:
        """Note the stretch, and give the one that follows it."""
        if len(self._history.outline) < MAX_CHARACTERS:
            self._history.outline += "\n" + json.dumps(astuple(stretch), separators=(",", ":"))
        return RecordRange(
            stretch.part, stretch.stop, stretch.stop, stretch.record + stretch.records
        )

    def samples(
        self,
        stretch: RecordRange,
        fields: Collection[str],
        read: Callable[[bool], Iterator[Encoded]],
    ) -> list[Encoded]:
        """A saved stretch's samples. `read` gives the real ones, told if they start with a clip."""
        if stretch.runs is None:
            return list(read(False))
        runs, lock = stretch.runs, threading.Lock()
        alive: list[weakref.ref[Unread]] = []

        def fetch(asking: Unread) -> None:
            """Fill in only the samples that something still holds."""
            with lock:
                if len(asking.known) < len(fields):
                    for reference, sample in zip(alive, read(runs[0][1]), strict=True):
                        if (unread := reference()) is not None:
                            unread.known = sample.values

        samples, record = [], stretch.record
        for count, clip, values in runs:
            known = dict(zip(self._names, map(_restored, values), strict=True))
            for number in range(count):
                alive.append(weakref.ref(unread := Unread(fields, known, fetch)))
                place = (record, None, None, number) if clip else (record + number,)
                samples.append(Encoded(unread, *place))
            record += 1 if clip else count
        return samples


def _kept(raw: Raw | None) -> str | list[int] | None:
    if isinstance(raw, np.ndarray) and raw.dtype == np.int64:
        return [int(number) for number in raw]
    return raw.decode("latin-1") if isinstance(raw, bytes) else None


def _restored(kept: str | list[int]) -> Raw:
    return kept.encode("latin-1") if isinstance(kept, str) else np.array(kept, np.int64)
