"""A whole stream: inflate it if need be, tell its format, and split it into records."""

from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain

from pipemode.errors import ConfigError, StreamError
from pipemode.framing import gzip, recordio
from pipemode.framing.detect import (
    GZIP,
    HEAD_BYTES,
    RECORDIO,
    TEXT,
    TFRECORD,
    UNKNOWN,
    describe,
    detect,
)
from pipemode.framing.lines import LineParser
from pipemode.framing.parser import Chunk, Group, Parser
from pipemode.framing.tfrecord import TFRecordParser

AUTO = "auto"
WRAPPING_ADVICE = (
    'RecordIO wrapping was probably forgotten: set RecordWrapperType="RecordIO" on the channel '
    '(record_wrapping="RecordIO" in a TrainingInput), or its objects and attributes run together'
)

_PARSERS: dict[str, type[Parser]] = {
    RECORDIO: recordio.RecordIOParser,
    TFRECORD: TFRecordParser,
    TEXT: LineParser,
}


@dataclass(frozen=True)
class Limits:
    """Bounds on sizes that are read from the input. `None` leaves each format its default."""

    max_record_bytes: int | None = None
    max_inflation: float = gzip.MAX_INFLATION
    collector: Callable[[], recordio.Collector] | None = None
    """Takes each RecordIO record or whole file, where those need not fit in memory."""

    def __post_init__(self) -> None:
        if self.max_record_bytes is not None and self.max_record_bytes < 1:
            raise ConfigError(f"max_record_bytes must be at least 1, not {self.max_record_bytes}")
        if not self.max_inflation >= 1:
            raise ConfigError(f"max_inflation must be at least 1, not {self.max_inflation}")


DEFAULT_LIMITS = Limits()


class RecordReader:
    """The records in `chunks`, iterated once, as a group (perhaps empty) for every chunk.

    A fault raises `StreamError` whose place is "record N", counting from `first`.
    """

    def __init__(
        self,
        chunks: Iterable[Chunk],
        record_format: str = AUTO,
        limits: Limits = DEFAULT_LIMITS,
        first: int = 0,
    ) -> None:
        self.format = record_format
        """Never `AUTO` once a record has come out."""
        self.gzipped = False
        self.count = first
        """The number of the next record."""
        self._chunks = chunks
        self._limits = limits

    def __iter__(self) -> Iterator[Group]:
        try:
            head, chunks = yield from _peek(iter(self._chunks))
            if detect(head) == GZIP:
                self.gzipped = True
                head, chunks = yield from _peek(gzip.inflate(chunks, self._limits.max_inflation))
            if not head:
                return
            self.format = self._choose(head)
            for group in self._parser().parse(chunks):
                self.count += len(group)
                yield group
        except gzip.GzipError as error:
            raise StreamError(error.cause, error.remedy, place=f"record {self.count}") from error

    def _parser(self) -> Parser:
        collector, limit = self._limits.collector, self._limits.max_record_bytes
        if collector and self.format == RECORDIO:
            return recordio.PiecewiseRecordIOParser(collector, limit, self.count)
        return _PARSERS[self.format](limit, self.count)

    def _choose(self, head: bytes) -> str:
        expected, found = self.format, detect(head)
        if found == expected or (expected == AUTO and found in _PARSERS):
            return found
        if expected == TEXT and found == UNKNOWN:
            return TEXT
        if len(head) < HEAD_BYTES and found in (TEXT, UNKNOWN):
            # Too short to tell, so the parser reports the cut.
            if expected in (AUTO, TFRECORD):
                return TFRECORD
            if recordio.MAGIC.startswith(head):
                return RECORDIO
        raise _wrong_format(expected, head).at(f"record {self.count}")


def _peek(chunks: Iterator[Chunk]) -> Generator[Group, None, tuple[bytes, Iterator[Chunk]]]:
    """Return the stream's first bytes and the whole stream; yield empty groups while waiting."""
    head = b""
    for chunk in chunks:
        if len(head) + len(chunk) >= HEAD_BYTES:
            return head + chunk[:64], chain([head, chunk], chunks)
        head += chunk
        if head.startswith(recordio.MAGIC):
            break
        yield []
    return head, chain([head], chunks)


def _wrong_format(expected: str, head: bytes) -> StreamError:
    found = detect(head)
    wanted = "RecordIO, TFRecord or text lines" if expected == AUTO else expected
    cause = f"expected {wanted}, found {describe(head)}"
    if found == RECORDIO and expected == TFRECORD:
        return StreamError(
            f"{cause}. An augmented manifest sends each attribute as its own RecordIO record, "
            "not as a tf.train.Example",
            'use record_format="RecordIO" (for TFRecord files, turn the '
            "channel's RecordWrapperType off)",
        )
    if found in (RECORDIO, TFRECORD):
        return StreamError(cause, f'use record_format="{found}"')
    if found == GZIP:
        return StreamError(f"{cause}. The data was compressed twice", "compress it once")
    if found == "UTF-16":
        return StreamError(cause, "save the text as UTF-8")
    if found == TEXT:
        remedy = f'{WRAPPING_ADVICE}; for lines of text, use record_format="TextLine"'
        return StreamError(cause, remedy)
    if found == UNKNOWN:
        return StreamError(cause, f"either the first file is corrupt, or {WRAPPING_ADVICE}")
    return StreamError(cause, WRAPPING_ADVICE)
