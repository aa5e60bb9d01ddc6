"""Serve a file that has only channels, for a script that brings everything else."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import local_pipe_emulator as emulator
from pipemode.errors import ConfigError
from pipemode.job.file.load import ChannelsFile
from pipemode.launch.request import data_channel, manifest_channels
from pipemode.launch.staging.local import LocalStaging
from pipemode.launch.staging.sources import source_uri
from pipemode.listings.manifest import read_batches
from pipemode.listings.text import TextFile
from pipemode.prepare.manifest.attributes import usual_attributes
from pipemode.progress import Log
from pipemode.storage.locations import locate
from pipemode.storage.scratch import scratch_folder
from pipemode.wording import printable


@contextmanager
def serve_channels(
    file: ChannelsFile, folder: Path, root: Path, faults: Sequence[emulator.Fault], log: Log
) -> Iterator[emulator.Served]:
    """Lay out `root` as /opt/ml and feed its FIFOs until the block ends."""
    uris = {name: source_uri(name, channel, folder) for name, channel in file.channels.items()}
    with scratch_folder() as scratch:
        staging, attributes = LocalStaging(locate(folder), scratch), {}
        for name, channel in file.channels.items():
            attributes[name] = list(file.fields)
            if channel.manifest and not file.fields:
                attributes[name] = _attributes(name, uris[name], log)
            staging.add_channel(name, channel, attributes[name])
        uris, attributes = uris | staging.uris, attributes | staging.attributes
        channels = [
            data_channel(name, channel, uris[name], attributes[name], seed=0)
            for name, channel in file.channels.items()
        ]
        channels += manifest_channels(file.channels, uris)
        with emulator.serve(emulator.request(*channels), root, faults=faults) as served:
            yield served


def _attributes(channel: str, uri: str, log: Log) -> list[str]:
    """A pipe carries no names, so the reader has to be told what was chosen."""
    manifest = TextFile(locate(uri.removeprefix("file://")))
    first = next(read_batches(manifest), None)
    if not (names := usual_attributes(first.rows) if first else []):
        remedy = "list them under 'fields', or check that it has lines"
        raise ConfigError(
            f"found no attributes in {manifest}", remedy, place=f"channel {channel!r}"
        )
    log(f"channel {channel!r} sends {printable(', '.join(names))}; add 'fields' to choose others")
    return names
