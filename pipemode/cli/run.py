"""The commands that run a job: `demo`, `run`, `serve` and `bench`."""

import json
import shlex
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from pipemode.cli import aws
from pipemode.cli.options import JobFile, Settings
from pipemode.errors import ConfigError, TrainingError
from pipemode.launch import endings

if TYPE_CHECKING:
    from local_pipe_emulator import JobResult
    from pipemode.job.keys.schema import Job

_GOING_ON = (
    "Run the job again to go on from its last checkpoint. If you change its code, or a setting "
    "other than a limit, add --restart."
)

Where = Literal["local", "docker", "sagemaker"]
Faults = Annotated[
    list[str] | None,
    typer.Option(
        metavar="KIND:KEY=VALUE,...",
        help="Make something go wrong, such as spot:after_seconds=30 or "
        "cut:channel=train,after_bytes=1000. The kinds are slow, stall, late, cut, spot, dead, "
        "lost and unavailable.",
    ),
]


def demo(
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="Gets model.tar.gz, checkpoints/ and the job.")
    ] = Path("out/demo"),
) -> None:
    """Train on windows of built-in frames, through real FIFOs."""
    from pipemode.demo.run import run_demo
    from pipemode.launch.out import logged

    with logged(out):
        _report(run_demo(out), out)


def run(
    job_file: JobFile,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Gets model.tar.gz and checkpoints/. Reuse it to resume."),
    ] = None,
    on: Annotated[Where, typer.Option(help="Where to train.", case_sensitive=False)] = "local",
    image: aws.Image = None,
    hosts: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="Default: 1 here, instance_count on SageMaker."),
    ] = None,
    fault: Faults = None,
    role: aws.Role = None,
    region: Annotated[
        str | None, typer.Option(metavar="NAME", help="Replaces the job's sagemaker.region.")
    ] = None,
    s3_prefix: aws.Prefix = None,
    detach: Annotated[
        bool, typer.Option("--detach", help="Submit to SageMaker, and do not wait.")
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Print the request and its bill, and stop.")
    ] = False,
    settings: Settings = None,
    restart: Annotated[
        bool, typer.Option("--restart", help="Set the run in --out aside, and start afresh.")
    ] = False,
    folds: Annotated[
        int | None,
        typer.Option(
            min=2,
            metavar="K",
            help="Cross-validate: train K models, and score each recording of the job's channels "
            "with the one that did not see it.",
        ),
    ] = None,
) -> None:
    """Train a job: as a process, in Docker, or on SageMaker."""
    from local_pipe_emulator import parse_fault
    from pipemode.job.file.load import load_job
    from pipemode.launch.local import LocalLaunch
    from pipemode.launch.out import logged
    from pipemode.launch.request import Placement
    from pipemode.launch.steps import JobLaunch

    if out is None and not dry_run:
        raise ConfigError("say where the model should go, with --out DIR")
    if on == "local" and image:
        raise ConfigError("--image needs --on docker or --on sagemaker")
    if on != "sagemaker" and (role or region or s3_prefix or detach):
        raise ConfigError("--role, --region, --s3-prefix and --detach need --on sagemaker")
    if on == "sagemaker" and fault:
        raise ConfigError("--fault needs --on local or --on docker")
    job, folder = load_job(job_file, settings or ()), job_file.parent
    faults = [parse_fault(text) for text in fault or ()]

    if on == "sagemaker":
        from pipemode.launch.aws import placement, submit

        job = placement.with_settings(
            job, image=image, instance_count=hosts, role=role, region=region, s3_prefix=s3_prefix
        )
    image = (image or Placement.image) if on == "docker" else None

    def here(job: "Job", out: Path | None) -> LocalLaunch:
        launch = LocalLaunch(job, folder, hosts=hosts, image=image)
        launch.out, launch.restart = out, restart and not folds
        return launch

    def unsent(job: "Job", out: Path | None) -> JobLaunch:
        if on == "sagemaker":
            return submit.dry_run(job, folder, out, aws.note, restart)
        return here(job, out)

    if folds:
        from pipemode.cli import folds as each

        if out is None or dry_run:
            return each.print_requests(job, folder, folds, unsent)
        if on == "sagemaker":
            return each.on_sagemaker(job, folder, folds, out, detach=detach, restart=restart)
        return each.here(
            job,
            folder,
            folds,
            out,
            here,
            lambda launch, own: _report(launch.run(own, faults), own, out),
            restart=restart,
        )
    if out is None or dry_run:
        [request] = aws.unsent_requests([unsent(job, out)])
        return typer.echo(json.dumps(request, indent=2))
    with logged(out):
        if on == "sagemaker":
            return aws.run_on_sagemaker(job, folder, out, detach=detach, restart=restart)
        return _report(here(job, out).run(out, faults), out)


def _report(result: "JobResult", out: Path, given: Path | None = None) -> None:
    """End the command as the job ended. For a fold's `out`, `given` is the command's own."""
    if result.status == "Failed":
        # The whole of it has just gone by in the log.
        cause = (result.failure_reason or "the job failed").partition("\n")[0]
        begun = "--restart" not in cause and any(out.glob("checkpoints/*.npz"))
        raise TrainingError(cause, details=_GOING_ON if begun else "")
    if result.out_of_time:
        raise endings.out_of_time(result.model)
    if result.no_capacity:
        raise endings.no_capacity(started=False)
    if result.status == "Stopped":
        if result.model:
            typer.echo(f"partial model: {result.model}")
        folder = shlex.quote(str(given or out))
        typer.echo(f"stopped; run the job again with --out {folder} to resume")
        raise typer.Exit(130)
    typer.echo(f"model: {result.model}" if result.model else "the job left no model")
    if (report := out / "report.html").exists():
        typer.echo(f"report: {report}")


def serve(
    job_file: JobFile,
    root: Annotated[Path, typer.Option(metavar="DIR", help="The folder to lay out as /opt/ml.")],
    fault: Faults = None,
) -> None:
    """Feed a job's channels to your own script, until Ctrl-C. The file may have only channels."""
    from local_pipe_emulator import parse_fault
    from pipemode.job.file.load import ChannelsFile, load_channels, load_job
    from pipemode.launch.channels_file import serve_channels
    from pipemode.launch.local import serve_job
    from pipemode.launch.request import Placement

    job = load_channels(job_file) or load_job(job_file)
    faults = [parse_fault(text) for text in fault or ()]
    path = shlex.quote(str(root.resolve()))
    readers = [f"SAGEMAKER_BASE_DIR={path} python your_script.py"]
    if isinstance(job, ChannelsFile):
        serving = serve_channels(job, job_file.parent, root, faults, typer.echo)
    else:
        serving = serve_job(job, job_file.parent, root, faults)
        readers.append(f"docker run --rm -v {path}:/opt/ml {Placement.image} train")
    with until_stopped(), serving as served:
        heading = f"serving {', '.join(job.channels)} until Ctrl-C. In another terminal"
        heading += ", either:" if len(readers) > 1 else ":"
        typer.echo("\n  ".join([heading, *readers]))
        served.wait()


@contextmanager
def until_stopped() -> Iterator[None]:
    """Ctrl-C or SIGTERM is how serving ends, and no failure."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    except KeyboardInterrupt:
        typer.echo("stopped serving")


def bench(
    job_file: JobFile,
    seconds: Annotated[float, typer.Option(min=0.1, help="How long to read each channel.")] = 10,
    settings: Settings = None,
) -> None:
    """Measure a job's input path alone, with no model."""
    from pipemode.job.file.load import load_job
    from pipemode.job.throughput import measure_input
    from pipemode.launch.local import serve_job

    job = load_job(job_file, settings or ())
    with serve_job(job, job_file.parent) as served:
        for channel in job.channels:
            typer.echo(measure_input(job, channel, served.root, job_file.parent, seconds))
