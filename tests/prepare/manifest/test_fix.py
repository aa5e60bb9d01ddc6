"""Manifests as people really save them."""

import gzip
import json
import pprint
from urllib.parse import quote

import pytest
from botocore.loaders import create_loader
from hypothesis import given
from hypothesis import strategies as st

from pipemode.listings import manifest as reading
from tests.support.data import fails, frame, jsonl, put, report, rows_of, succeeds

KEYS = ["a b.png", "a+b.png", "100%25.png", "#1?.png", "naïve 帧.png", "it's.png"]
ROWS = [
    {"image-ref": f"s3://my.bucket/{key}", "label": [n, 2], "ok": True}
    for n, key in enumerate(KEYS)
]
CLEAN = jsonl(ROWS)


def with_urls(start):
    return jsonl(
        row | {"image-ref": start + quote(key)} for row, key in zip(ROWS, KEYS, strict=True)
    )


SAVED = {
    "BOM": ("encoding", CLEAN.encode("utf-8-sig")),
    "joined files with BOMs": ("encoding", CLEAN.replace("\n{", "\n\ufeff{")),
    "UTF-16": ("encoding", CLEAN.replace("\n", "\r\n").encode("utf-16")),
    "UTF-16 BE": ("encoding", f"\ufeff{CLEAN}".encode("utf-16-be")),
    "UTF-32": ("encoding", CLEAN.encode("utf-32")),
    "gzip": ("gzip", gzip.compress(CLEAN.encode())),
    "CRLF": ("crlf", CLEAN.replace("\n", "\r\n")),
    "CR CR LF": ("line-ends", CLEAN.replace("\n", "\r\r\n")),
    "CR": ("line-ends", CLEAN.replace("\n", "\r")),
    "blank lines": ("blank-line", "\n" + CLEAN.replace("\n", "\n \n")),
    "no last newline": ("last-newline", CLEAN.rstrip()),
    "a no-break space": ("stray", CLEAN + "\xa0"),
    "array": ("array", json.dumps(ROWS)),
    "pretty array": ("array", json.dumps(ROWS, indent=2)),
    "array with a last comma": ("array", "[\n" + CLEAN.replace("\n", ",\n") + "]"),
    "pretty objects": ("pretty", "\n".join(json.dumps(row, indent=4) for row in ROWS)),
    "no newlines": ("joined", CLEAN.replace("\n", "")),
    "Python": ("python", "".join(f"{row}\n" for row in ROWS)),
    "pprint": ("python", pprint.pformat(ROWS, width=60, sort_dicts=False)),
    "commas inside": ("trailing-comma", CLEAN.replace("}", ",}").replace("]", ", ]")),
    "commas after": ("trailing-comma", CLEAN.replace("\n", ",\n")),
    "S3://": ("spelling", CLEAN.replace("s3:", "S3:")),
    "virtual-hosted URL": ("spelling", with_urls("https://my.bucket.s3.eu-west-1.amazonaws.com/")),
    "global URL": ("spelling", with_urls("https://my.bucket.s3.amazonaws.com/")),
    "path-style URL": ("spelling", with_urls("https://s3-us-gov-west-1.amazonaws.com/my.bucket/")),
}


@pytest.mark.parametrize("name", SAVED)
def test_the_cause_is_named_and_the_copy_equals_the_clean_file(tmp_path, name):
    kind, data = SAVED[name]
    source, out = put(tmp_path / "in", data), tmp_path / "out"
    before = source.read_bytes()
    summary, problems = report("manifest", "check", source, "--skip-objects")
    assert kind in problems
    assert summary["samples"] == len(ROWS)
    assert "mended" in succeeds("manifest", "check", source, "--skip-objects", "--fix", out)
    assert out.read_bytes() == CLEAN.encode()
    assert source.read_bytes() == before


def read(data, size):
    notes = []
    pieces = (data[at : at + size] for at in range(0, len(data), size))
    batches = reading.ManifestReader(pieces, lambda *note: notes.append(note[:2])).batches()
    return [pair for batch in batches for pair in zip(*batch, strict=True)], notes


@pytest.mark.parametrize("name", SAVED)
def test_reading_does_not_depend_on_where_blocks_end(monkeypatch, name):
    data = SAVED[name][1]
    data = data if isinstance(data, bytes) else data.encode()
    rows, notes = read(data, len(data))
    for size in (2, 3, 17, 64):
        monkeypatch.setattr(reading, "_BLOCK", size)
        found, found_notes = read(data, size - 1)
        assert found == rows
        assert {kind for kind, _ in found_notes} == {kind for kind, _ in notes}


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-1e300, 1e300) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=5,
)


@given(st.lists(st.dictionaries(st.text(), VALUES, max_size=3), max_size=3))
def test_whatever_python_prints_is_read_back(rows):
    found, _ = read("".join(f"{row}\n" for row in rows).encode(), 1000)
    assert found == list(enumerate(rows, 1))


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"image-ref": "s3://b/k", "label": 1, "label": 2}', "'label' is given twice"),
        ('{"image-ref": "s3://b/k", "label": NaN}', "found 'NaN"),
        ('{"image-ref": "s3://b/k", "label": 1', "unfinished"),
        ('{"image-ref": "s3://b/k", "label": [1,,2]}', "expected a JSON value"),
        ("{'image-ref': 'C:\\data\\new.png', 'label': 1}", "lone backslash"),
        ("{'label': (1, 2)}", "expected a JSON value"),
        ("{'label': {1, 2}}", "expected a name"),
        ("{'label': b'a'}", "expected a JSON value"),
        ("{'label': 'a' 'b'}", "expected ','"),
        ("{'label': [,]}", "expected a JSON value"),
        ("{'label': 1_0}", "expected a JSON value"),
        ("{'label': 1e999}", "too large"),
        ("{'label': 1, \"label\": 1}", "given twice"),
        ("{'label': 'open}", "never closed"),
        ("Frames exported on Monday", "expected a JSON object"),
        ('{"image-ref": "https://b.s3.amazonaws.com/a+b", "label": 1}', "+ may be a space"),
        ('{"image-ref": "https://b.s3.amazonaws.com/a?versionId=1", "label": 1}', "ambiguous"),
        ('{"image-ref": "https://example.com/a.png", "label": 1}', "not an S3 object's URL"),
        ('{"image-ref": "s3://b/caf\udce9", "label": 1}', "--encoding"),
    ],
)
def test_nothing_is_guessed_and_nothing_is_written(tmp_path, line, cause):
    text = f"{jsonl(ROWS[:2])}{line}\n{jsonl(ROWS[2:])}"
    source = put(tmp_path / "in", text.encode(errors="surrogateescape"))
    _, problems = report("manifest", "check", source, "--skip-objects", "--fix", tmp_path / "out")
    [found] = problems.values()
    assert list(found) == [3]
    assert cause in found[3]
    assert list(tmp_path.iterdir()) == [source]


@pytest.mark.parametrize("padding", range(235, 250))
def test_a_long_object_may_mix_python_and_json(padding):
    line = f"""{{'a': '{"x" * padding}\\n', "b": [true, None, "\\x41\\'", "\\/",],}}\n"""
    rows, notes = read(line.encode(), 1000)
    assert rows == [(1, {"a": "x" * padding + "\n", "b": [True, None, "A'", "/"]})]
    assert notes == [("python", 1), ("trailing-comma", 1)]


@pytest.mark.parametrize("damage", [lambda data: data[:-9], lambda data: data + b"more"])
def test_damaged_gzip_is_not_taken_for_a_shorter_manifest(damage):
    assert read(damage(gzip.compress(CLEAN.encode())), 1000)[1] == [("unreadable", 1)]


def test_a_bad_pretty_object_is_one_problem_and_reading_goes_on():
    text = json.dumps(ROWS[:3], indent=2).replace('"s3://my.bucket/a+b.png"', "oops")
    rows, notes = read(text.encode(), 1000)
    assert [row for _, row in rows] == [ROWS[0], ROWS[2]]
    assert notes == [("array", 1), ("syntax", 10)]


def test_a_cut_array_is_not_taken_for_a_shorter_one(tmp_path):
    source = put(tmp_path / "in", json.dumps(ROWS)[:-1])
    assert "is the file cut" in fails("manifest", "check", source, "--fix", tmp_path / "out")


def test_a_named_encoding_is_used(tmp_path):
    source = put(tmp_path / "in", '{"image-ref": "s3://b/café"}\n'.encode("cp1252"))
    options = "--skip-objects", "--encoding", "cp1252", "--fix", tmp_path / "out"
    succeeds("manifest", "check", source, *options)
    assert rows_of(tmp_path / "out") == [{"image-ref": "s3://b/café"}]


def test_a_plus_in_a_url_is_settled_by_which_object_exists(tmp_path, s3, bucket):
    for key in ("a b.png", "c+d.png"):
        s3.put_object(Bucket=bucket, Key=key, Body=frame())
    urls = [f"https://{bucket}.s3.amazonaws.com/{key}.png" for key in ("a+b", "c+d")]
    source = put(tmp_path / "in", jsonl({"image-ref": url} for url in urls))
    succeeds("manifest", "check", source, "--fix", tmp_path / "out")
    keys = [row["image-ref"].removeprefix(f"s3://{bucket}/") for row in rows_of(tmp_path / "out")]
    assert keys == ["a b.png", "c+d.png"]


def test_the_original_is_never_the_output(tmp_path):
    source = put(tmp_path / "in", CLEAN.encode("utf-16"))
    (tmp_path / "link").symlink_to(source)
    (tmp_path / "hard").hardlink_to(source)
    for name in ("in", "link", "hard"):
        assert "is an input" in fails("manifest", "check", source, "--fix", tmp_path / name)
    assert source.read_bytes() == CLEAN.encode("utf-16")


def test_a_copy_in_another_folder_names_the_same_files(tmp_path):
    put(tmp_path / "data/a.png", frame())
    source = put(tmp_path / "data/in", "{'image-ref': 'a.png'}")
    succeeds("manifest", "check", source, "--fix", tmp_path / "else/where/out")
    assert rows_of(tmp_path / "else/where/out") == [{"image-ref": "../../data/a.png"}]


@pytest.mark.parametrize(
    ("data", "limit"),
    [
        (lambda: '{"a": "' + "x" * 25_000_000 + '"}\n', "LINE"),
        (lambda: "x" * 25_000_000, "LINE"),
        (lambda: '{"a": ' + "[" * 100_000 + "]" * 100_000 + "}\n", "DEPTH"),
        (lambda: "[" * 100_000, "DEPTH"),
        (lambda: gzip.compress(b"\n" * 2**20) * 200, "INFLATION"),
        (lambda: gzip.compress(b" " * 2**20) * 200, "INFLATION"),
    ],
)
def test_absurd_input_is_refused_by_the_name_of_its_limit(tmp_path, data, limit):
    _, problems = report("manifest", "check", put(tmp_path / "in", data()))
    [message] = problems["limit"].values()
    assert f"PIPEMODE_MAX_MANIFEST_{limit}" in message


def test_a_gzip_bomb_is_refused_before_its_lines_are_read():
    assert read(gzip.compress(b"\n" * 2**22), 2**16)[1][-1] == ("limit", 1)


def test_a_limit_can_be_raised(tmp_path, monkeypatch):
    source = put(tmp_path / "in", '{"a": {"b": ' + "[" * 150 + "]" * 150 + "}}\n")
    assert "limit of 100 levels" in fails("manifest", "check", source)
    monkeypatch.setenv("PIPEMODE_MAX_MANIFEST_DEPTH", "200")
    succeeds("manifest", "check", source)


def test_an_array_on_one_line_may_be_longer_than_a_line(tmp_path, monkeypatch):
    monkeypatch.setenv("PIPEMODE_MAX_MANIFEST_LINE", "1000")
    source = put(tmp_path / "in", json.dumps(ROWS * 600))
    succeeds("manifest", "check", source, "--skip-objects", "--fix", tmp_path / "out")
    assert rows_of(tmp_path / "out") == ROWS * 600


@pytest.mark.parametrize(
    ("clips", "cut"),
    [("ab", ["a", "a", "a [from line 6]", "b", "b"]), ([7, 3], [7, 7, 8, 3, 3])],
)
def test_a_dropped_line_ends_its_sequence(tmp_path, clips, cut):
    labels = [None, 1, 1, None, None, 1, None, 1, 1]
    rows = [{"a-ref": "s3://b/k", "label": v, "take": clips[n > 6]} for n, v in enumerate(labels)]
    file, out = put(tmp_path / "m", jsonl(rows)), tmp_path / "out"
    command = "manifest", "check", file, "--fix", out, "--drop-unlabelled", "--skip-objects"
    assert "made 1 cut" in succeeds(*command, "--sequence", "take")
    assert [row["take"] for row in rows_of(out)] == cut
    for options in ([], ["--sequence", "take", "--ignore-gaps"]):
        assert "windows would span those holes" in succeeds(*command, *options)
        assert rows_of(out) == [row for row in rows if row["label"]]


@pytest.mark.parametrize("partition", create_loader().load_data("partitions")["partitions"])
def test_an_objects_url_is_mended_in_every_partition(tmp_path, partition):
    region = next(name for name in partition["regions"] if "global" not in name)
    url = f"https://bucket.s3.{region}.{partition['outputs']['dnsSuffix']}/a.png"
    given = put(tmp_path / "given", jsonl([{"image-ref": url}]))
    succeeds("manifest", "check", given, "--fix", tmp_path / "fixed", "--skip-objects")
    assert rows_of(tmp_path / "fixed") == [{"image-ref": "s3://bucket/a.png"}]
