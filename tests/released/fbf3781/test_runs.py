"""The runs of fbf3781 resume, and its models predict and score what they did."""

import json
import shutil
import sys

import boto3
import keras
import pytest
from typer.testing import CliRunner

import local_pipe_emulator as emulator
import pipemode as pm
from pipemode.cli.app import app
from tests.released.fbf3781 import recipes
from tests.released.fbf3781.recipes import BUCKET, JOBS, MADE, MANIFEST, rows, stored

KEEP_BEST = "train.early_stopping.restore_best_weights"
"""The release exported the last epoch, and the best of `drive` is its first."""


def pipemode(*words):
    run = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
    assert run.exit_code == 0, run.output
    return run.output


def assert_alike(found, meant, path=""):
    """Later releases may add keys and reword a reason. Another processor rounds differently."""
    if isinstance(meant, dict):
        for key, value in meant.items():
            assert key in found, f"{path}.{key}"
            assert_alike(found[key], value, f"{path}.{key}")
    elif isinstance(meant, list):
        assert len(found) == len(meant), path
        for index, value in enumerate(meant):
            assert_alike(found[index], value, f"{path}.{index}")
    elif isinstance(meant, float):
        assert found == pytest.approx(meant, rel=1e-3, abs=2e-5), path
    elif path.endswith(".skipped"):
        assert bool(found) == bool(meant), path
    else:
        assert found == meant, path


def assert_final_weights(archive, name):
    model = emulator.unpack(archive, archive.with_name("unpacked")) / "model.keras"
    weights = keras.saving.load_model(model).get_weights()
    assert_alike(recipes.summary(weights), stored(f"{name}/weights.json"))


def assert_scores(folder, name):
    meant = stored(f"{name}/metrics.json")
    del meant["data"]  # The path as it was typed.
    for target in meant["targets"].values():
        if target["judged_by"] == "accuracy":  # Classes along time are now judged by segments.
            del target["judged_by"], target["better_than_baseline"]
    assert_alike(json.loads((folder / "metrics.json").read_bytes()), meant)


def interrupted(name, out):
    """The run's folder as it was in the middle of the second epoch."""
    later = shutil.ignore_patterns("model.tar.gz", "metrics.json", "*.jsonl", "*.csv")
    return shutil.copytree(MADE / name, out, ignore=later)


@pytest.mark.parametrize("name", recipes.RESUMED)
def test_a_checkpoint_resumes_in_its_epoch_and_ends_as_the_release_did(name, tmp_path):
    out = interrupted(name, tmp_path / "out")
    last = ["--set", f"{KEEP_BEST}=false"] * (name == "drive")
    pipemode("run", JOBS / f"{name}.yaml", "--out", out, *last)
    log = (out / "run.log").read_text()
    assert "resuming from step 7" in log
    assert "restarting" not in log
    assert_final_weights(out / "model.tar.gz", name)
    if name == "drive":
        assert_scores(out, name)
        assert json.loads((out / "encoder.json").read_bytes()) == stored("drive/encoder.json")


@pytest.mark.parametrize(
    ("name", "file", "old", "new", "said"),
    [
        ("drive", "made/footage/frames.manifest", '"speed": 26', '"speed": 27', "channel 'train'"),
        ("drive", "made/encoder/config.json", "{", "{ ", "model_args.encoder"),
        ("own", "jobs/own.py", "Dense(2)", "Dense(2, name='first')", "own.py has changed"),
        ("own", "jobs/gain.txt", "0.01", "0.02", "gain.txt has changed"),
    ],
)
def test_a_checkpoints_fingerprints_still_notice_a_change(name, file, old, new, said, tmp_path):
    for folder in (JOBS, MADE):
        shutil.copytree(folder, tmp_path / folder.name)
    (tmp_path / file).write_text((tmp_path / file).read_text().replace(old, new))
    out = interrupted(name, tmp_path / "out")
    with pytest.raises(pm.ConfigError, match=f"cannot resume.*{said}"):
        pipemode("run", tmp_path / f"jobs/{name}.yaml", "--out", out)


def test_the_entrypoint_trains_on_the_channels_that_the_release_laid_out(tmp_path):
    encoder = shutil.copytree(MADE / "encoder", tmp_path / "weights/encoder")
    shutil.copy(MADE / "launch/encoder.json", encoder)
    (lines,), objects = (MADE / "launch/train-manifest").iterdir(), tmp_path / "objects"
    objects.mkdir()
    for ours, staged in zip(rows(MANIFEST), rows(lines), strict=True):
        shutil.copy(MANIFEST.parent / ours["image-ref"], objects / staged["image-ref"])
    attributes = ["image-ref", *recipes.labels(0)]
    request = emulator.request(
        emulator.channel("train", objects, mode="File"),
        emulator.channel("train-manifest", lines.parent, mode="File"),
        emulator.channel("weights", encoder.parent, mode="File"),
        *(emulator.channel(n, MANIFEST, attributes=attributes) for n in ("validation", "test")),
        hyperparameters=stored("launch/hyperparameters.json") | {KEEP_BEST: "false"},
    )
    runner = emulator.ProcessRunner([sys.executable, "-m", "pipemode.runtime", "train"])
    result = emulator.run_job(request, runner, out=tmp_path / "out")
    assert result.status == "Completed", result.failure_reason
    assert_final_weights(result.model, "drive")


@pytest.mark.parametrize("name", recipes.EXPORTED)
def test_a_model_predicts_the_same(name):
    assert_alike(recipes.answers(MADE / name, name), stored(f"{name}/answers.json"))


@pytest.mark.parametrize("name", recipes.EXPORTED)
def test_a_model_scores_the_same(name, tmp_path, monkeypatch):
    monkeypatch.chdir(MADE)
    pipemode("evaluate", name, "footage/frames.manifest", "--out", tmp_path)
    assert_scores(tmp_path, name)
    assert_alike(rows(tmp_path / "predictions.jsonl"), rows(MADE / name / "predictions.jsonl"))


def test_a_runs_scores_and_history_can_be_compared(tmp_path):
    shown = pipemode("compare", MADE / "drive", MADE / "own", "--out", tmp_path / "compare.html")
    assert "val_steering_mae" in shown
    for name in ("drive", "own"):
        accuracy = stored(f"{name}/metrics.json")["targets"]["surface"]["model"]["accuracy"]
        assert f"{accuracy:.3g}"[:4] in shown


def attached_rows(archive, hosts, s3, bucket, tmp_path):
    """What `predict --attach` makes of the archive that a job has left."""
    sagemaker, task = boto3.client("sagemaker"), stored("prediction/task.json")
    sagemaker.create_training_job(
        TrainingJobName=bucket,
        RoleArn=recipes.ROLE,
        AlgorithmSpecification={
            "TrainingInputMode": "File",
            "ContainerEntrypoint": task["entrypoint"],
        },
        HyperParameters=task["hyperparameters"],
        OutputDataConfig={"S3OutputPath": f"s3://{bucket}/runs"},
        ResourceConfig={"InstanceType": "ml.m5.large", "InstanceCount": hosts, "VolumeSizeInGB": 1},
        StoppingCondition={"MaxRuntimeInSeconds": 60},
    )
    job = sagemaker.describe_training_job(TrainingJobName=bucket)
    key = job["ModelArtifacts"]["S3ModelArtifacts"].removeprefix(f"s3://{bucket}/")
    s3.upload_file(str(archive), bucket, key)
    words = [f"s3://{BUCKET}/model.tar.gz", f"s3://{BUCKET}/frames", "--out", tmp_path / "r.jsonl"]
    pipemode("predict", *words, "--on", "sagemaker", "--attach", bucket)
    return rows(tmp_path / "r.jsonl")


def test_the_rows_of_a_prediction_job_merge(s3, bucket, tmp_path):
    archive = shutil.make_archive(tmp_path / "model", "gztar", MADE / "prediction/rows")
    found = attached_rows(archive, 2, s3, bucket, tmp_path)
    assert_alike(found, stored("own/answers.json")["footage/frames"])


def test_a_host_does_the_task_of_a_prediction_job(s3, bucket, tmp_path):
    archive = recipes.predict_on_hosts(s3, stored("prediction/task.json"), 1, tmp_path / "out")
    found = attached_rows(archive, 1, s3, bucket, tmp_path)
    assert_alike(found, stored("own/answers.json")["footage/frames"])
