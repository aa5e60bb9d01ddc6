"""One host's /opt/ml: its layout, and the threads that feed its FIFOs."""

import json
from collections.abc import Callable
from pathlib import Path

from local_pipe_emulator.channels import Channel
from local_pipe_emulator.downloads import SOURCES_KEY, download, make_read_only, stage_sources
from local_pipe_emulator.errors import DataError, EmulatorError
from local_pipe_emulator.feeder import Feeder
from local_pipe_emulator.scenario import Scenario


class Host:
    def __init__(self, scenario: Scenario, name: str, root: Path) -> None:
        self.name = name
        self.root = root
        self.read_only: list[Path] = []
        self._scenario = scenario
        self._data = root / "input" / "data"
        self._feeders: dict[str, Feeder] = {}

    @property
    def fifos_opened(self) -> dict[str, int]:
        return {channel: feeder.opened for channel, feeder in self._feeders.items()}

    def lay_out(self, seen_as: str) -> None:
        """`seen_as` is the path at which the job will find the root."""
        scenario = self._scenario
        for folder in ("input/config", "input/data", "model", "output/data"):
            (self.root / folder).mkdir(parents=True, exist_ok=True)
        for channel in scenario.channels:
            if channel.mode != "Pipe":
                self._download(channel)
        hyperparameters = dict(scenario.request.get("HyperParameters", {}))
        if stage_sources(scenario.request, self.root / "code", scenario.store):
            hyperparameters[SOURCES_KEY] = json.dumps(f"{seen_as}/code")
        configs: dict[str, object] = {
            "hyperparameters": hyperparameters,
            "inputdataconfig": {channel.name: channel.config() for channel in scenario.channels},
            "resourceconfig": {
                "current_host": self.name,
                "hosts": sorted(scenario.hosts),
                "network_interface_name": "lo",
                # Version 3 of the SDK needs this key. A real type would promise GPUs.
                "current_instance_type": "local",
            },
        }
        for name, config in configs.items():
            (self.root / "input" / "config" / f"{name}.json").write_text(json.dumps(config))

    def start_feeding(self, failed: Callable[[EmulatorError], None]) -> None:
        for channel in self._scenario.channels:
            if channel.mode == "Pipe":
                feeder = Feeder(self._scenario, channel, self.name, self._data, failed)
                self._feeders[channel.name] = feeder
                feeder.start()

    def stop_feeding(self) -> None:
        for feeder in self._feeders.values():
            feeder.stop()

    def _download(self, channel: Channel) -> None:
        hosts, folder = self._scenario.hosts, self._data / channel.name
        items = channel.order(0, hosts.index(self.name), len(hosts))
        try:
            download(items, folder, self._scenario.store)
        except DataError as error:
            raise DataError(f"channel {channel.name!r}: {error}") from error
        if channel.mode == "FastFile":
            make_read_only(folder)
            self.read_only.append(folder)
