"""One epoch of a `PipeModeDataset`: a pipe's records, in groups that cross into TensorFlow."""

import logging
import time
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import groupby
from typing import Any, cast

from pipemode.adapters.tfdata import interrupts
from pipemode.channels.pipes import Pipe
from pipemode.errors import PipeModeError, StreamError
from pipemode.framing.parser import Group
from pipemode.framing.records import Limits, RecordReader

log = logging.getLogger("pipemode")

Item = list[bytes] | PipeModeError
"""Records, or a fault at this place. An empty list means that none has arrived whole."""
Items = Generator[Item, None, None]

_SIGNAL_GRACE_SECONDS = 1.0
"""A handler may only set a flag, so a pipe that is merely slow must not fail under it."""
_LOGGED_SKIPS = 10
_PREFIX = "PipeModeDatasetOp::Dataset::Iterator"


@dataclass(frozen=True)
class RecordEpoch:
    pipe: Pipe
    record_format: str
    limits: Limits
    max_corrupted: int

    def items(self) -> Items:
        """Never waits for long, because tf.data can cancel an iterator only between items.

        A thread to read ahead would only take turns with TensorFlow's copying, which holds the GIL.
        """
        heard = time.monotonic()
        try:
            with closing(self.pipe.chunks()) as chunks:
                for item in self._verified(RecordReader(chunks, self.record_format, self.limits)):
                    silent = not item and time.monotonic() - heard >= _SIGNAL_GRACE_SECONDS
                    if silent and (signal := interrupts.unhandled()):
                        cause = f"got {signal.name} while waiting for {self.pipe.path}"
                        item = StreamError(cause, place=self._place)
                    yield item
                    if item:
                        heard = time.monotonic()
        except PipeModeError as error:
            yield error.at(self._place)

    def _verified(self, records: RecordReader) -> Iterator[Item]:
        in_a_row = skipped = 0
        try:
            for group in records:
                number = records.count - len(group)
                for run in [group] if all(group) or None not in group else _runs(group):
                    if run != [None]:
                        in_a_row = 0 if run else in_a_row
                        yield cast(list[bytes], run)
                    elif (in_a_row := in_a_row + 1) > self.max_corrupted:
                        yield _corrupt(number, in_a_row).at(self._place)
                    elif (skipped := skipped + 1) <= _LOGGED_SKIPS:
                        place = f"{self._place}, record {number}"
                        log.warning("%s: skipped: wrong data checksum", place)
                    number += len(run)
        finally:
            if skipped:
                log.warning("%s: corrupt records skipped: %d", self._place, skipped)

    @property
    def _place(self) -> str:
        return f"channel {self.pipe.channel!r}, epoch {self.pipe.number}"


def _corrupt(number: int, in_a_row: int) -> StreamError:
    excess = f", which makes {in_a_row} in a row" if in_a_row > 1 else ""
    return StreamError(
        f"the record is corrupt: its TFRecord data checksum (CRC) is wrong{excess}",
        "write the file again, or raise max_corrupted_records_to_skip",
        place=f"record {number}",
    )


def _runs(group: Group) -> Iterator[Group]:
    """Each run of sound records, and each corrupt record by itself."""
    for corrupt, records in groupby(group, lambda record: record is None):
        run = list(records)
        yield from ([record] for record in run) if corrupt else [run]


def batched(items: Items, size: int, drop_remainder: bool) -> Generator[Any, None, None]:
    """As `items`, with lists of whole batches in place of lists of records.

    Sent records are freed as new ones arrive, which then reuse their memory. Freed all at once, it
    would go back to the system, and fresh pages cost more than reading the records that fill them.
    """
    held: list[bytes] = []
    sent: list[bytes] = []
    with closing(items):
        for item in items:
            if not isinstance(item, list):
                yield item
                continue
            held += item
            del sent[: len(item)]
            whole = len(held) - len(held) % size
            if whole or not item:
                yield [held[start : start + size] for start in range(0, whole, size)]
                sent += held[:whole]
                del held[:whole]
    if held and not drop_remainder:
        yield [held]


def benchmarked(items: Items, interval: int, totals: bool) -> Items:
    """Print the lines of sagemaker-tensorflow, which users' metric definitions match."""
    count = total_bytes = total_ns = 0
    try:
        started = time.perf_counter_ns()
        for item in items:
            elapsed = time.perf_counter_ns() - started
            total_ns += elapsed
            if isinstance(item, list) and item:
                for part in _split(item, count, interval):
                    if interval and (count + 1) % interval == 0:
                        _print(
                            f"records: {count + 1}",
                            f"records read_time_ns: {elapsed // len(item)}",
                            f"records read_bytes: {len(part[0])}",
                        )
                    count += len(part)
                    total_bytes += sum(map(len, part))
                    yield part
            else:
                yield item
            started = time.perf_counter_ns()
    finally:
        items.close()
        if totals:
            _print(
                f"total read_time_ms: {total_ns // 10**6}",
                f"total read_bytes: {total_bytes}",
                f"total read_GB/s: {total_bytes / max(total_ns, 1):.6f}",
            )


def _split(records: list[bytes], before: int, interval: int) -> Iterable[list[bytes]]:
    """Parts such that every record whose count is a multiple of `interval` starts one."""
    if not interval:
        return [records]
    starts = sorted({0, *range((-before - 1) % interval, len(records), interval)})
    return (records[start:end] for start, end in zip(starts, [*starts[1:], None], strict=True))


def _print(*lines: str) -> None:
    print("".join(f"{_PREFIX} {line}\n" for line in lines), end="", flush=True)
