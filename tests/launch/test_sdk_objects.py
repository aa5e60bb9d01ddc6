"""A job file through each real SDK gives the request that `pipemode run` would send."""

import json
import os
import subprocess
import sys

import pytest

import pipemode as pm
from pipemode.job.file.load import load_job
from pipemode.job.file.overrides import override, read_overrides
from pipemode.job.saved import bundle
from pipemode.launch.request import build_request
from tests.released.recipes import MADE
from tests.support.launching import EVERYTHING, KEYS, held_out, write_job
from tests.support.needs import ENVS, REPOSITORY, require

PER_RUN = {"TrainingJobName", "HyperParameters", "S3Uri", "S3OutputPath"}


def settings(value, path=""):
    """Each leaf of a request by its path, less those that differ from run to run."""
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            if key not in PER_RUN:
                yield from settings(item, f"{path}/{key}")
    else:
        yield path, value


@pytest.mark.outside
@pytest.mark.parametrize(("sdk", "other"), [("v2", "sdk-v3"), ("v3", "sdk-v2")])
def test_the_sdk_sends_every_setting_of_the_job(sdk, other, tmp_path):
    python = ENVS / f"sdk-{sdk}" / "bin" / "python"
    require(python.exists(), "the SDKs' environments (make sdk-envs)")
    channels = {"train": KEYS["channels"]["train"] | {"shuffle": True}}
    # Only the emulator's session has this bucket, so the checks must read it through that.
    channels["validation"] = {"manifest": "s3://emulated/train.manifest"}
    channels["train"] |= held_out(tmp_path)  # The bucket gets a copy of the usual frames.
    keys = {"channels": channels, "window": None}
    keys["train"] = {"init_from": str(MADE / "model.tar.gz")}
    path = write_job(tmp_path, sagemaker=EVERYTHING, **keys)

    command = [python, "-B", REPOSITORY / "tests/launch/sdk_job.py", sdk, path, tmp_path / "aws"]
    folders = [REPOSITORY, REPOSITORY / "tests/emulator/sdk", REPOSITORY / "tests/support"]
    env = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, folders))}
    run = subprocess.run(command, env=env, capture_output=True, text=True)

    assert run.returncode == 0, run.stderr[-4000:]
    report = json.loads(run.stdout.splitlines()[-1])
    sent, ours = report["request"], build_request(load_job(path), tmp_path)
    assert set(settings(ours)) - set(settings(sent)) == set()
    last = sent["InputDataConfig"][-1]
    assert (last["ChannelName"], last["InputMode"]) == ("weights", "File")
    assert "DebugHookConfig" not in sent
    carried = sent["HyperParameters"]
    train = override(bundle.unpack(carried).job, read_overrides(carried)).train
    assert (train.epochs, train.xla) == (2, False)
    assert f"the '{other}' extra" in report["other"]
    assert report["reached"] == []


@pytest.mark.parametrize(("name", "extra"), [("estimator", "sdk-v2"), ("model_trainer", "sdk-v3")])
def test_a_missing_sdk_is_named(name, extra, monkeypatch):
    monkeypatch.setitem(sys.modules, "sagemaker", None)
    with pytest.raises(pm.MissingExtraError, match=f"needs the '{extra}' extra"):
        getattr(pm, name)("job.yaml")
