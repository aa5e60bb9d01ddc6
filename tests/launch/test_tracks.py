"""A job's videos and tracks, however they are sent, give the samples that `--frames` gives."""

import pytest

import local_pipe_emulator as emulator
import pipemode as pm
from pipemode.job import streams
from pipemode.job.file.load import load_job
from pipemode.launch.aws.account import Account
from pipemode.launch.aws.submit import Upload
from pipemode.listings import tracks
from pipemode.listings.manifest import as_sent
from pipemode.storage import large
from pipemode.stream.sources.seekable import references
from tests.support.data import elements, jsonl, rows_of
from tests.support.jobs import edit
from tests.support.stored import plain
from tests.support.tracks import NAMES, build, tracks_job

MODES = ["Pipe", "File", "FastFile"]


@pytest.fixture
def job(tmp_path, monkeypatch):
    """One line holds its track and the other refers to it, and each video counts as large."""
    path = tracks_job(tmp_path)
    lengths = [len(as_sent(row["label"])) for row in rows_of(tmp_path / "train.manifest")]
    monkeypatch.setattr(tracks, "INLINE_CHARACTERS", min(lengths))
    rows = rows_of(build(tmp_path, "train.manifest"))
    assert ["label-ref" in row for row in rows] == [True, False]
    for module in (large, references):
        monkeypatch.setattr(module, "IN_MEMORY_BYTES", 1000)
    return path


@pytest.fixture
def expected(job, tmp_path):
    manifest = build(tmp_path, "frames.manifest", "--frames", tmp_path / "f", "--size", "16x16")
    picture = load_job(job).fields["video-ref"].build().frame_field
    fields = {"image-ref": picture, "label": pm.Class(NAMES), "clip": pm.Text()}
    windows = plain(pm.Manifest(manifest, fields).window(3, sequence="clip", last=["label"]))
    assert len(windows) == 22 + 18
    return [{"video-ref": window["image-ref"], "label": window["label"]} for window in windows]


def in_s3(folder, s3, bucket):
    rows = rows_of(folder / "train.manifest")
    for row in rows:
        for name in [name for name in row if name.endswith("-ref")]:
            s3.put_object(Bucket=bucket, Key=row[name], Body=(folder / row[name]).read_bytes())
            row[name] = f"s3://{bucket}/{row[name]}"
    s3.put_object(Bucket=bucket, Key="train.manifest", Body=jsonl(rows))
    return f"s3://{bucket}/train.manifest"


@pytest.mark.parametrize("mode", MODES)
def test_a_local_run(job, expected, mode):
    edit(job, channels={"train": {"manifest": "train.manifest", "mode": mode}})
    assert plain(elements(job)) == expected


@pytest.mark.parametrize(("mode", "remote"), [("Pipe", True), ("Pipe", False), ("File", True)])
def test_the_request_for_sagemaker(job, expected, tmp_path, s3, bucket, mode, remote):
    manifest = in_s3(tmp_path, s3, bucket) if remote else "train.manifest"
    settings = {"role": "arn:aws:iam::123456789012:role/train", "s3_prefix": f"s3://{bucket}/out"}
    edit(job, channels={"train": {"manifest": manifest, "mode": mode}}, sagemaker=settings)
    with Upload(load_job(job), tmp_path, Account(), print).request() as request:
        pass
    with emulator.serve(request) as served:
        stream = streams.samples(load_job(job), "train", root=served.root, folder=tmp_path)
        assert plain(stream) == expected


def test_a_manifest_in_s3(job, expected, tmp_path, s3, bucket):
    stream = pm.Manifest(in_s3(tmp_path, s3, bucket), load_job(job).stored_fields("train"))
    assert plain(stream.window(3, last=["label"])) == expected
