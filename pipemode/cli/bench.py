"""The `bench` command."""

from typing import Annotated

import typer

from pipemode.cli.run import JobFile


def register(app: typer.Typer) -> None:
    app.command()(bench)


def bench(
    job_file: JobFile,
    seconds: Annotated[float, typer.Option(min=0.1, help="How long to read each channel.")] = 10,
) -> None:
    """Measure a job's input path alone, with no model."""
    from pipemode.job.load import load_job
    from pipemode.job.throughput import measure_input
    from pipemode.launch.local import serve_job

    job = load_job(job_file)
    with serve_job(job, job_file.parent) as served:
        for channel in job.channels:
            typer.echo(measure_input(job, channel, served.root, job_file.parent, seconds))
