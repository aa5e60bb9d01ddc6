"""The commands that prepare and check data."""

import json
import math
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pipemode.cli import options
from pipemode.errors import ConfigError, StreamError
from pipemode.storage.locations import locate
from pipemode.wording import plural, printable, size_text, suggest

if TYPE_CHECKING:
    from pipemode.job.keys.schema import Job
    from pipemode.listings.pack import Index

Channel = Annotated[str, typer.Option(metavar="NAME", help="Which of the job's channels.")]


def preview(
    job_file: options.JobFile,
    out: Annotated[str, typer.Option(metavar="PNG", help="The picture to write.")],
    channel: Channel = "train",
    count: Annotated[
        int | None,
        typer.Option(min=1, max=256, metavar="N", help="Default: 8 windows, or 24 samples."),
    ] = None,
    size: Annotated[
        int, typer.Option(min=8, max=512, metavar="PIXELS", help="Each frame's longer side.")
    ] = 96,
    random: Annotated[
        bool, typer.Option("--random", help="Read the whole channel, and pick at random.")
    ] = False,
    seed: Annotated[int, typer.Option(metavar="N", help="Makes another random pick.")] = 0,
    label: Annotated[
        str | None,
        typer.Option(metavar="[NAME=]VALUE", help="Only this class, value or range LOW..HIGH."),
    ] = None,
    settings: options.Settings = None,
) -> None:
    """Draw real windows with their labels, as the model gets them."""
    from pipemode.job.classes import with_class_names
    from pipemode.job.clips import with_clips
    from pipemode.job.saved.bundle import code_files
    from pipemode.job.streams import samples
    from pipemode.launch.local import serve_job
    from pipemode.listings.inputs import protect_inputs
    from pipemode.prepare.check import check_settings
    from pipemode.prepare.preview.elements import shown
    from pipemode.prepare.preview.picking import Pick, class_names
    from pipemode.prepare.preview.sheet import contact_sheet

    job, folder = _job_with(job_file, channel, settings), job_file.parent
    here = locate(folder)
    own = [*code_files(job, folder), *job.assets]
    data = [here.resolve(name) for name in (*own, *(c.location for c in job.channels.values()))]
    protect_inputs([here.sibling(out)], [locate(job_file)], data)
    job = job.model_copy(update={"channels": {channel: job.channels[channel]}})
    job = with_clips(with_class_names(job, here), here)
    check_settings(job, here, 1)
    pick = Pick(count or (8 if job.window else 24), seed if random else None, label)
    classes = class_names(job, channel, here)
    with serve_job(job, folder) as served:
        stream = samples(job, channel, root=Path(served.root), folder=folder)
        with closing(shown(stream)) as elements:
            png, drawn = contact_sheet(job, elements, pick, size, classes)
    with locate(out, here.aws).created() as file:
        file.write(png)
    typer.echo(f"drew {plural(drawn, 'window' if job.window else 'sample')} in {out}")


def inspect(
    file: Annotated[str, typer.Argument(metavar="FILE", help="Local or s3://.")],
) -> None:
    """Name a file's format and features, and suggest its fields."""
    from pipemode.prepare.inspect import inspect_file

    found = inspect_file(locate(file))
    lines = [f"{file}: {found.format}", f"  {found.holds}"]
    width = max(map(len, found.fields), default=0)
    lines += [f"  {name:<{width}}  {field.found}" for name, field in found.fields.items()]
    if found.fields:
        lines += ["", *found.fields_block().split("\n")]
    typer.echo("\n".join(map(printable, lines)))
    if found.fault:
        raise StreamError(f"{file}, {found.fault}")


def pack(
    source: Annotated[
        str,
        typer.Argument(
            metavar="MANIFEST|JOB",
            help="A manifest, or a job file (.yaml) that gives the manifest, fields and window.",
        ),
    ],
    out: Annotated[str, typer.Option(metavar="DIR", help="Gets shards/ and index.json.")],
    hosts: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="Default: 1, or the job's instance_count."),
    ] = None,
    channel: Channel = "train",
    manifest: Annotated[
        str | None, typer.Option(metavar="FILE", help="With a job: replaces the channel's data.")
    ] = None,
    attributes: options.Attributes = None,
    sequence: options.SequenceName = None,
    window: options.Window = None,
    shift: options.Shift = None,
    stride: options.Stride = None,
    offset: options.Offset = 0,
    pad: options.Pad = False,
    shard_mb: Annotated[
        float, typer.Option(min=1e-6, metavar="MB", help="The size to aim for, in MiB.")
    ] = 128,
    shards: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Default: as the size needs.")
    ] = None,
    even: Annotated[
        bool, typer.Option("--even", help="Cut any sequence, to give all shards equal windows.")
    ] = False,
    shrink: Annotated[
        bool, typer.Option("--shrink", help="With a job: store frames as its fields deliver them.")
    ] = False,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace a pack in DIR.")] = False,
    encoding: options.Encoding = None,
) -> None:
    """Write shards of whole sequences, safe to shuffle and shard."""
    from pipemode.listings.text import TextFile
    from pipemode.prepare.pack.contents import PackSchema
    from pipemode.prepare.pack.shards import ShardOptions, write_pack

    if not math.isfinite(shard_mb):
        raise ConfigError(f"--shard-mb must be a size, not {shard_mb}")
    target = locate(out)
    lines = locate(manifest or source, target.aws)
    if source.lower().endswith((".yaml", ".yml")):
        if attributes or sequence or window or shift or stride or offset or pad:
            raise ConfigError(
                "the job gives the attributes and the window", "leave those options out"
            )
        job = _job_with(Path(source), channel)
        if not (listed := manifest or job.channels[channel].manifest):
            raise ConfigError(
                f"channel {channel!r} has no manifest", "name one with --manifest FILE"
            )
        lines = lines if manifest else locate(Path(source).parent, target.aws).resolve(listed)
        packing = PackSchema.of_job(job, channel, TextFile(lines, encoding))
        if shrink:
            packing = packing.shrinking(keeps_bad=bool(job.channels[channel].max_bad))
        hosts = hosts or job.sagemaker.instance_count
    elif manifest or shrink:
        raise ConfigError(f"{'--manifest' if manifest else '--shrink'} goes with a job file")
    else:
        windowing = options.windowing(window, shift, stride, offset, pad)
        wanted = options.names(attributes)
        packing = PackSchema.of_manifest(TextFile(lines, encoding), wanted, sequence, windowing)
    sharding = ShardOptions(hosts or 1, shards, int(shard_mb * 2**20), even)
    listing = TextFile(lines, encoding)
    index = write_pack(listing, target, packing, sharding, overwrite=overwrite, say=typer.echo)
    _describe_pack(index, out, channel)


def _describe_pack(index: "Index", out: str, channel: str) -> None:
    size = size_text(sum(shard.bytes for shard in index.shards))
    loads = [shard.windows for shard in index.shards]
    unit = "window" if index.window else "sample"
    by = f"by {index.sequence!r}" if index.sequence else "(no sequence attribute)"
    by = "in videos" if index.frames else by
    lines = [
        f"packed {plural(index.samples, 'sample')} into {plural(len(loads), 'shard')} ({size}) "
        f"for {plural(index.hosts, 'host')}",
        f"  {plural(index.sequences, 'sequence')} {by}, in {plural(index.segments, 'segment')}",
        f"  {plural(index.windows, unit)}, {min(loads):,} to {max(loads):,} in each shard",
        f"  features: {', '.join(f'{name!r} ({kind})' for name, kind in index.features.items())}",
        f"  window: {index.window or 'none'}",
    ]
    if index.short_sequences:
        lines.append(f"warning: {plural(index.short_sequences, 'sequence')} shorter than a window")
    if index.hosts > 1 and max(loads) > 1.2 * min(loads) + 1:
        padded = index.window and index.window.pad and not index.frames
        remedy = "padded ones cannot be cut" if padded else "--even cuts them to fit"
        lines.append(f"warning: whole sequences leave the shards uneven; {remedy}")
    sharded = index.hosts > 1 and channel != "test"  # The first host scores all of that.
    where, more = json.dumps(out, ensure_ascii=False), ", distribution: sharded" * sharded
    lines += ["In the job file, with the path taken from its folder:"]
    lines += [f"  {channel}: {{packed: {where}, shuffle: true{more}}}"]
    typer.echo("\n".join(lines))


def _job_with(job_file: Path, channel: str, settings: list[str] | None = None) -> "Job":
    from pipemode.job.file.load import load_job

    job = load_job(job_file, settings or ())
    if channel not in job.channels:
        raise ConfigError(f"{job_file} has no channel {channel!r}", suggest(channel, job.channels))
    return job
