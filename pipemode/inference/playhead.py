"""Where in a recording each frame comes, and where there is a hole that no segment may cross."""

_HOLE_SECONDS, _HOLE_STEPS = 1, 10
"""A wait for the next frame that is longer than both is a hole in the footage."""


class Playhead:
    """It runs on from file to file, though each has a clock of its own."""

    def __init__(self, time: float, source: str | None, step: float = 0) -> None:
        self.time, self._source = time, source
        self.step = step
        """How long the latest frame lasts if no other follows it: as long as the one before."""
        self._played: float = 0

    def move(self, time: float, source: str | None) -> bool:
        """To the next frame, by its file's clock. Returns whether it follows without a hole."""
        if time + self._played < self.time and source != self._source:
            self._played = self.time + self.step
        step = time + self._played - self.time
        self.time, self._source = time + self._played, source
        if follows := 0 <= step <= max(_HOLE_SECONDS, _HOLE_STEPS * self.step or step):
            self.step = step or self.step
        return follows
