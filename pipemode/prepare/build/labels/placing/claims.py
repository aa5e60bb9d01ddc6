"""Rows claim frames, and each frame goes to the surest claim."""

from array import array
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby

from pipemode.errors import ConfigError
from pipemode.listings.footage.frames import Frame
from pipemode.prepare.build.labels.lookup import FrameLookup
from pipemode.prepare.build.labels.rows import RowStore
from pipemode.wording import excerpt, plural

OTHER_RATE = "if the table is at another rate, add --step N for N rows to a frame, and --offset"

_MANY = 8
_ANY_RANK = -1


@dataclass
class SequenceRows:
    """The rows of one sequence, in the table's order."""

    rows: "array[int]" = field(default_factory=lambda: array("q"))
    starts: "array[float]" = field(default_factory=lambda: array("d"))
    """Each row's frame number, or the start of its range."""
    stops: "array[float]" = field(default_factory=lambda: array("d"))

    def add(self, row: int, start: float, stop: float | None = None) -> None:
        self.rows.append(row)
        self.starts.append(start)
        self.stops.append(start if stop is None else stop)

    def mismatch(self, rows: RowStore, scope: FrameLookup, cause: str, remedy: str) -> ConfigError:
        first, last = (scope.frames[scope.among[at]].sequence for at in (0, -1))
        where = f"in {excerpt(first)}" if first == last else "in all"
        cause = f"{cause}, and there are {plural(len(scope.among), 'frame')} {where}"
        return rows[self.rows[0]].file.fault(None, cause, remedy)


class Claims:
    """With `keeps_all`, claims that are as sure as each other share the frame, and do not tie."""

    def __init__(self, frames: int, *, keeps_all: bool) -> None:
        self.row_of = array("q", [-1]) * frames
        """Each frame's row, or -1. Lower numbers stand for several, which `rows_for` gives."""
        self.ranks = array("q", [0]) * frames
        self.moved: tuple[Frame, int] | None = None
        """A frame and its row, where their paths agree only at the end."""
        self._keeps_all = keeps_all
        self._shared: list[tuple[int, ...]] = [()]
        self._joined: dict[tuple[int, int], int] = {}
        self._ties = array("q")
        """Four numbers for each: a frame, two rows that claim it alike, and their rank."""
        self._long: dict[tuple[int, int, int], int] = {}

    def claim(self, row: int, frames: Sequence[int], rank: int) -> None:
        # A row that repeats another must not cost a pass over its frames.
        if len(frames) > _MANY and not self._keeps_all:
            earlier = self._long.setdefault((frames[0], frames[-1], rank), row)
            if earlier != row:
                self._ties.extend((frames[0], earlier, row, _ANY_RANK))
                return
        rival = -1
        for frame in frames:
            if rank > self.ranks[frame]:
                self.row_of[frame], self.ranks[frame] = row, rank
            elif rank == self.ranks[frame] and self._keeps_all:
                self.row_of[frame] = self._with(self.row_of[frame], row)
            elif rank == self.ranks[frame] and rival != (rival := self.row_of[frame]):
                self._ties.extend((frame, rival, row, rank))

    def _with(self, earlier: int, row: int) -> int:
        if (earlier, row) not in self._joined:
            self._shared.append((*self.rows_for(earlier), row))
            self._joined[earlier, row] = -len(self._shared)
        return self._joined[earlier, row]

    def rows_for(self, number: int) -> tuple[int, ...]:
        return (number,) if number >= 0 else self._shared[-1 - number]

    def winners(self) -> Iterator[int]:
        return (row for number, _ in groupby(self.row_of) for row in self.rows_for(number))

    def ties(self) -> Iterator[tuple[int, int, int]]:
        """Each frame that two rows claim alike, and both rows."""
        ties = iter(self._ties)
        for frame, earlier, row, rank in zip(*[ties] * 4, strict=True):
            if rank in (self.ranks[frame], _ANY_RANK):
                yield frame, earlier, row
