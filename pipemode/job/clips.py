"""Having a manifest's clips sent with its frames, since a pipe brings only what a job names."""

from contextlib import suppress

from pipemode.errors import ConfigError
from pipemode.job.keys.schema import Job
from pipemode.listings.clips import clip_attribute
from pipemode.listings.manifest import read_batches
from pipemode.listings.text import TextFile
from pipemode.storage.locations import Location


def with_clips(job: Job, folder: Location) -> Job:
    """`job`, with `clips` in each channel whose clips its window would otherwise run across."""
    if not job.window or job.window.sequence or job.has_stored_sequences:
        return job
    channels = dict(job.channels)
    for name, channel in job.channels.items():
        with suppress(ConfigError):  # The checks say what is wrong with a manifest.
            if channel.manifest and (found := clips_in(TextFile(folder.resolve(channel.manifest)))):
                channels[name] = channel.model_copy(update={"clips": found})
    return job.model_copy(update={"channels": channels})


def clips_in(manifest: TextFile) -> str | None:
    """The attribute that names them, going by the first line."""
    first = next(read_batches(manifest), None)
    return clip_attribute(first.rows[0]) if first else None
