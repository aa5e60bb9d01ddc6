"""What a job leaves in `out` when it is interrupted, runs out of time or fails on one host."""

import csv
import json
import threading
import time

import numpy as np
import pytest

from local_pipe_emulator import parse_fault
from pipemode.runtime.sync import CheckpointSync
from pipemode.trainer.loop.time_limit import TimeLimit
from tests.support.jobs import LINEAR, change_rows, edit, last_checkpoint, rows_job, train_here
from tests.support.kills import same_outcome
from tests.support.running import run_local

WRITING = """
import os, time

def callbacks():
    def pause(epoch, logs):
        if epoch == 1 and not resumed:
            print("interrupt me", flush=True)
            time.sleep(2)

    resumed = os.path.exists("log.csv")
    return [
        keras.callbacks.CSVLogger("log.csv"),
        keras.callbacks.ModelCheckpoint("saved/{epoch}.keras"),
        keras.callbacks.LambdaCallback(on_epoch_end=pause),
    ]
"""


def epochs_logged(out):
    with (out / "checkpoints/files/log.csv").open() as file:
        return [row["epoch"] for row in csv.DictReader(file)]


def test_callbacks_files_and_the_last_checkpoint_outlive_a_spot_interruption(tmp_path, monkeypatch):
    path = rows_job(
        tmp_path / "job", model=LINEAR + WRITING, epochs=4, callbacks="model.py:callbacks"
    )
    monkeypatch.setenv("PIPEMODE_SYNC_SECONDS", "3")
    faults, lines = map(parse_fault, ["spot:on_log=interrupt me", "lost:seconds=2"]), []
    result = run_local(path, tmp_path, faults=list(faults), log=lines.append)
    assert (result.status, result.restarts) == ("Completed", 1), lines
    assert any("resuming from step 10" in line for line in lines), lines
    assert sum("exported" in line for line in lines) == 1
    assert last_checkpoint(tmp_path).state["progress"]["step"] == 20
    assert epochs_logged(tmp_path) == ["0", "1", "2", "3"]
    kept = tmp_path / "checkpoints/files"
    assert {str(file.relative_to(kept)) for file in kept.rglob("*.*")} == {
        "log.csv",
        *(f"saved/{epoch}.keras" for epoch in (1, 2, 3, 4)),
    }


def test_a_log_that_is_ahead_of_the_checkpoint_repeats_no_row(tmp_path, monkeypatch, caplog):
    logger = "\ncallbacks = lambda: [keras.callbacks.CSVLogger(n) for n in ('log.csv', '../x.csv')]"
    path = rows_job(tmp_path / "job", model=LINEAR + logger, callbacks="model.py:callbacks")
    monkeypatch.chdir(path.parent)
    train_here(path, tmp_path)
    max(tmp_path.glob("checkpoints/*.npz")).unlink()
    (path.parent / "log.csv").unlink()
    train_here(path, tmp_path)
    assert epochs_logged(tmp_path) == ["0", "1"]
    assert "CSVLogger writes to ../x.csv, which is lost" in caplog.text
    assert "writes to log.csv" not in caplog.text


WORSENING = """
STOP = []

def callbacks():
    class Spoil(keras.callbacks.Callback):
        def on_epoch_begin(self, epoch, logs=None):
            if epoch >= 2:
                self.model.set_weights([w + 9 for w in self.model.get_weights()])
            if epoch == 3:
                STOP[0].set()

    return [Spoil()]
"""


@pytest.mark.parametrize(("limit", "exports"), [(600, True), (86400, False)])
def test_only_a_stop_at_the_time_limit_exports_the_best_epoch(
    tmp_path, monkeypatch, caplog, limit, exports
):
    from pipemode.job.code import load

    path = rows_job(tmp_path / "job", model=LINEAR + WORSENING, callbacks="model.py:callbacks")
    best, stop = train_here(path, tmp_path / "two").weights(), threading.Event()
    load("model.py:build", path.parent).__globals__["STOP"].append(stop)
    monkeypatch.setenv("PIPEMODE_MAX_RUN_SECONDS", str(limit))
    stopped = train_here(edit(path, train={"epochs": 9}), tmp_path, stop, export=True)
    assert not stopped.finished
    assert bool(list((stopped.root / "model").iterdir())) == exports
    if exports:
        np.testing.assert_equal(stopped.weights(), best)
        assert "time limit of 600 s, with 3 of 9 epochs done" in caplog.text
        assert last_checkpoint(tmp_path).arrays["model"][0].min() > 9


def test_the_time_limit_counts_every_start_of_the_same_job(tmp_path, monkeypatch):
    def started(job, hours_ago):
        monkeypatch.setenv("TRAINING_JOB_NAME", job)
        monkeypatch.setenv("_PIPEMODE_STARTED", str(time.time() - 3600 * hours_ago))
        return TimeLimit(tmp_path)

    monkeypatch.setenv("PIPEMODE_MAX_RUN_SECONDS", str(10 * 3600))
    started("first", 6).note()
    assert [started("first", 1).reached, started("first", 4).reached] == [False, True]
    assert not started("second", 4).reached


def test_only_a_job_on_aws_waits_for_its_sync_and_within_the_grace_period(tmp_path, monkeypatch):
    monkeypatch.setenv("TRAINING_JOB_ARN", "arn")
    assert CheckpointSync(tmp_path).seconds_to_stay(for_peers=False) == 0
    assert CheckpointSync(tmp_path).seconds_to_stay(for_peers=True) == pytest.approx(30)
    with (tmp_path / "large.npz").open("wb") as file:
        file.truncate(10**10)
    assert CheckpointSync(tmp_path).seconds_to_stay(for_peers=False, since_stop=20) == 70
    monkeypatch.setenv("LOCAL_PIPE_EMULATOR", "1")
    assert CheckpointSync(tmp_path).seconds_to_stay(for_peers=True) == 0
    monkeypatch.setenv("LOCAL_PIPE_SYNC_LAGS", "1")
    assert CheckpointSync(tmp_path).seconds_to_stay(for_peers=False) == 90


NOISY = """
import json, os, keras, tensorflow as tf

def host():
    config = json.load(open(os.environ["SAGEMAKER_BASE_DIR"] + "/input/config/resourceconfig.json"))
    return config["current_host"]

def jitter(sample, rng):
    drawn = rng.random()
    if os.environ.get("BREAK") and host() == "algo-2" and sample["y"] == 7:
        raise OSError("unreadable")
    with open(f"{os.environ['DRAWS']}/{host()}.rng", "a") as file:
        print(drawn, file=file)
    return {**sample, "x": (sample["x"] + drawn).astype("float32")}

@keras.saving.register_keras_serializable()
class Noise(keras.Layer):
    def __init__(self, **options):
        super().__init__(**options)
        self.own = keras.random.SeedGenerator(1)

    def call(self, x, training=False):
        for name, seed in {"layer": self.own, "global": None}.items() if training else ():
            drawn = keras.random.uniform((), seed=seed)
            tf.print(drawn, output_stream=f"file://{os.environ['DRAWS']}/{host()}.{name}")
            x += drawn
        return x

def build(inputs, target):
    return keras.Sequential([Noise(), keras.layers.Dense(1)])
"""


def test_hosts_draw_their_own_numbers_and_save_together_when_one_cannot_read(tmp_path, monkeypatch):
    path = rows_job(tmp_path / "job", 16, NOISY, None, epochs=1, shuffle=0, batch_size=2)
    edit(path, transforms=[{"map": "model.py:jitter", "workers": 1}])
    change_rows(path, "train", lambda number, _: number == 11 and {"y": 7})
    monkeypatch.setenv("DRAWS", str(tmp_path))
    lines = []
    whole = run_local(path, tmp_path / "whole", hosts=2, log=lines.append)
    assert whole.status == "Completed", "\n".join(lines)
    for kind, count in {"rng": 8, "layer": 4, "global": 4}.items():
        first, second = ({*(tmp_path / f"algo-{n}.{kind}").read_text().split()} for n in (1, 2))
        assert (len(first), len(second), first & second) == (count, count, set()), kind

    with monkeypatch.context() as patch:
        patch.setenv("BREAK", "1")
        failed = run_local(path, tmp_path, hosts=2, log=lines.append)
    assert "OSError: unreadable" in failed.failure_reason
    assert last_checkpoint(tmp_path).state["progress"]["step"] == 2
    assert run_local(path, tmp_path, hosts=2, log=lines.append).status == "Completed"
    assert same_outcome(tmp_path, tmp_path / "whole")


def test_the_validation_pipe_stays_shut_until_it_is_read(tmp_path):
    watching = f"""
import glob, json

def same(sample):
    return sample

def callbacks():
    def look(batch, logs):
        pipes = glob.glob({str(tmp_path)!r} + "/ml-0/input/data/validation_*")
        json.dump([pipe[-1] for pipe in pipes], open({str(tmp_path / "seen")!r}, "w"))

    return [keras.callbacks.LambdaCallback(on_train_batch_end=look)]
"""
    path = rows_job(
        tmp_path / "job", model=LINEAR + watching, epochs=1, callbacks="model.py:callbacks"
    )
    trained = train_here(edit(path, transforms=[{"map": "model.py:same"}]), tmp_path)
    assert json.loads((tmp_path / "seen").read_text()) == ["0"]
    assert trained.fifos_opened == {"train": 1, "validation": 1}
