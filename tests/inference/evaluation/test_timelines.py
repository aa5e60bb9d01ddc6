"""Segments and mistakes of frames whose answers are given outright."""

from types import SimpleNamespace

import numpy as np
import pytest

from pipemode.inference.evaluation.findings import Findings
from pipemode.inference.evaluation.reading import Reading
from pipemode.inference.pipeline import Scored
from pipemode.job.targets import TargetSpec
from pipemode.listings.pack import SEGMENT

CLASS = TargetSpec(
    "y", "class", "softmax", tuple("-ab"), True, "-", class_count=3, baseline={"counts": [2, 1, 1]}
)
FLAGS = TargetSpec("y", "flags", "sigmoid", ("a", "b"), True, shape=(2,), baseline={"mean": [1, 0]})


def row(number, truth, output, time=None, source="a.mp4", piece=None):
    provenance = SimpleNamespace(source=source, values={SEGMENT: piece} if piece else None)
    frame = SimpleNamespace(
        sequence="r", number=number, time=time, segment=piece or 1, provenance=provenance
    )
    pair = {"y": np.asarray(truth)}, {"y": np.float32(output)}
    return Scored("r", number, source, *pair, frame, frame)


def classes(truth, answers, numbers=None, times=None, **where):
    numbers, times = numbers or range(len(truth)), times or [None] * len(truth)
    return [
        row(number, "-ab".find(true), np.eye(3)["-ab".index(answer)], time, **where)
        for true, answer, number, time in zip(truth, answers, numbers, times, strict=True)
    ]


def found(rows, target=CLASS):
    findings = Findings(Reading(target), 1, 32)
    for each in rows:
        findings.add_frame(each)
        if each:
            findings.add(each)
    findings.finish()
    return findings


def spans(segments):
    return [(round(start, 6), round(end, 6), label) for start, end, label, _ in segments]


def test_seconds_run_on_through_files_and_stop_at_a_hole():
    first = classes("-aa", "-aa", times=[0, 0.1, 0.2])
    second = classes("abbb", "aabb", [3, 4, 5, 6], [0, 0.1, 0.2, 9], source="b.mp4")
    timeline = found(first + second).events.timelines["r"]
    assert timeline.timed
    assert spans(timeline.truth)[:2] == [(0.1, 0.4, 1), (0.4, 0.6, 2)]
    assert spans(timeline.predicted)[:2] == [(0.1, 0.5, 1), (0.5, 0.6, 2)]
    assert spans(timeline.predicted)[2] == (9.3, 9.4, 2)


def test_frames_that_the_rate_drops_or_repeats_change_no_length():
    timeline = found(classes("aaab", "aaab", [0, 2, 2, 4])).events.timelines["r"]
    assert spans(timeline.predicted) == [(0, 4, 1), (4, 5, 2)] and not timeline.timed


def test_a_frame_with_no_answer_ends_a_segment():
    rows = [*classes("aa", "aa"), None, *classes("aa", "aa", [3, 4])]
    assert spans(found(rows).events.timelines["r"].predicted) == [(0, 2, 1), (3, 5, 1)]


def test_an_event_is_whole_though_its_pieces_come_in_any_order():
    rows = classes("a-", "a-", [2, 3], piece=1) + classes("-a", "-a", piece=2)
    assert spans(found(rows).events.timelines["r"].truth) == [(1, 3, 1)]


def test_each_flag_has_its_events_and_is_not_judged_where_it_is_unknown():
    truth = [[1, 0], [1, 1], [0, 1], [0, np.nan], [0, np.nan], [1, 0]]
    answers = [[1, 0], [1, 1], [0, 1], [0, 0], [0, 1], [0, 0]]
    findings = found(
        [row(at, *pair) for at, pair in enumerate(zip(truth, answers, strict=True))], FLAGS
    )
    assert findings.scores == pytest.approx((2 * 2 / (3 + 2), 0))
    assert [(part["found"], part["events"]) for part in findings.parts.values()] == [
        (1, 2),
        (1, 1),
    ]
    assert [(each.truth, each.answer) for each in findings.mistakes.worst] == [("a", "nothing")]


def test_mistakes_are_stretches_with_a_few_frames_each():
    mistakes = found(classes("a" * 20 + "b?baa", "b" * 20 + "---ab")).mistakes
    assert [
        (count, each.truth, each.answer, each.length) for count, each in mistakes.commonest()
    ] == [
        (21, "a", "b", 20),
        (2, "b", "-", 1),
    ]
    assert [frame.number for frame in mistakes.worst[0].frames] == [0, 4, 8, 12, 16]
