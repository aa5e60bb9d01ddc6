"""The real SageMaker SDKs, each in its own environment, with the real container."""

import io
import json
import re
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import boto3
import numpy as np
import pytest
from PIL import Image

from local_pipe_emulator import unpack
from tests.emulator.support import archived
from tests.support.launching import write_job
from tests.support.needs import ENVS, require

pytestmark = pytest.mark.outside

# With `source_code`, v3 replaces the image's entrypoint by a script that an apostrophe breaks.
NOTES = {"v2": 'it\'s "$(echo x)"', "v3": 'a "$(echo x)"'}


@pytest.fixture
def manifest(s3, bucket):
    lines = []
    for level in range(0, 256, 17):
        png = io.BytesIO()
        Image.new("L", (4, 4), level).save(png, "PNG")
        s3.put_object(Bucket=bucket, Key=f"{level}.png", Body=png.getvalue())
        lines.append(
            json.dumps({"image-ref": f"s3://{bucket}/{level}.png", "label": [level / 255]})
        )
    s3.put_object(Bucket=bucket, Key="train.manifest", Body="\n".join(lines))
    return f"s3://{bucket}/train.manifest"


def run_program(sdk, *arguments):
    python = ENVS / f"sdk-{sdk}" / "bin" / "python"
    require(python.exists(), "the SDKs' environments (make sdk-envs)")
    run = subprocess.run(
        [python, "-B", *arguments],
        cwd=Path(__file__).parents[1] / "sdk",
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert run.returncode == 0, run.stdout[-6000:]
    return run


@pytest.mark.parametrize(("sdk", "read"), [("v2", []), ("v3", ["here", "there", "there"] * 2)])
def test_closing_the_last_session_gives_the_sdk_back_as_it_was(sdk, read, tmp_path):
    logs, group = boto3.client("logs"), {"logGroupName": "/aws/sagemaker/TrainingJobs"}
    with suppress(logs.exceptions.ResourceAlreadyExistsException):
        logs.create_log_group(**group)
    stream = group | {"logStreamName": f"remote-{sdk}/algo-1"}
    logs.create_log_stream(**stream)
    event = {"timestamp": int(time.time() * 1000), "message": "there"}
    logs.put_log_events(**stream, logEvents=[event])
    run = run_program(sdk, "closing.py", sdk, stream["logStreamName"], tmp_path)
    report = json.loads(run.stdout.splitlines()[-1])
    assert report == {"sending": [True, False, True, False, True], "read": read, "reached": []}


@pytest.mark.docker
@pytest.mark.parametrize("sdk", ["v2", "v3"])
def test_a_users_pipe_job_runs_with_only_the_session_changed(sdk, image, manifest, tmp_path):
    run = run_program(sdk, f"{sdk}.py", image, manifest, NOTES[sdk], tmp_path)
    assert f"note: {NOTES[sdk]}" in run.stdout
    assert "interfaces: []" in run.stdout
    report = json.loads(run.stdout.splitlines()[-1])
    assert report == {"loss": pytest.approx(0, abs=0.01), "opted out": True, "reached": []}

    import keras

    model = keras.saving.load_model(unpack(tmp_path / "model.tar.gz", tmp_path) / "model.keras")
    frames = np.stack([np.full((4, 4, 1), level) for level in (51, 204)])
    np.testing.assert_allclose(model(frames), [[0.2], [0.8]], atol=0.03)


def tune_with_version_2(*arguments):
    run = run_program("v2", "tune_v2.py", sys.executable, *arguments)
    report = json.loads(run.stdout.splitlines()[-1])
    best = min(report["trials"], key=lambda trial: trial["FinalObjectiveValue"])
    assert report["best"] == [best["TrainingJobName"]] * 2
    assert report["reached"] == []
    return run.stdout, report, best


def test_version_2_tunes_a_script_which_sees_the_services_s3_paths(tmp_path):
    output, report, best = tune_with_version_2(tmp_path)
    assert output.count("the estimator asks for TensorFlow 2.14") == 1
    assert "make the session with buckets=" in report["refusal"]
    assert len(report["trials"]) == 3
    for trial in report["trials"]:
        loss = trial["rate"] + trial["layers"] + len(json.loads(trial["kind"])) + 100
        assert trial["FinalObjectiveValue"] == pytest.approx(loss)
    seen = json.loads(archived(tmp_path / "model.tar.gz")["seen.json"])
    assert seen["rate"] == pytest.approx(best["rate"], abs=1e-9)
    assert re.fullmatch(r"s3://sagemaker-.*/source/sourcedir\.tar\.gz", seen["sources"])
    assert re.fullmatch(f"s3://sagemaker-.*/{best['TrainingJobName']}/model", seen["model_dir"])


def test_version_2_tunes_a_job_file(tmp_path):
    job = write_job(tmp_path, window=None)
    _, report, best = tune_with_version_2(tmp_path / "aws", job)
    assert [trial["TrainingJobStatus"] for trial in report["trials"]] == ["Completed"] * 2
    assert best["learning_rate"] == 0.01
    assert "model.keras" in archived(tmp_path / "aws" / "model.tar.gz")


def test_version_3_tunes_too(tmp_path):
    report = json.loads(run_program("v3", "tune_v3.py", tmp_path).stdout.splitlines()[-1])
    assert report == {"best": "1", "losses": [101, 102, 103], "reached": []}


@pytest.mark.parametrize(("sdk", "sent"), [("v2", ["[1]", "[2]", "[3]"]), ("v3", ["[1]", "[3]"])])
def test_a_model_is_deployed_called_and_run_over_files(sdk, sent, tmp_path):
    report = json.loads(run_program(sdk, f"host_{sdk}.py", tmp_path).stdout.splitlines()[-1])
    assert report == {"seen": [["trained", body] for body in sent], "reached": []}
