"""The files of any channel but a manifest."""

from pipemode.job.keys.schema import ChannelConfig
from pipemode.listings.files import NamedFiles
from pipemode.listings.pack import SHARDS
from pipemode.storage.locations import Location


class ChannelFiles(NamedFiles):
    def __init__(self, config: ChannelConfig, job_folder: Location) -> None:
        location = job_folder.resolve(config.location)
        is_folder = bool(config.packed) or config.location.endswith("/")
        super().__init__(location / SHARDS if config.packed else location, is_folder)
