"""From rows to segments' files, and back through `manifest build`. No model is loaded."""

import csv
import json
import tracemalloc
from dataclasses import replace
from fractions import Fraction
from xml.etree import ElementTree

import numpy as np
import PIL.Image
import pytest

from pipemode.errors import ConfigError
from pipemode.inference.events.files import EventFiles
from pipemode.inference.events.recording import recordings_in
from pipemode.inference.targets import HeldRow, TargetColumns
from tests.support.data import succeeds
from tests.support.videos import write_numbered

NAMES = ("none", "walk", "=a <b> & é, c")
CLASS = TargetColumns("doing", "class", "softmax", NAMES, background="none", class_count=3)
FLAGS = replace(CLASS, kind="flags", activation="sigmoid", shape=(3,))
RATE = Fraction(30000, 1001)
LABELS = {"a.mp4": "1110002001122", "day 2/c.mp4": "0000000", "day 2/b.mp4": "0222210"}


def rows(name, chances, target=CLASS, rate=RATE):
    for frame, row in enumerate(chances):
        time = {"time": round(float(frame / rate), 6)} if rate else {}
        cells = target.cells(np.array(row, np.float32))
        yield {"sequence": name, "frame": frame, **time, "source": name} | cells


def sure(labels):
    return np.eye(3)[list(map(int, labels))]


def write(folder, found, segments="s.csv", summary=None, targets=(CLASS,)):
    names = (name and str(folder / name) for name in (segments, summary))
    files = EventFiles(str(folder / "videos"), *names)
    files.check()
    for _ in files.watch(found, targets, windowed=True):
        pass
    return files.write()


def spans(found, target=CLASS):
    recordings = recordings_in(found, [target])
    return [(row["start"], row["end"]) for each in recordings for row in each.rows()]


def table(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def built(folder, *labels, options=()):
    """Each sequence's labels, frame by frame."""
    given = "--labels", *labels, "--background", "none", *options
    succeeds("manifest", "build", folder / "videos", *given, "--out", folder / "m.manifest")
    found = {}
    for line in map(json.loads, (folder / "m.manifest").read_text().splitlines()):
        runs = line["label"]["runs"] if "video-ref" in line else [(1, line["label"])]
        found.setdefault(line["clip"], []).extend(v for count, v in runs for _ in range(count))
    return found


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "videos" / "day 2").mkdir(parents=True)
    for name, labels in LABELS.items():
        write_numbered(tmp_path / "videos" / name, len(labels), rate=RATE)
    return tmp_path


@pytest.mark.parametrize("kind", ["csv", "vtt", "eaf"])
@pytest.mark.parametrize("multiple", [False, True])
def test_segments_come_back_through_manifest_build_unchanged(folder, kind, multiple):
    target = FLAGS if multiple else CLASS
    chances = {name: sure(labels) for name, labels in LABELS.items()}
    expected = {name: [NAMES[int(at)] for at in labels] for name, labels in LABELS.items()}
    if multiple:
        expected = {name: [[each] for each in labels] for name, labels in expected.items()}
        chances["a.mp4"][1, 2], expected["a.mp4"][1] = 1, [NAMES[2], "walk"]
    found = [row for name in LABELS for row in rows(name, chances[name], target)]
    write(folder, found, f"s.{kind}", targets=[target])
    files = sorted(folder.rglob(f"*.{kind}"))
    assert len(files) == (1 if kind == "csv" else 3)
    assert built(folder, *files, options=["--overlap", "all"] * multiple) == expected


def test_a_video_is_not_confused_with_its_namesake_in_a_folder(folder):
    (folder / "videos/day 2/b.mp4").rename(folder / "videos/day 2/a.mp4")
    write(folder, [*rows("a.mp4", sure("10")), *rows("day 2/a.mp4", sure("01"))])
    found = built(folder, folder / "s.csv", options=["--drop-unlabelled"])
    assert [labels[:2] for labels in found.values()] == [["walk", "none"], ["none", "walk"]]


def test_frames_without_times_come_back_whatever_their_numbers(tmp_path):
    (tmp_path / "videos" / "a").mkdir(parents=True)
    for number in range(1, 7):
        PIL.Image.new("L", (4, 4), number).save(tmp_path / "videos" / "a" / f"{number}.png")
    write(tmp_path, rows("a", sure("011020"), rate=None))
    assert [(r["start"], r["end"]) for r in table(tmp_path / "s.csv")] == [("1", "3"), ("4", "5")]
    assert built(tmp_path, tmp_path / "s.csv") == {"a": [NAMES[int(at)] for at in "011020"]}
    with pytest.raises(ConfigError, match=r"\.vtt needs times.*\.csv"):
        write(tmp_path, rows("a", sure("011020"), rate=None), "s.vtt")


def test_whole_seconds_that_a_spreadsheet_saved_are_not_taken_for_frames(tmp_path):
    (tmp_path / "videos").mkdir()
    write_numbered(tmp_path / "videos" / "a.mp4", 6, rate=2)
    (tmp_path / "s.csv").write_text("sequence;start;end;label;confidence\na.mp4;1;2;walk;0,9\n")
    assert built(tmp_path, tmp_path / "s.csv") == {"a.mp4": [NAMES[int(at)] for at in "001100"]}


def test_a_corrected_table_may_have_a_title_notes_and_other_rows(folder):
    text = "Checked\nLabel,Sequence,Start,End,Confidence,Notes\n,a.mp4,0,0.1,0.9,wrong\n"
    (folder / "s.csv").write_text(text + "walk,a.mp4,0.1,0.2,,added\n")
    found = built(folder, folder / "s.csv", options=["--drop-unlabelled"])
    assert found == {"a.mp4": [NAMES[int(at)] for at in "0001110000000"]}


def test_a_document_finds_its_video_and_its_corrections_are_never_replaced(folder):
    for _ in range(2):
        write(folder, rows("day 2/b.mp4", sure("0222210")), "out/b.eaf")
    document = ElementTree.parse(path := folder / "out" / "b.eaf")
    media = document.find("HEADER/MEDIA_DESCRIPTOR")
    assert media.get("RELATIVE_MEDIA_URL") == "../videos/day 2/b.mp4"
    document.find(".//ANNOTATION_VALUE").text = "walk"
    document.write(path)
    with pytest.raises(ConfigError, match=r"b\.eaf' may hold corrections"):
        write(folder, [], "out/b.eaf")
    with pytest.raises(ConfigError, match=r"b\.eaf' may hold corrections"):
        write(folder, [], "out.eaf")
    found = built(folder, path, options=["--drop-unlabelled"])
    assert found == {"day 2/b.mp4": ["none", *["walk"] * 5, "none"]}


def test_no_name_leads_out_of_the_folder_or_onto_another(tmp_path):
    names = ["../up", "/root", "a.mp4", "a.avi", "a//b"]
    write(tmp_path, [row for name in names for row in rows(name, sure("11"))], "s.vtt")
    assert len(list((tmp_path / "s").rglob("*.vtt"))) == len(names)


def test_totals_and_doubts_are_printed_and_written(tmp_path):
    doubtful = [*sure("1" * 100), *[[0.25, 0.5, 0.25]] * 50, *sure("0" * 50 + "1" * 25)]
    found = [*rows("a", sure("0011"), rate=25), *rows("b", doubtful, rate=25)]
    lines = [" ".join(line.split()) for line in write(tmp_path, found, None, "t.csv")]
    assert lines[:3] == [
        "3 events in 2 recordings:",
        "walk 3 events 7.08 s",
        f"no event of {NAMES[2]}",
    ]
    assert lines[4:6] == ["89% sure b", "100% sure a"]
    assert lines[7] == "50% sure b, 4.0 to 5.0 s"
    row = table(tmp_path / "t.csv")[1]
    keys = "length", "events[walk]", "total[walk]", "least_sure_start", "least_sure_end"
    assert [float(row[key]) for key in keys] == [9, 2, 7, 4, 5]


def test_frames_that_the_model_did_not_see_lengthen_an_answer_and_do_not_strengthen_it():
    chances = np.repeat([[1, 0, 0], [0.2, 0.8, 0], [1, 0, 0], [0, 1, 0]], 5, axis=0)
    found = list(rows("a", chances, rate=10))
    assert spans(found) == [(0.5, 1), (1.5, 2)]
    assert spans(HeldRow(row) if row["frame"] % 5 else row for row in found) == [(1.5, 2)]


def test_a_segment_ends_at_a_bad_frame_or_a_hole_and_runs_on_into_the_next_chapter():
    found = list(rows("a", sure("111111"), rate=10))
    bad = found[2] | dict.fromkeys(CLASS.columns)
    assert spans([*found[:2], bad, *found[3:]]) == [(0, 0.2), (0.3, 0.6)]
    later = [row | {"time": row["time"] + 60} for row in found[3:]]
    assert spans([*found[:3], *later]) == [(0, 0.3), (60.3, 60.6)]
    assert spans([*found, *(row | {"source": "next"} for row in found)]) == [(0, 1.2)]


def test_each_of_several_targets_has_its_own_segments(folder):
    other = replace(CLASS, name="also")
    pairs = zip(rows("a.mp4", sure("0110")), rows("a.mp4", sure("1000"), other), strict=True)
    write(folder, (one | two for one, two in pairs), targets=[CLASS, other])
    assert [row["target"] for row in table(folder / "s.csv")] == ["also", "doing"]
    found = built(folder, folder / "s.csv", options=["--label", "label=also", "--drop-unlabelled"])
    assert found["a.mp4"][:3] == ["walk", "none", "none"]


def test_a_model_of_numbers_has_no_segments(tmp_path):
    with pytest.raises(ConfigError, match="no segments"):
        write(tmp_path, [], targets=[TargetColumns("angle", "numbers")])


def test_memory_does_not_grow_with_a_recording(tmp_path):
    [row] = rows("a", sure("1"))

    def peak(frames):
        tracemalloc.start()
        write(tmp_path, (row | {"frame": at, "time": at / 25} for at in range(frames)))
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    assert peak(12_000) < 1.2 * peak(5_000)
