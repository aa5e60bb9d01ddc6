"""`manifest build`: frames, videos and label tables as they come."""

import json

import av
import numpy as np
import PIL.Image
import pytest

from tests.support.data import elements, fails, frame, job, jsonl, put, report, rows_of, succeeds

NAMES = [f"{clip}/frame{n}.png" for clip in ("clip2", "clip10 é") for n in (1, 2, 10)]
LABELS = [[n, 2, -1] for n in range(6)]
CSV = "file,x,y,z\n" + "".join(f"{name},{n},2,-1\n" for n, name in enumerate(NAMES))


@pytest.fixture
def build(tmp_path):
    for name in [*NAMES, "clip2/._frame1.png", ".cache/a.png"]:
        put(tmp_path / "frames" / name, frame())
    put(tmp_path / "frames/notes.txt", "")

    def run(table=None, *options, expect=succeeds):
        labels = () if table is None else ("--labels", put(tmp_path / "labels", table))
        out = tmp_path / "train.manifest"
        text = expect("manifest", "build", tmp_path / "frames", "--out", out, *labels, *options)
        assert out.exists() == (expect is succeeds)
        return (rows_of(out), text) if out.exists() else text

    return run


def test_frames_are_listed_in_natural_order_with_a_sequence_for_each_folder(build, tmp_path):
    rows, text = build(CSV)
    assert rows == [
        {"image-ref": f"frames/{name}", "label": label, "clip": name.split("/")[0]}
        for name, label in zip(NAMES, LABELS, strict=True)
    ]
    assert "passed over 1 other file: 'notes.txt'" in text
    windows = elements(job(tmp_path, window={"length": 3, "sequence": "clip"}))
    assert [window["label"].tolist() for window in windows] == [LABELS[2], LABELS[5]]


def rows_as(line):
    parts = ((n, *name.split("/")) for n, name in enumerate(NAMES))
    return "".join(line.format(n=n, clip=c, file=f, number=f[5:-4]) + "\n" for n, c, f in parts)


TABLES = {
    "semicolons": CSV.replace(",", ";"),
    "Excel's Unicode text": CSV.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "bars and spaces": CSV.replace(",", " | "),
    "BOM and CR": CSV.replace("\n", "\r").encode("utf-8-sig"),
    "sep line": "sep=;\n" + CSV.replace(",", ";"),
    "upper case": CSV.upper(),
    "decomposed accents": CSV.replace("é", "e\u0301"),
    "backslashes": CSV.replace("/", "\\"),
    "title": "Labels, second try\nExported today,,,\n,,,\n" + CSV,
    "empty rows": CSV.replace("\n", "\n,,,\n\n"),
    "header repeated": CSV + CSV,
    "no header": CSV.partition("\n")[2],
    "pandas index": ",File Name,x,y,z\n" + rows_as("{n},{clip}/{file},{n},2,-1"),
    "a list in a cell": "label,note,path\n" + rows_as('"[{n}, 2, -1]",ok,frames/{clip}/{file}'),
    "clip and name": "Clip,Frame,x,y,z\n" + rows_as("{clip},{file},{n},2,-1"),
    "clip and number": "sequence,frame_no,x,y,z\n" + rows_as("{clip},{number},{n},2,-1"),
    "no suffixes": CSV.replace(".png", ""),
    "JSON Lines": jsonl({"file": n, "label": v} for n, v in zip(NAMES, LABELS, strict=True)),
    "JSON array": json.dumps(
        [{"Image": n, "Label": v} for n, v in zip(NAMES, LABELS, strict=True)]
    ),
}


@pytest.mark.parametrize("name", TABLES)
def test_a_table_gives_the_same_labels_however_it_is_saved(build, name):
    assert [row["label"] for row in build(TABLES[name])[0]] == LABELS


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        (CSV.encode("cp1252"), "line 5: not UTF-8; save the file as UTF-8, or name its encoding"),
        (b"PK\x03\x04" + bytes(30), "workbook"),
        ("", "is empty"),
        ("{}\n", "no named columns"),
        ("file\n" + rows_as("{clip}/{file}"), "found no columns"),
        (CSV + f"{NAMES[0]},9,9,9\n", "line 8: 'clip2/frame1.png' has another label on line 2"),
        ("file,label\nframe1.png,1\n", "line 2: 'frame1.png' could be"),
        ("file,label\n" + rows_as("{clip}/{file},[{n}, 2]"), "line 2: the row has 3 cells"),
        ("file;label\n" + rows_as("{clip}/{file};{n},5"), "--decimal-comma"),
        ("file;label\n" + rows_as("{clip}/{file};1.20{n}"), "decimals or thousands"),
        (CSV.replace(",3,", ",three,"), "line 5: column 'x' holds 'three'"),
        (CSV.replace(",3,", ",#N/A,"), "On line 5, a cell"),
        (CSV.replace("frame10", "frame11"), "2 of 6 files have no label"),
        ("file,label\n" + "x" * 11_000_000, "PIPEMODE_MAX_MANIFEST_LINE"),
    ],
    ids=lambda value: repr(value[:30]),
)
def test_a_doubtful_table_gets_a_message_and_no_manifest(build, table, cause):
    assert cause in build(table, expect=fails)


def test_options_settle_what_was_doubtful(build):
    table = ("Bild;Größe;Notiz\n" + rows_as("{clip}/{file};1.00{n},5;gut")).encode("cp1252")
    options = "--key", "bild", "--label", "größe", "--decimal-comma", "--encoding", "cp1252"
    assert [row["label"] for row in build(table, *options)[0]] == [1000.5 + n for n in range(6)]
    rows, text = build(CSV.replace("frame10", "frame11"), "--drop-unlabelled")
    assert len(rows) == 4
    assert "left out 2 unlabelled files" in text
    assert "no file for 2 rows" in text


def test_classes_come_from_folders_or_from_a_table_of_sequences(build):
    rows, _ = build(None, "--classes")
    assert [(r["label"], r["class"]) for r in rows] == [(0, "clip2")] * 3 + [(1, "clip10 é")] * 3
    rows, _ = build("clip,label\nclip2,walk\nclip10 é,run\n", "--classes")
    assert [(r["label"], r["class"]) for r in rows] == [(1, "walk")] * 3 + [(0, "run")] * 3


def test_awkward_keys_work_from_an_s3_prefix_to_the_pipe(tmp_path, s3, bucket):
    names = ["a b+c/%20 #1?.png", "a b+c/é 帧+2.png", "z/10.png"]
    for number, name in enumerate(names):
        s3.put_object(Bucket=bucket, Key=f"in put/{name}", Body=frame(number))
    for key in ("in put/", "in put/z/", "in put-old/x.png"):
        s3.put_object(Bucket=bucket, Key=key, Body=b"")
    table = "file,x,y,z\n" + "".join(f"{name},{n},0,0\n" for n, name in enumerate(names))
    s3.put_object(Bucket=bucket, Key="labels+.csv", Body=table.encode())
    root = f"s3://{bucket}"
    manifest, labels = f"{root}/m #1.manifest", f"{root}/labels+.csv"
    succeeds("manifest", "build", f"{root}/in put", "--labels", labels, "--out", manifest)
    assert report("manifest", "check", manifest)[1] == {}
    succeeds("pack", manifest, "--out", f"{root}/pack é", "--hosts", 2)
    for train in ({"manifest": manifest}, {"packed": f"{root}/pack é"}):
        file = job(tmp_path, train=train, window=None)
        assert report("check", file)[0]["samples"] == 3
        found = sorted((s["label"][0], s["image-ref"].max()) for s in elements(file))
        assert found == [(0, 0), (1, 1), (2, 2)]


def write_video(path, count):
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as file:
        stream = file.add_stream("mpeg4", rate=10, width=32, height=32)
        for number in range(count):
            pixels = np.full((32, 32, 3), 20 * number, "uint8")
            file.mux(stream.encode(av.VideoFrame.from_ndarray(pixels)))
        file.mux(stream.encode())


def test_videos_are_listed_whole_or_as_frames(tmp_path):
    write_video(tmp_path / "v/run/10.mp4", 5)
    write_video(tmp_path / "v/run/9.mp4", 6)
    write_video(tmp_path / "v/walk/1.avi", 3)
    out = tmp_path / "train.manifest"
    succeeds("manifest", "build", tmp_path / "v", "--classes", "--out", out)
    listed = [(row["video-ref"], row["label"]) for row in rows_of(out)]
    assert listed == [("v/run/9.mp4", 0), ("v/run/10.mp4", 0), ("v/walk/1.avi", 1)]
    fields = {
        "video-ref": {"type": "video"},
        "label": {"type": "array", "shape": [], "dtype": "int64"},
    }
    summary, problems = report(
        "check", job(tmp_path, fields=fields, inputs="video-ref", window={"length": 4})
    )
    assert (summary["samples"], summary["windows"], list(problems["short-sequence"])) == (
        14,
        5,
        [3],
    )

    table = put(tmp_path / "labels.csv", "video,label\n9.mp4,1\n10,2\nwalk/1.avi,3\n")
    frames = "--frames", tmp_path / "frames", "--size", "8x16"
    succeeds("manifest", "build", tmp_path / "v", "--labels", table, *frames, "--out", out)
    rows = rows_of(out)
    assert [row["label"] for row in rows] == [1] * 6 + [2] * 5 + [3] * 3
    pixels = np.array([PIL.Image.open(tmp_path / row["image-ref"]) for row in rows[:6]])
    assert pixels.shape == (6, 8, 16, 3)
    np.testing.assert_allclose(pixels.mean((1, 2, 3)), np.arange(6) * 20, atol=4)


def test_a_source_without_frames_is_named(tmp_path):
    put(tmp_path / "f/a.txt", "")
    out = "--out", tmp_path / "m"
    assert "no images or videos" in fails("manifest", "build", tmp_path / "f", *out)
    assert "No such file" in fails("manifest", "build", tmp_path / "absent", *out)
    (tmp_path / "f/loop").symlink_to(tmp_path)
    assert "links back" in fails("manifest", "build", tmp_path / "f", *out)


def test_a_numbered_clip_is_not_taken_for_a_numbered_frame(tmp_path):
    for name in ("1/2.png", "2/1.png"):
        put(tmp_path / "f" / name, frame())
    table = put(tmp_path / "labels", "clip,id,speed\n1,7,10\n2,8,20\n")
    succeeds("manifest", "build", tmp_path / "f", "--labels", table, "--out", tmp_path / "m")
    assert [(row["clip"], row["label"]) for row in rows_of(tmp_path / "m")] == [
        ("1", 10),
        ("2", 20),
    ]
