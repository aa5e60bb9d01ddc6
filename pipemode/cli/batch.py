"""`pipemode predict --on sagemaker`."""

import json
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import typer

from pipemode.cli import aws
from pipemode.inference.events.files import EventFiles
from pipemode.inference.events.recording import require_segments
from pipemode.job.saved.description import DESCRIPTION, read_description
from pipemode.launch.aws import bill
from pipemode.launch.aws.account import Account
from pipemode.launch.aws.training_job import TrainingJob
from pipemode.launch.hosting.archive import model_archive
from pipemode.launch.hosting.batch import batch_request, collect
from pipemode.launch.hosting.destination import Destination, read_settings
from pipemode.storage.locations import Location, locate
from pipemode.storage.model_folder import model_folder
from pipemode.storage.scratch import scratch_folder
from pipemode.stream.sources.seekable.base import located


@dataclass(frozen=True)
class _PredictionJob(TrainingJob):
    arguments: tuple[str, ...] = ()
    """Those of the command that started it."""

    def commands(self) -> str:
        job = shlex.join([self.name, "--region", self.account.region])
        again = f"pipemode predict {shlex.join(self.arguments)} --on sagemaker --attach {job}"
        return f"  get its rows: {again}\n  stop it:      pipemode stop {job}"


def predict_on_sagemaker(
    model: str,
    data: str,
    out: str,
    event_files: dict[str, str | None],
    job_file: Path | None,
    max_bad: int | None,
    attach: str | None,
    dry_run: bool,
    **settings: Any,
) -> None:
    """`settings` are keys of a `sagemaker` section, and `event_files` are by their options."""
    name, config = read_settings(model, job_file, **settings)
    also = (word for flag, file in event_files.items() if file for word in (f"--{flag}", file))
    arguments, request = (model, data, "--out", out, *also), None
    if attach:
        job = _PredictionJob(Account(config.region), attach, arguments=arguments)
        job.describe()  # A name that is unknown needs no word about billing.
    else:
        destination = Destination(config, aws.note, dry_run=dry_run)
        account = destination.account
        with (
            model_archive(locate(model, account), job_file) as archive,
            scratch_folder() as scratch,
        ):
            if any(event_files.values()):
                _require_segments(archive)
            source = locate(located(data, None).text, account)
            request = batch_request(name, archive, source, max_bad, destination, scratch)
            aws.note(bill.of_jobs(destination.config))
            if dry_run:
                aws.note(bill.of_uploads(destination.planned_uploads()))
                return typer.echo(json.dumps(request, indent=2))
            job = _PredictionJob(account, request["TrainingJobName"], arguments=arguments)
            with aws.telling_billing(job.billing):
                destination.upload()
    with aws.telling_billing(job.billing):
        if request:
            job.start(request, aws.note)
            machines = f"{config.instance_count}{' spot' * config.spot} {config.instance_type}"
            typer.echo(f"started {job.name} on {machines} in {job.account.region}")
            typer.echo(job.commands())
        events = EventFiles(data, **event_files, aws=job.account)
        arrays = collect(job, locate(located(out, None).text, job.account), events, typer.echo)
    return typer.echo("\n".join([*(f"wrote {file}" for file in (out, *arrays)), *events.write()]))


def _require_segments(archive: Location) -> None:
    """Before an instance bills for the rows."""
    with model_folder(archive, DESCRIPTION.__eq__) as folder:
        if (description := read_description(folder)) and description.targets:
            require_segments(description.targets.values())
