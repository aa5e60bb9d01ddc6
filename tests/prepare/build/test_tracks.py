"""`manifest build` lays tables along videos: frame k gets label k, as a track and as a PNG file."""

# ruff: noqa: E501

import random
from fractions import Fraction
from pathlib import Path

import pytest

import pipemode as pm
from tests.support.data import fails, frame, put, rows_of, succeeds
from tests.support.labelled import by_both_routes, in_runs
from tests.support.videos import KINDS, number_in, write_numbered

NTSC = Fraction(30000, 1001)
THREE = [(5, "a"), (7, "b"), (8, "a")]
ONE, TWO = ["cage1.mp4"], ["cage1.mp4", "cage2.mp4"]
CHAPTERS = ["GX010042.MP4", "GX010043.MP4", "GX020042.MP4"]
RANGES = "video,start,end,y\n"


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def film(names, frames=20, rate=10, **settings):
    for at, name in enumerate(names):
        Path("videos", name).parent.mkdir(parents=True, exist_ok=True)
        write_numbered(Path("videos", name), frames, rate=rate, first=at * frames, **settings)


def given(tables, options):
    tables = tables if isinstance(tables, dict) else {"t.csv": tables}
    return "--labels", *(put(Path(name), text) for name, text in tables.items()), *options.split()


def cases(table):
    names = "videos", "tables", "options", "wanted"
    return pytest.mark.parametrize(names, table.values(), ids=list(table))


@pytest.mark.parametrize("name", KINDS)
def test_frame_k_gets_label_k_by_every_route(name):
    draw = random.Random(name)
    rate = draw.choice([Fraction(24000, 1001), Fraction(25), NTSC, Fraction(60000, 1001)])
    film([name], 14, rate, **KINDS[name])
    # Some containers start the picture a little way into the player's clock.
    start = pm.Video(None).reader(Path("videos", name)).clock.times[0]
    times = [f"{start + k / rate:.3f}" for k in range(15)]
    tables = {
        "start,end,y\n": ([f"{times[k]},{times[k + 1]},{k}\n" for k in range(14)], ""),
        "start_frame,end_frame,y\n": ([f"{k},{k},{k}\n" for k in range(14)], ""),
        "frame,y\n": ([f"{k},{k}\n" for k in range(14)], ""),
        "t,y\n": ([f"{times[k]},{k}\n" for k in range(14)], "--time t"),
        "time,y\n": ([f"{times[k]},{k}\n" for k in range(14)], "--unit s"),
    }
    for header in ["start,end,y\n", draw.choice(list(tables)[1:])]:
        rows, options = tables[header]
        draw.shuffle(rows)
        [sequence] = by_both_routes("videos", *given(header + "".join(rows), options))
        assert [(number_in(s.pixels), s.label) for s in sequence] == [(k, k) for k in range(14)]


@pytest.mark.parametrize("fps", ["4", "10", "25"])
def test_labels_stay_with_their_frames_at_another_rate_and_past_a_dropped_frame(fps):
    ticks = [0, 1, 2, 3, 5, 6, 7, 10, 11, 12]
    film(ONE, 10, times=ticks)
    rows = (f"cage1,{t / 10},{t / 10 + 0.05},{k}\n" for k, t in enumerate(ticks))
    [sequence] = by_both_routes("videos", *given(RANGES + "".join(rows), f"--fps {fps}"))
    assert len(sequence) == pytest.approx(1.3 * int(fps), abs=1)
    assert [number_in(s.pixels) for s in sequence] == [s.label for s in sequence]


# fmt: off
@cases({
    "onset and duration": (ONE, "onset\tduration\ttrial_type\n0\t0.5\ta\n0.5\t0.7\tb\n1.2\t0.8\ta\n", "", [THREE]),
    "a duration in milliseconds": (ONE, "start_ms,duration,y\n0,500,a\n500,700,b\n1200,800,a\n", "", [THREE]),
    "ranges under other names": (ONE, "video,in,out,label\ncage1,0.5,1.2,b\n", "--background a --key video,in,out", [THREE]),
    "a duration in frames": (ONE, "start_frame,duration,y\n5,7,b\n", "--background a", [THREE]),
    "a unit that is told": (ONE, "start,end,y\n0,500,a\n500,1200,b\n1200,2000,a\n", "--unit ms", [THREE]),
    "a unit that the table says": (ONE, "start_s,end_s,y\n0.5,1.2,b\n", "--unit ms --background a", [THREE]),
    "frames that are told": (ONE, "start_time,end_time,y\n5,11,b\n", "--unit frames --background a", [THREE]),
    "whole seconds": (ONE, "start,end,y\n1,2,b\n", "--unit s --background a", [[(10, "a"), (10, "b")]]),
    "timecodes": (ONE, "start,end,y\n00:00:00:05,00:00:01:02,b\n", "--background a", [THREE]),
    "STARTs and STOPs": (ONE, "time,what,status\n0.5,b,start\n0.8,c,Point\n1.2,B,stop\n", "--background a --overlap later", [[(5, "a"), (3, "b"), (1, "c"), (3, "b"), (8, "a")]]),
    "point events": (ONE, "time,y\n0.55,b\n1.199,b\n", "--background a", [[(5, "a"), (1, "b"), (6, "a"), (1, "b"), (7, "a")]]),
    "an event with no stop": (ONE, "start,end,y\n0.55,,b\n", "--background a", [[(5, "a"), (1, "b"), (14, "a")]]),
    "an unknown stretch": (ONE, "start,end,y\n0.5,1.2,?\n", "--background a --missing ?", [[(5, "a"), (7, "NaN"), (8, "a")]]),
    "a blank range": (ONE, "start,end,y\n0,0.5,b\n0.5,1.2,\n", "--background a --keep-missing", [[(5, "b"), (7, "NaN"), (8, "a")]]),
    "blank rows for the background": (ONE, "frame,y\n" + "".join(f"{k},{'b' * (5 <= k < 12)}\n" for k in range(20)), "--background a", [THREE]),
    "rows for the events' frames alone": (ONE, "frame,y\n" + "".join(f"{k},b\n" for k in range(5, 12)), "--background a", [THREE]),
    "frames from 1": (ONE, "frame,y\n" + "".join(f"{k + 1},{k // 10}\n" for k in range(20)), "--offset 1", [[(10, 0), (10, 1)]]),
    "an unnamed column of frames": (TWO, "video,Nr,y\n" + "".join(f"cage{v},{k},{v * (k > 4)}\n" for v in (1, 2) for k in range(20)), "", [[(5, 0), (15, 1)], [(5, 0), (15, 2)]]),
    "files from another machine": (ONE, "file,y,frame\n" + "".join(f"D:/x/cage{v}.mp4,{v * (k > 4)},{k}\n" for v in (5, 4, 3, 2, 1) for k in range(20)), "", [[(5, 0), (15, 1)]]),
    "STARTs and STOPs of several files": (TWO, "filename,time,y,status\ncage1,0.5,b,START\ncage2,0,b,START\ncage1,1.2,b,STOP\ncage2,2,b,STOP\n", "--background a", [THREE, [(20, "b")]]),
    "a folder beside the video": (["d/1.mp4", "d/2.mp4"], "folder,video,start,end,label\nd,1,0.5,1.2,b\nd,2,0,0.5,a\n", "--background a", [THREE, [(20, "a")]]),
    "by position": (ONE, "7\n" * 8 + "9\n" * 12, "", [[(8, 7), (12, 9)]]),
    "several in a cell": (ONE, "start,end,y\n0,1.0,b; a\n0.5,1.5,a|c\n", "--overlap all --background none", [[(5, ["b", "a"]), (5, ["a", "b", "c"]), (5, ["a", "c"]), (5, ["none"])]]),
    "a slower log": (ONE, "t,y\n0,1\n0.5,2\n1.0,3\n1.5,4\n", "--time t", [[(3, 1), (5, 2), (5, 3), (7, 4)]]),
    "a log in milliseconds": (ONE, "t_ms,y\n" + "".join(f"{t},{t // 1000}\n" for t in range(3, 5000, 20)), "--time t_ms", [[(10, 0), (10, 1)]]),
    "a log with a hole": (ONE, "t,y\n" + "".join(f"{t / 50},1\n" for t in range(100) if not 22 < t < 58), "--time t --keep-missing", [[(5, 1), (7, "NaN"), (8, 1)]]),
    "a log for each video": (TWO, "video,t,y\n" + "".join(f"cage{v},{t / 30},{v}\n" for v in (2, 1) for t in range(60)), "--time t", [[(20, 1)], [(20, 2)]]),
    "one event in each video": (TWO, RANGES + "cage1,0.5,1.2,b\ncage2,0,2.0,b\n", "--background a", [THREE, [(20, "b")]]),
    "a little past the end": (ONE, RANGES + "cage1,0,1.0,a\ncage1,1.0,2.15,b\n", "", [[(10, "a"), (10, "b")]]),
    "a table named after each video": (TWO, {"cage1_x.csv": "start,end,y\n0.5,1.2,b\n", "cage2_x.csv": "start,end,y\n0,0.95,b\n"}, "--background a", [THREE, [(10, "b"), (10, "a")]]),
    "a video that is not labelled yet": (TWO, {"cage1.csv": "start,end,y\n0.5,1.2,b\n"}, "--background a --drop-unlabelled", [THREE]),
    "a video that is all unknown": (TWO, RANGES + "cage1,0.5,1.2,b\n", "--background a --keep-missing", [THREE, [(20, "NaN")]]),
    "another day's video of the same name": (["day1/c.mp4"], RANGES + "/x/day2/c.mp4,0,0.5,b\n/x/day1/c.mp4,0.5,1.2,b\n", "--background a", [THREE]),
    "two cameras": (["t1/left.mp4", "t1/right.mp4"], "clip,start,end,y\nt1,0.5,1.2,b\n", "--background a", [THREE, THREE]),
    "chapters": (CHAPTERS, RANGES + "GX010042,1.5,3.0,b\nGX010043,0.5,1.2,b\n", "--background a", [[(15, "a"), (15, "b"), (10, "a")], THREE]),
    "chapters with their own rows": (CHAPTERS[::2], RANGES + "GX010042,0.5,1.2,b\nGX020042,0.5,1.2,b\n", "--background a", [[*THREE[:2], (13, "a"), *THREE[1:]]]),
    "chapters by position": (["GOPR0007.MP4", "GP010007.MP4"], "7\n" * 25 + "9\n" * 15, "", [[(25, 7), (15, 9)]]),
    "a stretch left out across chapters": (CHAPTERS[::2], "start,end,y\n0,1.5,a\n2.0,4.0,b\n", "--drop-unlabelled", [[(15, "a")], [(20, "b")]]),
    "numbered classes": (ONE, "start,end,y\n0.5,1.2,b\n", "--background z --classes", [[(5, 1), (7, 0), (8, 1)]]),
    "clips cut from longer videos": (TWO, "video,time_start,time_end,label\ncage1,417,419,a\ncage2,5,7,b\n", "", [[(20, "a")], [(20, "b")]]),
})
def test_rows_fall_on_their_frames(videos, tables, options, wanted):
    film(videos)
    found = by_both_routes("videos", *given(tables, options))
    assert [in_runs(shown.label for shown in sequence) for sequence in found] == wanted


@cases({
    "a thousand times too long": (ONE, "start_time,end_time,y\n0,500,a\n500,2000,b\n", "", "--unit ms"),
    "one such range in each video": (TWO, RANGES + "cage1,0,2000.5,a\ncage2,0,2000,b\n", "", "line 2: the rows run from 0.000 to 2,000.500 s"),
    "an event after the end": (ONE, RANGES + "cage1,0,0.5,b\ncage1,2.5,3,b\n", "--background a", "line 3"),
    "a thousand times too short": (ONE, "start,end,y\n0.5,1.2,b\n1.5,2,b\n", "--unit ms --background a", "to 0.002 s"),
    "more frames than there are": (ONE, "frame,y\n" + "".join(f"{k},1\n" for k in range(26)), "", "reaches frame 25"),
    "frame ranges that are too long": (ONE, "start_frame,end_frame,y\n0,499,a\n", "--match frame-ranges", "reaches frame 499"),
    "frames from 1": (ONE, "frame,y\n" + "".join(f"{k + 1},1\n" for k in range(20)), "--background 0", "--offset 1"),
    "rows before the start": (ONE, "start,end,y\n-50,-10.5,b\n0,1,b\n", "--background a", "from -50.000"),
    "times for classes": (TWO, "cage1,0.5,1,b\ncage2,0.5,1,b\n", "--overlap all", "--label"),
    "a list that could be a number": (ONE, 'frame,y\n0,"3,12"\n', "--background 0", "--overlap all"),
    "frames or seconds": (ONE, "start,end,y\n1,2,b\n", "--background a", "--unit"),
    "a log in milliseconds": (ONE, "t,y\n" + "".join(f"{t},1\n" for t in range(0, 2000, 20)), "--time t", "--unit ms"),
    "a log on another clock": (ONE, "t,y\n" + "".join(f"{t / 50 + 9},1\n" for t in range(100)), "--time t --keep-missing", "ends at 2.000 s"),
    "a log without --time": (ONE, "t,y\n" + "".join(f"{t / 50},1\n" for t in range(100)), "", "--time"),
    "ranges under other names": (TWO, "video,in,out,label\ncage1,0.5,1.2,b\ncage2,0,0.5,b\n", "--background a", "--key SEQUENCE,START,STOP"),
    "a video with no row": (TWO, RANGES + "cage1,0.5,1.2,b\n", "--background a", "--drop-unlabelled"),
    "a misspelt video": (TWO, RANGES + "cage1,0.5,1.2,b\ncgae2,0.5,1.2,b\n", "--background a", "'cgae2' on line 3"),
    "ranges of no video": (TWO, "start,end,y\n0.5,1.2,b\n", "--background a", "--key SEQUENCE,START,STOP"),
    "two videos that it could be": (["c.mp4"], RANGES + "day1/c.mp4,0,0.5,b\nday2/c.mp4,0.5,1.2,b\n", "--background a", "could be 'day1/c.mp4' or 'day2/c.mp4'"),
    "a START with no STOP": (ONE, "time,y,status\n0,a,START\n0.5,a,STOP\n0.5,b,START\n", "--background a", "line 4: 'b' starts and never stops"),
    "STARTs alone": (ONE, "time,y,status\n0,a,START\n0.5,b,START\n", "--background a", "starts and never stops"),
    "milliseconds for frames in a timecode": (ONE, "start,end,y\n00:00:00:500,00:00:01:200,b\n", "--background a", "put a point"),
})
def test_a_table_that_does_not_fit_is_an_error(videos, tables, options, wanted):
    film(videos)
    for route in ([], ["--frames", "frames"]):
        assert wanted in fails("manifest", "build", "videos", *given(tables, options), *route, "--out", "m")
    assert sorted(path.name for path in Path().iterdir()) == ["t.csv", "videos"]
# fmt: on


def test_a_wrong_column_is_reported_before_any_video_is_opened():
    put(Path("videos/a.mp4"), b"no video")
    table = given(RANGES + "a,0,0.5,b\n", "--label z")
    assert "no column 'z'" in fails("manifest", "build", "videos", *table, "--out", "m")


@pytest.mark.parametrize(
    "table",
    ["video,y\n8.mp4,b\n7.mp4,a\n", "id,y\n7,a\n8,b\n9,c\n", "Nr,y\n8,b\n7,a\n", "y\na\nb\n"],
)
def test_a_label_for_each_video_stays_plain_and_opens_none(table):
    for name in ("7.mp4", "8.mp4"):
        put(Path("videos", name), b"no video")
    succeeds("manifest", "build", "videos", *given(table, ""), "--out", "m")
    assert [row["label"] for row in rows_of(Path("m"))] == ["a", "b"]


def test_a_drop_frame_timecode_skips_two_numbers_each_minute():
    for k in range(1796, 1804):
        put(Path(f"f/{k}.png"), frame())
    table = "start,end,y\n00:00:59;26,00:01:00;02,a\n00:01:00;02,00:01:00;06,b\n"
    succeeds(
        "manifest", "build", "f", *given(table, "--fps 30000/1001 --offset 1796"), "--out", "m"
    )
    assert in_runs(row["label"] for row in rows_of(Path("m"))) == [(4, "a"), (4, "b")]


def test_each_class_is_counted():
    film(TWO)
    table = given(
        RANGES + "cage1,0.5,1.2,dig\ncage2,0,0.2,dig\ncage2,1,1.1,dig\n", "--background none"
    )
    said = " ".join(succeeds("manifest", "build", "videos", *table, "--out", "m").split())
    assert "none 30 frames in 4 events dig 10 frames in 3 events" in said
    said = succeeds("manifest", "build", "videos", *table, "--fps", "20", "--out", "m")
    assert "dig 20 frames in 3 events" in " ".join(said.split())


def test_cameras_that_share_their_rows_name_their_recording():
    film(["t1/left.mp4", "t1/right.mp4", "t2/left.mp4"])
    table = given("clip,start,end,y\nt1,0,2.0,a\nt2,0,1.5,a\nt2,1.5,2,b\n", "")
    succeeds("manifest", "build", "videos", *table, "--out", "m")
    assert [row.get("recording") for row in rows_of(Path("m"))] == ["t1", "t1", None]


def test_a_long_track_is_read_from_its_own_file_with_its_classes_by_name():
    film(ONE)
    names = [letter * 1000 for letter in "ab"]
    table = "frame,y\n" + "".join(f"{k},{names[k % 2]}\n" for k in range(20))
    succeeds("manifest", "build", "videos", *given(table, "--classes"), "--out", "m")
    assert "class-ref" in rows_of(Path("m"))[0]
    samples = pm.Manifest("m", {"video-ref": pm.Video(None), "label": pm.Class(names[::-1])})
    assert [int(sample["label"]) for sample in samples] == [1, 0] * 10


def test_tracks_keep_the_numbers_of_an_earlier_manifest():
    film(ONE)
    first = given("start,end,y\n0.5,1.2,b\n", "--background z --classes")
    succeeds("manifest", "build", "videos", *first, "--out", "m")
    second = given("start,end,y\n0.5,1.2,a\n", "--background z --classes-from m")
    [sequence] = by_both_routes("videos", *second)
    assert in_runs(shown.label for shown in sequence) == [(5, 1), (7, 2), (8, 1)]


def test_videos_in_s3_get_their_tracks_there(s3, bucket):
    film(ONE)
    s3.upload_file("videos/cage1.mp4", bucket, "videos/cage1.mp4")
    table, out = given("start,end,y\n0.5,1.2,b\n", "--background a"), f"s3://{bucket}/m"
    succeeds("manifest", "build", f"s3://{bucket}/videos/", *table, "--out", out)
    samples = pm.Manifest(out, {"video-ref": pm.Video(None), "label": pm.Text()})
    assert in_runs(str(sample["label"]) for sample in samples) == THREE
