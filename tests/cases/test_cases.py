"""Small recordings with tables as people bring them. Each gives the same with and without frames."""

# ruff: noqa: E501

import shutil
from pathlib import Path

import pytest

from tests.support.data import fails, rows_of, succeeds
from tests.support.labelled import by_both_routes, in_runs

CASES = Path(__file__).parent
REST = [(5, "rest"), (7, "groom"), (8, "rest")]
TENS = [(10, 1), (10, 2), (10, 3)]
ELAN = ["--label", "action", "--key", "Begin Time - msec,End Time - msec", "--match", "time-ranges"]
AVA = ["--label", "column 7", "--drop-unlabelled", "--unit", "s"]
EPISODES = [[(1, [k, 0.5]) for k in frames] for frames in (range(12), range(12, 20))]
ONE_HOT = [(5, [1, 0, 0]), (5, [0, 1, 0]), (5, [0, 1, 1])]


@pytest.fixture
def enter(tmp_path, monkeypatch):
    return lambda case: monkeypatch.chdir(shutil.copytree(CASES / case, tmp_path / case))


# fmt: off
@pytest.mark.parametrize(("case", "table", "options", "sequences"), [
    ("ava-seconds", "one.csv", AVA, [[(1, 12)], [(1, 12)], [(1, 11)]]),
    ("ava-seconds", "actions.csv", [*AVA, "--overlap", "all"], [[(1, [12, 17])], [(1, [12])], [(1, [11])]]),
    ("ava-seconds", "one.csv", ["--label", "column 7", "--unit", "s", "--background", "0"], [[(10, 0), (1, 12), (9, 0), (1, 12), (9, 0), (1, 11), (9, 0)]]),
    ("avi-b-frames", "events.csv", "", [TENS]),
    ("avi-b-frames", "events.csv", "--max-gap 0.15", [TENS]),
    ("elan-msec", "cage1.txt", ELAN, [REST]),
    ("elan-msec", "cage1.txt", "", [REST]),
    ("elan-msec", "clock/cage1.txt", "", [REST]),
    ("episodes-in-one-video", "data/chunk-000/file-000.parquet", "--label action --key index", EPISODES),
    ("episodes-in-one-video", "data/chunk-000/file-000.parquet", "--label action", EPISODES),
    ("episodes-in-one-video", "data/chunk-000/file-000.parquet", "--label action --time timestamp", EPISODES),
    ("events-background", "events.csv", "--label Behavior --background none", [[(3, "none"), (5, "groom"), (4, "none"), (4, "dig"), (4, "none")]]),
    ("events-background", "events.csv", "--label Behavior --keep-missing", [[(3, "NaN"), (5, "groom"), (4, "NaN"), (4, "dig"), (4, "NaN")]]),
    ("events-background", "events.csv", "--label Behavior --drop-unlabelled", [[(5, "groom")], [(4, "dig")]]),
    ("events-overlapping", "events.csv", "--label Behavior --overlap all", [[(5, ["walk"]), (1, ["jump", "walk"]), (2, ["walk"]), (4, ["sniff", "walk"]), (8, ["sniff"])]]),
    ("events-start-stop-rows", "events.csv", "--label Behavior", [REST]),
    ("gopro-chapters", "events.csv", "", [[(15, 1), (15, 2), (10, 3)], [(20, 4)]]),
    ("onehot-unlabelled", "cage1_labels.csv", "--missing -1", [[*ONE_HOT, (5, ["NaN"] * 3)]]),
    ("onehot-unlabelled", "cage1_labels.csv", "--missing -1 --drop-unlabelled", [ONE_HOT]),
    ("onehot-unlabelled", "cage1_labels.csv", "--missing -1 --overlap all", [[(5, ["background"]), (5, ["groom"]), (5, ["groom", "dig"]), (5, "NaN")]]),
    ("phone-10-bit", "labels.csv", "", [[(6, 1)], [(6, 2)]]),
    ("predict-times", "labels.csv", "", [[(1, k) for k in range(10)]]),
    ("ranges-on-whole-videos", "events.csv", "--label Behavior", [REST, [(10, "dig"), (10, "rest")]]),
    ("raw-mjpeg-no-clock", "events.csv", "--fps 10", [TENS]),
    ("times-rounded-to-ms", "events.csv", "", [[(2, 1), (3, 2), (3, 3), (3, 4), (9, 5)], [(2, 1), (2, 2), (3, 3), (4, 4), (9, 5)]]),
    ("two-frame-rates", "labels.csv", "--fps 10", [[(20, 2)], [(20, 1)]]),
    ("video-starts-after-audio", "events.csv", "", [[(5, 1), (10, 2), (15, 3)]]),
])
def test_each_frame_gets_its_label(enter, case, table, options, sequences):
    enter(case)
    options = options.split() if isinstance(options, str) else options
    found = by_both_routes("videos", "--labels", table, *options)
    assert [in_runs(sample.label for sample in sequence) for sequence in found] == sequences


@pytest.mark.parametrize("route", [[], ["--frames", "frames"]], ids=["tracks", "frames"])
@pytest.mark.parametrize(("case", "options", "wanted"), [
    ("ava-seconds", ["one.csv", "--label", "column 7", "--drop-unlabelled"], ["--unit s"]),
    ("events-background", ["events.csv", "--label", "Behavior"], ["--background", "--keep-missing"]),
    ("events-overlapping", ["events.csv", "--label", "Behavior"], ["--overlap all"]),
    ("raw-mjpeg-no-clock", ["events.csv"], ["--fps"]),
])
def test_a_table_in_doubt_stops_before_anything_is_written(enter, case, options, wanted, route):
    enter(case)
    before = set(Path().rglob("*"))
    error = fails("manifest", "build", "videos", "--out", "m", *route, "--labels", *options)
    assert all(remedy in error for remedy in wanted)
    assert set(Path().rglob("*")) == before
# fmt: on


@pytest.mark.parametrize("options", [[], ["--overlap", "all"]])
def test_a_cell_lists_classes(enter, options):
    enter("class-lists-in-a-cell")
    table = "--labels", "frames.csv", "--label", "labels"
    succeeds("manifest", "build", "frames", *table, *options, "--out", "m")
    assert [row["label"] for row in rows_of(Path("m"))] == [[], [3], [3, 12], [3, 12, 7], [12]]


def test_frames_named_for_their_times_take_a_logs_nearest_rows(enter):
    enter("sensor-log-timestamps")
    table = "--labels", "log.csv", "--label", "speed", "--time", "timestamp"
    succeeds("manifest", "build", "frames", *table, "--out", "m")
    assert [row["label"] for row in rows_of(Path("m"))] == list(range(10, 50, 5))


def test_differing_rates_are_named(enter):
    enter("two-frame-rates")
    table = "--labels", "labels.csv", "--frames", "frames"
    assert "20 (fast.mp4), 10 (slow.mp4)" in succeeds(
        "manifest", "build", "videos", *table, "--out", "m"
    )


def test_a_point_event_outlives_the_frame_that_a_lower_rate_drops(enter):
    enter("events-overlapping")
    options = "--labels", "events.csv", "--label", "Behavior", "--overlap", "all", "--fps", 5
    said = succeeds("manifest", "build", "videos", *options, "--out", "m")
    assert rows_of("m")[0]["label"]["runs"][:2] == [[4, ["walk"]], [1, ["jump", "walk"]]]
    assert "jump" in said.partition("label:")[2]
