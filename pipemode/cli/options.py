"""Arguments and options that several data commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pipemode.errors import ConfigError

if TYPE_CHECKING:
    from pipemode.listings.window_shape import WindowShape

JobFile = Annotated[Path, typer.Argument(metavar="JOB", help="The job file.")]
Settings = Annotated[
    list[str] | None,
    typer.Option(
        "--set", metavar="KEY=VALUE", help="Replace a key, as in train.epochs=5. Repeatable."
    ),
]
Manifest = Annotated[str, typer.Argument(metavar="FILE", help="A manifest, local or s3://.")]
Attributes = Annotated[
    str | None,
    typer.Option(metavar="A,B", help="The attributes to send. Default: those the lines have."),
]
SequenceName = Annotated[
    str | None,
    typer.Option(
        "--sequence",
        metavar="NAME",
        help="The attribute that names a frame's sequence. Default: clip or sequence, if present.",
    ),
]
Window = Annotated[int | None, typer.Option(min=1, metavar="N", help="The window's length.")]
Shift = Annotated[int | None, typer.Option(min=1, metavar="N", help="The window's shift.")]
Stride = Annotated[int | None, typer.Option(min=1, metavar="N", help="The window's stride.")]
Offset = Annotated[
    int, typer.Option(metavar="N", help="Frames from the window's last to the labelled one.")
]
Pad = Annotated[bool, typer.Option("--pad", help="Repeat edge frames, so that each has a window.")]
IgnoreGaps = Annotated[
    bool, typer.Option("--ignore-gaps", help="Keep each sequence whole, so windows span its holes.")
]
Encoding = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="For text that is not UTF-8 or UTF-16, such as cp1252."),
]


def refuse(needed: str, **options: object) -> None:
    """Raise if any of these options was given, as it does nothing without what is `needed`."""
    for name, value in options.items():
        if value not in (None, "") and value is not False:  # A 0 was given.
            raise ConfigError(f"--{name.replace('_', '-')} needs {needed}")


def names(listed: str | None) -> list[str]:
    """The names in `a,b`."""
    found = [name.strip() for name in (listed or "").split(",") if name.strip()]
    if len(set(found)) < len(found):
        raise ConfigError(f"{listed!r} has a name twice", "give each once")
    return found


def windowing(
    length: int | None, shift: int | None, stride: int | None, offset: int, pad: bool
) -> "WindowShape | None":
    from pipemode.listings.window_shape import WindowShape

    if length is None:
        refuse("--window", shift=shift, stride=stride, offset=offset or None, pad=pad)
        return None
    return WindowShape(length, shift or 1, stride or 1, offset, pad)
