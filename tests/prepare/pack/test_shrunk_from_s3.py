"""A shrunk pack in S3 gives its files' windows in every mode, to several hosts, and on resuming."""

import json
from itertools import islice

import pytest
from ruamel.yaml import YAML

import pipemode as pm
from pipemode.job.file.load import load_job
from tests.prepare import test_videos as videos
from tests.prepare.pack.test_shrink import counted, frames_job
from tests.support.data import elements, fails, put, succeeds


def of_videos(folder):
    return videos.video_job(folder, videos.recordings(folder))


@pytest.fixture(params=[frames_job, of_videos])
def source(request, tmp_path):
    return request.param(tmp_path)


def pack(source, uri, *options):
    """The channel that `pack` says to put into the job file."""
    said = succeeds("pack", source, "--out", uri, "--shrink", "--hosts", 2, *options)
    return YAML(typ="safe").load(said.splitlines()[-1])


def with_channels(source, channels):
    document = YAML(typ="safe").load(source)
    document["channels"] |= channels
    return put(source.with_name("other.yaml"), json.dumps(document))


def labelled_pixels(source, windows):
    job = load_job(source)
    return counted(windows, *job.input_names, *job.target_names)


def test_each_mode_gives_the_windows_of_the_files(source, bucket):
    channel = pack(source, f"s3://{bucket}/pack")["train"]
    expected = labelled_pixels(source, elements(source))
    for mode in ("Pipe", "File", "FastFile"):
        found = elements(with_channels(source, {"train": channel | {"mode": mode}}))
        assert labelled_pixels(source, found) == expected, mode


def test_two_hosts_that_resume_get_each_window_once(source, bucket):
    pack(source, uri := f"s3://{bucket}/pack")
    job, found = load_job(source), []

    def windows(host):
        frames = pm.Records(uri, job.stored_fields("train"), shuffle=True).shard(host, 2)
        return frames.window(4, sequence=job.window.sequence, last=job.last_names).shuffle(2)

    for host in range(2):
        begun, resumed = windows(host), windows(host)
        found += islice(begun, 1)
        resumed.load_state_dict(begun.state_dict())
        found += (rest := list(resumed))
        assert rest
    assert labelled_pixels(source, found) == labelled_pixels(source, elements(source))


def test_the_line_that_pack_prints_for_a_test_channel_is_accepted(tmp_path, bucket):
    source = with_channels(frames_job(tmp_path), {"test": {"manifest": "train.manifest"}})
    channels = pack(source, uri := f"s3://{bucket}/pack", "--channel", "test")
    assert load_job(with_channels(source, channels)).channels["test"].packed == uri


def test_held_out_data_may_not_have_what_was_shrunk(source, bucket):
    packed, files = pack(source, f"s3://{bucket}/pack")["train"], {"manifest": "train.manifest"}
    for train, validation in ((packed, files), (files, packed)):
        both = with_channels(source, {"train": train, "validation": validation})
        assert "channel 'train' has too" in fails("check", both)


def test_inspect_says_which_of_a_packs_files_to_name(tmp_path, bucket):
    source = frames_job(tmp_path)
    for folder in (tmp_path / "pack", f"s3://{bucket}/pack"):
        pack(source, folder)
        assert "is a folder; name one of its files" in fails("inspect", folder)
        assert "image-ref" in succeeds("inspect", f"{folder}/shards/shard-00000-of-00002.tfrecord")
        assert "does not exist" in fails("inspect", f"{folder}/shard")
