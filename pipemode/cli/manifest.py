"""The `manifest` commands."""

import typer

from pipemode.cli import check

app = typer.Typer(
    help="Build, check and split augmented manifests.", no_args_is_help=True, rich_markup_mode=None
)
app.command("check")(check.check_manifest)
