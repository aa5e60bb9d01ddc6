"""The commands that prepare and check data."""

from pathlib import Path
from typing import Annotated

import typer

from pipemode.cli import check, manifest

JobFile = Annotated[Path, typer.Argument(metavar="JOB", help="The job file.", show_default=False)]


def register(app: typer.Typer) -> None:
    app.command("check")(check.check_job)
    app.add_typer(manifest.app, name="manifest")
