import os
import threading

import numpy as np
import pytest

import pipemode as pm
from local_pipe_emulator import StalledPipe
from pipemode.trainer import checkpoints
from tests.support import kills
from tests.support.jobs import edit, last_checkpoint, rows_job, train_here

STOPPING = """
import keras

STOP = {}

def callbacks():
    def count(*_, **__):
        STOP["after"] -= 1
        if STOP["after"] == 0:
            STOP["set"]()

    counting = keras.callbacks.LambdaCallback(on_train_batch_end=count, on_test_batch_end=count)
    return [counting] if STOP else []
"""


@pytest.fixture
def job(tmp_path):
    path = rows_job(tmp_path / "job", validation=8, callbacks="stopping.py:callbacks")
    (path.parent / "stopping.py").write_text(STOPPING)
    return path


class NoticedLate(threading.Event):
    """A stop that the trainer misses once, as if it came during the wait that follows."""

    missed = False

    def is_set(self):
        if super().is_set() and not self.missed:
            self.missed = True
            return False
        return super().is_set()


def stopped_after(batches, path, out, event=threading.Event, **arguments):
    from pipemode.job.code import load

    stop, cue = event(), load("stopping.py:callbacks", path.parent).__globals__["STOP"]
    cue.update(after=batches, set=stop.set)
    trained = train_here(path, out, stop, **arguments)
    cue.clear()
    assert not trained.finished
    return trained


def test_a_job_that_is_killed_and_stopped_ends_as_an_uninterrupted_one(tmp_path):
    path = kills.write_job(tmp_path / "job", epochs=4)
    train_here(path, tmp_path / "whole")
    results, lines = kills.run_through(path, tmp_path / "cut", kills.points(3, 4), os.environ)
    assert [result.exit_code for result in results] == [137, 143, 137, 0], lines
    assert sum("resuming from step" in line for line in lines) >= 2
    assert kills.same_outcome(tmp_path / "whole", tmp_path / "cut")
    assert kills.times_trained(tmp_path / "cut").tolist() == [[0, 0] + [4] * 10] * 4


def test_a_stop_in_validation_resumes_there(job, tmp_path):
    whole = train_here(job, tmp_path / "whole")
    stopped_after(6, job, tmp_path)
    resumed = train_here(job, tmp_path)
    assert resumed.fifos_opened == {"train": 1, "validation": 2}
    np.testing.assert_equal(resumed.weights(), whole.weights())


def test_a_stop_is_saved_while_the_pipe_stalls(job, tmp_path):
    edit(job, train={"shuffle": 0})
    stopped_after(1, job, tmp_path, NoticedLate, faults=[StalledPipe("train", after_bytes=500)])
    assert last_checkpoint(tmp_path).state["streams"][0]["consumed"] == 1


def test_a_half_synced_checkpoint_falls_back_and_more_epochs_are_fine(job, tmp_path, caplog):
    train_here(job, tmp_path)
    newest = max((tmp_path / "checkpoints").glob("*.npz"))
    newest.write_bytes(newest.read_bytes()[:1000])
    resumed = train_here(edit(job, train={"epochs": 4}), tmp_path)
    assert f"{newest.name} is incomplete" in caplog.text
    assert "resuming from step 5, after epoch 1" in caplog.text
    np.testing.assert_equal(resumed.weights(), train_here(job, tmp_path / "whole").weights())
    assert len(list((tmp_path / "checkpoints").iterdir())) == 3


def test_a_reshuffled_epoch_is_restarted(job, tmp_path, caplog):
    edit(job, channels={"train": {"manifest": "train.manifest", "shuffle": True}})
    stopped_after(5 + 2 + 2, job, tmp_path)
    resumed = train_here(job, tmp_path)
    assert "restarting the epoch" in caplog.text
    assert resumed.fifos_opened["train"] == 1
    progress = last_checkpoint(tmp_path).state["progress"]
    assert (progress["step"], progress["epoch_rows"]) == (12, 20)


def test_changes_that_break_resume_are_named(job, tmp_path):
    stopped_after(1, job, tmp_path)
    with pytest.raises(pm.ConfigError, match=r"train\.batch_size was 4 and is now 5"):
        train_here(edit(job, train={"batch_size": 5}), tmp_path)
    other = rows_job(
        tmp_path / "other",
        model=(job.parent / "model.py").read_text().replace("(1)", "(1, None, 0)"),
    )
    with pytest.raises(pm.ConfigError, match="the model has changed"):
        train_here(other, tmp_path)


def test_a_full_disk_keeps_the_last_good_checkpoint(job, tmp_path):
    train_here(job, tmp_path)
    (tmp_path / "checkpoints" / checkpoints.DRAFT).symlink_to("/dev/full")
    with pytest.raises(
        pm.TrainingError, match=r"disk is full.*step-000000010-epoch-0002.npz, is kept"
    ):
        train_here(edit(job, train={"epochs": 3}), tmp_path)
    assert last_checkpoint(tmp_path).state["progress"]["step"] == 10


def test_a_changed_byte_is_noticed_and_a_later_format_is_refused(tmp_path, monkeypatch):
    store = checkpoints.Checkpoints(tmp_path)
    store.write(checkpoints.Checkpoint({}, {"model": [np.zeros(9999)]}), 1, 0)
    (path,) = tmp_path.iterdir()
    data = path.read_bytes()
    path.write_bytes(data[:40000] + b"\1" + data[40001:])
    assert store.read(path.name) is None
    path.write_bytes(data)
    monkeypatch.setattr(checkpoints, "VERSION", 0)
    with pytest.raises(pm.ConfigError, match="format version 1"):
        store.read(path.name)
