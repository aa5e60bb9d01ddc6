"""Staging for the emulator, which reads most files where they are."""

import shutil
from itertools import count
from pathlib import Path

from pipemode.job.keys.schema import ChannelConfig, Job
from pipemode.job.saved.bundle import ASSETS_CHANNEL
from pipemode.launch.staging.channels import Staging
from pipemode.launch.staging.sources import asset_files, data_files, file_version
from pipemode.launch.staging.weights import StartingWeights
from pipemode.listings import weights
from pipemode.storage.locations import Location


class LocalStaging(Staging):
    """Like the service, the emulator sends all of a folder, so it gets links to what is meant."""

    reads_in_place = True

    def __init__(self, folder: Location, scratch: Path) -> None:
        super().__init__(folder, scratch)
        self._numbers = count()

    def add_job(self, job: Job, starting: StartingWeights) -> None:
        for name, source in asset_files(job, self._folder).items():
            copy = self._scratch / ASSETS_CHANNEL / name
            copy.parent.mkdir(parents=True, exist_ok=True)
            try:
                copy.hardlink_to(source.resolve())
            except OSError:
                shutil.copyfile(source, copy)
        if job.assets:
            self.uris[ASSETS_CHANNEL] = f"file://{self._scratch / ASSETS_CHANNEL}/"
        if starting.files:
            self.uris[weights.CHANNEL] = f"file://{starting.folder}/"
        for name, channel in job.channels.items():
            self.add_channel(name, channel, list(job.fields))

    def _add_data(self, name: str, config: ChannelConfig) -> None:
        files, passed_over = data_files(name, config, self._folder)
        if passed_over:
            for path, file in files.items():
                _link(self._scratch / name / path, file)
            self.uris[name] = f"file://{self._scratch / name}/"

    def _add_object(self, file: Path, place: str, channel: str | None = None) -> str:
        file_version(file, place)  # It says why the file cannot be sent.
        if channel:
            name = f"{next(self._numbers)}-{file.name[-50:]}"
            file = _link(self._scratch / "objects" / channel / name, file)
        return f"file://{file}"

    def _add_text(self, channel: str, file: Path) -> str:
        return f"file://{file}"


def _link(link: Path, file: Path) -> Path:
    link.parent.mkdir(parents=True, exist_ok=True)
    link.symlink_to(file)
    return link
