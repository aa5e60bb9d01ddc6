"""The `demo` command."""

from pathlib import Path
from typing import Annotated

import typer


def register(app: typer.Typer) -> None:
    app.command()(demo)


def demo(
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="Gets model.tar.gz, checkpoints/ and the job.")
    ] = Path("out/demo"),
) -> None:
    """Train on windows of built-in frames, through real FIFOs."""
    from pipemode.cli.run import report
    from pipemode.demo.run import run_demo

    report(run_demo(out, typer.echo), out)
