"""The options of `manifest build` that say how to read label tables."""

import re
from fractions import Fraction
from typing import Annotated, Literal

import typer

from pipemode.cli import options
from pipemode.errors import ConfigError

Tables = Annotated[
    list[str] | None,
    typer.Option(metavar="FILE...", help="Tables of labels: CSV, JSON or Parquet."),
]
Key = Annotated[
    str | None,
    typer.Option(
        metavar="A[,B,C]",
        help="The column of files or folders; or sequence,frame; or sequence,start,stop.",
    ),
]
Label = Annotated[
    list[str] | None,
    typer.Option(
        metavar="[NAME=]A,B",
        help="An attribute's columns; repeat it for more. Default: 'label', or all the others.",
    ),
]
Match = Annotated[
    Literal["names", "position", "frame-ranges", "time-ranges"] | None,
    typer.Option(metavar="HOW", help="Rows go by names, position, frame-ranges or time-ranges."),
]
Step = Annotated[
    str | None, typer.Option(metavar="N", help="The table's rows to a frame, such as 25 or 1/5.")
]
Offset = Annotated[
    int | None, typer.Option(metavar="N", help="The table's number for a sequence's first frame.")
]
Fps = Annotated[str | None, typer.Option(metavar="N", help="Frames a second, for ranges of time.")]
Overlap = Annotated[
    Literal["earlier", "later"] | None, typer.Option(help="Which of two overlapping ranges wins.")
]
Header = Annotated[
    bool | None,
    typer.Option("--header/--no-header", help="Whether the first row names the columns."),
]
KeepMissing = Annotated[
    bool, typer.Option("--keep-missing", help='Write a blank cell as "NaN", and keep its frame.')
]
DecimalComma = Annotated[
    bool | None,
    typer.Option("--decimal-comma/--decimal-point", help="Whether the table writes 1,5 or 1.5."),
]


def tables(named: list[str] | None, following: list[str] | None) -> list[str]:
    """A shell turns `--labels *.csv` into one value for the option, and arguments after it."""
    if following and not named:
        raise ConfigError(f"{following[0]!r} follows SOURCE", "name one folder that holds them all")
    return list(dict.fromkeys([*(named or []), *(following or [])]))


def attributes(given: list[str]) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for text in filter(str.strip, given):
        name, equals, columns = text.partition("=")
        name, columns = (name.strip(), columns) if equals else ("label", text)
        if name in found:
            remedy = "write --label A,B for one list, or --label a=A --label b=B for two attributes"
            raise ConfigError(f"--label gives {name!r} twice", remedy)
        found[name] = options.names(columns)
        if not found[name]:
            raise ConfigError(f"--label {text!r} names no column", "write NAME=COLUMN")
    return found


def ratio(flag: str, text: str | None) -> Fraction | None:
    if text is None:
        return None
    number = r"[0-9]{0,9}\.?[0-9]{1,18}"
    parts = text.split("/") if re.fullmatch(f"{number}(/{number})?", text) else ["0"]
    if not all(map(Fraction, parts)):
        raise ConfigError(f"{flag} takes a number above 0, such as 25, 2.5 or 1/5, not {text!r}")
    return Fraction(parts[0]) / Fraction(parts[1] if parts[1:] else 1)
