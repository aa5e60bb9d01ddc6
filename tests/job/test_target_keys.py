"""What a job file says of its targets, its optimizer and its schedule."""

import json

import pytest

import pipemode as pm
from pipemode.job.file.load import load_job
from pipemode.job.file.overrides import override
from pipemode.job.keys.keras_names import unknown_names
from pipemode.job.saved import bundle
from pipemode.job.saved.rerun import Recipe

JOB = """
name: drive
channels: {train: {manifest: a.manifest}, validation: {manifest: b.manifest}}
fields:
  x: {type: array, shape: [2], dtype: float32}
  steering: {type: array, shape: [], dtype: float32}
  surface: {type: class, names: [road, kerb]}
  signs: {type: array, shape: [3], dtype: float32, multi_hot: true}
  trust: {type: array, shape: [], dtype: float32}
window: {length: 2}
inputs: x
target: [steering, surface, signs]
model: encoder_head
"""


@pytest.fixture
def load(tmp_path):
    (tmp_path / "job.yaml").write_text(JOB)
    (tmp_path / "own.py").write_text("")
    return lambda *settings: load_job(tmp_path / "job.yaml", settings)


def test_each_target_gets_the_loss_and_the_metrics_that_suit_it(load, tmp_path):
    job = load(
        "train.metrics=[mae, accuracy, AUC]",
        "train.loss.surface=own.py:focal",
        "train.class_weight={surface: {kerb: 4}, signs: balanced}",
        "train.sample_weight=trust",
        "train.early_stopping.monitor=val_surface_accuracy",
    )
    pairs = zip(job.targets.values(), job.losses.values(), strict=True)
    found = [(given.loss, t.kind, t.activation, given.class_weight) for t, given in pairs]
    assert found == [
        ("mse", "numbers", None, None),
        ("own.py:focal", "class", "softmax", {"kerb": 4}),
        ("binary_crossentropy", "flags", "sigmoid", "balanced"),
    ]
    assert job.metric_names[:8] == [
        *("loss", "steering_loss", "steering_mae", "surface_loss", "surface_accuracy"),
        *("signs_loss", "signs_accuracy", "signs_AUC"),
    ]
    assert job.last_names == ["steering", "surface", "signs", "trust"]
    keys, files = bundle.unpack(bundle.pack(job, tmp_path, {}))
    assert (override(keys, {}).losses, list(files)) == (job.losses, ["own.py"])


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("target=[]", "at least one field"),
        ("target=[steering, steering]", "only once"),
        ("train.loss={steerng: mae}", "no target 'steerng'; did you mean 'steering'"),
        ("train.loss={steering: 3}", r"train\.loss\.steering: should be a valid string"),
        ("train.loss=gone.py:focal", "there is no file"),
        ("train.metrics=../own.py:f", "inside the job file's folder"),
        ("train.metrics=own.py:loss", "another value called 'steering_loss'"),
        ("train.loss_weights={surface: -1}", "greater than or equal to 0"),
        ("train.loss_weights={steering: 0, surface: 0, signs: 0}", "every weight is 0"),
        ("train.class_weight=balance", "did you mean 'balanced'"),
        ("train.class_weight={kerb: 2}", "say which target"),
        ("train.class_weight={surface: {curb: 2}}", "no class 'curb'"),
        ("train.class_weight={surface: {2: 2}}", "no class '2'"),
        ("train.class_weight={steering: balanced}", "'steering' has no classes"),
        ("train.sample_weight=trusst", "did you mean 'trust'"),
        ("train.optimizer={learning_rate: 1}", r"set train\.learning_rate"),
        ("train.schedule={decay_steps: 5}", "add decay: cosine"),
    ],
)
def test_a_mistake_is_named(load, setting, message):
    with pytest.raises(pm.ConfigError, match=message):
        load(setting)


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("train.optimizer={name: adamw, weight_dacay: 0.1}", "did you mean 'weight_decay'"),
        ("train.optimizer={name: adam, clipnorm: high}", "write a number"),
        ("train.loss={steering: hubber}", "did you mean 'huber'"),
    ],
)
def test_what_keras_would_refuse_is_found_without_it(load, setting, message):
    (error,) = unknown_names(load(setting).train)
    assert message in str(error)


@pytest.mark.parametrize(
    "setting",
    ["class_weight=balanced", "loss_weights={signs: 2}", "schedule.warmup_steps=3"],
)
def test_a_checkpoint_from_before_a_key_existed_refuses_it(load, setting):
    state = json.loads(json.dumps(Recipe(load(), {}, 1).state()))
    key = "train." + setting.partition("=")[0].partition(".")[0]
    del state["settings"][key]
    state["progress"] = {"epoch": 0, "phase": "train", "stopped_early": False}
    assert Recipe(load(), {}, 1).changes(state) == []
    (change,) = Recipe(load(f"train.{setting}"), {}, 1).changes(state)
    assert change.startswith(f"{key} was")
