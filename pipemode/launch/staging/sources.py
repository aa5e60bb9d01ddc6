"""Where a job's channels and assets are now, before anything is copied."""

import logging
import os
import stat
from pathlib import Path

from pipemode.errors import ConfigError
from pipemode.job.keys.schema import ChannelConfig, Job
from pipemode.prepare.channel_files import ChannelFiles
from pipemode.storage.locations import Location, is_s3, locate
from pipemode.wording import plural

log = logging.getLogger("pipemode")

_RECORD_FILES = (".tfrecord", ".tfrecords", ".tfrec", ".record", ".gz")


def source_uri(name: str, channel: ChannelConfig, folder: Path) -> str:
    """Where the channel's data is now, as an s3:// or file:// URI.

    A folder gets a final slash, as the prefix `train` would also match `train-old/`.
    """
    location = channel.location
    if is_s3(location):
        one_object = channel.manifest or (channel.tfrecords and location.endswith(_RECORD_FILES))
    else:
        path = Path(os.path.abspath(folder / Path(location).expanduser()))  # noqa: PTH100
        if fault := _fault(channel, path, folder):
            raise ConfigError(*fault, place=f"channel {name!r}")
        location, one_object = f"file://{path}", not path.is_dir()
    if channel.packed:
        return f"{location.rstrip('/')}/shards/"
    return location if one_object else f"{location.rstrip('/')}/"


def s3_prefixes(job: Job, folder: Location) -> dict[str, str]:
    """The channels in S3 that name an object or the start of some, which only a listing tells."""
    found = {}
    for name, channel in job.channels.items():
        if is_s3(channel.location) and not channel.manifest:
            try:
                if ChannelFiles(channel, folder).prefix:
                    found[name] = channel.location
            except ConfigError as error:  # The job's role may see what this identity cannot.
                if not channel.location.endswith(_RECORD_FILES):
                    log.warning(
                        "warning: channel %r is taken to be a folder: %s", name, error.cause
                    )
    return found


def data_files(name: str, channel: ChannelConfig, folder: Path) -> tuple[dict[str, Path], int]:
    """A local channel's files by their paths, and how many beside them are not data."""
    path = Path(source_uri(name, channel, folder).removeprefix("file://"))
    files = ChannelFiles(channel, locate(folder))
    base = path.parent if files.prefix else path
    found = list(files.names())
    data = {file: base / file for file in found if not files.is_sidecar(file)}
    if passed := len(found) - len(data):
        log.warning("channel %r: passed over %s beside the data", name, plural(passed, "file"))
    return data, passed


def _fault(channel: ChannelConfig, path: Path, folder: Path) -> tuple[str, str] | None:
    """Why the channel cannot be sent from `path`, and the remedy."""
    files = None if channel.manifest else ChannelFiles(channel, locate(folder))
    if not (path.exists() or (files and files.prefix)):
        slashes = ", with / between folders" if "\\" in channel.location else ""
        return f"{path} does not exist", f"paths are relative to the job file{slashes}"
    if channel.manifest and path.is_dir():
        return f"{path} is a folder", "name the manifest file"
    if channel.packed and not (path / "shards").is_dir():
        return f"{path} has no shards folder", "make one with pipemode pack"
    if path.is_file() and files:
        for other in files.names():
            if other != path.name and not files.is_sidecar(other):
                cause = f"as a prefix, {path} would also send {other!r}"
                return cause, "move the file to a folder of its own"
    return None


def asset_files(job: Job, folder: Path) -> dict[str, Path]:
    """Each file that `assets` names or contains, by its path from the job's folder."""
    files: dict[str, Path] = {}
    for asset in job.assets:
        path = folder / asset
        if not (found := [path] if path.is_file() else files_under(path).values()):
            remedy = "paths are relative to the job file"
            raise ConfigError(f"{path} is missing or empty", remedy, place="assets")
        files |= {file.relative_to(folder).as_posix(): file for file in found}
    return {name: file for name, file in files.items() if "__pycache__/" not in name}


def files_under(folder: Path) -> dict[str, Path]:
    """Every file, hidden ones too, by its path from the folder. A missing folder has none."""
    return {name: folder / name for name in (locate(folder).walk_keys() if folder.is_dir() else ())}


def file_version(path: Path, place: str) -> tuple[int, int]:
    """Size and time stand for the content, as in `aws s3 sync`: hashing would read terabytes."""
    try:
        details = path.stat()
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", error)
        raise ConfigError(f"cannot read {path}: {cause}", place=place) from None
    if not stat.S_ISREG(details.st_mode):
        raise ConfigError(f"{path} is not a regular file", place=place)
    return details.st_size, details.st_mtime_ns
