"""A manifest as it is sent: strict lines that have the job's attributes and no others.

SageMaker takes only strict lines, so whatever else pipemode can read goes as a copy.
"""

import json
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from pipemode.errors import ConfigError
from pipemode.job.keys.schema import ChannelConfig
from pipemode.listings.manifest import NumberedRows, Row, as_sent, read_batches
from pipemode.listings.references import BadReference, References, is_reference
from pipemode.listings.text import TextFile
from pipemode.listings.tracks import attribute_of
from pipemode.prepare.manifest.writing import strict_line
from pipemode.storage.aws import AwsError
from pipemode.storage.locations import Location, Missing, is_s3, locate, split_uri

_ADVICE = "pipemode check JOB lists every problem"
_OR_PIPE = "or use mode: Pipe"
_SERVICE_TAKES = ("crlf", "last-newline")
_encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False, check_circular=False).encode


class ChannelManifest:
    """A channel's manifest, and the attributes that it is to send."""

    def __init__(self, location: Location, attributes: list[str]) -> None:
        self._file, self._attributes = TextFile(location), attributes
        self._referring = list(filter(is_reference, attributes))
        self._inline = [name for name in attributes if not is_reference(name)]
        self._references = References(location)
        self._behind: set[str] = set()
        """Those that some line holds behind a reference, as it does a long track."""
        self._spilt: dict[tuple[int, str], Location] = {}
        """The files that hold their inline values, by line and attribute."""
        self._plain: bool | None = None
        """Whether a pipe could bring the lines that have been read."""
        self._was_read = False
        self._unreachable: ConfigError | None = None

    @property
    def sent(self) -> list[str]:
        """The attributes' names in a pipe, once `objects` has read the lines."""
        return [f"{name}-ref" if name in self._behind else name for name in self._attributes]

    def read(self) -> None:
        """Go through the lines, unless that has been done. It fails only if they cannot be had."""
        if not self._was_read:
            self._was_read, odd = True, set()
            try:
                for batch in read_batches(self._file, lambda kind, *_: odd.add(kind)):
                    self._gather(batch)
            except (Missing, AwsError) as error:
                self._unreachable = error
            self._plain = self._plain and odd.issubset(_SERVICE_TAKES)
        if self._unreachable:
            raise self._unreachable

    def needs_copy(self) -> bool:
        """Whether a pipe could not bring it as it is. If a line is faulty, copying says so."""
        try:
            self.read()
        except (Missing, AwsError):  # The job's role may read what its owner may not.
            return False
        return not self._plain

    def objects(self, mode: str, stage: Callable[[Path, str], str]) -> dict[Location, str]:
        """The URI of each object. `stage` gives that of a local file, and takes its place."""
        uris: dict[Location, str] = {}
        for number, row in self._lines():
            for file in _files(row).values():
                if file not in uris:
                    place = self._file.place(number)
                    if mode != "Pipe":
                        _require_path(file, next(iter(uris), file), mode, place)
                    local = None if file.remote else Path(file.text).absolute()
                    uris[file] = stage(local, place) if local else file.text
        return uris

    def spill(self, folder: Path, stage: Callable[[Path, str], str]) -> dict[Location, str]:
        """A pipe's lines must have the same names, so short tracks join the long ones in files."""
        uris = {}
        for number, row in self._lines() if self._behind else ():
            for name in sorted(self._behind & row.keys()):
                path = folder / f"{len(self._spilt)}.track"
                folder.mkdir(parents=True, exist_ok=True)
                path.write_text(as_sent(row[name]), "utf-8")
                self._spilt[number, name] = file = locate(path)
                uris[file] = stage(path, self._file.place(number))
        return uris

    def write(self, copy: Path, references: Mapping[Location, str]) -> None:
        """Write the lines, with what `references` has for each object."""
        copy.parent.mkdir(parents=True, exist_ok=True)
        with copy.open("wb") as file:
            for number, row in self._lines():
                for name in self._behind & row.keys():
                    if spilt := self._spilt.get((number, name)):
                        row[f"{name}-ref"] = spilt
                        del row[name]
                row |= {name: references[found] for name, found in _files(row).items()}
                file.write(strict_line(row))

    def _gather(self, batch: NumberedRows) -> None:
        self._plain = self._plain is not False and self._are_plain(batch.rows)

    def _are_plain(self, rows: list[Row]) -> bool:
        if not all(name in row for name in self._attributes for row in rows):
            return False
        if self._unsendable(rows):
            return False
        values = [row[name] for name in self._referring for row in rows]
        if values and not self._references.all_strict(values):
            return False
        # To the emulator a local path is a URI, so it would take a missing a%20b for "a b".
        escaped = (value for value in values if "%" in value and not is_s3(value))
        return all(self._references.locate(value).exists() for value in escaped)

    def _unsendable(self, rows: list[Row]) -> str | None:
        """Why an inline value could not become a record, though JSON can spell it."""
        try:
            _encode([row.get(name) for name in self._inline for row in rows]).encode()
        except UnicodeEncodeError:
            return "a text has half of a surrogate pair, which is no character"
        except ValueError:
            return "a number is too large for JSON"
        return None

    def _lines(self) -> Iterator[tuple[int, Row]]:
        """Each line's number and attributes, with a `Location` for each reference."""
        number = 0
        for numbers, rows in read_batches(self._file):
            faulty = self._unsendable(rows)
            for number, row in zip(numbers, rows, strict=True):
                if cause := faulty and self._unsendable([row]):
                    raise self._file.fault(number, cause, "correct it")
                try:
                    kept = dict(map(partial(self._held, row), self._attributes))
                except KeyError as error:
                    cause = f"the attribute {error} is missing"
                    raise self._file.fault(number, cause, _ADVICE) from None
                except BadReference as error:
                    raise error.at(self._file.place(number)) from None
                yield number, kept
        if not number:
            raise self._file.fault(None, "there are no lines", _ADVICE)

    def _held(self, row: Row, name: str) -> tuple[str, Any]:
        if (attribute := attribute_of(name, row)) != name:
            self._behind.add(name)
        value = row[attribute]
        return attribute, self._references.locate(value) if is_reference(attribute) else value


def _files(row: Row) -> dict[str, Location]:
    return {name: value for name, value in row.items() if is_reference(name)}


def lists_objects(config: ChannelConfig, attributes: list[str]) -> bool:
    """Whether the channel is a ManifestFile, which FastFile mode does not take."""
    return bool(config.manifest) and config.mode == "File" and any(map(is_reference, attributes))


def _require_path(file: Location, first: Location, mode: str, place: str) -> None:
    """Without a pipe, each object must become a file in the channel's one folder."""
    homes = [split_uri(one.text)[0] if is_s3(one.text) else None for one in (file, first)]
    if homes[0] != homes[1]:
        cause = (
            f"a channel in {mode} mode comes from one bucket, and {file!r} is not with {first!r}"
        )
        remedy = f"keep the objects all in one bucket or all on this machine, {_OR_PIPE}"
        raise ConfigError(cause, remedy, place=place)
    if file.remote and {"", ".", ".."} & set(split_uri(file.text)[1].split("/")):
        cause = f"in {mode} mode each object becomes a file, and no path can stand for {file!r}"
        raise ConfigError(cause, f"rename it, {_OR_PIPE}", place=place)
