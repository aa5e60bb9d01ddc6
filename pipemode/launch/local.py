"""Run a job on this machine, through the emulator: as a process, or in a container."""

import shutil
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import local_pipe_emulator as emulator
from pipemode.catalogs import weights
from pipemode.errors import needs_extra
from pipemode.job.bundle import ASSETS_CHANNEL
from pipemode.job.schema import ChannelConfig, Job
from pipemode.launch.manifests import Shelf, delivered
from pipemode.launch.out import unpack_scores
from pipemode.launch.request import Placement
from pipemode.launch.sources import asset_files, data_files, file_version, source_uri
from pipemode.launch.steps import Launch
from pipemode.prepare.check.memory import Machine, this_machine
from pipemode.progress import Log
from pipemode.storage.locations import Location, is_s3
from pipemode.trainer.history import history_from_checkpoints

ENTRYPOINT = (sys.executable, "-m", "pipemode.runtime")


class LocalLaunch(Launch):
    """There is one host unless `hosts` says otherwise, whatever the job asks of SageMaker."""

    def __init__(
        self, job: Job, folder: Path, *, hosts: int | None = None, image: str | None = None
    ) -> None:
        super().__init__(job.with_sagemaker(instance_count=hosts or 1), folder)
        self._image = image

    def machine(self) -> Machine:
        return this_machine(self.job.sagemaker.instance_count)

    def stage(self, scratch: Path) -> Placement:
        """Channels are read where they are. The assets are gathered into one folder."""
        for name, source in asset_files(self.job, self.folder).items():
            copy = scratch / ASSETS_CHANNEL / name
            copy.parent.mkdir(parents=True, exist_ok=True)
            try:
                copy.hardlink_to(source.resolve())
            except OSError:
                shutil.copyfile(source, copy)
        uris = {ASSETS_CHANNEL: f"file://{scratch / ASSETS_CHANNEL}/"} if self.job.assets else {}
        if self.weights.files:
            uris[weights.CHANNEL] = f"file://{self.weights.folder}/"
        uris |= without_sidecars(self.job.channels, self.folder, scratch)
        for name, channel in self.job.channels.items():
            uris |= unpiped(name, channel, list(self.job.fields), self.location, scratch)
        return Placement(image=self._image or Placement.image, uris=uris)

    def run(
        self, out: Path, faults: Sequence[emulator.Fault] = (), log: Log | None = None
    ) -> emulator.JobResult:
        """Train, in a container if there is an image. A failed job is a result, not an error."""
        self.out, job, runner = out, self.job, self.runner()
        with self.request() as request:
            self.begin(out)
            try:
                result = emulator.run_job(request, runner, out=out, faults=faults, log=log)
            finally:
                history_from_checkpoints(out)
        if result.status == "Completed" and "test" in job.channels:
            unpack_scores(out)
        return result

    def runner(self) -> emulator.ProcessRunner | emulator.DockerRunner:
        if self._image is None:
            # In the user's own folder, a file such as select.py would shadow that module.
            return emulator.ProcessRunner([*ENTRYPOINT, "train"], cwd="/")
        with needs_extra("docker", "--on docker"):
            import docker  # noqa: F401
        return emulator.DockerRunner(self._image)


def without_sidecars(
    channels: Mapping[str, ChannelConfig], folder: Path, scratch: Path
) -> Iterator[tuple[str, str]]:
    """The emulator sends every file, as the service does, so it gets links to the data."""
    for name, channel in channels.items():
        if channel.manifest or is_s3(channel.location):
            continue
        files, passed_over = data_files(name, channel, folder)
        if passed_over:
            for file, source in files.items():
                (link := scratch / name / file).parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(source)
            yield name, f"file://{scratch / name}/"


def unpiped(
    name: str, channel: ChannelConfig, attributes: list[str], folder: Location, scratch: Path
) -> dict[str, str]:
    """The URIs of a manifest's channels, if it is in File or FastFile mode.

    Local objects get links in a folder of their own, so that the emulator copies nothing else.
    """
    if not channel.unpiped_manifest:
        return {}
    source_uri(name, channel, Path(folder.text))  # It says why a path is wrong.
    (links := scratch / "objects" / name).mkdir(parents=True)
    numbers = count()

    def link(file: Path, place: str) -> str:
        file_version(file, place)
        (path := links / f"{next(numbers)}-{file.name[-50:]}").symlink_to(file.absolute())
        return f"file://{path}"

    shelf = Shelf(link, lambda _, file: f"file://{file}")
    return delivered(name, channel, attributes, folder, scratch, shelf)


@contextmanager
def serve_job(
    job: Job, folder: Path, root: Path | None = None, faults: Sequence[emulator.Fault] = ()
) -> Iterator[emulator.Served]:
    """Lay out `root` as /opt/ml and feed its FIFOs until the block ends."""
    with (
        LocalLaunch(job, folder).request(checked=False) as request,
        emulator.serve(request, root, faults=faults) as served,
    ):
        yield served
