"""What a target's scores come to, in a few sentences."""

import math

from pipemode.inference.evaluation.events import HEADLINE
from pipemode.inference.evaluation.findings import Findings
from pipemode.inference.evaluation.pages.charts import number
from pipemode.inference.evaluation.pages.rendering import score
from pipemode.inference.evaluation.resampling import Metrics
from pipemode.wording import plural

_RARE_CLASSES = 3
_FEW_RECORDINGS = 5
"""Resampling fewer than this gives an interval that is far too narrow."""
_FEW_SAMPLES = 30


def verdict(findings: Findings) -> str:
    said = _of_events(findings) if findings.headline == HEADLINE else _of_frames(findings)
    return " ".join([said, *_doubts(findings)])


def _of_frames(findings: Findings) -> str:
    model, baseline = findings.scores
    if findings.model.rises:
        scores = findings.sides()
        said = f"It is right {model:.1%} of the time, and the constant {baseline:.1%}."
        if findings.standing != "better" and "balanced_accuracy" in scores[0]:
            own, its = (each["balanced_accuracy"] for each in scores)
            said += f" With every class counting equally, that is {own:.1%} and {its:.1%}."
    elif not math.isfinite(model):
        said = "Some of its predictions are not numbers."
    else:
        share = f" ({model / baseline:.0%} of it)" if baseline else ""
        said = f"Its squared error is {number(model)}, against {number(baseline)}{share}."
    return f"the model is {findings.standing} than a constant. {said}"


def _of_events(findings: Findings) -> str:
    parts = findings.parts
    events, found, segments = (
        int(sum(part[key] for part in parts.values())) for key in ("events", "found", "segments")
    )
    model, baseline = (score(value, HEADLINE) for value in findings.scores)
    return (
        f"the model finds {found:,} of {plural(events, 'event')} with at least half overlap, and "
        f"{segments - found:,} of its {plural(segments, 'segment')} match none. "
        f"{_of_rare_classes(parts)}"
        f"By {HEADLINE}, {model} against {baseline}, "
        f"the model is {findings.standing} than a constant."
    )


def _of_rare_classes(parts: dict[str, Metrics]) -> str:
    present = [(name, part) for name, part in parts.items() if part["events"]]
    if len(present) < 2:
        return ""
    rarest = sorted(present, key=lambda each: each[1]["events"])[:-1][:_RARE_CLASSES]
    listed = ", ".join(f"{part['found']:,} of {part['events']:,} “{name}”" for name, part in rarest)
    said = f"Of the rarest events it finds {listed}. "
    if missed := sum(not part["found"] for _, part in present):
        said += f"In {missed:,} of the {len(present):,} classes it finds none. "
    return said


def _doubts(findings: Findings) -> list[str]:
    name, said = findings.headline, []
    if interval := findings.intervals().get(name):
        low, high = (score(value, name) for value in interval)
        count = findings.recordings
        few = ", which are too few to trust it" if count < _FEW_RECORDINGS else ""
        said.append(f"The 95% interval is {low} to {high}, from {count:,} recordings{few}.")
    elif (count := sum(each.windows for each in findings.sequences.values())) < _FEW_SAMPLES:
        said.append(f"That is from {plural(count, 'sample')}, which is too few to trust it.")
    if spread := findings.spread().get(name):
        low, high = (score(spread[key], name) for key in ("min", "max"))
        said.append(f"The {len(findings.folds)} folds score from {low} to {high}.")
    return said
