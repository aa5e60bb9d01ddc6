"""The commands that talk to AWS: `attach`, `stop`, `push`, and `run --on sagemaker`."""

import signal
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pipemode.errors import ConfigError, PipeModeError

if TYPE_CHECKING:
    from pipemode.job.keys.schema import Job
    from pipemode.launch.aws.training_job import TrainingJob
    from pipemode.launch.request import Request
    from pipemode.launch.steps import JobLaunch

JobName = Annotated[str, typer.Argument(metavar="NAME", help="The training job's name.")]
Region = Annotated[
    str | None, typer.Option("--region", metavar="REGION", help="Default: your AWS settings.")
]
Image = Annotated[
    str | None, typer.Option(metavar="NAME", help="The image, for docker or sagemaker.")
]
Role = Annotated[str | None, typer.Option(metavar="ARN", help="Replaces the job's sagemaker.role.")]
Prefix = Annotated[
    str | None, typer.Option(metavar="URI", help="Replaces the job's sagemaker.s3_prefix.")
]


def attach(
    name: JobName,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Gets the model, output and checkpoints.")
    ] = None,
    region: Region = None,
) -> None:
    """Follow a SageMaker job's log, and fetch its model when it ends."""
    from pipemode.launch.aws.account import Account
    from pipemode.launch.aws.receipt import Receipt
    from pipemode.launch.aws.training_job import TrainingJob

    receipt = out and Receipt.read(out)
    account = Account(region or (receipt.region if receipt and receipt.job == name else None))
    job = TrainingJob(account, name, out)
    job.describe()  # A name that is unknown needs no word about billing.
    with telling_billing(job.billing):
        _follow(job)


def stop(name: JobName, region: Region = None) -> None:
    """Stop a SageMaker job. It writes a checkpoint first."""
    from pipemode.launch.aws.account import Account
    from pipemode.launch.aws.training_job import RUNNING, TrainingJob

    status = TrainingJob(Account(region), name).stop()
    if status in RUNNING:
        typer.echo(f"{name} is stopping; it has up to 2 minutes to write a checkpoint")
    else:
        typer.echo(f"{name} had already ended ({status}), and is not billing")


def push(
    image: Annotated[
        str, typer.Argument(metavar="IMAGE", help="A local image, such as pipemode:gpu.")
    ] = "pipemode:gpu",
    region: Region = None,
) -> None:
    """Push an image to your account's ECR, for SageMaker to pull."""
    from pipemode.launch.aws import ecr
    from pipemode.launch.aws.account import Account

    typer.echo(ecr.push(Account(region), image, note))


def run_on_sagemaker(job: "Job", folder: Path, out: Path, *, detach: bool, restart: bool) -> None:
    from pipemode.launch.aws.account import Account
    from pipemode.launch.aws.submit import Submission
    from pipemode.launch.aws.training_job import TrainingJob

    account = Account(job.sagemaker.region)
    launch = Submission(job, folder, account, typer.echo, out, restart)
    try:
        with launch.request() as request:
            remote = TrainingJob(account, request["TrainingJobName"], out)
    except KeyboardInterrupt:
        note("interrupted: no job was started, and nothing is billing")
        raise typer.Exit(130) from None
    with telling_billing(remote.billing):
        remote.start(request, note)
        typer.echo(f"started {remote.name} on {launch.machines}")
        if detach:
            typer.echo(remote.commands())
        else:
            _follow(remote)


def unsent_requests(launches: "Iterable[JobLaunch]") -> "list[Request]":
    """Those of a dry run. For SageMaker it notes their bill, with each shared file once."""
    from pipemode.launch.aws import bill
    from pipemode.launch.aws.submit import DryRun

    requests, sizes, config = [], dict[str, int](), None
    for launch in launches:
        with launch.request() as request:
            requests.append(request)
            if isinstance(launch, DryRun):
                sizes |= launch.planned_uploads()
                config = launch.job.sagemaker
    if config:
        note(bill.of_uploads(sizes.values()))
        note(bill.of_jobs(config, len(requests)))
    return requests


def _follow(job: "TrainingJob") -> None:
    if not job.follow(typer.echo):
        typer.echo(f"{job.name} was stopped; run the job again with the same --out to resume")
        raise typer.Exit(130)
    typer.echo(f"model: {job.out / 'model.tar.gz'}" if job.out else f"{job.name} completed")
    if job.out and (report := job.out / "report.html").exists():
        typer.echo(f"report: {report}")


@contextmanager
def telling_billing(billing: Callable[[], str]) -> Iterator[None]:
    """However the block is cut short, the user learns what is billing."""
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    except KeyboardInterrupt:
        note(f"\n{billing()}")
        raise typer.Exit(130) from None
    except ConfigError as error:
        raise error.but(details=billing()) from error
    except OSError as error:
        raise PipeModeError(error, details=billing()) from error
    finally:
        signal.signal(signal.SIGTERM, previous)


def note(text: str) -> None:
    typer.echo(text, err=True)
