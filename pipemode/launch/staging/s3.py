"""Where a job's local files go in S3.

Every name holds a digest of its source, so an unchanged file is sent once, a changed one never
alters the data of a job that is running, and a deleted one does not linger under a prefix.
"""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path

from pipemode.errors import ConfigError
from pipemode.job.keys.schema import ChannelConfig
from pipemode.launch.staging.channels import Staging
from pipemode.launch.staging.sources import data_files, file_version
from pipemode.storage.locations import Location


class S3Staging(Staging):
    """A plan of what to upload to `root`."""

    reads_in_place = False

    def __init__(self, folder: Location, scratch: Path, root: str, kms_key: str | None) -> None:
        super().__init__(folder, scratch)
        self.root, self._key = root, kms_key
        self.files: dict[str, Path] = {}
        """By their names under `root`."""

    def _add_data(self, name: str, config: ChannelConfig) -> None:
        if not (files := data_files(name, config, self._folder)[0]):
            cause = f"{self._location.resolve(config.location)} has no files"
            raise ConfigError(cause, place=f"channel {name!r}")
        self._add_folder(name, files)

    def _add_folder(self, channel: str, files: Mapping[str, Path], identity: object = None) -> None:
        identity = identity or folder_version(files, f"channel {channel!r}")
        folder = f"{channel}-{key_digest(identity, self._key)}"
        self.files |= {f"{folder}/{name}": path for name, path in files.items()}
        self.uris[channel] = f"{self.root}/{folder}/"

    def _add_text(self, channel: str, file: Path) -> str:
        content = hashlib.sha256(file.read_bytes()).hexdigest()
        return self._add(f"{channel}-{key_digest(content, self._key)}", file)

    def _add_object(self, file: Path, place: str, channel: str | None = None) -> str:
        identity = [str(file), *file_version(file, place)]
        return self._add(f"objects/{key_digest(identity, self._key)}", file)

    def _add(self, folder: str, file: Path) -> str:
        self.files[name := f"{folder}/{file.name}"] = file
        return f"{self.root}/{name}"


def folder_version(files: Mapping[str, Path], place: str) -> list[tuple[str, int, int]]:
    return [(name, *file_version(path, place)) for name, path in files.items()]


def key_digest(identity: object, kms_key: str | None) -> str:
    """With the key in it, choosing another one encrypts the data afresh."""
    return hashlib.sha256(json.dumps([identity, kms_key]).encode()).hexdigest()[:20]
