"""`pipemode run` as a process, and `pipemode serve`."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import pipemode as pm
from tests.support.launching import KEYS, write_job


def test_serve_feeds_every_epoch_until_it_is_stopped(tmp_path):
    root = tmp_path / "my ml"
    command = [Path(sys.executable).with_name("pipemode"), "serve", write_job(tmp_path)]
    with subprocess.Popen([*command, "--root", root], stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout.readline().startswith("serving train")
            labels = pm.Channel(
                "train",
                {"image-ref": pm.Bytes(), "label": pm.Array((3,), "int64"), "clip": pm.Text()},
                root=root,
            )
            for _ in range(2):
                assert [sample["label"][0] for sample in labels] == list(range(12))
        finally:
            server.terminate()
        assert f"SAGEMAKER_BASE_DIR='{root}'" in server.stdout.read()
    assert server.returncode == 0
    assert not (root / "input").exists()


@pytest.mark.parametrize(
    ("fields", "sent"),
    [("", ["image-ref", "label", "clip"]), ("fields: {label: {type: text}}", ["label"])],
)
def test_serve_takes_a_file_with_only_channels(fields, sent, tmp_path):
    file, root = write_job(tmp_path), tmp_path / "ml"
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes" / "a.txt").write_text("a note")
    (tmp_path / "notes" / ".DS_Store").write_text("not data")
    channels = "channels: {training: {manifest: data/train.manifest}, eval: {files: notes}}"
    file.write_text(f"{channels}\n{fields}")
    command = [sys.executable, "-c", "from pipemode.cli.app import main; main()", "serve", file]
    with subprocess.Popen([*command, "--root", root], stdout=subprocess.PIPE, text=True) as server:
        try:
            if not fields:
                assert "'training' sends image-ref, label, clip;" in server.stdout.readline()
            assert server.stdout.readline().startswith("serving training, eval")
            samples = pm.Channel("training", dict.fromkeys(sent, pm.Bytes()), root=root)
            labels = [json.loads(bytes(sample["label"]))[0] for sample in samples]
            assert labels == list(range(12))
            notes = pm.Channel("eval", {"text": pm.Text()}, root=root)
            assert [sample["text"] for sample in notes] == ["a note"]
        finally:
            server.terminate()
        assert "docker run" not in server.stdout.read()
    assert server.returncode == 0


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("channels:\n  train: {manifets: a}", "line 2.*did you mean 'manifest'"),
        ("channels: {train: {manifest: absent}}", "channel 'train': .*absent does not exist"),
        ("channels: {train: {manifest: empty}}", "found no attributes in"),
        ("channels: {train: {manifest: empty}}\nmodel: encoder_head", "add the key 'name'"),
    ],
)
def test_serve_explains_a_mistake_in_a_file_of_channels(pipemode, text, message, tmp_path):
    (tmp_path / "empty").touch()
    (tmp_path / "channels.yaml").write_text(text)
    before = signal.getsignal(signal.SIGTERM)
    try:
        with pytest.raises(pm.ConfigError, match=message):
            pipemode("serve", tmp_path / "channels.yaml", "--root", tmp_path / "ml")
    finally:
        signal.signal(signal.SIGTERM, before)


def test_a_fault_reaches_the_job_and_its_failure_is_the_commands(pipemode, tmp_path):
    fault = "cut:channel=train,after_bytes=20"
    with pytest.raises(pm.TrainingError, match=r"^channel 'train', epoch 0, record 0: "):
        pipemode("run", write_job(tmp_path), "--out", tmp_path / "out", "--fault", fault)
    assert not (tmp_path / "out" / "model.tar.gz").exists()


def test_a_dry_run_here_prints_the_request_with_local_data(pipemode, tmp_path):
    job = write_job(tmp_path, sagemaker={"instance_count": 4})
    request = json.loads(pipemode("run", job, "--dry-run").stdout)
    source = request["InputDataConfig"][0]["DataSource"]["S3DataSource"]
    assert source["S3Uri"] == f"file://{tmp_path}/data/train.manifest"
    assert request["ResourceConfig"]["InstanceCount"] == 1


@pytest.mark.parametrize(
    ("channel", "options", "message"),
    [
        ({"shuffle": True}, [], "would scatter .* pack"),
        ({"distribution": "sharded"}, ["--hosts", 2], "would scatter .* pack"),
        ({"manifest": "absent.manifest"}, [], "absent.manifest does not exist"),
        ({}, ["--image", "x"], "--image needs --on docker"),
        ({}, ["--detach"], "need --on sagemaker"),
        ({}, ["--on", "sagemaker", "--fault", "spot:after_seconds=1"], "--fault needs --on local"),
    ],
)
def test_a_run_that_cannot_work_is_refused(pipemode, tmp_path, channel, options, message):
    job = write_job(tmp_path, channels={"train": KEYS["channels"]["train"] | channel})
    with pytest.raises(pm.ConfigError, match=message):
        pipemode("run", job, "--out", tmp_path / "out", *options)
