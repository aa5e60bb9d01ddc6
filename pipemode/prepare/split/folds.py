"""Dividing manifests for cross-validation, so that each recording is held out of one fold."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from pipemode.errors import ConfigError
from pipemode.listings.clips import CLIP
from pipemode.listings.footage.holes import piece_name
from pipemode.listings.manifest import Row, as_sent, read_batches
from pipemode.listings.references import BadReference, References, is_reference
from pipemode.listings.text import TextFile
from pipemode.prepare.manifest.attributes import RECORDING, usual_sequence
from pipemode.prepare.manifest.videos import track_names
from pipemode.prepare.manifest.writing import strict_line
from pipemode.prepare.split import Split, split_manifest
from pipemode.prepare.split.pieces import By, SplitReader
from pipemode.storage.locations import Location, locate
from pipemode.wording import excerpt, plural

_VALIDATION = 0.2
"""Of what a fold does not hold out."""
_LISTED = 8


class Division(NamedTuple):
    what: str
    """What was divided, such as "10 recordings"."""
    lines: list[str]
    """Each fold's sizes, and any warnings."""


def part_of(fold: Path, channel: str) -> Path:
    return fold / f"{channel}.manifest"


class FoldDivider:
    """`sequence` is the attribute that a job's window names, if it is `windowed`."""

    def __init__(
        self, sources: dict[str, Location], scratch: Path, sequence: str | None, *, windowed: bool
    ) -> None:
        self._sources = {name: TextFile(_resolved(source)) for name, source in sources.items()}
        self._pool, self._rest = (TextFile(locate(scratch / name)) for name in ("pool", "rest"))
        row = _first_rows(next(iter(self._sources.values())))[0]
        usual = usual_sequence([*row, *track_names(row)])
        self._naming = sequence or usual
        self._grouping = sequence if RECORDING not in row else None if usual else RECORDING
        self._by: By = "sequence"
        if not (self._naming or self._grouping or track_names(row)):
            # Windows take the lines for one long sequence, and must not run across its cuts.
            self._by, self._naming = ("time", CLIP) if windowed else ("line", None)

    def divide(self, folds: Sequence[Path], *, validation: bool) -> Division:
        """Each folder gets the recordings that it holds out as `test`, and the rest to train on."""
        recordings, count = self._recordings(*self._sources.values()), len(folds)
        if 1 < recordings < count:
            cause = f"{count} folds need as many recordings, and the job's data has {recordings}"
            raise ConfigError(cause, f"give --folds {recordings}")
        self._join(self._sources, self._pool.location)
        tests = {fold.name: locate(part_of(fold, "test")) for fold in folds}
        try:
            held = self._split(self._pool, dict.fromkeys(tests.values(), 1 / count), even=True)
            total, lines = sum(part.samples for part in held.parts), []
            for fold, test in zip(folds, held.parts, strict=True):
                others = {name: TextFile(at) for name, at in tests.items() if name != fold.name}
                judging = self._training(fold, others, validation)
                used = f"trains on {total - test.samples - judging:,}"
                used += f", validates on {judging:,}" * validation
                groups = f" in {plural(test.groups, held.group)}" * bool(test.groups)
                lines.append(
                    f"{fold.name} holds out {plural(test.samples, held.unit)}{groups}, {used}"
                )
        except ConfigError as error:
            if str(self._pool) not in error.cause and str(self._rest) not in error.cause:
                raise
            cause = f"the job's data has too few samples for {count} folds"
            raise ConfigError(cause, "give fewer folds, or more data") from None
        what = plural(total, held.unit)
        if recordings > 1:
            what = plural(recordings, "recording")
        elif recordings:
            what = "one recording, cut by time"
            lines.append("warning: with one recording, the scores say nothing about other ones")
        return Division(what, [*lines, *_never_learnt(held)])

    def _training(self, fold: Path, others: dict[str, TextFile], validation: bool) -> int:
        """Write what the fold's run reads, and give the number of samples for validation."""
        train, judging = locate(part_of(fold, "train")), locate(part_of(fold, "validation"))
        self._join(others, self._rest.location if validation else train)
        if not validation:
            return 0
        return (
            self._split(self._rest, {train: 1 - _VALIDATION, judging: _VALIDATION}).parts[1].samples
        )

    def _split(
        self, source: TextFile, shares: dict[Location, float], *, even: bool = False
    ) -> Split:
        (first, _), *others = shares.items()
        by = "time" if self._recordings(source) == 1 else self._by
        return split_manifest(source, first, others, by=by, sequence=self._grouping, even=even)

    def _recordings(self, *sources: TextFile) -> int:
        """Unrelated samples, and pictures in their classes' folders, are in none."""
        if self._by != "sequence":
            return int(self._by == "time")
        found, class_folders = set[str](), True
        for source in sources:
            reader = SplitReader(source, _first_rows(source), self._by, self._grouping)
            for line in reader.lines("reading"):
                found.update(piece.recording for piece in line.pieces)
                class_folders = class_folders and reader.in_class_folder(line)
        return 0 if class_folders else len(found)

    def _join(self, sources: dict[str, TextFile], out: Location) -> None:
        """A sequence that goes on in a later source is another piece there, as frames are missing
        between the two."""
        homes: dict[str, str] = {}
        with out.created() as file:
            for name, source in sources.items():
                for row in _rows_for_anywhere(source):
                    if self._by == "time":
                        row.setdefault(CLIP, "all")
                    if self._naming and isinstance(row.get(self._naming), str | int):
                        sequence = as_sent(row[self._naming])
                        if homes.setdefault(sequence, name) != name:
                            row[self._naming] = piece_name(sequence, name)
                    file.write(strict_line(row))


def _resolved(manifest: Location) -> Location:
    if manifest.remote:
        return manifest
    path = Path(manifest.text)
    return locate(path.parent.resolve() / path.name, manifest.aws)


def _first_rows(source: TextFile) -> list[Row]:
    if (first := next(read_batches(source), None)) is None:
        raise ConfigError(f"{source} has no lines to divide")
    return first.rows


def _rows_for_anywhere(source: TextFile) -> Iterator[Row]:
    references = References(source.location)
    for numbers, rows in read_batches(source):
        for number, row in zip(numbers, rows, strict=True):
            try:
                named = (name for name in row if is_reference(name) and row[name] not in (None, ""))
                yield row | {name: references.locate(row[name]).text for name in named}
            except BadReference as error:
                raise error.at(source.place(number)) from None


def _never_learnt(held: Split) -> Iterator[str]:
    for attribute, classes in held.classes.items():
        if lone := [excerpt(name) for name, found in classes.items() if max(found) == sum(found)]:
            more = f" and {len(lone) - _LISTED:,} more" * (len(lone) > _LISTED)
            listed = f"{attribute} {', '.join(lone[:_LISTED])}{more}"
            yield f"warning: one fold holds out all of {listed}, so its model cannot learn that"
