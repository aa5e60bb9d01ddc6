"""Exports through `manifest build`: each frame's label, as a track and as a PNG file."""

import shutil
from pathlib import Path

import pytest

from tests.support.data import fails, rows_of, succeeds
from tests.support.labelled import by_both_routes, in_runs

CASES = Path(__file__).parents[3] / "cases"
REST = [(5, "rest"), (7, "groom"), (8, "rest")]
DIG = [(10, "dig"), (10, "rest")]
UNKNOWN = (4, "NaN")
BOXES = [(1, [k, 4, k + 10, 14]) for k in range(16)]


@pytest.fixture
def enter(tmp_path, monkeypatch):
    return lambda case: monkeypatch.chdir(shutil.copytree(CASES / case, tmp_path / case))


def labelled(options):
    found = by_both_routes("videos", "--labels", *options.split())
    return [in_runs(sample.label for sample in sequence) for sequence in found]


@pytest.mark.parametrize(
    ("case", "options", "sequences"),
    [
        ("activitynet-json", "segments.json", [REST, DIG]),
        (
            "cvat-video-xml",
            "annotations.xml --label action --keep-missing",
            [[*REST[:2], (4, "rest"), UNKNOWN]],
        ),
        ("cvat-video-xml", "annotations.xml --label box --drop-unlabelled", [BOXES]),
        ("cvat-video-xml", "annotations.xml --label xtl,ytl,xbr,ybr --drop-unlabelled", [BOXES]),
        ("elan-eaf", "cage1.eaf", [REST]),
        ("events-start-stop-rows", "events-v7.csv --label Behavior", [REST]),
        ("excel-workbook", "events.xlsx", [REST]),
        ("label-studio-timeline", "export.json", [REST]),
        ("label-studio-timeline", "export-min.json", [REST]),
        ("subtitles", "cage1.srt", [REST]),
        ("subtitles", "cage1.vtt", [REST]),
    ],
)
def test_each_frame_gets_its_label(enter, case, options, sequences):
    enter(case)
    assert labelled(options) == sequences


def test_several_kinds_of_label_are_listed(enter):
    enter("cvat-video-xml")
    said = fails("manifest", "build", "videos", "--labels", "annotations.xml", "--out", "m")
    assert all(word in said for word in ("--label", "'box'", "'action'"))


def test_pose_tables_find_the_videos_in_their_names(enter):
    enter("activitynet-json")
    rows = "".join(f"{k},{k},2,0.9\n" for k in range(20))
    header = "scorer,s,s,s\nbodyparts,nose,nose,nose\ncoords,x,y,likelihood\n"
    Path("cage2DLC_r50_shuffle1.csv").write_text(header + rows.replace(",2,0.9", ",3,0.9"))
    Path("cage1.csv").write_text(header + rows)
    found = labelled("cage1.csv cage2DLC_r50_shuffle1.csv")
    assert found == [[(1, [k, y]) for k in range(20)] for y in (2, 3)]


def test_a_boris_observation_runs_on_through_its_videos(enter):
    enter("activitynet-json")
    Path("events.csv").write_text(
        "Observation id,Source,Behavior,Behavior type,Start (s),Stop (s)\n"
        "one,player #1:D:/cage2.mp4;D:/cage1.mp4,dig,STATE,1.500,3.000\n"
    )
    assert labelled("events.csv --background none") == [[(15, "none"), (15, "dig"), (10, "none")]]


def test_label_studio_at_another_rate_is_refused_until_it_is_told(enter):
    enter("label-studio-timeline")
    spans = ((1, 12, "rest"), (13, 29, "groom"), (30, 48, "rest"))
    regions = [{"ranges": [{"start": a, "end": b}], "timelinelabels": [c]} for a, b, c in spans]
    Path("at24.json").write_text(str([{"video": "cage1.mp4", "action": regions}]))
    assert "--step" in fails("manifest", "build", "videos", "--labels", "at24.json", "--out", "m")
    assert labelled("at24.json --step 24/10") == [[(5, "rest"), (8, "groom"), (7, "rest")]]


def test_pictures_that_count_from_one_are_not_shifted(enter):
    enter("onehot-unlabelled")
    succeeds("manifest", "build", "videos", "--frames", "frames", "--out", "first")
    pictures = sorted(Path("frames").rglob("*.png"))
    Path("cage1").mkdir()
    for number, picture in enumerate(pictures, 1):
        picture.rename(f"cage1/{number}.png")
    build = "manifest", "build", "cage1", "--labels", "cage1_labels.csv", "--keep-missing"
    assert "--offset 0" in fails(*build, "--out", "m")
    for remedy in (["--offset", "0"], ["--match", "position"]):
        succeeds(*build, *remedy, "--out", remedy[1])
        assert in_runs(row["label"] for row in rows_of(Path(remedy[1])))[0] == (5, [1, 0, 0])
