"""`run --folds`: each fold's run, here or on SageMaker, and then one report."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import typer

from pipemode.cli.aws import telling_billing, unsent_requests
from pipemode.cli.evaluate import evaluate_folds
from pipemode.errors import TrainingError, needs_extra
from pipemode.job.keys.schema import Job
from pipemode.launch.folds import CrossValidation
from pipemode.launch.local import LocalLaunch
from pipemode.launch.out import logged, record_job
from pipemode.launch.steps import JobLaunch
from pipemode.storage.aws import Clients
from pipemode.storage.locations import locate
from pipemode.storage.scratch import scratch_folder
from pipemode.wording import printable


def here(
    job: Job,
    folder: Path,
    count: int,
    out: Path,
    launch_of: Callable[[Job, Path], LocalLaunch],
    run: Callable[[LocalLaunch, Path], None],
    *,
    restart: bool,
) -> None:
    """One after another, so that each has the machine, and the features that the first cached."""
    _require_scoring()
    validation = CrossValidation(job, locate(folder, Clients()), count, out)
    with _begun(validation, restart) as title:
        for fold in validation.folds:
            with fold.blamed():
                if fold.stage(launch_of(fold.job, fold.out)) == "finished":
                    typer.echo(f"{fold.out.name} has finished")
                    continue
                typer.echo(f"\n{fold.out.name} of {count}")
                launch = launch_of(fold.job, fold.out)
                launch.on_begin = fold.reopen
                with logged(fold.out):
                    run(launch, fold.out)
                fold.record("finished", launch)
        _score(validation, title)


def on_sagemaker(
    job: Job, folder: Path, count: int, out: Path, *, detach: bool, restart: bool
) -> None:
    from pipemode.launch.aws.account import Account
    from pipemode.launch.aws.folds import SageMakerFolds

    _require_scoring()
    account = Account(job.sagemaker.region)
    validation = CrossValidation(job, locate(folder, account), count, out)
    jobs = SageMakerFolds(validation, folder, account, typer.echo)
    if restart:
        jobs.require_ended()
    with _begun(validation, restart) as title:
        with telling_billing(jobs.billing):
            try:
                trained = jobs.train(detach=detach)
            except TrainingError as error:  # The other folds' jobs go on.
                raise error.but(details=f"{error.details}\n{jobs.billing()}".strip()) from None
        if trained:
            _score(validation, title)


def print_requests(
    job: Job, folder: Path, count: int, launch_of: Callable[[Job, None], JobLaunch]
) -> None:
    """Those of a fresh run, as a list. Nothing is written to `--out`."""
    with scratch_folder() as scratch:
        validation = CrossValidation(job, locate(folder, Clients()), count, scratch / "out")
        with validation.begun(restart=False):
            requests = unsent_requests(launch_of(fold.job, None) for fold in validation.folds)
    typer.echo(json.dumps(requests, indent=2))


@contextmanager
def _begun(validation: CrossValidation, restart: bool) -> Iterator[str]:
    """Gives the report's title."""
    with validation.begun(restart=restart) as division:
        title = f"{len(validation.folds)} folds of {division.what}"
        heading = f"{title}, from {', '.join(validation.job.channels)}"
        typer.echo("\n".join(map(printable, [heading, *division.lines])))
        yield title


def _score(validation: CrossValidation, title: str) -> None:
    with logged(validation.out):
        evaluate_folds(validation, title)
    record_job(validation.out, validation.job)


def _require_scoring() -> None:
    """The folds are scored on this machine, and that should not fail after hours of training."""
    if not find_spec("tensorflow"):
        with needs_extra("cpu", "scoring the folds"):
            import_module("tensorflow")
