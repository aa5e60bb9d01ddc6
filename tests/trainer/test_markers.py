"""SageMaker's marks on the checkpoints that it is uploading."""

import threading

from pipemode.runtime.sync import CheckpointSync
from pipemode.trainer.checkpoints import Checkpoint, Checkpoints

FIRST = "step-000000001-epoch-0000.npz"


def test_a_checkpoint_is_removed_with_its_markers_once_it_has_been_uploaded(tmp_path):
    store = Checkpoints(tmp_path)
    (tmp_path / f"{FIRST}.sagemaker-uploading").touch()
    for step in range(1, 6):
        store.write(Checkpoint({}, {}), step, 0)
    assert len(store.names()) == 4
    assert store.names()[-1] == FIRST
    (tmp_path / f"{FIRST}.sagemaker-uploaded").touch()
    store.write(Checkpoint({}, {}), 6, 0)
    assert sorted(path.name for path in tmp_path.iterdir()) == store.names()[::-1]
    assert len(store.names()) == 3


def test_the_container_stays_while_a_checkpoint_is_uploading(tmp_path, monkeypatch):
    monkeypatch.setenv("PIPEMODE_SYNC_SECONDS", "0.001")
    for name in FIRST, f"{FIRST}.sagemaker-uploading":
        (tmp_path / name).touch()
    uploaded = tmp_path / f"{FIRST}.sagemaker-uploaded"
    threading.Timer(0.3, uploaded.touch).start()
    CheckpointSync(tmp_path).stay(for_peers=False, since_stop=0)
    assert uploaded.exists()
