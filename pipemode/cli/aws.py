"""The commands that talk to AWS: `attach`, `stop` and `push`."""

import typer


def register(app: typer.Typer) -> None:
    pass
