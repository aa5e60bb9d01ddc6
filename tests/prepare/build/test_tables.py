"""`manifest build --labels`: tables laid out as public data sets lay them out."""

# ruff: noqa: E501

import json
import sys
from pathlib import Path

import duckdb
import pytest

from tests.prepare.build.test_build import write_video
from tests.support.data import fails, frame, jsonl, put, rows_of, succeeds

THREE = ["0.png", "1.png", "2.png"]
TAKE = [f"take1/{n}.png" for n in range(1, 6)]
TWO_TAKES = [f"take{take}/{n}.png" for take in (1, 2) for n in range(3)]
SECONDS = [f"op1/op1_{n:06}.png" for n in (1, 2, 3)]
PHASES = "Frame\tPhase\n" + "".join(f"{n}\t{n // 25}\n" for n in range(75))
STAMPS = [f"2016_12_01_13_30_48_{ms}.jpg" for ms in (287, 388, 489)]
CAMERAS = [f"IMG/{camera}_{stamp}" for camera in ("center", "left", "right") for stamp in STAMPS]
DRIVING_LOG = "".join(
    ", ".join(
        [*(f"C:\\sim data\\{name}" for name in CAMERAS[n::3]), f"0.{n}5", "1", "0", "3E-05\n"]
    )
    for n in range(3)
)
KEYPOINTS = (
    "scorer,me,me,me,me\nbodyparts,nose,nose,tail,tail\ncoords,x,y,x,y\n"
    "frames/0.png,1.5,2,3,4\nframes/1.png,5,6,,\nframes/2.png,7,8,9,1\n"
)


@pytest.fixture
def build(tmp_path, monkeypatch):
    """Gives the labels, or with `expect=fails` the error. `tables` is a text, or several by name."""
    monkeypatch.chdir(tmp_path)

    def run(frames, tables, options=(), expect=succeeds):
        for name in frames:
            put(tmp_path / "frames" / name, frame())
        tables = tables if isinstance(tables, dict) else {"labels.txt": tables}
        for name, text in tables.items():
            if text is not None:
                put(tmp_path / name, text)
        options = options.split() if isinstance(options, str) else options
        run.said = expect(
            "manifest", "build", "frames", "--out", "m", "--labels", *tables, *options
        )
        if expect is fails:
            assert not (tmp_path / "m").exists()
            return run.said
        run.rows = rows_of(tmp_path / "m")
        return [row.get("class", row.get("label")) for row in run.rows]

    return run


def cases(table):
    return pytest.mark.parametrize(
        ("frames", "tables", "options", "wanted"), table.values(), ids=list(table)
    )


# fmt: off
@cases({
    "another machine": (THREE, "C:\\me\\frames\\0.png,5\nC:\\me\\frames\\1.png,6\nC:\\me\\frames\\2.png,7\n", "", [5, 6, 7]),
    "a renamed folder": (THREE, "path,y\n/x/IMG/0.png,5\n/x/IMG/1.png,6\n/x/IMG/2.png,7\n", "", [5, 6, 7]),
    "the longest ending": (["a/0.png", "b/0.png"], "path,y\n/x/b/0.png,2\n/x/c/0.png,3\n/x/a/0.png,1\n", "", [1, 2]),
    "another split too": (["val/0.png"], "path,y\n/x/train/0.png,1\n/x/val/0.png,2\n", "", [2]),
    "upload prefixes": (THREE, "id,image,choice\n1,/data/upload/1/aa20-0.png,open\n2,/data/upload/1/aa21-1.png,shut\n3,/data/upload/1/aa22-2.png,open\n", "--label choice --classes", ["open", "shut", "open"]),
    "a prefix before a longer name": (["1.png", "a_1.png"], "image,y\nf0-a_1.png,2\nf1-1.png,1\n", "", [1, 2]),
    "URLs": (["a b.png"], "image,y\nhttps://host/x/a%20b.png?token=1,4\n", "", [4]),
    "converted frames": (THREE, "file,y\n0.jpg,5\n1.jpg,6\n2.jpg,7\n", "", [5, 6, 7]),
    "files in any column": (THREE, "id,y,picture\n2,5,0.png\n0,6,1.png\n1,7,2.png\n", "", [5, 6, 7]),
    "Udacity": (CAMERAS[:3], DRIVING_LOG, ["--label", "column 4"], [0.05, 0.15, 0.25]),
    "Udacity's centre camera": (CAMERAS, DRIVING_LOG, "--drop-unlabelled", [[x, 1, 0, 3e-5] for x in (0.05, 0.15, 0.25)]),
    "numbers in any spelling": (THREE, "frame,y\n0.00,5\n1e0,6\n+002,7\n", "", [5, 6, 7]),
    "numbers in names": (["f_010.png", "f_011.png"], "frame;y\n10,0;5\n011;6\n", "", [5, 6]),
    "timestamps": (["1600000000.05.png", "1600000000.1.png"], "stamp,y\n1600000000.100,6\n1600000000.050,5\n", "", [5, 6]),
    "every 25th frame": (["0.png", "25.png", "50.png"], PHASES, "", [0, 1, 2]),
    "frames deeper in a sequence": (["a/img/1.png", "b/img/1.png"], "clip,frame,y\nb,1,6\na,1,5\n", "", [5, 6]),
    "a sequence and a number, unnamed": (TWO_TAKES, "".join(f"take{t},{n},{t}{n}\n" for t in (2, 1) for n in range(3)), "", [10, 11, 12, 20, 21, 22]),
    "a video's name for its folder": (TWO_TAKES, "video,y\ntake2.mp4,2\ntake1.mp4,1\n", "", [1, 1, 1, 2, 2, 2]),
    "sequences as prefixes": ([f"{c}_{n}.png" for c in "ab" for n in (1, 2)], "clip,frame,y\nb,1,7\nb,2,8\na,1,5\na,2,6\n", "", [5, 6, 7, 8]),
    "ids of a larger set": (["1.png", "2.png"], "id,y\n1,5\n2,6\n3,7\n4,8\n", "", [5, 6]),
    "Kinetics": (TWO_TAKES, "clip,time_start,time_end,label\ntake1,417,427,1\ntake2,5,15,2\n", "", [1, 1, 1, 2, 2, 2]),
    "a start and a stop for each file": (THREE[:2], "Bild,from,to,z\n0.png,0,1,5\n1.png,1,2,6\n", "", [[0, 1, 5], [1, 2, 6]]),
    "a row and a column": (THREE[:2], "file,row,col\n0.png,0,5\n1.png,1,6\n", "", [[0, 5], [1, 6]]),
    "loose quotes and a margin": (THREE, 'file,label\n0.png,"a" b\n1.png,   "c, ""d"""\n2.png,5" e' + "," * 99, "", ["a b", 'c, "d"', '5" e']),
    "bars in a label": (THREE[:2], "0.png,a|b\n1.png,a|c\n", "", ["a|b", "a|c"]),
    "a prefix on the files": (["3fa9-1.png", "4fb9-0.png"], "file,y\n0.png,5\n1.png,6\n", "", [6, 5]),
    "one-hot rows by position": (THREE, "1,0\n0,1\n0,1\n", "", [[1, 0], [0, 1], [0, 1]]),
    "an index that is chosen": (THREE, ",y,z\n0,1,5\n1,2,5\n2,0,5\n", ["--key", "column 1"], [[1, 5], [2, 5], [0, 5]]),
    "a path over three columns": (["a/0.png", "b/0.png"], "scorer,,,me,me\nbodyparts,,,nose,nose\ncoords,,,x,y\ndata,b,0.png,3,4\ndata,a,0.png,1,2\n", "", [[1, 2], [3, 4]]),
    "a folder's row for each frame": ([f"a/{n}.png" for n in range(10)], "clip,y\n" + "a,5\n" * 10, "", [5] * 10),
    "a mapping": (THREE, '{"0.png": 5, "1.png": 6, "2.png": 7}', "", [5, 6, 7]),
    "comma.ai speeds": (THREE, "12.5\n12.75\n13.0\n", "", [12.5, 12.75, 13.0]),
    "comma.ai angles": (THREE, "1e-2 2e-2\nnan nan\n3e-2 4e-2\n", "--keep-missing", [[0.01, 0.02], ["NaN", "NaN"], [0.03, 0.04]]),
    "doubled carriage returns": (THREE, "2\r\r\n0\r\r\n1\r\r\n", "", [2, 0, 1]),
    "UTF-16 that is named": (THREE, "2\n0\n1\n".encode("utf-16-le"), "--encoding utf-16-le", [2, 0, 1]),
    "classes by position": (THREE, "2\n0\n1\n", "", [2, 0, 1]),
    "words by position": (THREE, "cut milk\npour\ncut milk\n", "--classes", ["cut milk", "pour", "cut milk"]),
    "words that look like a header": (THREE, "walk\nrun\nrun\n", "--no-header", ["walk", "run", "run"]),
    "lists by position": (THREE, "[1, 2]\n[3, 4]\n[5, 6]\n", "", [[1, 2], [3, 4], [5, 6]]),
    "decimal commas by position": (THREE, "0,5\n1,25\n2,75\n", "--decimal-comma", [0.5, 1.25, 2.75]),
    "a header by position": (THREE, "time,speed\n0.0,5.5\n0.05,6\n0.1,7\n", "", [5.5, 6, 7]),
    "NumPy's header": (THREE, "# x y\n0.5 1\n1.5 2\n2.5 3\n", "--label y", [1, 2, 3]),
    "positions in each sequence": (TWO_TAKES, "clip,y\n" + "".join(f"take{t},{t}{n}\n" for t in (2, 1) for n in range(3)), "--match position", [10, 11, 12, 20, 21, 22]),
    "Cholec80": (SECONDS, PHASES, "--step 25", [0, 1, 2]),
    "an offset": (SECONDS, PHASES, "--step 25 --offset 24", [0, 1, 2]),
    "an absent frame": (["1.png", "2.png", "4.png"], "".join(f"{n}.5\n" for n in range(8)), "--step 2", [0.5, 2.5, 6.5]),
    "slower rows": (TAKE, "frame,y\n0,5\n1,6\n2,7\n", "--step 1/2", [5, 5, 6, 6, 7]),
    "rows from 0, frames from 1": (SECONDS, "frame,y\n0,5\n1,6\n2,7\n", "--offset 0", [5, 6, 7]),
    "the first frames only": (SECONDS, PHASES, "--match names", [0, 0, 0]),
    "segments": (TAKE, "video_id,start_frame,stop_frame,action\ntake1,1,3,7\ntake1,4,5,4\n", "", [7, 7, 7, 4, 4]),
    "segments that touch": (TAKE, "start,end,y\n1,4,7\n4,6,4\n", "", [7, 7, 7, 4, 4]),
    "segments with a gap": (TAKE, "start_frame,end_frame,y\n1,2,7\n5,5,4\n", "--drop-unlabelled", [7, 7, 4]),
    "EPIC-Kitchens": ([f"P01/P01_01/frame_{n:010}.jpg" for n in (1, 2, 3)], 'narration_id,participant_id,video_id,start_timestamp,stop_timestamp,start_frame,stop_frame,verb,all_nouns\nP01_01_0,P01,P01_01,00:00:00.01,00:00:00.05,1,3,open,"[\'door\']"\nP01_01_1,P01,P01_01,00:00:00.03,00:00:00.05,2,3,take,"[\'cup\']"\nP01_02_0,P01,P01_02,00:00:00.01,00:00:00.05,1,3,wash,[]\n', "--label verb --overlap later --classes", ["open", "take", "take"]),
    "the earlier range": (TAKE, "start_frame,end_frame,y\n2,5,4\n1,3,7\n", "--overlap earlier", [7, 7, 7, 4, 4]),
    "seconds": (TAKE, "recording,start,end,y\ntake1,0,0.3,7\ntake1,0.3,0.5,4\n", "--fps 10", [7, 7, 7, 4, 4]),
    "a clock": (TAKE, "start_time,end_time,y\n0:00,0:01,7\n0:01,00:00:02.5,4\n", "--fps 2", [7, 7, 4, 4, 4]),
    "milliseconds": (TAKE, "onset_ms,offset_ms,y\n0,100,7\n100,500,4\n", "--fps 10", [7, 4, 4, 4, 4]),
    "segments at another rate": (SECONDS, "start_frame,stop_frame,y\n0,30,7\n31,74,4\n", "--step 25", [7, 7, 4]),
    "JIGSAWS": (TAKE, "1 3 G1\n4 5 G2\n", ["--match", "frame-ranges", "--key", "column 1,column 2"], ["G1"] * 3 + ["G2"] * 2),
    "start and stop as labels": (TAKE, "clip,start,end\ntake1,2,3\n", "", [[2, 3]] * 5),
    "CelebA": (THREE, "3\ntip_x tip_y\n0.png 10  20\n1.png 11  21\n2.png 12  22\n", "--label tip_y,tip_x", [[20, 10], [21, 11], [22, 12]]),
    "Jester": (["101/1.png", "102/1.png"], "101;Swiping Left\n102;No gesture\n", "--classes", ["Swiping Left", "No gesture"]),
    "folders without a header": (["hall/1.png", "yard/1.png"], "hall,wave\nyard,clap\n", "", ["wave", "clap"]),
    "folders numbered like frames": (["1/1.png", "1/2.png", "2/1.png"], "1 5\n2 6\n", "", [5, 5, 6]),
    "decimal commas without a header": (THREE, "0.png;0,5\n1.png;1,5\n2.png;2,5\n", "--decimal-comma", [0.5, 1.5, 2.5]),
    "an unnamed index": (THREE, ",rest,run\n0,1,0\n1,0,1\n2,0,1\n", "", [[1, 0], [0, 1], [0, 1]]),
    "numbered columns": (THREE, ",0,1\n0,5,6\n1,7,8\n2,9,1\n", "", [[5, 6], [7, 8], [9, 1]]),
    "indexes beside a key": (THREE, "Unnamed: 0,index,file,y\n0,4,0.png,5\n1,5,1.png,6\n2,9,2.png,7\n", "", [5, 6, 7]),
    "R's row names": (THREE, '"file" "y"\n"1" "0.png" 5\n"2" "1.png" 6\n"3" "2.png" 7\n', "", [5, 6, 7]),
    "DeepLabCut": (THREE, KEYPOINTS, "--keep-missing", [[1.5, 2, 3, 4], [5, 6, "NaN", "NaN"], [7, 8, 9, 1]]),
    "one keypoint": (THREE, KEYPOINTS, ["--label", "nose y"], [2, 6, 8]),
    "a note left out": (THREE, "file,label,note\n0.png,5,dark\n1.png,6\n2.png,7\nTotal,18\n", "", [5, 6, 7]),
    "quoted numbers": (THREE[:1], '[{"image_name": "0.png", "speed": "2.0", "turn": "-5"}]', "", [[2.0, -5]]),
    "one quoted number": (THREE[:1], '{"file": "0.png", "label": "2.5"}\n', "", [2.5]),
    "codes that are words": (THREE[:2], '{"file": "0.png", "label": "7"}\n{"file": "1.png", "label": "007"}\n', "", ["7", "007"]),
    "null in a list": (THREE[:1], '{"file": "0.png", "label": [[1, null]]}\n', "--keep-missing", [[[1, "NaN"]]]),
    "parts in natural order": (THREE, {"p10.txt": "2.5\n", "p2.txt": "0.5\n1.5\n"}, "", [0.5, 1.5, 2.5]),
    "parts with their own order of columns": (THREE[:2], {"a.csv": "file,x,y\n0.png,1,2\n", "b.csv": "y,x,file\n4,3,1.png\n"}, "", [[1, 2], [3, 4]]),
    "a table named after each sequence": (TWO_TAKES, {f"take{t}-phase.txt": f"Frame\tPhase\n0\t{t}\n1\t{t}\n2\t9\n" for t in (1, 2, 3)}, "", [1, 1, 9, 2, 2, 9]),
    "a table in each folder": (TWO_TAKES, {f"frames/take{t}/y.csv": f"file,y\n0.png,{t}\n1.png,{t}\n2.png,9\n" for t in (1, 2)}, "", [1, 1, 9, 2, 2, 9]),
    "positions in a table for each": (TWO_TAKES, {f"take{t}.txt": f"{t}\n8\n9\n" for t in (1, 2)}, "", [1, 8, 9, 2, 8, 9]),
    "segments in a table for each": (TWO_TAKES, {f"take{t}.csv": f"start_frame,end_frame,y\n0,2,{t}\n" for t in (1, 2)}, "", [1, 1, 1, 2, 2, 2]),
    "text that looks like SQL or a pattern": (THREE[:1], {"[a]*'; --.csv": "file,x'); DROP--,a=b\n0.png,1,2\n"}, ["--label", "a=b"], [2]),
})
def test_rows_find_their_frames(build, frames, tables, options, wanted):
    assert build(frames, tables, options) == wanted


@cases({
    "ragged rows": (THREE, "0.png, -0,125, 20,5\n1.png, 0, 21,25\n2.png, 0,5, 22,75\n", ["--label", "column 2"], "line 2: the row has 4 cells for 5"),
    "a short row": (THREE, "file,x,y\n\n0.png,1,2\n1.png,1\n2.png,1,2\n", "--label x", "line 4: the row has 2 cells"),
    "a line after a cell of two lines": (THREE, 'file,x,note\n0.png,1,"a\n\nb"\n1.png,1,c,d\n', "--label x", "line 5: the row has 4 cells"),
    "an open quote": (THREE, 'file,x\n0.png,1\n1.png,"2\n2.png,3\n', "", "line 3: a quote is left open"),
    "a quote that a later row closes": (THREE, 'file,x\n0.png,1\n1.png,"2\n2.png,"3"\n', "", "line 3: a quote is left open"),
    "a control character": (THREE, "file,x\n0.png,a\n1.png,b\n2.png,a\x1a", "--classes", "line 4: found the control character"),
    "UTF-16 without a mark": (THREE, "2\n0\n1\n".encode("utf-16-le"), "", "--encoding utf-16-le"),
    "another rate": (SECONDS, PHASES, "", "--step N"),
    "another rate, dropping": (SECONDS, PHASES, "--drop-unlabelled", "--step N"),
    "a wrong step": (SECONDS, PHASES, "--step 5", "the rows cover 15 frames"),
    "slower rows": (TAKE, "frame,y\n1,5\n2,6\n", "", "--step 1/N"),
    "counted from 0 and from 1": (SECONDS, "frame,y\n0,5\n1,6\n2,7\n", "--drop-unlabelled", "--offset 0"),
    "too few rows": (THREE, "0.5\n1.5\n", "", "names no frames, it has 2 rows"),
    "other names": (THREE, "file,y\na.png,1\nb.png,2\n", "--drop-unlabelled", "no row of"),
    "some other names": (THREE, "file,y\n0.png,1\n1.png,1\nb.png,2\n", "", "'b.png' on line 4"),
    "another take's table": (TWO_TAKES[:3], "file,y\n" + "".join(f"/x/take2/{n},1\n" for n in THREE), "", "no row of"),
    "an ending that fits two": (TWO_TAKES, "file,y\n" + "".join(f"/x/y/{n},1\n" for n in THREE), "", "no row of"),
    "frames or seconds": (TAKE, "start,end,y\n0,1,7\n1,2,4\n", "", "--unit frames, --unit s"),
    "seconds without a rate": (TAKE, "start,end,y\n0,0.5,7\n", "", "--fps"),
    "ranges from 0, frames from 1": (TAKE, "start_frame,end_frame,y\n0,2,7\n3,4,4\n", "", "--offset 0"),
    "ranges without a header": (TAKE, "take1,1,3,7\ntake1,4,5,4\n", "", "--match"),
    "two columns that fit": (THREE, ",y,z\n0,1,5\n1,2,5\n2,0,5\n", "", "choose with --key"),
    "two labels for a long sequence": ([f"a/{n}.png" for n in range(10)], "clip,y\na,5\na,5\na,6\n", "", "line 4: 'a' has another label on line 2"),
    "overlaps": (TAKE, "start_frame,end_frame,y\n1,4,7\n3,5,4\n", "", "--overlap"),
    "ranges of no sequence": (TWO_TAKES, "start_frame,end_frame,y\n0,2,7\n", "", "--key SEQUENCE,START,STOP"),
    "ranges at another rate": (SECONDS, "start_frame,stop_frame,y\n0,30,7\n31,74,4\n", "", "--step N"),
    "many rows for a sequence": (TAKE[:2], "clip,y\ntake1,1\ntake1,2\n", "", "--match position"),
    "tables that differ": (THREE[:1], {"a": "file,x\n0.png,1\n", "b": "file,y\n0.png,2\n"}, "", "--label NAME=COLUMN"),
    "tables that disagree": (THREE[:1], {"a": "file,x\n0.png,1\n", "b": "file,x\n0.png,2\n"}, "", "another label on line 2 of a"),
    "a misspelt column": (THREE[:1], "file,speed,y\n0.png,1,2\n", "--label a=y --label b=sped", "did you mean 'speed'"),
    "two labels without names": (THREE[:1], "file,x,y\n0.png,1,2\n", "--label x --label y", "--label a=A"),
    "a step of nothing": (THREE, "1\n", "--step 1/0", "above 0"),
    "too many columns": (THREE, "file" + ",x" * 10_000, "", "PIPEMODE_MAX_TABLE_COLUMNS"),
    "a cut Parquet file": (THREE, b"PAR1" + bytes(40), "", "Parquet"),
})
def test_a_doubtful_match_stops_and_names_what_settles_it(build, frames, tables, options, wanted):
    error = build(frames, tables, options, expect=fails)
    assert wanted in error
    assert "--drop-unlabelled" not in error
# fmt: on


def test_a_blank_cell_is_kept_only_on_request(build):
    assert "--keep-missing" in build(THREE, KEYPOINTS, expect=fails)
    build(THREE, KEYPOINTS, "--keep-missing")
    assert '2 blank cells kept as "NaN"' in build.said
    assert "missing: true" in build.said


def test_a_blank_cell_counts_once_however_many_sequences_its_row_labels(build):
    frames = ["a/x/0.png", "a/y/0.png", "b/0.png"]
    labels = build(frames, "clip,x,y\na,1,\nb,2,3\n", "--keep-missing")
    assert labels == [[1, "NaN"], [1, "NaN"], [2, 3]]
    assert '1 blank cell kept as "NaN"' in build.said


def test_a_long_table_in_any_order_gives_each_frame_its_row_and_a_fault_its_line(build):
    frames = [f"take{n // 700}/{n % 700}.png" for n in range(2100)]
    rows = [f"{frames[n]},{n}\n" for n in (n * 11 % 2100 for n in range(2100))]
    assert build(frames, "file,label\n" + "".join(rows)) == list(range(2100))
    Path("m").unlink()
    rows[1500] = rows[1500].replace("\n", "%\n")
    assert "line 1502: " in build([], "file,label\n" + "".join(rows), expect=fails)


def test_catalogs_give_several_attributes_and_a_clock(build):
    names = [f"images/{n}_cam_image_array_.jpg" for n in range(4)]
    rows = [
        {"_index": n, "_ms": ms, "cam/image_array": names[n][7:], "user/angle": n / 2, "gas": n}
        for n, ms in enumerate([0, 50, 900, 950])
    ]
    catalogs = {"catalog_0.catalog": jsonl(rows[:3]), "catalog_1.catalog": jsonl(rows[3:])}
    options = "--label steering=user/angle --label throttle=gas --time _ms --max-gap 200"
    build(names, catalogs, options)
    assert [(row["steering"], row["throttle"]) for row in build.rows] == [
        (n / 2, n) for n in range(4)
    ]
    first, second, third, fourth = (row["clip"] for row in build.rows)
    assert first == second != third == fourth


def test_attributes_come_from_different_tables(build):
    tables = {"speed.txt": "speed\n1.5\n2.5\n", "road.csv": "file,kind\n1.png,tar\n0.png,sand\n"}
    build(THREE[:2], tables, "--label speed=speed --label surface=kind --classes")
    found = [(row["speed"], row["surface"], row["class"]) for row in build.rows]
    assert found == [(1.5, 0, "sand"), (2.5, 1, "tar")]


def test_parquet_keeps_its_lists_and_its_short_floats(build, tmp_path):
    duckdb.sql(
        "SELECT range || '.png' AS file, (range / 10)::FLOAT AS x, [range, 2] AS v, "
        "range::DECIMAL(4, 1) AS d, to_timestamp(range) AS t, range AS __index_level_0__ "
        "FROM range(3)"
    ).write_parquet(str(tmp_path / "plain"))
    (tmp_path / "plain").rename(tmp_path / "[a]*.parquet")
    build(THREE, {"[a]*.parquet": None}, "--label x=x --label v=v --label d=d --time t")
    assert [(r["x"], r["v"], r["d"]) for r in build.rows] == [(n / 10, [n, 2], n) for n in range(3)]


def test_extracted_frames_know_their_seconds(tmp_path):
    write_video(tmp_path / "v/a.mp4", 5)
    table = put(tmp_path / "t", json.dumps([
        {"video": "a", "start": 0, "end": 0.2, "label": 1},
        {"video": "a", "start": 0.2, "end": 0.5, "label": 2},
    ]))  # fmt: skip
    out = "--frames", tmp_path / "f", "--out", tmp_path / "m"
    succeeds("manifest", "build", tmp_path / "v", "--labels", table, *out)
    assert [row["label"] for row in rows_of(tmp_path / "m")] == [1, 1, 2, 2, 2]


def test_only_parquet_needs_its_extra(build, monkeypatch):
    monkeypatch.setitem(sys.modules, "duckdb", None)
    monkeypatch.delitem(sys.modules, "pipemode.prepare.build.labels.tables.parquet", raising=False)
    assert 'pip install ".[parquet]"' in build(THREE, b"PAR1" + bytes(40), expect=fails)
    assert build(THREE, "2\n0\n1\n") == [2, 0, 1]


def test_a_blank_class_can_stay_missing(build):
    table = "file,label\n0.png,dog\n1.png,\n2.png,cat\n"
    assert "--keep-missing" in build(THREE, table, "--classes", expect=fails)
    build(THREE, table, "--classes --keep-missing")
    assert [row["label"] for row in build.rows] == [1, "NaN", 0]
    succeeds("manifest", "check", "m")
    succeeds(
        "manifest",
        "build",
        "frames",
        "--out",
        "n",
        "--labels",
        "labels.txt",
        "--classes-from",
        "m",
        "--keep-missing",
    )
    assert rows_of(Path("n")) == build.rows
