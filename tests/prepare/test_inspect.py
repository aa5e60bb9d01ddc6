"""`inspect` names a file's format, and suggests fields that read it."""

import gzip
import io

import h5py
import numpy as np
import pytest
from ruamel.yaml import YAML

from tests.support.data import FIELDS, fails, frame, job, jsonl, put, succeeds
from tests.support.pipes import examples, recordio

SAMPLES = [{"image-ref": frame(n), "label": [n, 1, 2], "clip": "a"} for n in range(5)]


def inspected(path):
    text = succeeds("inspect", path)
    return text, YAML(typ="safe", pure=True).load(text.partition("\n\n")[2])["fields"]


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (examples(SAMPLES), "TFRecord\n  5 records, each a tf.train.Example"),
        (gzip.compress(examples(SAMPLES)), "TFRecord, compressed with gzip"),
        (recordio([examples(SAMPLES)]), "RecordIO\n  1 record, each a TFRecord file"),
    ],
    ids=["plain", "gzip", "wrapped"],
)
def test_inspect_suggests_fields_that_read_the_file(tmp_path, data, words):
    text, fields = inspected(put(tmp_path / "r/data", data))
    assert words in text
    assert fields == FIELDS
    succeeds("check", job(tmp_path, train={"tfrecords": "r"}, fields=fields))


def test_inspect_finds_the_attributes_of_a_recordio_stream(tmp_path):
    records = [frame(shape=(6, 4), dtype="uint16"), b"[0.5, 2]", b"7", b"clip", b'{"a": 1}'] * 4
    text, fields = inspected(put(tmp_path / "data", recordio(records)))
    assert "20 records, 5 to a sample" in text
    assert list(fields.values()) == [
        {"type": "image", "shape": [6, 4, 1], "dtype": "uint16"},
        {"type": "array", "shape": [2], "dtype": "float32"},
        {"type": "array", "shape": [], "dtype": "int64"},
        {"type": "text"},
        {"type": "json"},
    ]


def test_inspect_notices_what_varies_and_quotes_awkward_names(tmp_path):
    samples = [{"a: b": frame(shape=(8, n, 3)), "no": [1] * n, "on": [1]} for n in (8, 8, 9)]
    assert inspected(put(tmp_path / "data", examples(samples)))[1] == {
        "a: b": {"type": "image", "shape": [8, 8, 3], "resize": True},
        "no": {"type": "array", "shape": [None], "dtype": "int64"},
        "on": {"type": "array", "shape": [], "dtype": "int64"},
    }


def test_inspect_names_single_files(tmp_path):
    file = io.BytesIO()
    with h5py.File(file, "w") as hdf5:
        hdf5["run/field"] = np.zeros((4, 5))
    [field] = inspected(put(tmp_path / "h", file.getvalue()))[1].values()
    assert field["fields"] == {"run/field": {"shape": [4, 5], "dtype": "float32"}}
    assert "a PNG image" in inspected(put(tmp_path / "p", frame()))[0]
    assert "TextLine\n  2 records" in inspected(put(tmp_path / "t", "one\ntwo\n"))[0]
    assert "is empty" in fails("inspect", put(tmp_path / "e", ""))
    assert "begins 00 01 02" in fails("inspect", put(tmp_path / "u", bytes(range(99))))


def test_inspect_reports_a_cut_after_what_it_could_read(tmp_path):
    text = fails("inspect", put(tmp_path / "data", examples(SAMPLES)[:-1]))
    assert "fields:" in text
    assert "record 4: the stream is cut" in text


def test_inspect_suggests_a_class_field_with_every_name_in_the_manifest(tmp_path):
    rows = [
        {"answer": "yes" if n % 2 else "no", "caption": f"text {n}", "clip": f"c{n // 2000}"}
        for n in range(6000)
    ]
    rows[-1]["answer"] = "rare"
    text, fields = inspected(put(tmp_path / "m", jsonl(rows)))
    assert "answer: {type: class, names: ['no', rare, 'yes']}" in text
    assert fields["caption"] == fields["clip"] == {"type": "text"}
    numbered = [{"label": n % 2, "class": ["dog", "cat"][n % 2]} for n in range(4)]
    assert inspected(put(tmp_path / "m", jsonl(numbered)))[1] == {
        "label": {"type": "class", "names": ["dog", "cat"]}
    }
