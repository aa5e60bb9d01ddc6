"""With a validation channel, the best epoch is exported and the last is gone on from."""

import re

import numpy as np
import pytest

from pipemode.trainer.history import history_from_checkpoints
from tests.support.jobs import change_rows, edit, rows_job, train_here
from tests.trainer.test_targets import read_history

ZEROING = """
import keras

class Zero(keras.callbacks.Callback):
    def on_train_end(self, logs=None):
        self.model.set_weights([0 * weight for weight in self.model.get_weights()])

def callbacks():
    return [Zero()]
"""


def worsening(folder, **train):
    """A job whose validation loss grows with every epoch."""
    path = rows_job(folder, **train)
    change_rows(path, "validation", lambda _, row: {"y": -20 * row["y"]})
    return path


def exported(folder):
    return [row["exported"] for row in read_history(folder)]


def test_the_best_epoch_is_exported_and_a_rerun_goes_on_from_the_last(tmp_path, caplog):
    path = worsening(tmp_path / "job", epochs=1)
    first = train_here(path, tmp_path / "steps").weights()
    train_here(edit(path, train={"epochs": 2}), tmp_path / "steps")
    resumed = train_here(edit(path, train={"epochs": 3}), tmp_path / "steps")
    np.testing.assert_equal(resumed.weights(), first)
    history_from_checkpoints(tmp_path / "steps")
    assert exported(resumed.root / "model") == exported(tmp_path / "steps") == [1, 0, 0]
    final = float(re.findall(r" val_loss=(\S+);", caplog.text)[-1])
    assert final == pytest.approx(read_history(resumed.root / "model")[0]["val_loss"], 1e-5)

    stopping = {"patience": 9, "restore_best_weights": False}
    last = train_here(edit(path, train={"early_stopping": stopping}), tmp_path / "last")
    assert exported(last.root / "model") == [0, 0, 1]
    assert not np.allclose(last.weights()[0], first[0])
    losses = [[row["loss"] for row in read_history(run.root / "model")] for run in (resumed, last)]
    assert losses[0] == losses[1]


def test_a_callback_has_the_last_word_on_the_weights(tmp_path, caplog):
    path = worsening(tmp_path / "job", callbacks="end.py:callbacks")
    (path.parent / "end.py").write_text(ZEROING)
    assert not train_here(path, tmp_path).weights()[0].any()
    assert "callbacks have changed them" in caplog.text
