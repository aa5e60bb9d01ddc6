"""Counting files for a summary."""

from pipemode.wording import excerpt

_EXAMPLES = 5


class NameCount:
    """A count of files or other names, with the first few."""

    def __init__(self) -> None:
        self.count = 0
        self._first: list[str] = []

    def add(self, name: object, *, example: bool = True) -> None:
        self.count += 1
        if example and len(self._first) <= _EXAMPLES:
            self._first.append(excerpt(str(name), 120))

    def __str__(self) -> str:
        return ", ".join(self._first[:_EXAMPLES]) + ", ..." * (len(self._first) > _EXAMPLES)
