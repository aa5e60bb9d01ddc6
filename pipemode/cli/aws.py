"""The commands that talk to AWS: `attach`, `stop`, `push`, and `run --on sagemaker`."""

import json
import shlex
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pipemode.errors import PipeModeError, TrainingError

if TYPE_CHECKING:
    from pipemode.job.schema import Job
    from pipemode.launch.account import Account

JobName = Annotated[
    str, typer.Argument(metavar="NAME", help="The training job's name.", show_default=False)
]
Region = Annotated[
    str | None, typer.Option("--region", metavar="REGION", help="Default: your AWS settings.")
]


def register(app: typer.Typer) -> None:
    for command in (attach, stop, push):
        app.command()(command)


def attach(
    name: JobName,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Gets model.tar.gz and checkpoints/.")
    ] = None,
    region: Region = None,
) -> None:
    """Follow a SageMaker job's log, and fetch its model when it ends."""
    from pipemode.launch.account import Account
    from pipemode.launch.follow import existing
    from pipemode.launch.receipt import Receipt

    receipt = out and Receipt.read(out)
    account = Account(region or (receipt.region if receipt and receipt.job == name else None))
    existing(account, name)
    with _telling_state(account, name, out):
        _follow(account, name, out)


def stop(name: JobName, region: Region = None) -> None:
    """Stop a SageMaker job. It writes a checkpoint first."""
    from pipemode.launch import follow
    from pipemode.launch.account import Account

    status = follow.stop(Account(region), name)
    if status in follow.RUNNING:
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
    from pipemode.launch import ecr
    from pipemode.launch.account import Account

    typer.echo(ecr.push(Account(region), image, _note))


def print_request(job: "Job", folder: Path, out: Path | None) -> None:
    from pipemode.launch.submit import preview

    typer.echo(json.dumps(preview(job, folder, out, _note), indent=2))


def run_on_sagemaker(job: "Job", folder: Path, out: Path, *, detach: bool) -> None:
    from pipemode.launch.account import Account
    from pipemode.launch.submit import prepare_run, submit

    account, config = Account(job.sagemaker.region), job.sagemaker
    try:
        request = prepare_run(account, job, folder, out, typer.echo)
    except KeyboardInterrupt:
        _note("interrupted: no job was started, and nothing is billing")
        raise typer.Exit(130) from None
    name = request["TrainingJobName"]
    with _telling_state(account, name, out):
        submit(account, request, out)
        machines = f"{config.instance_count}{' spot' * config.spot} {config.instance_type}"
        typer.echo(f"started {name} on {machines} in {account.region}")
        if detach:
            typer.echo(_commands(account, name, out))
        else:
            _follow(account, name, out)


def _follow(account: "Account", name: str, out: Path | None) -> None:
    from pipemode.launch.follow import follow

    outcome = follow(account, name, out, typer.echo)
    if outcome.status == "Failed":
        raise TrainingError(f"{name} failed: {outcome.failure_reason or 'no reason was given'}")
    if outcome.status != "Completed":
        typer.echo(f"{name} was stopped; run the job again with the same --out to resume")
        raise typer.Exit(130)
    typer.echo(f"model: {outcome.model}" if outcome.model else f"{name} completed")


@contextmanager
def _telling_state(account: "Account", name: str, out: Path | None) -> Iterator[None]:
    """However the block is cut short, the user learns whether the job is billing."""
    from pipemode.launch.account import AwsError

    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    except KeyboardInterrupt:
        _note(f"\n{_state(account, name, out)}")
        raise typer.Exit(130) from None
    except (AwsError, OSError) as error:
        raise AwsError(f"{error}\n{_state(account, name, out)}") from error
    finally:
        signal.signal(signal.SIGTERM, previous)


def _state(account: "Account", name: str, out: Path | None) -> str:
    from pipemode.launch.follow import RUNNING, describe

    commands = _commands(account, name, out)
    try:
        job = describe(account, name)
    except (PipeModeError, KeyboardInterrupt):
        return f"{name} may still be running and billing; its state could not be read.\n{commands}"
    if job is None:
        return "No job was started, and nothing is billing."
    if job["TrainingJobStatus"] in RUNNING:
        return f"{name} is still running and billing.\n{commands}"
    return f"{name} has ended ({job['TrainingJobStatus']}), and is not billing."


def _commands(account: "Account", name: str, out: Path | None) -> str:
    job = [name, "--region", account.region]
    follow = shlex.join(["pipemode", "attach", *job, *(["--out", str(out)] if out else [])])
    return f"  follow it: {follow}\n  stop it:   {shlex.join(['pipemode', 'stop', *job])}"


def _note(text: str) -> None:
    typer.echo(text, err=True)
