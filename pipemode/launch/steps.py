"""The one way that a loaded job goes, whether it is printed, run here or submitted."""

import json
import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from pipemode.job.classes import with_class_names
from pipemode.job.clips import with_clips
from pipemode.job.keys.keras_names import unknown_names
from pipemode.job.keys.schema import Job
from pipemode.job.saved.footage import Footage
from pipemode.job.saved.rerun import Recipe
from pipemode.launch import fingerprints
from pipemode.launch.footage import training_footage
from pipemode.launch.lines import JobManifest, job_manifests
from pipemode.launch.out import (
    DIGESTS,
    begin_run,
    require_own_files,
    state_to_resume,
    was_submitted_with,
)
from pipemode.launch.request import Placement, Request, build_request
from pipemode.launch.staging.sources import s3_prefixes
from pipemode.launch.staging.weights import StartingWeights
from pipemode.listings import weights
from pipemode.notices import uncollected
from pipemode.prepare.check import check_memory, check_settings
from pipemode.prepare.check.memory import Machine, instance_of
from pipemode.prepare.recordings.channels import ChannelRecordings, not_held_out
from pipemode.prepare.recordings.digests import FileDigests, md5
from pipemode.prepare.recordings.marks import read_marks, written
from pipemode.storage.aws import Clients
from pipemode.storage.locations import locate
from pipemode.storage.scratch import needing_scratch_space, scratch_folder

log = logging.getLogger("pipemode")

_MOST_NAMES = 100
_SAME_RATE = 1.02


class JobLaunch(ABC):
    """A job on its way to a request. `local.py` and `aws/submit.py` fill in the steps."""

    def __init__(self, job: Job, folder: Path, aws: Clients | None = None) -> None:
        self.job, self.folder = job, folder
        self.location = locate(folder, aws)
        """The job's folder. Checks reach S3 from it, and so as the one who launches."""
        self.out: Path | None = None
        """Holds the run that this one goes on from, unless it is to `restart`."""
        self.restart = False
        self.identity = ""
        """Of the last request. It differs whenever the job, its code or its data does."""
        self.manifests: dict[str, JobManifest] = {}
        """By channel, while a checked request is being made."""
        self.on_begin: Callable[[], None] = lambda: None
        """Called once nothing stands in the way of the run."""

    @contextmanager
    def request(self, *, checked: bool = True) -> Iterator[Request]:
        """The request, to print or to run. What was staged on this machine lasts for the block."""
        if earlier := None if self.restart else self.out:
            require_own_files(earlier)
        if checked:  # A channel that is only served has just the fields that a script expects.
            self.job = with_clips(self.job, self.location)
            self.check()
        self.manifests = job_manifests(self.job, self.location) if checked else {}
        job = with_class_names(self.job, self.location)
        self._files = FileDigests(self.out and self.out / DIGESTS)
        with ExitStack() as stack:
            with needing_scratch_space():
                scratch = stack.enter_context(scratch_folder())
                channel = scratch / weights.CHANNEL
                self.weights = StartingWeights(job, self.location, channel, earlier)
                with uncollected():
                    placement = self.stage(scratch)
            uris = {**s3_prefixes(self.job, self.location), **placement.uris}
            digests: dict[str, Mapping[str, str]] = {}
            if checked:
                digests |= fingerprints.of_code_and_assets(self.job, self.location, self._files)
                with uncollected():
                    digests |= fingerprints.of_channels(
                        self.job, self.location, self._files, self.manifests
                    )
            if self.weights.digests:
                digests["weights"] = self.weights.digests
            recipe = Recipe(job, digests, self.job.sagemaker.instance_count)
            saved = state_to_resume(earlier, recipe) if earlier else None
            if checked:
                with uncollected():
                    digests["recordings"] = self._recordings(recipe, earlier, saved)
            footage = training_footage(self.job, self.location, self.manifests) if checked else {}
            self.manifests = {}  # They hold something of every line.
            if job.window:
                _warn_of_mixed_rates(footage)
            placement = replace(placement, uris=uris)
            request = build_request(job, self.folder, placement, digests, footage)
            self.identity = md5([json.dumps(request["HyperParameters"]).encode()])
            self.upload(request)
            yield request

    def begin(self, out: Path) -> None:
        """Record in `out` the run that the request is about to start."""
        begin_run(out, self.job, restart=self.restart)
        self.on_begin()
        self.weights.record(out)
        self._files.save(out / DIGESTS)

    def _recordings(
        self, recipe: Recipe, earlier: Path | None, saved: Mapping[str, Any] | None
    ) -> dict[str, str]:
        """The training data's marks, for the model, and what each other channel has of it.

        That is refused, except in a run that an earlier release began so.
        """
        listed = {name: manifest.samples() for name, manifest in self.manifests.items()}
        channels, found = ChannelRecordings(self.job, self.location, self._files, listed), {}
        for name, shared in channels.shared():
            refusal = not_held_out(name, shared)
            if saved:
                begun = recipe.has_data_of(saved, name)
            else:
                begun = bool(earlier and was_submitted_with(earlier, self.job, name))
            if not begun:
                raise refusal
            log.warning("warning: %s", refusal.cause)
            found[name] = json.dumps(shared[:_MOST_NAMES])
        return found | {"marks": written(channels.trained, read_marks(self.weights.marks))}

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


def _warn_of_mixed_rates(footage: Mapping[str, Footage]) -> None:
    for name, seen in footage.items():
        if seen.rates and max(seen.rates) > _SAME_RATE * min(seen.rates):
            log.warning(
                "warning: the recordings of %r run at %s frames a second, so windows span "
                "different times; bring them to one rate with 'fps: N' on the video field, or with "
                "manifest build --fps N",
                name,
                ", ".join(f"{rate:.4g}" for rate in sorted(seen.rates)),
            )
