"""Running a job again into one --out: what stops it, `--restart` and `--set`."""

import json
import os
import shutil
import threading

import numpy as np
import pytest

import local_pipe_emulator as emulator
import pipemode as pm
from pipemode.job.file.load import load_job
from pipemode.job.keys import keras_names
from pipemode.job.saved import bundle
from pipemode.job.saved.rerun import METHOD, Recipe
from pipemode.launch import fingerprints
from pipemode.launch.lines import job_manifests
from pipemode.launch.local import LocalLaunch
from pipemode.launch.out import begin_run, state_to_resume
from pipemode.prepare.recordings.digests import FileDigests
from pipemode.storage.locations import locate
from pipemode.storage.scratch import locked
from tests.support.jobs import LINEAR, edit, last_checkpoint, rows_job
from tests.support.launching import copy_to_s3, write_job


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


def digests(path, *settings):
    job = load_job(path, settings), locate(path.parent), FileDigests()
    channels = fingerprints.of_channels(*job, job_manifests(*job[:2]))
    return {**fingerprints.of_code_and_assets(*job), **channels}


def replace(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def train_unwarned(path, out):
    """As from an SDK, where only the trainer sees the checkpoints."""
    from pipemode.trainer.run import train

    job = load_job(path)
    with LocalLaunch(job, path.parent).request() as request, emulator.serve(request) as served:
        stop, store = threading.Event(), out / "checkpoints"
        train(job, root=served.root, folder=path.parent, stop=stop, checkpoints=store)
    return last_checkpoint(out)


def test_data_that_is_moved_touched_or_copied_to_s3_is_the_same(tmp_path, s3, bucket):
    first = digests(job := write_job(tmp_path / "a"))
    moved = shutil.copytree(tmp_path / "a", tmp_path / "b") / "job.yaml"
    for file in moved.parent.rglob("*"):
        os.utime(file, (1, 1))
    in_s3 = f"channels.train.manifest={copy_to_s3(job.parent, s3, bucket)}"
    assert first == digests(moved) == digests(job, in_s3)

    name = "frame 5+é#%41.png"
    same_size = (job.parent / "data" / name).read_bytes()[::-1]
    s3.put_object(Bucket=bucket, Key=name, Body=same_size)
    changed = digests(job, in_s3)["train"]
    differing = [part for part in changed if changed[part] != first["train"][part]]
    assert differing == ["files", "files, in full"]


def notes_job(folder, count):
    """Its labels are files of one size, more of them than the sample of bytes takes."""
    job = rows_job(folder, validation=None)
    lines = []
    for number in range(count):
        (folder / f"{number}.txt").write_text("1")
        lines.append(json.dumps({"x": [number, 0], "y-ref": f"{number}.txt"}) + "\n")
    (folder / "train.manifest").write_text("".join(lines))
    label = {"type": "array", "shape": [], "dtype": "float32"}
    return edit(job, fields={"y": None, "y-ref": label}, target="y-ref")


def state_after(path, *settings):
    """That of a checkpoint at the end of the job."""
    progress = {"epoch": 2, "step": 1, "phase": "between", "stopped_early": False}
    return json.loads(json.dumps(recipe_of(path, *settings).state() | {"progress": progress}))


def recipe_of(path, *settings):
    return Recipe(load_job(path, settings), digests(path, *settings), 1)


def test_an_edit_to_any_one_of_many_files_is_noticed(tmp_path):
    saved = state_after(job := notes_job(tmp_path, 1500))
    times = (edited := tmp_path / "3.txt").stat()
    edited.write_text("2")
    os.utime(edited, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert digests(job)["train"]["files"] == saved[METHOD]["train"]["files"]
    assert recipe_of(job).changes(saved) == ["the files of channel 'train' have changed"]


def test_a_finished_run_does_not_come_back_for_data_that_may_not_be_read(finished):
    job = load_job(finished / "job.yaml")
    with pytest.raises(pm.ConfigError, match=r"without reading channel 'train'.*--restart"):
        state_to_resume(finished / "out", Recipe(job, {"train": {}}, 1))
    further = load_job(finished / "job.yaml", ["train.epochs=3"])
    assert state_to_resume(finished / "out", Recipe(further, {"train": {}}, 1))


OWN_FIELD = """
import pipemode as pm

def Scaled(max_value=4):
    return pm.Array((2,), "float32")
"""


@pytest.mark.parametrize(
    ("was", "now"), [({"max_value": 4}, {"max_value": 400}), ({}, {"max_value": 400})]
)
def test_no_argument_of_an_own_field_is_taken_for_a_limit(tmp_path, was, now):
    job, own = rows_job(tmp_path), {"type": "own.py:Scaled"}
    (tmp_path / "own.py").write_text(OWN_FIELD)
    saved = state_after(edit(job, fields={"x": own | was}))
    assert not recipe_of(job, "channels.train.max_bad=3").changes(saved)
    [change] = recipe_of(edit(job, fields={"x": own | now})).changes(saved)
    assert change.startswith("fields.x was") and '"max_value": 400' in change


def test_a_key_that_is_newer_than_the_checkpoint_had_its_default(tmp_path):
    saved = state_after(job := write_job(tmp_path, train={"epochs": 2}))
    del saved["settings"]["fields.image-ref.crop"], saved["settings"]["window.pad"]
    assert not recipe_of(job, "fields.image-ref.max_pixels=999").changes(saved)
    assert recipe_of(job, "window.pad=true").changes(saved) == [
        "window.pad was null and is now true"
    ]


def test_assets_and_code_count_but_not_their_comments(tmp_path):
    job = edit(rows_job(tmp_path), assets=["tables"])
    (tmp_path / "tables").mkdir()
    (tmp_path / "tables" / "scale.txt").write_text("1")
    first = digests(job)
    replace(tmp_path / "model.py", "target):", 'target):  # Linear.\n    """A line."""\n')
    assert digests(job) == first
    (tmp_path / "tables" / "scale.txt").write_text("2")
    replace(tmp_path / "model.py", "Dense(1)", "Dense(1.0)")
    assert [group for group, now in digests(job).items() if now != first[group]] == [
        "code",
        "assets",
    ]


def test_a_submission_carries_the_fingerprints_of_the_local_data(pipemode, aws_job):
    request = json.loads(pipemode("run", aws_job(), "--on", "sagemaker", "--dry-run").stdout)
    sent = dict(bundle.read_fingerprints(request["HyperParameters"]))
    assert sent.pop("recordings")["marks"] and sent == digests(aws_job())


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    train_unwarned(rows_job(folder, early_stopping={"patience": 5}), folder / "out")
    (folder / "out" / "model.tar.gz").write_text("the model")
    return folder


@pytest.mark.parametrize(
    ("file", "old", "new", "said"),
    [
        ("train.manifest", '"y": -', '"y": ', "lines of channel 'train' have changed"),
        ("validation.manifest", '"y": ', '"y": 0, "z": ', "channel 'validation' have changed"),
        ("model.py", "(1)(x)", "(1)(x / 255)", r"the code in model\.py has changed"),
        ("job.yaml", "epochs: 2", "epochs: 1", "has reached epoch 2"),
        ("job.yaml", "patience: 5", "patience: 0", r"train\.early_stopping was"),
    ],
)
def test_a_change_stops_the_rerun_and_is_named(pipemode, finished, tmp_path, file, old, new, said):
    folder = shutil.copytree(finished, tmp_path / "job")
    replace(folder / file, old, new)
    with pytest.raises(pm.ConfigError, match=f"{said}.*--restart"):
        pipemode("run", folder / "job.yaml", "--out", folder / "out")
    assert names_in(folder / "out") == ["checkpoints", "model.tar.gz"]
    assert (folder / "out" / "model.tar.gz").read_text() == "the model"
    with pytest.raises(pm.ConfigError, match=said):
        train_unwarned(folder / "job.yaml", folder / "out")


def test_more_epochs_go_on_in_another_folder(finished, tmp_path):
    job = edit(shutil.copytree(finished, tmp_path / "job") / "job.yaml", train={"epochs": 3})
    assert train_unwarned(job, job.parent / "out").state["progress"]["step"] == 15


@pytest.mark.parametrize("trained_on_changed", [False, True])
def test_a_bad_sample_may_be_mended_if_nothing_before_it_changes(tmp_path, trained_on_changed):
    job = rows_job(tmp_path, shuffle=0, checkpoint_steps=1)
    whole = train_unwarned(job, tmp_path / "whole")
    lines = (manifest := tmp_path / "train.manifest").read_text().splitlines(keepends=True)
    manifest.write_text("".join([*lines[:-1], '{"x": [1], "y": 0}\n']))
    with pytest.raises(pm.SampleError):
        train_unwarned(job, tmp_path / "out")
    if trained_on_changed:
        manifest.write_text("".join([lines[0], '{"x": [1, 1], "y": 0}\n', *lines[2:]]))
        with pytest.raises(pm.ConfigError, match="channel 'train' have changed"):
            train_unwarned(job, tmp_path / "out")
    else:
        manifest.write_text("".join(lines))
        resumed = train_unwarned(job, tmp_path / "out")
        np.testing.assert_equal(resumed.arrays["model"], whole.arrays["model"])


def test_the_remedy_for_a_loss_that_is_not_finite_works(pipemode, tmp_path):
    job = rows_job(tmp_path, optimizer="sgd", learning_rate=1e12, checkpoint_steps=1)
    out = tmp_path / "out"
    with pytest.raises(pm.TrainingError, match=r"lower train\.learning_rate.*--restart"):
        pipemode("run", job, "--out", out)
    pipemode("run", job, "--out", out, "--set", "train.learning_rate=0.1", "--restart")
    assert last_checkpoint(out).state["progress"]["logs"]["loss"] < 1
    assert load_job(shutil.copy(out / "job-as-run.yaml", tmp_path)).train.learning_rate == 0.1
    log, earlier = (out / "run.log").read_text(), out / "earlier" / "1"
    assert "epoch 2/2: loss=" in log and "error:" not in log
    assert "error: epoch 1/2: the loss became" in (earlier / "run.log").read_text()
    assert last_checkpoint(earlier).state["settings"]["train.learning_rate"] == 1e12


def test_a_restart_moves_only_a_run_that_has_ended(tmp_path, monkeypatch):
    job = load_job(rows_job(tmp_path), ["model_args.pad='on'"])
    (tmp_path / "model.tar.gz").write_text("the model")
    monkeypatch.setattr("pipemode.launch.out._WAIT_SECONDS", 0)
    with locked(tmp_path), pytest.raises(pm.ConfigError, match="another job is using"):
        begin_run(tmp_path, job, restart=True)
    begin_run(tmp_path, job, restart=True)
    assert names_in(tmp_path / "earlier" / "1") == ["model.tar.gz"]
    assert load_job(tmp_path / "job-as-run.yaml") == job


def test_a_restart_on_sagemaker_takes_new_checkpoints(pipemode, aws_job, tmp_path):
    words = ["run", aws_job(), "--on", "sagemaker", "--out", out := tmp_path / "out", "--detach"]
    pipemode(*words)
    first = json.loads((out / "sagemaker.json").read_text())["checkpoints"]
    assert first not in pipemode(*words, "--restart", "--dry-run").stdout
    assert not (out / "earlier").exists()
    pipemode(*words, "--restart")
    assert first not in (out / "sagemaker.json").read_text()
    assert first in (out / "earlier" / "1" / "sagemaker.json").read_text()


def test_set_reads_values_as_the_file_would(tmp_path):
    given = ["train.learning_rate=1e-4", "train.metrics=[mae]", "sagemaker.tags.v=1.10"]
    job = load_job(write_job(tmp_path), [*given, "fields.label.shape[0]=4", "window="])
    assert (job.train.learning_rate, job.train.metrics, job.window) == (1e-4, ["mae"], None)
    assert (job.sagemaker.tags, list(job.fields["label"].shape)) == ({"v": "1.10"}, [4])


@pytest.mark.parametrize(
    ("setting", "said"),
    [
        ("train.epoks=2", r"^--set train\.epoks=2: .*did you mean 'epochs'"),
        ("epochs=2", r"write train\.epochs"),
        ("train.epochs", "not KEY=VALUE"),
        ("train.metrics=[mae", r"^--set .*not valid YAML"),
        ("name.x=1", "no keys inside"),
        ("train.loss=mes", r"train\.loss: 'mes' is unknown"),
        ("train.optimizer=rmsporp", "did you mean 'rmsprop'"),
        ("train.metrics=acuracy", "did you mean 'accuracy'"),
    ],
)
def test_a_dry_run_refuses_a_wrong_setting(pipemode, tmp_path, setting, said):
    with pytest.raises(pm.ConfigError, match=said):
        pipemode("run", write_job(tmp_path), "--dry-run", "--set", setting)


def test_every_name_that_keras_can_use_is_known():
    from keras.src import losses, metrics, optimizers

    known = [keras_names.LOSSES, keras_names.METRICS, keras_names.OPTIMIZERS]
    for module, ours in zip((losses, metrics, optimizers), known, strict=True):
        names = {n.lower() if module is optimizers else n for n in module.ALL_OBJECTS_DICT}
        parts = ("loss", "metric", "optimizer")  # Base classes and wrappers.
        assert {n for n in names if not any(part in n.lower() for part in parts)} <= set(ours)


def test_check_takes_a_step_and_fails_a_model_that_does_not_fit(pipemode, tmp_path):
    job = rows_job(tmp_path)
    before = names_in(tmp_path)
    passed = pipemode("check", job)
    assert passed.exit_code == 0 and "took a training step" in passed.stdout
    (tmp_path / "model.py").write_text(LINEAR.replace("Dense(1)", "Dense(3)"))
    failed = pipemode("check", job)
    assert failed.exit_code == 1 and "output has shape (3,)" in failed.stdout
    assert pipemode("check", job, "--skip-model").exit_code == 0
    assert pipemode("check", job, "--skip-model", "--set", "train.loss=mes").exit_code == 1
    assert names_in(tmp_path) == before


def test_a_submitted_run_may_not_gain_training_data_as_its_test(pipemode, aws_job, tmp_path):
    words = ["run", aws_job(), "--on", "sagemaker", "--out", tmp_path / "out", "--detach"]
    pipemode(*words)
    with pytest.raises(pm.ConfigError, match="that channel 'train' has too"):
        pipemode(*words, "--set", "channels.test.manifest=data/train.manifest")
