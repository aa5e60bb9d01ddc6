"""A window that names no sequence stops at the clips that its data names."""

import json

import pytest

import pipemode as pm
from tests.support.data import FIELDS, clips, elements, job, jsonl, put, report, succeeds
from tests.support.pipes import examples

LENGTHS = {"a": 9, "b": 3, "c": 6}
EXPECTED = [[*range(start, start + 4)] for start in (0, 1, 2, 3, 4, 5, 12, 13, 14)]
UNNAMED = {name: field for name, field in FIELDS.items() if name != "clip"}


def numbers(windows):
    return sorted(window["image-ref"][:, 0, 0, 0].tolist() for window in windows)


@pytest.mark.parametrize("fields", [FIELDS, UNNAMED], ids=["read", "unread"])
@pytest.mark.parametrize("mode", ["Pipe", "File"])
def test_a_job_its_check_and_its_pack_stop_at_the_manifests_clips(tmp_path, fields, mode):
    put(tmp_path / "m.py", "def only(s):\n    return {k: s[k] for k in ('image-ref', 'label')}\n")
    keys = {"fields": fields, "window": {"length": 4}}
    train = {"manifest": "train.manifest", "mode": mode}
    source = job(tmp_path, clips(tmp_path, LENGTHS), train, **keys)
    assert numbers(elements(source)) == EXPECTED
    assert report("check", source)[0]["windows"] == len(EXPECTED)
    succeeds("pack", source, "--out", tmp_path / "pack")
    assert numbers(elements(job(tmp_path, train={"packed": "pack"}, **keys))) == EXPECTED
    mapped = job(tmp_path, train=train, transforms=[{"map": "m.py:only"}], **keys)
    assert numbers(elements(mapped)) == EXPECTED


def test_the_request_asks_for_the_clips(tmp_path):
    source = job(tmp_path, clips(tmp_path, LENGTHS), fields=UNNAMED, window={"length": 4})
    [channel] = json.loads(succeeds("run", source, "--dry-run"))["InputDataConfig"]
    assert channel["DataSource"]["S3DataSource"]["AttributeNames"] == [*UNNAMED, "clip"]


def test_streams_stop_at_clips_unless_told_of_another_sequence(tmp_path):
    rows = [row | {"drive": "one"} for row in clips(tmp_path, LENGTHS)]
    fields = {"image-ref": pm.Image((8, 8, 1)), "drive": pm.Text()}
    manifest = pm.Manifest(put(tmp_path / "m", jsonl(rows)), fields)
    assert numbers(manifest.window(4)) == EXPECTED
    assert len(list(manifest.window(4, sequence="drive"))) == 15

    stored = [row | {"image-ref": (tmp_path / row["image-ref"]).read_bytes()} for row in rows]
    records = pm.Records(put(tmp_path / "r", examples(stored)), fields | {"clip": pm.Text()})
    assert numbers(records.window(4)) == EXPECTED

    counted = [
        {"image-ref": row["image-ref"], "drive": "one", "sequence": n} for n, row in enumerate(rows)
    ]
    assert len(list(pm.Manifest(put(tmp_path / "m", jsonl(counted)), fields).window(4))) == 15
