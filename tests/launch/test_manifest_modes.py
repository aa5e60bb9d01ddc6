"""A manifest channel in File and FastFile mode."""

import gzip
import json
import socket

import numpy as np
import pytest

import local_pipe_emulator as emulator
import pipemode as pm
from pipemode.job import streams
from pipemode.job.file.load import ChannelsFile, load_job
from pipemode.launch.aws.account import Account
from pipemode.launch.aws.submit import Upload
from pipemode.launch.channels_file import serve_channels
from pipemode.launch.local import serve_job
from pipemode.stream.source import HostShare
from tests.support.data import elements, jsonl, put, rows_of, succeeds
from tests.support.jobs import edit, last_checkpoint, rows_job, train_here, windows_job
from tests.support.launching import copy_to_s3, write_job
from tests.support.running import run_local
from tests.support.stored import plain, resumed, state_after

MODES = ["File", "FastFile"]
LOCAL = "data/train.manifest"
ROLE = "arn:aws:iam::123456789012:role/train"


def job_in(folder, mode, manifest=LOCAL, channel=None, **keys):
    train = {"manifest": manifest, "mode": mode, **(channel or {})}
    return write_job(folder, channels={"train": train}, **keys)


def stream_of(path, served, **options):
    return streams.samples(load_job(path), "train", root=served.root, folder=path.parent, **options)


@pytest.fixture(params=["local", "s3"])
def manifest(request, tmp_path, s3, bucket):
    write_job(tmp_path)
    return LOCAL if request.param == "local" else copy_to_s3(tmp_path, s3, bucket)


@pytest.mark.parametrize("mode", MODES)
def test_a_local_run_gets_the_windows_of_pipe_mode(tmp_path, manifest, mode):
    expected = plain(elements(job_in(tmp_path, "Pipe", manifest)))
    assert len(expected) == 6
    assert plain(elements(job_in(tmp_path, mode, manifest))) == expected


@pytest.mark.parametrize("mode", MODES)
def test_the_request_for_sagemaker_brings_the_same_windows(tmp_path, manifest, mode, bucket):
    expected = plain(elements(job_in(tmp_path, "Pipe", manifest)))
    settings = {"role": ROLE, "s3_prefix": f"s3://{bucket}/out"}
    path = job_in(tmp_path, mode, manifest, sagemaker=settings)
    with Upload(load_job(path), tmp_path, Account(), print).request() as request:
        sent = {
            c["ChannelName"]: (c["InputMode"], c["DataSource"]["S3DataSource"]["S3DataType"])
            for c in request["InputDataConfig"]
        }
    kind = "ManifestFile" if mode == "File" else "S3Prefix"
    assert sent == {"train": (mode, kind), "train-manifest": ("File", "S3Prefix")}
    for faults in [], [emulator.parse_fault("whole-keys")]:
        with emulator.serve(request, faults=faults) as served:
            assert plain(stream_of(path, served)) == expected


def test_a_channel_of_ones_own_reads_it_too(tmp_path):
    fields = {"label": pm.Array((3,), "int64"), "image-ref": pm.Image((16, 16, 1))}
    with serve_job(load_job(job_in(tmp_path, "File")), tmp_path) as served:
        found = plain(pm.Channel("train", fields, root=served.root))
    assert found == plain(pm.Manifest(tmp_path / LOCAL, fields))


def test_a_file_with_only_channels_is_served_the_same_way(tmp_path):
    write_job(tmp_path)
    file = ChannelsFile(channels={"own": {"manifest": LOCAL, "mode": "FastFile"}})
    fields = {"image-ref": pm.Image((16, 16, 1))}
    with serve_channels(file, tmp_path, tmp_path / "ml", (), print) as served:
        found = plain(pm.Channel("own", fields, root=served.root))
    assert found == plain(pm.Manifest(tmp_path / LOCAL, fields))


def test_gzipped_objects_are_inflated(tmp_path):
    expected = plain(elements(job_in(tmp_path, "Pipe")))
    for file in tmp_path.glob("data/*.png"):
        file.write_bytes(gzip.compress(file.read_bytes()))
    assert plain(elements(job_in(tmp_path, "File", channel={"gzip": True}))) == expected


def test_hosts_get_whole_sequences_however_the_channel_is_shuffled_and_sharded(tmp_path):
    expected = plain(elements(job_in(tmp_path, "Pipe")))
    path = job_in(tmp_path, "File", channel={"shuffle": True, "distribution": "sharded"})
    succeeds("check", path)
    with serve_job(load_job(path), tmp_path) as served:
        shares = [plain(stream_of(path, served, share=HostShare(host, 2))) for host in range(2)]
        stream = stream_of(path, served)
        assert {next(iter(stream))["clip"] for _ in range(8)} == {"clip-0", "clip-1"}
    assert shares == [expected[:3], expected[3:]]


@pytest.mark.parametrize(("before", "after"), [("Pipe", "FastFile"), ("File", "Pipe")])
def test_a_position_holds_across_a_change_of_mode(tmp_path, before, after):
    expected = plain(elements(path := job_in(tmp_path, before)))
    with serve_job(load_job(path), tmp_path) as served:
        state = state_after(stream_of(path, served), 4)
    with serve_job(load_job(job_in(tmp_path, after)), tmp_path) as served:
        assert plain(resumed(stream_of(path, served), state)) == expected[4:]


@pytest.mark.parametrize(
    ("references", "message"),
    [
        (["s3://one/a", "s3://two/a"], "line 2: .* from one bucket"),
        (["s3://one/a", "frame.png"], "line 2: .* from one bucket"),
        (["s3://one/a//b"], "line 1: .* no path can stand for"),
        (["absent.png"], "line 1: .*absent.png"),
    ],
)
def test_what_the_service_could_not_bring_is_refused(tmp_path, references, message):
    path = job_in(tmp_path, "FastFile")
    row = rows_of(tmp_path / LOCAL)[0]
    put(tmp_path / LOCAL, jsonl(row | {"image-ref": reference} for reference in references))
    with pytest.raises(pm.ConfigError, match=message):
        elements(path)


def set_mode(path, mode):
    channels = [(name, one) for name, one in load_job(path).channels.items() if one.manifest]
    return edit(path, channels={n: {"manifest": c.manifest, "mode": mode} for n, c in channels})


def test_every_mode_trains_to_the_same_weights(tmp_path):
    path = windows_job(tmp_path / "job")
    expected = train_here(path, tmp_path / "Pipe").weights()
    for mode in MODES:
        trained = train_here(set_mode(path, mode), tmp_path / mode)
        assert "train" not in trained.fifos_opened
        for found, wanted in zip(trained.weights(), expected, strict=True):
            np.testing.assert_array_equal(found, wanted)


def test_a_rerun_goes_on_in_another_mode(tmp_path):
    path, lines = rows_job(tmp_path / "job", epochs=1), []
    assert run_local(path, tmp_path / "out").status == "Completed"
    edit(set_mode(path, "FastFile"), train={"epochs": 2})
    assert run_local(path, tmp_path / "out", log=lines.append).status == "Completed"
    assert any("resum" in line for line in lines)
    assert last_checkpoint(tmp_path / "out").state["progress"]["epoch"] == 2


def test_a_dry_run_tries_a_silent_s3_once(tmp_path, monkeypatch, caplog):
    channels = {name: {"tfrecords": f"s3://data/{name}"} for name in ("train", "validation")}
    path = write_job(tmp_path, channels=channels)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{silent.getsockname()[1]}")
        request = json.loads(succeeds("run", path, "--on", "sagemaker", "--dry-run"))
        silent.setblocking(False)
        silent.accept()[0].close()
        with pytest.raises(BlockingIOError):
            silent.accept()
    assert (
        request["InputDataConfig"][0]["DataSource"]["S3DataSource"]["S3Uri"] == "s3://data/train/"
    )
    assert "taken to be a folder" in caplog.text
