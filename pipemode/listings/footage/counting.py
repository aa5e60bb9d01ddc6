"""Counting files for a summary."""

from pipemode.wording import excerpt

_EXAMPLES = 5


class NameCount:
    """A count of files or other names, with the first few."""

    def __init__(self) -> None:
        self.count = 0
        self._first: list[str] = []

    def add(self, name: str) -> None:
        self.count += 1
        if self.count <= _EXAMPLES:
            self._first.append(excerpt(name, 120))

    def __str__(self) -> str:
        return ", ".join(self._first) + ", ..." * (self.count > _EXAMPLES)
