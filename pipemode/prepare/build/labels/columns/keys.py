"""The columns by which a table's rows find their frames."""

from typing import NamedTuple

from pipemode.prepare.build.labels.options import Match


class Keys(NamedTuple):
    """How a table's rows find their frames, and the columns that say so."""

    match: Match
    sequence: int | None = None
    frame: int | None = None
    """A file's name or a frame's number."""
    span: tuple[int, int] | None = None
    """A start, and a stop or a duration. A row at one moment has the same column twice."""
    guessed: bool = False
    """Whether nothing said that the span is in frames."""
    trimmed: bool = False
    """Whether a start and a stop were taken to say where each clip was cut from."""
    mark: int | None = None
    """Says whether a row is an event's START, its STOP or a POINT."""
    episode: int | None = None
    tool: str = ""
    """The labelling tool, whose reader has settled all this."""

    @property
    def columns(self) -> list[int]:
        found = self.sequence, self.frame, *(self.span or ()), self.mark, self.episode
        return [at for at in dict.fromkeys(found) if at is not None]
