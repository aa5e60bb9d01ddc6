"""What the segments add up to, and where the model is least sure."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from pipemode.inference.events.recording import MOST_STRETCHES, PredictedRecording, label_of
from pipemode.inference.targets import TargetColumns
from pipemode.job.segments.segmenter import background_of
from pipemode.wording import plural, printable


def table(
    recordings: Sequence[PredictedRecording], targets: Sequence[TargetColumns]
) -> Iterator[list[Any]]:
    """A row for each recording."""
    names = _names(targets)
    yield [
        *("sequence", "unit", "length", "confidence", "least_sure_start", "least_sure_end"),
        *(f"{column}[{name}]" for name in names for column in ("events", "total")),
    ]
    for each in recordings:
        unit, length = "s" if each.timed else "frames", each.end - each.start
        doubt = [each.confidence, *each.least_sure[0][1:]] if each.frames else [None] * 3
        totals = [number for pair in _totals(each) for number in pair]
        numbers = (number and round(number, 4) for number in (length, *doubt, *totals))
        yield [each.name, unit, *numbers]


def lines(recordings: Sequence[PredictedRecording], targets: Sequence[TargetColumns]) -> list[str]:
    """For the terminal."""
    answered, said = [each for each in recordings if each.frames], list[str]()
    for timed in (True, False):
        if alike := [each for each in answered if each.timed == timed]:
            said += _counts(alike, _names(targets))
    if len(answered) > 1:
        said.append("the recordings that the model is least sure of, to label next:")
        worst = sorted(answered, key=lambda each: each.confidence)[:MOST_STRETCHES]
        said += [f"  {each.confidence:4.0%} sure  {each.name}" for each in worst]
    stretches = [(stretch, each) for each in answered for stretch in each.least_sure]
    if len(stretches) > len(answered):
        said.append("the stretches that it is least sure of:")
        for (sure, start, end), each in sorted(stretches, key=lambda p: p[0])[:MOST_STRETCHES]:
            span = f"{start:.1f} to {end:.1f} s" if each.timed else f"frames {start} to {end - 1}"
            said.append(f"  {sure:4.0%} sure  {each.name}, {span}")
    return list(map(printable, said))


def _counts(recordings: Sequence[PredictedRecording], names: Sequence[str]) -> Iterator[str]:
    """The recordings are all timed, or none is."""
    totals = np.sum([_totals(each) for each in recordings], axis=0).reshape(-1, 2)
    width = max(map(len, names), default=0)
    yield f"{plural(int(totals[:, 0].sum()), 'event')} in {plural(len(recordings), 'recording')}:"
    for name, (count, total) in zip(names, totals.tolist(), strict=True):
        time = f"{total:,.2f} s" if recordings[0].timed else plural(int(total), "frame")
        if count:
            yield f"  {name:{width}}  {plural(int(count), 'event'):>12}  {time:>12}"
    if absent := [name for name, (count, _) in zip(names, totals, strict=True) if not count]:
        yield f"  no event of {', '.join(absent)}"


def _events(targets: Sequence[TargetColumns]) -> list[tuple[TargetColumns, int]]:
    """Every class but the background."""
    return [(t, at) for t in targets for at in range(t.score_count) if at != background_of(t)]


def _names(targets: Sequence[TargetColumns]) -> list[str]:
    several = len(targets) > 1
    return [f"{t.name}: " * several + str(label_of(t, at)) for t, at in _events(targets)]


def _totals(recording: PredictedRecording) -> list[list[float]]:
    """For each class, its count of events and their total length."""
    totals: dict[tuple[str, int], list[float]]
    totals = {(target.name, at): [0, 0] for target, at in _events(recording.targets)}
    for name, segments in recording.segments.items():
        for start, end, label, _ in segments:
            totals[name, label][0] += 1
            totals[name, label][1] += end - start
    return list(totals.values())
