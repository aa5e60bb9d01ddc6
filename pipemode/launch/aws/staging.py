"""Where a job's local files go in S3.

Every name holds a digest of its source, so an unchanged file is sent once, a changed one never
alters the data of a job that is running, and a deleted one does not linger under a prefix.
"""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from local_pipe_emulator import LocalStore
from pipemode.catalogs import weights
from pipemode.errors import ConfigError
from pipemode.job.bundle import ASSETS_CHANNEL
from pipemode.job.schema import Job
from pipemode.launch.manifests import Shelf, delivered
from pipemode.launch.request import name_stem
from pipemode.launch.sources import asset_files, data_files, file_version, source_uri
from pipemode.launch.weights import StartingWeights
from pipemode.storage.aws import Clients
from pipemode.storage.locations import is_s3, locate
from pipemode.storage.text import open_text


class Staging:
    """A plan, which sends nothing. Rewritten manifests are written to `scratch`."""

    def __init__(
        self, job: Job, folder: Path, output: str, scratch: Path, aws: Clients | None = None
    ) -> None:
        self.root = f"{output}/data/{name_stem(job.name)}"
        self.files: dict[str, Path] = {}
        """What to upload, by its name under `root`."""
        self.uris: dict[str, str] = {}
        """Where each local channel will be."""
        self._key = job.sagemaker.kms_key
        for name, channel in job.channels.items():
            source = source_uri(name, channel, folder)
            if channel.unpiped_manifest:
                shelf = Shelf(self._add_object, self._add_text)
                self.uris |= delivered(
                    name, channel, list(job.fields), locate(folder, aws), scratch, shelf
                )
                continue
            if is_s3(source):
                continue  # Its references are never read here, so it cannot name a local file.
            path = Path(source.removeprefix("file://"))
            if channel.manifest:
                self._add_manifest(name, path, list(job.fields), scratch / name)
            elif files := data_files(name, channel, folder)[0]:
                self._add_folder(name, files)
            else:
                raise ConfigError(f"{path} has no files", place=f"channel {name!r}")
        if job.assets:
            self._add_folder(ASSETS_CHANNEL, asset_files(job, folder))

    def add_weights(self, starting: StartingWeights) -> None:
        if starting.files:
            # By content, as each launch writes the small files and unpacks the model anew.
            self._add_folder(weights.CHANNEL, starting.files, starting.identity)

    def _add_folder(self, channel: str, files: Mapping[str, Path], identity: object = None) -> None:
        identity = identity or [
            (name, *file_version(path, f"channel {channel!r}")) for name, path in files.items()
        ]
        folder = f"{channel}-{self._digest(identity)}"
        self.files |= {f"{folder}/{name}": path for name, path in files.items()}
        self.uris[channel] = f"{self.root}/{folder}/"

    def _add_manifest(self, channel: str, path: Path, attributes: list[str], copy: Path) -> None:
        """Write a copy that has the job's attributes only, and S3 URIs for local references."""
        content = hashlib.sha256()
        with open_text(path.open("rb"), newline="\n") as lines, copy.open("wb") as rewritten:
            for number, line in enumerate(lines, 1):
                if not line.strip():
                    continue
                place = f"{path}, line {number}"
                sample = _sample(line, attributes, place)
                for name, value in sample.items():
                    if name.endswith("-ref") and not is_s3(value):
                        sample[name] = self._add_object(_referred(value, path), place)
                text = json.dumps(sample, ensure_ascii=False).encode(errors="backslashreplace")
                rewritten.write(text + b"\n")
                content.update(text)
        name = f"{channel}-{self._digest(content.hexdigest())}.manifest"
        self.files[name] = copy
        self.uris[channel] = f"{self.root}/{name}"

    def _add_text(self, channel: str, path: Path) -> str:
        content = hashlib.sha256(path.read_bytes()).hexdigest()
        self.files[name := f"{channel}-{self._digest(content)}/{path.name}"] = path
        return f"{self.root}/{name}"

    def _add_object(self, path: Path, place: str) -> str:
        name = f"objects/{self._digest([str(path), *file_version(path, place)])}/{path.name}"
        self.files[name] = path
        return f"{self.root}/{name}"

    def _digest(self, identity: object) -> str:
        # With the key in it, choosing another one encrypts the data afresh.
        return hashlib.sha256(json.dumps([identity, self._key]).encode()).hexdigest()[:20]


def _sample(line: str, attributes: list[str], place: str) -> dict[str, Any]:
    advice = "pipemode check JOB lists every problem"
    try:
        found = json.loads(line.encode())  # Encoding fails for a byte that was not valid.
        sample = {name: found[name] for name in attributes}
    except KeyError as error:
        raise ConfigError(f"the attribute {error} is missing", advice, place=place) from None
    except (ValueError, TypeError, RecursionError):
        raise ConfigError("this is not a JSON object", advice, place=place) from None
    for name, value in sample.items():
        if name.endswith("-ref") and not isinstance(value, str):
            raise ConfigError(f"{name!r} should be a path or an S3 URI", advice, place=place)
    return sample


def _referred(reference: str, manifest: Path) -> Path:
    """The file that the emulator would send."""
    uri = reference if reference.startswith("file://") else f"file://{manifest.parent / reference}"
    return Path(LocalStore().path(uri) or reference)
