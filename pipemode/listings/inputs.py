"""The files that a command reads, which it may not replace with what it writes."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from pipemode.errors import ConfigError
from pipemode.listings.files import NamedFiles
from pipemode.listings.manifest import read_batches
from pipemode.listings.references import BadReference, References, is_reference
from pipemode.listings.suffixes import HDF5, IMAGES, VIDEOS, suffix
from pipemode.listings.text import TextFile
from pipemode.storage.locations import Location

_FOOTAGE = IMAGES | VIDEOS | HDF5


def protect_inputs(
    outputs: Sequence[Location], files: Iterable[Location] = (), data: Iterable[Location] = ()
) -> None:
    """Refuse an output that is one of `files` or `data`, or is a file that `data` lists.

    `data` holds manifests, folders and prefixes. They are read only if an output exists already.
    """
    data = list(data)
    named = [*files, *data]
    for number, output in enumerate(outputs):
        if any(map(output.same_as, outputs[:number])):
            raise ConfigError(f"{output} is named for two outputs", "give each its own file")
        if any(map(output.same_as, named)):
            raise ConfigError(f"{output} is an input, which is never changed", "name a new file")
    existing = [output for output in outputs if data and output.exists()]
    kinds = {suffix(output.text) for output in existing}
    for source in data if existing else ():
        for listed in _listed(source, kinds):
            for output in filter(listed.same_as, existing):
                cause = f"{output} is part of {source}, and an input is never changed"
                raise ConfigError(cause, "name a new file")


def _listed(source: Location, kinds: set[str]) -> Iterator[Location]:
    """The files of `source` that have these suffixes. The command reports a faulty source."""
    with suppress(ConfigError):
        if source.exists():
            yield from _referred_to(source, kinds)
            return
        named = NamedFiles(source)
        # Beside footage, other files are not read, so a manifest or a table may be kept there.
        if not _FOOTAGE.isdisjoint(map(suffix, named.data())):
            kinds = kinds & _FOOTAGE
        if kinds:
            yield from (named.folder / path for path in named.data() if suffix(path) in kinds)


def _referred_to(manifest: Location, kinds: set[str]) -> Iterator[Location]:
    references = References(manifest, look=False)
    for batch in read_batches(TextFile(manifest)):
        for row in batch.rows:
            for name in filter(is_reference, row):
                if suffix(str(row[name])) in kinds:
                    with suppress(BadReference):
                        yield references.locate(row[name])
