"""The one way that a loaded job goes, whether it is printed, run here or submitted."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from pipemode.job.classes import with_class_names
from pipemode.job.keys.keras_names import unknown_names
from pipemode.job.keys.schema import Job
from pipemode.job.saved.rerun import Recipe
from pipemode.launch import fingerprints
from pipemode.launch.footage import training_footage
from pipemode.launch.out import begin_run, require_same_run
from pipemode.launch.request import Placement, Request, build_request
from pipemode.launch.staging.sources import s3_prefixes
from pipemode.launch.staging.weights import StartingWeights
from pipemode.listings import weights
from pipemode.prepare.check import check_memory, check_settings
from pipemode.prepare.check.memory import Machine, instance_of
from pipemode.storage.aws import Clients
from pipemode.storage.locations import locate
from pipemode.storage.scratch import needing_scratch_space, scratch_folder


class JobLaunch(ABC):
    """A job on its way to a request. `local.py` and `aws/submit.py` fill in the steps."""

    def __init__(self, job: Job, folder: Path, aws: Clients | None = None) -> None:
        self.job, self.folder = job, folder
        self.location = locate(folder, aws)
        """The job's folder. Checks reach S3 from it, and so as the one who launches."""
        self.out: Path | None = None
        """Holds the run that this one goes on from, unless it is to `restart`."""
        self.restart = False

    @contextmanager
    def request(self, *, checked: bool = True) -> Iterator[Request]:
        """The request, to print or to run. What was staged on this machine lasts for the block."""
        if checked:
            self.check()
        earlier = None if self.restart else self.out
        job = with_class_names(self.job, self.location)
        with ExitStack() as stack:
            with needing_scratch_space():
                scratch = stack.enter_context(scratch_folder())
                channel = scratch / weights.CHANNEL
                self.weights = StartingWeights(job, self.location, channel, earlier)
                placement = self.stage(scratch)
            uris = {**s3_prefixes(self.job, self.location), **placement.uris}
            digests: dict[str, Mapping[str, str]] = {}
            if checked:
                digests |= fingerprints.of_code_and_assets(self.job, self.location)
                digests |= fingerprints.of_channels(self.job, self.location)
            if self.weights.digests:
                digests["weights"] = self.weights.digests
            footage = training_footage(self.job, self.location) if checked else {}
            placement = replace(placement, uris=uris)
            request = build_request(job, self.folder, placement, digests, footage)
            if earlier:
                hosts = self.job.sagemaker.instance_count
                require_same_run(earlier, Recipe(job, digests, hosts))
            self.upload(request)
            yield request

    def begin(self, out: Path) -> None:
        """Record in `out` the run that the request is about to start."""
        begin_run(out, self.job, restart=self.restart)
        self.weights.record(out)

    def check(self) -> None:
        if unknown := next(unknown_names(self.job.train), None):
            raise unknown
        check_settings(self.job, self.location, self.job.sagemaker.instance_count)
        check_memory(self.job, self.location, self.machine())

    def machine(self) -> Machine:
        return instance_of(self.job)

    @abstractmethod
    def stage(self, scratch: Path) -> Placement:
        """Settle where the job will find its data. Nothing leaves this machine."""

    def upload(self, request: Request) -> None:  # noqa: B027
        """Send what was staged. This comes last, so that nothing is sent for a refused job."""
