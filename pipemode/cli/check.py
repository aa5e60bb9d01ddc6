"""`check` and `manifest check`."""

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from pipemode.cli import options
from pipemode.errors import ConfigError, TrainingError
from pipemode.storage.locations import locate
from pipemode.wording import plural, printable

if TYPE_CHECKING:
    from pipemode.prepare.check.report import Report
    from pipemode.prepare.manifest.fix import Fixed

AsJson = Annotated[bool, typer.Option("--json", help="Print the report as JSON.")]
Everything = Annotated[bool, typer.Option("--all", help="Give every problem in full.")]
SkipObjects = Annotated[
    bool, typer.Option("--skip-objects", help="Check the text, but not the objects it names.")
]
Allow = Annotated[
    list[str] | None,
    typer.Option(metavar="KIND", help="Count this kind of problem as a warning. Repeatable."),
]


def check_job(
    job_file: options.JobFile,
    hosts: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Default: the job's instance_count.")
    ] = None,
    skip_objects: SkipObjects = False,
    allow: Allow = None,
    everything: Everything = False,
    as_json: AsJson = False,
    skip_model: Annotated[
        bool, typer.Option("--skip-model", help="Do not build the model and take a step.")
    ] = False,
    settings: options.Settings = None,
) -> None:
    """Find a job's mistakes, count what an epoch holds, and try the model."""
    from pipemode.job.file.load import load_job
    from pipemode.launch.trial import try_model
    from pipemode.prepare import check

    job = load_job(job_file, settings or ())
    reports = check.check_job(
        job,
        locate(job_file.parent),
        hosts=hosts,
        objects="none" if skip_objects else "all",
        allow=allow or (),
    )
    train = next(report for report in reports if report.channel == "train")
    if not (skip_model or skip_objects):
        train.summary["model"] = "not tried until the errors are mended"
        if all(report.ok for report in reports if report.channel):
            try:
                train.summary["model"] = try_model(job, job_file.parent)
            except (TrainingError, ConfigError) as error:
                train.summary["model"] = "failed"
                train.problems.add("model", None, error)
    _conclude(reports, as_json, everything)


def check_manifest(
    file: options.Manifest,
    attributes: options.Attributes = None,
    fix: Annotated[
        str | None, typer.Option(metavar="OUT", help="Write a strict copy, and check that.")
    ] = None,
    drop_unlabelled: Annotated[
        bool, typer.Option("--drop-unlabelled", help="Leave unlabelled lines out of the copy.")
    ] = False,
    ignore_gaps: options.IgnoreGaps = False,
    skip_objects: SkipObjects = False,
    sequence: options.SequenceName = None,
    window: options.Window = None,
    shift: options.Shift = None,
    stride: options.Stride = None,
    offset: options.Offset = 0,
    pad: options.Pad = False,
    encoding: options.Encoding = None,
    allow: Allow = None,
    everything: Everything = False,
    as_json: AsJson = False,
) -> None:
    """Report every problem in a manifest. Exits 0 if it, or the --fix copy, is fit to submit."""
    from pipemode.listings.text import TextFile
    from pipemode.prepare import check
    from pipemode.prepare.check.report import Report
    from pipemode.prepare.manifest.fix import fix_manifest

    wanted = options.names(attributes)
    windows = options.windowing(window, shift, stride, offset, pad)
    if drop_unlabelled and not fix:
        raise ConfigError("--drop-unlabelled needs --fix OUT, as the original is never changed")
    manifest = TextFile(locate(file), encoding)
    if fix:
        copy = locate(fix, manifest.location.aws)
        fixed = fix_manifest(
            manifest,
            copy,
            wanted,
            look=not skip_objects,
            drop_unlabelled=drop_unlabelled,
            sequence=sequence,
            ignore_gaps=ignore_gaps,
        )
        typer.echo(_outcome(fixed, fix), err=as_json)
        if not fixed.written:
            _conclude([Report(manifest.location, fixed.problems, {})], as_json, everything)
        manifest = TextFile(copy)
    report = check.check_manifest(
        manifest,
        wanted,
        sequence=sequence,
        window=windows,
        objects="none" if skip_objects else "all",
        allow=allow or (),
    )
    _conclude([report], as_json, everything)


def _outcome(fixed: "Fixed", out: str) -> str:
    if not fixed.written:
        return f"{printable(out)} was not written: correct by hand what would take a guess\n"
    lines = [f"wrote {plural(fixed.lines, 'line')} to {out}"]
    lines += [f"  mended: {group.title} ({group.count:,})" for group in fixed.problems]
    if fixed.dropped:
        lines.append(f"  left out {plural(fixed.dropped, 'unlabelled line')}")
    if fixed.cuts:
        lines.append(f"  made {plural(fixed.cuts, 'cut')}, so that no window spans a line left out")
    elif fixed.dropped and fixed.cuts is None:
        lines.append("  no sequence was cut there, so windows would span those holes")
    return "\n".join(map(printable, lines)) + "\n"


def _conclude(reports: Sequence["Report"], as_json: bool, everything: bool) -> None:
    from pipemode.prepare.check import report as render

    if as_json:
        sys.stdout.writelines(render.as_json(reports))
    else:
        for report in reports:
            for line in render.as_text(report, everything=everything):
                typer.echo(line)
            typer.echo()
        typer.echo(render.verdict(reports))
    if not all(report.ok for report in reports):
        raise typer.Exit(1)
