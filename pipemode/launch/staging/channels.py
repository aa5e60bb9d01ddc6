"""What staging a channel means, on this machine and in S3 alike."""

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import partial
from os.path import commonprefix
from pathlib import Path

from pipemode.channels.layout import manifest_channel, manifest_file
from pipemode.job.keys.schema import ChannelConfig, Job
from pipemode.job.saved.bundle import ASSETS_CHANNEL
from pipemode.launch.staging.manifests import ChannelManifest, lists_objects
from pipemode.launch.staging.sources import asset_files, source_uri
from pipemode.launch.staging.weights import StartingWeights
from pipemode.listings import weights
from pipemode.storage.locations import S3, Location, is_s3, split_uri


class Staging(ABC):
    """Nothing leaves this machine. Copies of manifests are written to `scratch`."""

    reads_in_place: bool
    """Whether the job can read this machine's files where they are."""

    def __init__(self, folder: Location, scratch: Path) -> None:
        self._location, self._folder, self._scratch = folder, Path(folder.text), scratch
        self.uris: dict[str, str] = {}
        """Where the channels will be that are not read from their own locations."""
        self.attributes: dict[str, list[str]] = {}
        """What the pipes of those that are manifests are to send."""

    def add_job(
        self, job: Job, starting: StartingWeights, manifests: Mapping[str, ChannelManifest]
    ) -> None:
        """`manifests` are those of the channels that the caller will ask about too."""
        for name, channel in job.channels.items():
            self.add_channel(name, channel, job.attributes(name), manifests.get(name))
        if job.assets:
            self._add_folder(ASSETS_CHANNEL, asset_files(job, self._folder))
        if starting.files:
            # By content, as each launch writes the small files and unpacks the model anew.
            self._add_folder(weights.CHANNEL, starting.files, starting.identity)

    def add_channel(
        self,
        name: str,
        config: ChannelConfig,
        attributes: list[str],
        manifest: ChannelManifest | None = None,
    ) -> None:
        remote = is_s3(source_uri(name, config, self._folder))
        if not config.manifest:
            if not remote:
                self._add_data(name, config)
            return
        manifest = manifest or ChannelManifest(self._location.resolve(config.location), attributes)
        if config.unpiped_manifest:
            self._add_unpiped(name, config, manifest, lists_objects(config, attributes))
        elif not (remote or self.reads_in_place) or manifest.needs_copy():
            copy = self._scratch / "manifests" / f"{name}.manifest"
            uris = manifest.objects(config.mode, self._add_object)
            uris |= manifest.spill(self._scratch / "tracks" / name, self._add_object)
            manifest.write(copy, uris)
            self.attributes[name] = manifest.sent
            self.uris[name] = self._add_text(name, copy)

    def _add_unpiped(
        self, name: str, config: ChannelConfig, manifest: ChannelManifest, listed: bool
    ) -> None:
        """The service follows no references in File or FastFile mode, so this makes two channels.

        NAME brings the objects: a ManifestFile lists them, or else their common folder is mounted.
        NAME-manifest brings the lines, with each reference rewritten as a path in NAME.
        """
        uris = manifest.objects(config.mode, partial(self._add_object, channel=name))
        prefix = commonprefix(list(uris.values())).rpartition("/")[0] + "/"  # noqa: RUF071 (URIs)
        if listed and is_s3(prefix):
            # File mode may put an object under its whole key, or at its path from the prefix.
            prefix = f"{S3}{split_uri(prefix)[0]}/"
        paths = {file: uri.removeprefix(prefix) for file, uri in uris.items()}
        lines = manifest_file(self._scratch, name)
        manifest.write(lines, {file: f"./{path}" for file, path in paths.items()})
        beside = self._add_text(manifest_channel(name), lines).removesuffix(lines.name)
        self.uris |= {name: prefix if uris else beside, manifest_channel(name): beside}
        if listed:
            (listing := self._scratch / name / "objects.json").parent.mkdir(exist_ok=True)
            listing.write_text(json.dumps([{"prefix": prefix}, *dict.fromkeys(paths.values())]))
            self.uris[name] = self._add_text(name, listing)

    @abstractmethod
    def _add_data(self, name: str, config: ChannelConfig) -> None:
        """Stage a local channel of files or records, without its sidecars."""

    @abstractmethod
    def _add_folder(self, channel: str, files: Mapping[str, Path], identity: object = None) -> None:
        """Stage a channel of just these files. `identity` differs whenever one of them does."""

    @abstractmethod
    def _add_object(self, file: Path, place: str, channel: str | None = None) -> str:
        """The URI of a file that `place` names. A `channel` may be sent all that is beside it."""

    @abstractmethod
    def _add_text(self, channel: str, file: Path) -> str:
        """The URI of a file in the scratch folder."""
