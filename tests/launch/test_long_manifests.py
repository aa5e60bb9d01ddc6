"""A first run starts before its long manifests have been read to their end."""

import sys

import pytest

import local_pipe_emulator as emulator
from pipemode.errors import ConfigError
from pipemode.job.rerun import METHOD
from pipemode.launch import long_manifests
from tests.launch.test_rerun import digests
from tests.support.jobs import change_rows, edit, last_checkpoint, rows_job
from tests.support.running import run_local


@pytest.fixture(autouse=True)
def _every_manifest_is_long(monkeypatch):
    monkeypatch.setattr(long_manifests, "LONG_BYTES", 0)


def test_the_checkpoint_has_the_fingerprints_that_a_rerun_compares(tmp_path):
    job, out = rows_job(tmp_path, epochs=1), tmp_path / "out"
    assert run_local(job, out).status == "Completed"
    assert last_checkpoint(out).state[METHOD] == digests(job)
    change_rows(job, "train", lambda number, row: {"y": 0} if number == 19 else None)
    with pytest.raises(ConfigError, match="lines of channel 'train' have changed"):
        run_local(edit(job, train={"epochs": 2}), out)


def test_a_bad_line_fails_the_job_long_before_it_would_be_sent(tmp_path):
    job = rows_job(tmp_path, epochs=1000)
    (tmp_path / "test.manifest").write_text('{"x": [1, 2], "y": 3}\n{"x": [1, 2]}\n')
    result = run_local(edit(job, channels={"test": {"manifest": "test.manifest"}}), tmp_path / "o")
    assert (result.status, result.model) == ("Failed", None)
    assert "test.manifest, line 2: attribute 'y' is missing" in result.failure_reason


def test_the_lazy_emulator_names_a_bad_line_when_it_comes_to_it(tmp_path):
    (tmp_path / "frame").write_bytes(b"pixels")
    (manifest := tmp_path / "m.manifest").write_text('{"a-ref": "frame"}\n' * 40 + "{\n")
    request = emulator.request(emulator.channel("train", manifest, attributes=["a-ref"]))
    read = "import os; open(os.environ['SAGEMAKER_BASE_DIR'] + '/input/data/train_0', 'rb').read()"
    runner = emulator.ProcessRunner([sys.executable, "-c", read])
    result = emulator.run_job(request, runner, out=tmp_path / "out", lazy=True)
    assert (result.status, result.fifos_opened) == ("Failed", {"train": 1})
    assert result.failure_reason.startswith(f"channel 'train', {manifest}, line 41: not JSON")
