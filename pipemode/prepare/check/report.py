"""A check's outcome, as text for people and as JSON for programs."""

import json
import math
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

from pipemode.job.keys.schema import Job
from pipemode.prepare.check.memory import MemoryNeed, frame_bytes
from pipemode.prepare.check.survey import Survey
from pipemode.prepare.manifest.problems import KINDS, Group, Problems, RecordPlace, spell
from pipemode.storage.locations import Location
from pipemode.wording import plural, printable, size_text

Summary = dict[str, Any]

_DETAILED = 10
_LISTED = 200
_LABELS = 12
_RANGE = "{min:.6g} to {max:.6g}, mean {mean:.4g}, standard deviation {std:.4g}"


def summarise(survey: Survey) -> Summary:
    """A figure is None where it does not apply, or was not counted."""
    scope, counted = survey.scope, survey.counted
    sequenced = scope.sequence or scope.window
    padded = scope.window and scope.window.pad and not survey.in_pieces
    return {
        "attributes": list(scope.fields),
        "samples": survey.samples if counted else None,
        "sequences": len(survey.sequences) if counted and sequenced else None,
        "windows": survey.windows,
        **({"padded_windows": survey.windows and survey.sequences.padded} if padded else {}),
        "images": {name: str(usual) for name, usual in survey.images.items()},
        "label_balance": {name: balance.counts() for name, balance in survey.labels.items()},
        "label_spread": {name: balance.spread() for name, balance in survey.labels.items()},
        "missing_values": {name: balance.missing for name, balance in survey.labels.items()},
        "class_names": survey.meanings.numberings(),
    }


def summarise_job(survey: Survey, job: Job, channel: str, hosts: int) -> Summary:
    summary = summarise(survey)
    elements = summary["windows" if job.window else "samples"]
    if not survey.scope.one_for_one:
        elements = None
    frame = frame_bytes(job, survey.images) if channel == "train" else None
    return summary | {
        "steps_per_epoch": elements and math.ceil(elements / (job.train.batch_size * hosts)),
        "batch_size": job.train.batch_size,
        "hosts": hosts,
        "buffer_bytes": frame and MemoryNeed.of(job, frame, survey.frames).buffer,
    }


@dataclass(frozen=True)
class Report:
    location: Location
    problems: Problems
    summary: Summary
    channel: str | None = None
    heading: str = ""
    """For a report that is about something other than the data at `location`."""

    @property
    def ok(self) -> bool:
        return not self.problems.errors


def as_text(report: Report, *, everything: bool = False) -> Iterator[str]:
    """Lines that are safe to print: nothing from the data can steer a terminal."""
    return map(printable, _lines(report, everything))


def _lines(report: Report, everything: bool) -> Iterator[str]:
    channel = f"channel {report.channel!r}: " if report.channel else ""
    yield report.heading or channel + report.location.text
    yield from (f"  {name:<16} {figure}" for name, figure in _figures(report.summary))
    for group in report.problems:
        yield ""
        yield f"  {'warning' if group.harmless else 'error'}: {group.title} ({group.count:,})"
        yield from (f"    {line}" for line in _group_lines(group, everything))
    if any(KINDS[group.kind].fixable for group in report.problems):
        yield ""
        yield "  To mend how the file is written, into a new file:"
        yield f"    pipemode manifest check {shlex.quote(report.location.text)} --fix OUT"


def verdict(reports: Sequence[Report]) -> str:
    counts = {"error": 0, "warning": 0}
    for report in reports:
        for group in report.problems:
            counts["warning" if group.harmless else "error"] += group.count
    found = " and ".join(plural(count, word) for word, count in counts.items() if count)
    if counts["error"]:
        return f"not fit to submit: {found}"
    return "fit to submit" + (f", with {found}" if found else "")


def _figures(summary: Summary) -> Iterator[tuple[str, str]]:
    for name in ("samples", "sequences", "windows", "padded_windows"):
        if summary.get(name) is not None:
            yield name.replace("_", " "), f"{summary[name]:,}"
    if summary.get("steps_per_epoch") is not None:
        how = f"batches of {summary['batch_size']} on {plural(summary['hosts'], 'host')}"
        yield "steps per epoch", f"{summary['steps_per_epoch']:,} ({how})"
    if summary.get("buffer_bytes"):
        yield "buffer memory", f"at most {size_text(summary['buffer_bytes'])} for shuffling"
    if "model" in summary:
        yield "model", summary["model"]
    for name, traits in summary.get("images", {}).items():
        yield "images", f"{name!r}: {traits}"
    for name in summary.get("label_balance", {}):
        yield from _label_figures(name, summary)


def _label_figures(name: str, summary: Summary) -> Iterator[tuple[str, str]]:
    counts, spread = summary["label_balance"][name], summary["label_spread"][name]
    classes = {str(number): text for number, text in summary["class_names"].get(name, {}).items()}
    # Many values that seldom repeat are measurements, and so are fractions.
    repeated = counts and len(counts) <= max(_LABELS, sum(counts.values()) // 2)
    fractions = counts and len(counts) > _LABELS and any("." in label for label in counts)
    if spread and not classes:
        for number, figures in enumerate(spread):
            which = repr(name) + f"[{number}]" * (len(spread) > 1)
            text = _RANGE.format_map(figures) if figures else "no values"
            yield "" if number else "label range", f"{which}: {text}"
    if repeated and not (spread and fractions):
        yield "label balance", f"{name!r}: {plural(len(counts), 'value')}"
        named = {f"{label} {classes.get(label, '')}".strip(): n for label, n in counts.items()}
        yield from (("", line) for line in _balance(named))
    elif counts != {} and (classes or not spread):
        found = plural(len(counts), "value") if counts else "too many distinct values to count"
        yield "label balance", f"{name!r}: {found}"
    if missing := summary["missing_values"][name]:
        yield "missing values", f"{name!r}: in {plural(missing, 'sample')}"


def _balance(counts: dict[str, int]) -> Iterator[str]:
    shown, total = list(counts), sum(counts.values())
    if len(counts) > _LABELS:
        shown.sort(key=counts.__getitem__, reverse=True)
        del shown[_LABELS - 3 : -2]
    width = min(30, max(map(len, shown)))
    for number, label in enumerate(shown):
        if len(counts) > _LABELS and number == _LABELS - 3:
            yield f"... {len(counts) - len(shown):,} more, then the rarest"
        yield f"{label[:30]:<{width}} {counts[label]:>9,} {counts[label] / total:>6.1%}"


def _group_lines(group: Group, everything: bool) -> Iterator[str]:
    found = iter(group)
    for where, detail in islice(found, None if everything else _DETAILED):
        yield f"{spell(where)}: {detail}" if where else detail
    if not everything and group.count > _DETAILED:
        lines = [str(where) for where, _ in islice(found, _LISTED) if isinstance(where, int)]
        if lines:
            yield f"also on line{'s' * (len(lines) > 1)} {', '.join(lines)}"
        if left := group.count - _DETAILED - len(lines):
            yield f"and {left:,} more; --all or --json gives every one"
    if KINDS[group.kind].remedy:
        yield KINDS[group.kind].remedy


def as_json(reports: Sequence[Report]) -> Iterator[str]:
    """Pieces of one JSON document, so that any number of problems can be written."""
    yield _opened({"version": 1, "ok": all(report.ok for report in reports)}, "reports")
    for number, report in enumerate(reports):
        head = {"channel": report.channel, "location": report.location.text, "ok": report.ok}
        yield ", " * bool(number) + _opened(head | {"summary": report.summary}, "problems")
        for count, group in enumerate(report.problems):
            yield ", " * bool(count)
            yield from _group_json(group)
        yield "]}"
    yield "]}\n"


def _group_json(group: Group) -> Iterator[str]:
    kind = KINDS[group.kind]
    head = {
        "kind": group.kind,
        "severity": "warning" if group.harmless else "error",
        "attribute": group.attribute,
        "title": kind.title,
        "fixable": kind.fixable,
        "count": group.count,
    }
    yield _opened(head, "occurrences")
    for number, (where, detail) in enumerate(group):
        place = where._asdict() if isinstance(where, RecordPlace) else {"line": where}
        yield ", " * bool(number) + json.dumps(place | {"message": detail})
    yield "]}"


def _opened(head: Mapping[str, object], key: str) -> str:
    """An object that is left open inside its last value, a list."""
    return json.dumps({**head, key: []}).removesuffix("]}")
