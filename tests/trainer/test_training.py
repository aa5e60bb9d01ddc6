import json
import re
import subprocess
import sys

import keras
import numpy as np
import pytest

import pipemode as pm
from pipemode.job.file.load import load_job
from pipemode.job.throughput import Shares, hint
from pipemode.trainer.network import building
from tests.support.jobs import edit, last_checkpoint, rows_job, train_here, windows_job
from tests.support.reference import reference

PAIR = """
import keras

def build(inputs, target):
    frame = keras.Input(inputs["x"].shape[1:])
    dropout = keras.layers.Dropout(0.1, name="drop")
    encoder = keras.Model(frame, dropout(keras.layers.Dense(3)(frame)))
    features = keras.Input((inputs["x"].shape[0], 3))
    return encoder, keras.Model(features, keras.layers.Dense(1)(keras.layers.Flatten()(features)))
"""
LOAD = """
import json, sys
import keras, numpy as np, tensorflow as tf
x = np.load(sys.argv[2])
serve = tf.saved_model.load(sys.argv[1] + "/1").signatures["serving_default"]
saved = serve(**{"image-ref": tf.constant(x)})["label"].numpy()
kept = keras.saving.load_model(sys.argv[1] + "/model.keras")(x).numpy()
assert "pipemode" not in sys.modules
print(json.dumps([saved.tolist(), kept.tolist()]))
"""


def test_the_main_job_matches_plain_keras_logs_its_epochs_and_exports(tmp_path, caplog):
    path = windows_job(tmp_path / "job", shuffle=0, optimizer="sgd", learning_rate_decay=1)
    trained = train_here(path, tmp_path, export=True)
    model, val_loss = reference(path, [[0, 1, 2]], 8)
    for ours, plain in zip(trained.weights(), model.get_weights(), strict=True):
        np.testing.assert_allclose(ours, plain, atol=1e-5)
    assert trained.fifos_opened == {"train": 2, "validation": 2}

    assert "with shared frames" in caplog.text
    assert re.search(
        r"epoch 2/2: trained 33 windows in [\d.]+ s \(42 samples read, 0 skipped\); "
        r"[\d.]+ MB/s, [\d,]+ samples/s; pipe \d+%, decoding \d+%, computing \d+%",
        caplog.text,
    )
    logged = re.search(r"epoch 2/2: loss=\S+; accuracy=\S+; val_loss=(\S+);", caplog.text)
    assert float(logged[1]) == pytest.approx(val_loss, rel=1e-3)
    assert _scalars(trained.root / "output/tensorboard/validation")["epoch_loss"] == [0, 1]

    x = np.random.default_rng(0).integers(0, 256, (2, 4, 16, 16, 1), np.uint8)
    np.save(tmp_path / "x.npy", x)
    command = [sys.executable, "-c", LOAD, trained.root / "model", tmp_path / "x.npy"]
    for output in json.loads(subprocess.check_output(command)):
        np.testing.assert_allclose(output, model(x), atol=1e-4)


def _scalars(folder):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    events = EventAccumulator(str(folder)).Reload()
    return {tag: [event.step for event in events.Tensors(tag)] for tag in events.Tags()["tensors"]}


def test_every_batch_of_every_epoch_trains_and_a_terminal_gets_a_bar(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("LOCAL_PIPE_TERMINAL", "80")
    monkeypatch.setattr("pipemode.progress._REDRAW_SECONDS", 0)
    trained = train_here(rows_job(tmp_path / "job", rows=21, epochs=25), tmp_path)
    np.testing.assert_allclose(trained.weights()[0].ravel(), [1, -2], atol=0.05)
    assert last_checkpoint(tmp_path).state["progress"]["step"] == 25 * 6
    assert re.search(r"\repoch 2/25 \[#{12}\.{12}\] step 3/6, loss", capsys.readouterr().out)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("", ""),
        ("Dropout(0.1,", "BatchNormalization("),
        ('Dropout(0.1, name="drop")', "Lambda(lambda x: x - keras.ops.mean(x, 0), (3,))"),
        ("Flatten()(features)", "Flatten()(keras.layers.BatchNormalization()(features))"),
    ],
)
def test_frames_are_not_shared_unasked_where_that_changes_what_is_learnt(tmp_path, old, new):
    model = PAIR.replace(old, new)
    model = model.replace("Dropout(0.1,", "Identity(") if "Flatten" in old else model
    job = load_job(edit(rows_job(tmp_path, model=model), window={"length": 3}))
    specs = {"x": pm.Spec((3, 2), "float32"), "y": pm.Spec((), "float32")}
    assert not building.shares_frames(job, building.build_network(job, specs, tmp_path))


def test_a_run_that_was_asked_to_share_such_frames_is_warned_and_goes_on_so(tmp_path, caplog):
    path = rows_job(tmp_path / "job", model=PAIR, epochs=1, share_frames=True)
    train_here(edit(path, window={"length": 3}), tmp_path)
    assert re.search(r"warning: .* dropout or batch statistics \(drop\)", caplog.text)
    train_here(edit(path, train={"share_frames": None, "epochs": 2}), tmp_path)
    assert "resuming from step" in caplog.text
    assert "this run began so" in caplog.text


def test_early_stopping_exports_the_best_weights(tmp_path, caplog):
    stopping = {"monitor": "val_mae", "patience": 2, "min_delta": 100}
    path = rows_job(tmp_path / "job", epochs=9, metrics=["mae"], early_stopping=stopping)
    stopped = train_here(path, tmp_path / "stopped")
    first_epoch = train_here(edit(path, train={"epochs": 1}), tmp_path / "first")
    assert "stopped early, after epoch 3" in caplog.text
    assert stopped.fifos_opened["train"] == 3
    np.testing.assert_equal(stopped.weights(), first_epoch.weights())


def test_regularizers_and_activity_losses_count_as_in_keras(tmp_path):
    model = """
import keras

def build(inputs, target):
    x = keras.Input((2,))
    dense = keras.layers.Dense(1, kernel_regularizer="l2", activity_regularizer="l2")
    return keras.Model(x, dense(keras.layers.BatchNormalization()(x)))
"""
    path = rows_job(tmp_path / "job", model=model, shuffle=0, epochs=1, optimizer="sgd")
    trained = train_here(path, tmp_path)
    keras.utils.set_random_seed(0)
    namespace = {}
    exec(model, namespace)
    plain = namespace["build"](None, None)
    plain.compile(keras.optimizers.SGD(0.05), "mse")
    rows = [json.loads(line) for line in (path.parent / "train.manifest").read_text().splitlines()]
    x, y = (np.array([row[name] for row in rows]) for name in "xy")
    plain.fit(x, y, batch_size=4, shuffle=False, verbose=0)
    for ours, theirs in zip(trained.weights(), plain.get_weights(), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-5)


def test_a_regularizer_may_branch_on_a_tensor(tmp_path):
    model = """
import keras, tensorflow as tf

@keras.saving.register_keras_serializable()
class Leash(keras.Regularizer):
    def __call__(self, weights):
        penalty = tf.reduce_sum(weights**2)
        if penalty < 0.25:
            penalty = 0.0 * penalty
        return 5 * penalty

    def get_config(self):
        return {}

def build(inputs, target):
    x = keras.Input((2,))
    return keras.Model(x, keras.layers.Dense(1, kernel_regularizer=Leash())(x))
"""
    trained = train_here(rows_job(tmp_path / "job", model=model, epochs=25), tmp_path)
    assert np.linalg.norm(trained.weights()[0]) < 1  # Left alone, they would reach [1, -2].


@pytest.mark.parametrize("policy", ["mixed_bfloat16", "mixed_float16"])
def test_mixed_precision_trains_and_exports_float32(tmp_path, monkeypatch, policy):
    monkeypatch.setattr("pipemode.trainer.run.dtype_policy", lambda *_: policy)
    trained = train_here(rows_job(tmp_path / "job", epochs=25), tmp_path, export=True)
    np.testing.assert_allclose(trained.weights()[0].ravel(), [1, -2], atol=0.1)
    exported = keras.saving.load_model(trained.root / "model/model.keras")
    assert exported(np.ones((1, 2))).dtype == "float32"


def test_xla_with_padded_frames_gives_the_same_weights(tmp_path, caplog):
    path = windows_job(tmp_path / "job", clips=1, frames=11, epochs=1, optimizer="sgd", xla=True)
    trained = train_here(edit(path, train={"shuffle": 0}), tmp_path)
    assert "XLA" in caplog.text
    for ours, plain in zip(
        trained.weights(), reference(path, [[0]], 8)[0].get_weights(), strict=True
    ):
        np.testing.assert_allclose(ours, plain, atol=1e-5)


@pytest.mark.parametrize(
    ("gpu", "policy", "xla"),
    [
        (None, "float32", False),
        ((6, 0), "float32", True),
        ((7, 5), "mixed_float16", True),
        ((8, 6), "mixed_bfloat16", True),
    ],
)
def test_auto_follows_the_card_and_leaves_a_users_model_alone(tmp_path, gpu, policy, xla):
    own = load_job(rows_job(tmp_path))
    built_in = own.model_copy(update={"model": "encoder_head"})
    assert building.dtype_policy(built_in, gpu) == policy
    assert building.uses_xla(built_in, gpu, {}) == xla
    assert (building.dtype_policy(own, gpu), building.uses_xla(own, gpu, {})) == (
        "float32",
        False,
    )


def test_the_hint_names_the_bottleneck():
    assert "waiting for the pipe" in hint(Shares(0.6, 0.1, 0.3), 60)
    assert "decoding on" in hint(Shares(0.1, 0.6, 0.3), 60)
    assert hint(Shares(0.05, 0.05, 0.9), 60) is None


HUGE = """
import keras, tensorflow as tf

def build(inputs, target):
    x = keras.Input((2,))
    noise = lambda x: x + tf.reduce_sum(tf.random.normal([tf.shape(x)[0], 2**30, 2**15]))
    return keras.Model(x, keras.layers.Dense(1)(keras.layers.Lambda(noise, (2,))(x)))
"""
WIDE = "import keras\nbuild = lambda inputs, target: keras.Sequential([keras.layers.Dense(3)])"


@pytest.mark.parametrize(
    ("job", "changes", "message"),
    [
        ({"optimizer": "sgd", "learning_rate": 1e30}, {}, r"loss became (NaN|infinite) at step 2"),
        ({"model": HUGE}, {}, r"out of memory on a batch of 4 samples.*lower train\.batch_size"),
        ({}, {"window": {"length": 30}, "model": "image_cnn"}, r"'train', epoch 0.*30 consecutive"),
        ({"model": WIDE}, {}, r"output has shape \(3,\) and the target \(\)"),
        ({"loss": "hubber"}, {}, r"train\.loss: 'hubber' is unknown; did you mean 'huber'"),
        ({"model": "import keras\nkeras.nothing"}, {}, r"model\.py: AttributeError.*line 2"),
        ({"model": "def biuld(): pass"}, {}, r"no function 'build'; did you mean 'biuld'"),
        ({"model": "def build(inputs, target): pass"}, {}, r"returned NoneType"),
        ({}, {"model": "encoder_head", "model_args": {"widht": 2}}, r"did you mean 'width'"),
        ({"share_frames": True}, {}, r"share_frames needs"),
    ],
    ids=range(10),
)
def test_a_failure_says_what_to_do_in_its_first_line(tmp_path, job, changes, message):
    with pytest.raises(pm.PipeModeError) as failure:
        train_here(edit(rows_job(tmp_path / "job", **job), **changes), tmp_path)
    assert re.search(message, str(failure.value).partition("\n")[0])
    assert not list(tmp_path.glob("checkpoints/*"))
