"""A job's folders: each host's /opt/ml, and the lock that keeps other emulators out."""

import fcntl
import json
import os
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from local_pipe_emulator.errors import DataError, EmulatorError, located
from local_pipe_emulator.jobs.scratch import Scratch
from local_pipe_emulator.pipes.channels import InputChannel
from local_pipe_emulator.pipes.faults import WholeKeys
from local_pipe_emulator.pipes.feeder import PipeFeeder
from local_pipe_emulator.pipes.scenario import Scenario
from local_pipe_emulator.runners.janitor import Janitor
from local_pipe_emulator.stores.archives import unpack
from local_pipe_emulator.stores.fetching import download, download_folder
from local_pipe_emulator.stores.store import Store

SOURCES_KEY = "sagemaker_submit_directory"
WAIT_SECONDS = 5.0


class Host:
    """One host's /opt/ml: its layout, and the threads that feed its FIFOs."""

    def __init__(self, scenario: Scenario, name: str, root: Path) -> None:
        self.name = name
        self.root = root
        self.read_only: list[Path] = []
        self._scenario = scenario
        self._data = root / "input" / "data"

    def lay_out(self, seen_as: str) -> None:
        """`seen_as` is the path at which the job will find the root."""
        scenario = self._scenario
        for folder in ("input/config", "input/data", "model", "output/data"):
            (self.root / folder).mkdir(parents=True, exist_ok=True)
        for channel in scenario.channels:
            if channel.mode != "Pipe":
                self._download(channel)
        hyperparameters = dict(scenario.request.get("HyperParameters", {}))
        if sources := _sources(hyperparameters.get(SOURCES_KEY, "")):
            _stage_sources(sources, self.root / "code", scenario.store)
            if sources.startswith("file://"):  # A container could not follow it.
                hyperparameters[SOURCES_KEY] = json.dumps(f"{seen_as}/code")
            elif scenario.request.get("EnableNetworkIsolation") and self.name == scenario.hosts[0]:
                scenario.notify(
                    f"with EnableNetworkIsolation, a job on SageMaker could not fetch {sources}; "
                    "send the sources through a channel, as the SDKs do"
                )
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

    @contextmanager
    def feeding(self, failed: Callable[[EmulatorError], None]) -> Iterator[None]:
        with ExitStack() as stack:
            for channel in self._scenario.channels:
                if channel.mode == "Pipe":
                    stack.enter_context(
                        PipeFeeder(self._scenario, channel, self.name, self._data, failed)
                    )
            yield

    def _download(self, channel: InputChannel) -> None:
        hosts, folder = self._scenario.hosts, self._data / channel.name
        items = [channel.items[n] for n in channel.order(0, hosts.index(self.name), len(hosts))]
        objects = [(str(item.parts[0]), item.name) for item in items]
        if channel.listed and WholeKeys() in self._scenario.faults:
            objects = [(u, u.split("/", 3)[3] if u.startswith("s3://") else n) for u, n in objects]
        with located(channel.place):
            download(objects, folder, self._scenario.store)
        if channel.mode == "FastFile":
            for path in [*folder.rglob("*"), folder]:
                path.chmod(0o555 if path.is_dir() else 0o444)
            self.read_only.append(folder)


def _sources(uri: str) -> str | None:
    """Where script mode's sources are, if they must be fetched."""
    with suppress(ValueError):
        uri = json.loads(uri)
    if not (isinstance(uri, str) and uri.startswith(("s3://", "file://"))):
        return None
    if uri.startswith("file:///opt/ml/"):  # The sources are in the image, or come by a channel.
        return None
    return uri


def _stage_sources(uri: str, folder: Path, store: Store) -> None:
    """Unpack sourcedir.tar.gz into `folder`, so that the job needs no network.

    sagemaker-training fetches nothing if that folder has files, so the job can keep the URI.
    """
    with located(f"the script's sources, {uri}"):
        if (path := store.path(uri)) and Path(path).is_dir():
            download_folder(uri, folder, store)
        else:
            download_unpacked(uri, folder, store)
        if not any(folder.glob("*")):
            raise DataError("there are no files", "check entry_point and source_dir")


def download_unpacked(uri: str, folder: Path, store: Store) -> None:
    with Scratch() as scratch:
        download([(uri, "archive")], scratch, store)
        unpack(scratch / "archive", folder)


@contextmanager
def claim(folder: Path) -> Iterator[Janitor]:
    """Create and lock `folder`. The janitor holds the lock too, until it has cleaned up."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    except OSError as error:
        cause = "it is a file" if isinstance(error, FileExistsError) else error.strerror
        raise EmulatorError(f"cannot use the folder {folder}: {cause}", "choose another") from error
    with ExitStack() as stack:
        stack.callback(os.close, descriptor)
        if not os.access(folder, os.W_OK):
            raise EmulatorError(f"cannot write to the folder {folder}", "choose another")
        deadline = time.monotonic() + WAIT_SECONDS  # A killed run may still be being cleared away.
        while not _flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB):
            if time.monotonic() > deadline:
                raise EmulatorError(f"another job is using {folder}", "stop it, or choose another")
            time.sleep(0.02)
        # A forked child shares the lock, and may outlive the block.
        stack.callback(_flock, descriptor, fcntl.LOCK_UN)
        yield stack.enter_context(closing(Janitor([descriptor])))


def _flock(descriptor: int, operation: int) -> bool:
    try:
        fcntl.flock(descriptor, operation)
    except OSError as error:  # Some network file systems cannot lock a folder, which is let pass.
        return not isinstance(error, BlockingIOError)
    return True
