"""The emulator's errors and warnings."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

Notify = Callable[[str], None]
"""Takes a warning, or news of what the emulator is doing."""


class EmulatorError(Exception):
    """The emulator cannot do what was asked.

    It reads "place: cause; remedy", with any `details` on further lines. Unknown parts are empty.
    """

    def __init__(
        self, cause: object = "", remedy: str = "", *, place: str = "", details: str = ""
    ) -> None:
        super().__init__(cause)
        self.place, self.cause, self.remedy, self.details = place, str(cause), remedy, details

    def __str__(self) -> str:
        summary = joined(": ", self.place, joined("; ", self.cause, self.remedy))
        return joined("\n", summary, self.details)

    def at(self, place: str) -> "EmulatorError":
        """Put `place` before the place that this error has, and return the error."""
        self.place = joined(", ", place, self.place)
        return self


class InvalidRequest(EmulatorError):
    """The service would refuse this request."""


class DataError(EmulatorError):
    """A channel's data cannot be delivered. On the service, this fails a job that has begun."""


class MissingObject(DataError):
    """A URI names no object."""


@contextmanager
def located(place: str) -> Iterator[None]:
    """Put `place` before the place of any of our errors that the block raises."""
    try:
        yield
    except EmulatorError as error:
        error.at(place)
        raise


def joined(separator: str, *parts: str) -> str:
    return separator.join(filter(None, parts))
