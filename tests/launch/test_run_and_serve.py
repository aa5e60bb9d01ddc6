"""`pipemode run` as a process, and `pipemode serve`."""

import json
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
