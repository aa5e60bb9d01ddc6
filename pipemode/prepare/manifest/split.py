"""Dividing a manifest into training, validation and test, so that no window leaks between them."""

import hashlib
import random
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from itertools import chain, repeat, starmap
from typing import Literal, NamedTuple

from pipemode.errors import ConfigError
from pipemode.listings.footage.holes import recording_of
from pipemode.listings.inputs import protect_inputs
from pipemode.listings.manifest import Row, as_sent, read_batches, read_rows
from pipemode.listings.references import References, is_reference
from pipemode.listings.text import TextFile
from pipemode.prepare.manifest.attributes import absence, usual_sequence
from pipemode.prepare.manifest.writing import moved_line
from pipemode.storage.locations import Location
from pipemode.wording import plural

By = Literal["sequence", "piece", "folder", "time", "line"]
Chooser = Callable[[str], int]
"""Given each line's sequence in turn, the part that gets the line. Part 0 is for training."""


class SplitPart(NamedTuple):
    location: Location
    lines: int
    sequences: int | None


class Split(NamedTuple):
    parts: list[SplitPart]
    warning: str | None


def split_manifest(
    source: TextFile,
    train: Location,
    held: Sequence[tuple[Location, float]],
    *,
    by: By = "sequence",
    sequence: str | None = None,
    seed: int = 0,
) -> Split:
    """Each of `held` gets about its fraction of the lines. All keep the manifest's order."""
    outs, fractions = [train, *(out for out, _ in held)], [fraction for _, fraction in held]
    _require_shares(fractions)
    protect_inputs(outs, data=[source.location])
    first = next(read_batches(source), None)
    if first is None:
        raise ConfigError(f"{source} has no lines to split")
    name_of = _namer(source, first.rows[0], by, sequence)
    sizes = Counter(starmap(name_of, read_rows(source, "reading")))
    total, grouped = sizes.total(), by not in ("time", "line")
    if (units := len(sizes) if grouped else total) < len(outs):
        unit, remedy = (by, "cut it with --by time") if total >= len(outs) else ("line", "")
        found = f"one {unit}" if units == 1 else plural(units, unit)
        raise ConfigError(f"{source} cannot be divided, as it has only {found}", remedy)
    wanted, warning = _line_counts(total, fractions), None
    if grouped:
        whole = by == "sequence" and len(set(map(recording_of, sizes))) >= len(outs)
        sides = _sides(sizes, recording_of if whole else str, wanted, seed)
        choose: Chooser = sides.__getitem__
        if by == "sequence" and not whole:
            warning = "there are too few recordings to keep whole, so their pieces were divided"
    elif by == "time":
        choose = _in_turn(wanted)
    else:
        choose = _at_random(wanted, seed)
        if name := sequence or usual_sequence(first.rows[0]):
            warning = f"--by line leaves holes in each {name!r}; make no windows from these parts"

    counts, references = [0] * len(outs), References(source.location)
    with ExitStack() as stack:
        files = [stack.enter_context(out.created()) for out in outs]
        for row, line in read_rows(source, "splitting", total):
            side = choose(name_of(row, line))
            try:
                files[side].write(moved_line(row, references, outs[side], ()))
            except ConfigError as error:
                raise error.at(source.place(line)) from None
            counts[side] += 1
    sequences = Counter(sides.values()) if grouped else Counter()
    return Split(
        [SplitPart(o, counts[at], sequences.get(at)) for at, o in enumerate(outs)], warning
    )


def _require_shares(fractions: Sequence[float]) -> None:
    for share in fractions:
        if not 0 < share < 1:
            raise ConfigError(f"the fraction must lie between 0 and 1, such as 0.2, not {share:g}")
    if sum(fractions) >= 1:
        raise ConfigError("the fractions leave nothing to train on", "make their sum less than 1")


def _line_counts(total: int, fractions: Sequence[float]) -> list[int]:
    """The lines that each part should get, which is at least one."""
    counts = [total]
    for at, fraction in enumerate(fractions):
        counts.append(min(max(round(total * fraction), 1), counts[0] - (len(fractions) - at)))
        counts[0] -= counts[-1]
    return counts


def _in_turn(wanted: Sequence[int]) -> Chooser:
    sides = chain.from_iterable(starmap(repeat, enumerate(wanted)))
    return lambda _: next(sides)


def _at_random(wanted: Sequence[int], seed: int) -> Chooser:
    needed, draw = list(wanted), random.Random(seed)

    def choose(_: str) -> int:
        drawn = draw.random() * sum(needed)
        side = next((at for at in range(1, len(needed)) if drawn < sum(needed[1 : at + 1])), 0)
        needed[side] -= 1
        return side

    return choose


def _sides(
    sizes: Counter[str], group_of: Callable[[str], str], wanted: Sequence[int], seed: int
) -> dict[str, int]:
    """Each sequence's part. Validation draws first, so a test part comes out of training."""
    left: Counter[str] = Counter()
    for name, size in sizes.items():
        left[group_of(name)] += size
    sides = dict.fromkeys(left, 0)
    for side in range(1, len(wanted)):
        for group in _held_out(left, wanted[side], seed, spare=len(wanted) - side):
            sides[group] = side
            del left[group]
    return {name: sides[group_of(name)] for name in sizes}


def _namer(source: TextFile, first: Row, by: By, sequence: str | None) -> Callable[[Row, int], str]:
    """What gives a line's sequence."""
    if by in ("time", "line"):
        return lambda row, line: ""
    found = next(filter(is_reference, first), None) if by == "folder" else usual_sequence(first)
    name = sequence if by != "folder" and sequence else found
    if name is None:
        cause = f"which of {list(first)} names a frame's sequence? Give --sequence NAME"
        others = "--by folder, --by time for one long sequence, or --by line for unrelated samples"
        raise source.fault(None, cause, f"or {others}")

    def name_of(row: Row, line: int) -> str:
        if row.get(name) is None:
            raise source.fault(line, absence(row, name, (), label=False)[1])
        return as_sent(row[name]).rpartition("/")[0] if by == "folder" else as_sent(row[name])

    return name_of


def _held_out(sizes: Counter[str], wanted: int, seed: int, spare: int) -> set[str]:
    """Sequences with about `wanted` lines in all, leaving at least `spare` others.

    Their order comes from a hash, so that adding data moves few of the others across.
    """

    def rank(name: str) -> bytes:
        return hashlib.sha256(f"{seed}:{name}".encode(errors="backslashreplace")).digest()

    order = sorted(sizes, key=rank)
    held: set[str] = set()
    lines = 0
    for name in order:
        closer = abs(lines + sizes[name] - wanted) < abs(lines - wanted)
        if closer and len(held) + spare < len(order):
            held.add(name)
            lines += sizes[name]
    return held or {min(order, key=sizes.__getitem__)}
