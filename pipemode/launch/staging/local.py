"""Staging for the emulator, which reads most files where they are."""

from collections.abc import Mapping
from itertools import count
from pathlib import Path

from pipemode.job.keys.schema import ChannelConfig
from pipemode.launch.staging.channels import Staging
from pipemode.launch.staging.sources import data_files, file_version
from pipemode.storage.locations import Location


class LocalStaging(Staging):
    """Like the service, the emulator sends all of a folder, so it gets links to what is meant."""

    reads_in_place = True

    def __init__(self, folder: Location, scratch: Path) -> None:
        super().__init__(folder, scratch)
        self._numbers = count()

    def _add_data(self, name: str, config: ChannelConfig) -> None:
        files, passed_over = data_files(name, config, self._folder)
        if passed_over:
            self._add_folder(name, files)

    def _add_folder(self, channel: str, files: Mapping[str, Path], identity: object = None) -> None:
        folder = self._scratch / "folders" / channel
        for name, file in files.items():
            _link(folder / name, file.absolute())
        self.uris[channel] = f"file://{folder}/"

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
