"""What report.html shows of a class along time."""

import re

import pytest

from pipemode.inference.evaluation.events import SegmentTimeline
from pipemode.inference.evaluation.pages.timelines import in_lines, missed, when, whole
from pipemode.inference.output.bands import colour, lanes
from pipemode.job.segments.runs import Segment
from tests.inference.evaluation.test_evaluate import NAME, Page, evaluate, with_baseline
from tests.inference.evaluation.test_events import NEAREST
from tests.inference.exports import NUMBERS, export_job, write_manifest


def timeline(end, truth, predicted=(), unknown=(), *, start=0, timed=True):
    return SegmentTimeline(start, end, timed, sorted(truth), [*predicted], [*unknown], 0, 0)


def test_three_frames_can_be_found_in_an_hour():
    common, rare = [Segment(at, at + 9, 1) for at in range(0, 3600, 10)], Segment(2409.5, 2409.6, 2)
    hour = timeline(3600, [*common, rare], common[1:])
    assert whole(hour).truth[-1].segment == rare  # It is drawn last, over the others.
    assert missed(hour) == [rare, common[0]]
    assert when(rare.start, rare.end, timed=True) == "2,409.50 to 2,409.60 s (40:09)"
    lines = in_lines(hour)
    assert len(lines) == 60 and lines[40].ticks[:2] == [(0, "2,400 s"), (16.67, "2,410 s")]
    assert lines[40].truth[-1][:3] == (rare, 15.83, 0.17)


def test_an_event_runs_on_into_the_next_line_and_empty_lines_are_left_out():
    part = timeline(1290, [Segment(1010, 1050, 1), Segment(1250, 1260, 1)], start=1000)
    first, second, last = in_lines(part)
    assert [line.truth[0][1:3] for line in (first, second)] == [(83.33, 16.67), (0, 50)]
    assert (last.ticks[0], last.truth[0][1:3]) == ((0, "1,200 s"), (83.33, 16.67))
    assert whole(part).ticks[0] == (6.9, "1,020 s")
    assert not in_lines(timeline(3, [Segment(1, 2, 1)]))


@pytest.mark.parametrize("timed", [True, False])
def test_a_recording_of_no_length_or_with_no_event_is_drawn(timed):
    assert whole(timeline(0, [Segment(0, 0, 1)], timed=timed)).truth
    assert whole(blank := timeline(10**7, [], timed=timed)).ticks and not in_lines(blank)


def test_only_classes_that_come_together_get_lanes_of_their_own():
    truth = [Segment(0, 5, 0), Segment(5, 9, 1), Segment(2, 3, 2)]
    assert lanes(truth[:2], [Segment(0, 9, 2)]) == {0: 0, 1: 0, 2: 0}
    assert lanes(truth, [Segment(0, 9, 1), Segment(8, 9, 2)]) == {0: 0, 1: 0, 2: 1}
    assert len({colour(label) for label in range(52)}) == 52


def test_the_page_has_a_band_for_each_event_and_names_the_confusions(tmp_path):
    label = {"type": "class", "names": ["none", "walk", NAME], "background": "none"}
    keys = NUMBERS | {"fields": {"x": NUMBERS["fields"]["x"], "y": label | {"missing": True}}}
    keys["window"] = {"length": 3, "offset": -1, "pad": True}
    model = export_job(tmp_path, keys, {"model.py": NEAREST}).folder
    with_baseline(model, {"y": {"counts": [6, 3, 1]}})
    runs = [(20, 1, "walk"), (10, 0, "none"), (3, 0, NAME), (10, 0, "none"), (5, 0, None)]
    rows = [{"x": x, "y": y} for count, x, y in runs for _ in range(count)]
    evaluate(model, write_manifest(tmp_path / "data.manifest", rows), "--out", tmp_path)
    page, text = Page(tmp_path / "report.html"), (tmp_path / "report.html").read_text()
    truth, predicted = (
        re.findall(r'title="[^"]*?(\w+|&gt;), (frames [^"]+)"', bands)
        for bands in re.findall(r"<span>(?:truth|model)</span><div>(.*?)</div>", text, re.DOTALL)
    )
    assert sorted(truth) == [
        ("&gt;", "frames 30 to 32"),
        ("label", "frames 43 to 47"),
        ("walk", "frames 0 to 19"),
    ]
    assert predicted == [("walk", "frames 0 to 19")]
    assert f"{NAME} taken for none, in 3 frames" in page.text and "img" not in page.tags
    assert "finds 1 of 2 events" in page.text
