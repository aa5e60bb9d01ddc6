"""Files beside a channel's data, and a prefix that selects the data."""

import json

import pytest

import pipemode as pm
from pipemode.job.file.load import load_job
from pipemode.launch.local import LocalLaunch
from pipemode.launch.staging.s3 import S3Staging
from pipemode.storage.locations import locate
from tests.support.data import FIELDS, elements, frame, job, put, report
from tests.support.pipes import examples, filed

SHARDS = {
    f"toy-train.tfrecord-0000{n}-of-00002": examples(
        [{"image-ref": frame(), "label": [n, 0, 0], "clip": "a"}]
    )
    for n in (0, 1)
}
FIRST = next(iter(SHARDS))
BESIDE = {
    "dataset_info.json": b"{}",
    "label.labels.txt": b"cat\ndog\n",
    "_SUCCESS": b"",
    ".DS_Store": b"\0\0\0\1Bud1",
    f".{FIRST}.crc": b"crc\0",
    "README": b"Toys.",
}


def toy_job(folder, location="data", files=SHARDS | BESIDE, **channel):
    for name, data in files.items():
        put(folder / "data" / name, data)
    return job(folder, train={"tfrecords": location, **channel}, window=None)


def labels(samples):
    return [int(sample["label"][0]) for sample in samples]


@pytest.mark.parametrize("mode", ["Pipe", "File"])
def test_they_are_counted_and_neither_read_nor_uploaded(tmp_path, caplog, mode):
    file = toy_job(tmp_path, mode=mode)
    summary, problems = report("check", file)
    assert (summary["samples"], set(problems), set(problems["sidecar"])) == (
        2,
        {"sidecar"},
        {*BESIDE},
    )
    assert labels(elements(file)) == [0, 1]
    assert "passed over 6 files" in caplog.text
    staging = S3Staging(locate(tmp_path), tmp_path, "s3://bucket/runs", None)
    staging.add_channel("train", load_job(file).channels["train"], [])
    assert [path.name for path in staging.files.values()] == list(SHARDS)


def test_a_file_channel_passes_over_them_itself(tmp_path):
    filed(tmp_path, train=SHARDS | BESIDE)
    assert labels(pm.Channel("train", {"label": pm.Array((3,), "int64")}, root=tmp_path)) == [0, 1]


@pytest.mark.parametrize("damage", [bytes(40), b"<Error>AccessDenied</Error>"])
def test_a_damaged_shard_is_not_one(tmp_path, damage):
    _, problems = report("check", toy_job(tmp_path, files=SHARDS | BESIDE | {FIRST: damage}))
    assert list(problems["unreadable"]) == [FIRST]


def test_json_files_are_data_where_there_are_no_records(tmp_path):
    line = json.dumps({"label": [4, 0, 0]}) + "\n"
    put(tmp_path / "data/a.json", line)
    put(tmp_path / "data/README.md", "Labels.")
    keys = {"fields": {"label": FIELDS["label"]}, "window": None, "inputs": "label"}
    assert labels(elements(job(tmp_path, train={"tfrecords": "data"}, **keys))) == [4]


@pytest.mark.parametrize(
    ("location", "found"), [("data/toy-train", [0, 1]), (f"data/{FIRST}", [0])]
)
def test_a_local_prefix_selects_shards(tmp_path, location, found):
    others = {"toy-test.tfrecord": SHARDS[FIRST], f"{FIRST}.idx": b"0 99\n"}
    file = toy_job(tmp_path, location, SHARDS | BESIDE | others)
    assert report("check", file)[0]["samples"] == len(found)
    assert labels(elements(file)) == found


def test_on_s3_check_names_a_prefix_that_leaves_them_out(tmp_path, s3, bucket):
    for name, data in (SHARDS | BESIDE).items():
        s3.put_object(Bucket=bucket, Key=f"toy/{name}", Body=data)
    _, problems = report("check", toy_job(tmp_path, f"s3://{bucket}/toy", {}))
    assert set(problems["settings"]) == set(BESIDE) - {"_SUCCESS"}
    advice = problems["settings"]["README"]
    assert "SageMaker sends every object" in advice
    prefix = advice.partition("tfrecords: ")[2].partition(",")[0]

    file = toy_job(tmp_path, prefix, {})
    assert report("check", file)[1] == {}
    assert labels(elements(file)) == [0, 1]
    with LocalLaunch(load_job(file), tmp_path).request() as request:
        assert request["InputDataConfig"][0]["DataSource"]["S3DataSource"]["S3Uri"] == prefix
