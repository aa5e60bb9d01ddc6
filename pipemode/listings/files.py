"""The files that a location names: one file, a folder, or the start of their names."""

import re
from collections.abc import Iterator
from contextlib import closing, suppress
from functools import cached_property
from itertools import filterfalse, islice
from os.path import commonprefix

from pipemode.errors import ConfigError
from pipemode.framing.detect import RECORDIO, TFRECORD, detect_inflated
from pipemode.storage.locations import Denied, Location, Missing, is_junk

_BESIDE_ANY = re.compile(
    r"""(^|/)( _SUCCESS | _(started|committed)_\d+ | (dataset_info|features)\.json
             | (README|LICEN[CS]E)(\.(md|rst|txt))? )$
      | \.(crc|idx|lst|md5|sha1|sha256)$ | _\$folder\$$""",
    re.IGNORECASE | re.VERBOSE,
)
_BESIDE_RECORDS = re.compile(
    r"\.(json|txt|md|ya?ml|xml|html|pbtxt|csv|log|py|sh|index|tfindex)$", re.IGNORECASE
)
"""These could be the data, unless that is in TFRecord or RecordIO files."""
_SAMPLED = 4


class NamedFiles:
    """Names are paths from `folder`, in the service's order."""

    def __init__(self, location: Location, is_folder: bool = False) -> None:
        self.location = self.folder = location
        self.prefix = ""
        """What the names begin with, unless the location is a folder."""
        self._one_file = False
        if not (is_folder or location.text.endswith("/")):
            self._one_file = location.exists()
            above, slash, last = location.text.rpartition("/")
            parent = location.sibling(above + slash or ".")
            if self._one_file or (not location.is_folder() and _has_file(parent, last)):
                self.folder, self.prefix = parent, last

    def names(self) -> Iterator[str]:
        """The data and its sidecars."""
        return self.folder.walk_keys(self.prefix)

    def data(self) -> Iterator[str]:
        if self._one_file:
            yield self.prefix
            return
        name = None
        for name in self.names():
            if not self.is_sidecar(name):
                yield name
        if name is None:
            raise ConfigError(f"there are no objects under {self.location!r}")

    def sidecars(self) -> Iterator[str]:
        """The files under the location that are not data."""
        with suppress(Denied):  # One may be allowed to read an object, but not to list others.
            yield from (name for name in self.names() if self.is_sidecar(name))

    def is_sidecar(self, name: str) -> bool:
        """A file is one by its name, so that a damaged shard never is, and only beside others."""
        if _is_never_data(name):
            beside = self._has_data
        else:
            beside = bool(_BESIDE_RECORDS.search(name)) and self._has_records
        return beside and name != self.prefix and not self._is_records(name)

    def narrower_prefix(self) -> Location | None:
        """A location that has all of the data and nothing else, if there is one."""
        start = commonprefix(list(self.data()))  # noqa: RUF071 (S3 compares letters too)
        clean = start and not any(name.startswith(start) for name in self.sidecars())
        return self.folder / start if clean else None

    @cached_property
    def _has_data(self) -> bool:
        return not all(map(_is_never_data, self.names()))

    @cached_property
    def _has_records(self) -> bool:
        others = filterfalse(_BESIDE_RECORDS.search, filterfalse(_is_never_data, self.names()))
        return any(map(self._is_records, islice(others, _SAMPLED)))

    def _is_records(self, name: str) -> bool:
        with suppress(Missing), closing((self.folder / name).chunks()) as chunks:
            return detect_inflated(next(chunks, b"")) in (RECORDIO, TFRECORD)
        return False


def _is_never_data(name: str) -> bool:
    return is_junk(name) or bool(_BESIDE_ANY.search(name))


def _has_file(folder: Location, prefix: str) -> bool:
    """Folders do not count, so that a missing `train` is not taken to mean `train-old/`."""
    with suppress(Missing):
        return any(name.startswith(prefix) for name in folder.entries()[0])
    return False
