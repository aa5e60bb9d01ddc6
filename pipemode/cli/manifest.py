"""The `manifest` commands."""

import re
from contextlib import ExitStack, closing
from functools import partial
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from pipemode.cli import label_options, options
from pipemode.errors import ConfigError
from pipemode.storage.aws import Clients
from pipemode.storage.locations import locate

if TYPE_CHECKING:
    from pipemode.prepare.build.labels import Labels
    from pipemode.prepare.build.listing import BuildSummary


By = Literal["sequence", "piece", "folder", "time", "line"]


def build(
    source: Annotated[
        str,
        typer.Argument(
            metavar="SOURCE",
            help="A folder or s3:// prefix of frames, a folder to a sequence; or of videos.",
            show_default=False,
        ),
    ],
    out: Annotated[str, typer.Option(metavar="FILE", help="The manifest to write.")],
    more_labels: Annotated[list[str] | None, typer.Argument(metavar="TABLE", hidden=True)] = None,
    labels: label_options.Tables = None,
    key: label_options.Key = None,
    label: label_options.Label = None,
    match: label_options.Match = None,
    step: label_options.Step = None,
    offset: label_options.Offset = None,
    fps: label_options.Fps = None,
    overlap: label_options.Overlap = None,
    header: label_options.Header = None,
    keep_missing: label_options.KeepMissing = False,
    classes: Annotated[
        bool,
        typer.Option("--classes", help="Number the classes that the folders, or the table, name."),
    ] = False,
    classes_from: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="As --classes, keeping the numbers of this manifest."),
    ] = None,
    drop_unlabelled: Annotated[
        bool, typer.Option("--drop-unlabelled", help="Leave out files that have no label.")
    ] = False,
    time: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="Order and cut frames by this, not by their names."),
    ] = None,
    max_gap: Annotated[
        float | None,
        typer.Option(metavar="N", help="A longer step ends a sequence. Default: from the usual."),
    ] = None,
    ignore_gaps: options.IgnoreGaps = False,
    videos: Annotated[
        bool, typer.Option("--videos", help="List videos, even if there are images too.")
    ] = False,
    frames: Annotated[
        str | None,
        typer.Option(metavar="DIR", help="Write the videos' frames here as PNG, and list those."),
    ] = None,
    size: Annotated[
        str | None, typer.Option(metavar="HxW", help="Scale those frames, as in 224x224.")
    ] = None,
    eight_bit: Annotated[
        bool, typer.Option("--8-bit", help="Round those frames to 8 bits, if the video has more.")
    ] = False,
    attribute: Annotated[
        str | None, typer.Option(metavar="NAME", help="Default: image-ref, or video-ref.")
    ] = None,
    sequence: Annotated[
        str, typer.Option(metavar="NAME", help="The attribute that gets the sequence's name.")
    ] = "clip",
    decimal_comma: label_options.DecimalComma = None,
    encoding: options.Encoding = None,
) -> None:
    """Write a manifest of frames or videos, in time order, with their labels."""
    from pipemode.listings.footage.sequences import Cutter
    from pipemode.listings.text import TextFile
    from pipemode.prepare.build.labels import Labels
    from pipemode.prepare.build.labels.options import LabelOptions
    from pipemode.prepare.build.listing import BuildOptions, build_manifest

    tables = label_options.tables(labels, more_labels)
    choices = LabelOptions(
        keys=options.names(key),
        attributes=label_options.attributes(label or []),
        time=time,
        match=match,
        step=label_options.ratio("--step", step),
        offset=offset,
        fps=label_options.ratio("--fps", fps),
        overlap=overlap,
        header=header,
        decimal_comma=decimal_comma,
        keep_missing=keep_missing,
        classes=classes or bool(classes_from),
    )
    if (key or label) and not labels:
        raise ConfigError("--key and --label name columns of a table", "give it with --labels FILE")
    if (match or choices.rescaled or fps or overlap or keep_missing) and not labels:
        cause = "--match, --step, --offset, --fps, --overlap and --keep-missing are about a table"
        raise ConfigError(cause, "give it with --labels FILE")
    if time and not labels:
        raise ConfigError("--time names a column of a table", "give it with --labels FILE")
    cutter = Cutter(timed=bool(time), max_gap=max_gap, ignore_gaps=ignore_gaps)
    at = partial(locate, aws=Clients())
    folder = at(frames) if frames else None
    earlier = TextFile(at(classes_from)) if classes_from else None
    classes = classes or bool(earlier)
    chosen = BuildOptions(
        attribute,
        sequence,
        videos,
        folder,
        _size(size),
        classes,
        drop_unlabelled,
        earlier,
        eight_bit,
    )
    with ExitStack() as stack:
        table = None
        if tables:
            table = Labels([TextFile(at(name), encoding) for name in tables], choices)
            stack.enter_context(closing(table))
        built = build_manifest(at(source), at(out), chosen, table, cutter)
        _describe(built, out, table, cutter.summary())


def _size(text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    if not (match := re.fullmatch(r"([1-9][0-9]{0,4})[x×,]([1-9][0-9]{0,4})", text.lower())):
        raise ConfigError(f"write --size as HEIGHTxWIDTH, such as 224x224, not {text!r}")
    return int(match[1]), int(match[2])


def _describe(built: "BuildSummary", out: str, table: "Labels | None", cuts: list[str]) -> None:
    import json

    from pipemode.wording import plural, printable

    lines = [
        f"wrote {plural(built.lines, 'line')} in {plural(built.sequences, 'sequence')} to {out}",
        f"  first line: {json.dumps(built.first, ensure_ascii=False):.300}",
        *cuts,
    ]
    if table:
        lines += table.summary()
    if built.classes:
        shown = ", ".join(f"{number} {name}" for number, name in list(built.classes.items())[:20])
        lines.append(
            f"  {len(built.classes):,} classes: {shown}{', ...' * (len(built.classes) > 20)}"
        )
    if built.stacks.count:
        stacks = plural(built.stacks.count, "stack")
        lines.append(
            f"  {stacks} of frames, for an image field with sequence: true: {built.stacks}"
        )
    if built.deep.count:
        lines.append(f"  16-bit frames, for dtype: uint16, from {built.deep}; --8-bit rounds them")
    if built.new_classes.count:
        lines.append(f"warning: --classes-from lacks {built.new_classes}, which got new numbers")
    if built.ignored.count:
        lines.append(f"  passed over {plural(built.ignored.count, 'other file')}: {built.ignored}")
    if built.unlabelled.count:
        dropped = plural(built.unlabelled.count, "unlabelled file")
        lines.append(f"warning: left out {dropped}: {built.unlabelled}")
    if isinstance(label := built.first.get("label"), str) and label != "NaN":
        lines.append("The labels are text; to train on them, number them with --classes.")
    elif not table and "label" not in built.first:
        lines.append("There are no labels; add --labels FILE, or --classes if folders are classes.")
    typer.echo("\n".join(map(printable, lines)))


def split(
    file: options.Manifest,
    train: Annotated[
        str | None, typer.Option(metavar="OUT", help="Default: NAME-train.manifest, beside FILE.")
    ] = None,
    validation: Annotated[
        str | None, typer.Option(metavar="OUT", help="Default: NAME-validation.manifest.")
    ] = None,
    fraction: Annotated[
        float, typer.Option(metavar="F", help="The share of lines for validation.")
    ] = 0.2,
    test: Annotated[
        str | None, typer.Option(metavar="OUT", help="Make a test part too, in this file.")
    ] = None,
    test_fraction: Annotated[
        float | None,
        typer.Option(metavar="F", help="Its share, 0.1 by default. Alone, writes NAME-test."),
    ] = None,
    sequence: options.SequenceName = None,
    by: Annotated[
        By, typer.Option(help="What stays together. time: cut once. line: unrelated samples.")
    ] = "sequence",
    seed: Annotated[int, typer.Option(metavar="N", help="Chooses the sequences.")] = 0,
    encoding: options.Encoding = None,
) -> None:
    """Divide a manifest by sequence, so that no window leaks into validation."""
    from pipemode.listings.suffixes import stem
    from pipemode.listings.text import TextFile
    from pipemode.prepare.manifest.split import split_manifest
    from pipemode.wording import plural

    at = partial(locate, aws=Clients())
    held = [(at(validation or f"{stem(file)}-validation.manifest"), fraction)]
    if test or test_fraction is not None:
        out = at(test or f"{stem(file)}-test.manifest")
        held.append((out, 0.1 if test_fraction is None else test_fraction))
    parts, warning = split_manifest(
        TextFile(at(file), encoding),
        at(train or f"{stem(file)}-train.manifest"),
        held,
        by=by,
        sequence=sequence,
        seed=seed,
    )
    total = sum(part.lines for part in parts)
    for name, part in zip(("train", "validation", "test"), parts, strict=False):
        groups = "" if part.sequences is None else f" in {plural(part.sequences, by)}"
        share = f"{part.lines / total:.0%}"
        typer.echo(f"{name}: {plural(part.lines, 'line')} ({share}){groups}, {part.location}")
    if warning:
        typer.echo(f"warning: {warning}")
