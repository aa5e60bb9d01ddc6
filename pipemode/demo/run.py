"""`pipemode demo`: the main job on built-in data, judged against a constant answer."""

from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from local_pipe_emulator import JobResult
from pipemode.demo import data
from pipemode.demo.footage import motion
from pipemode.errors import ConfigError, needs_extra
from pipemode.job.load import load_job
from pipemode.launch.local import LocalLaunch
from pipemode.trainer.checkpoints import Checkpoints


def best_constant(length: int) -> tuple[float, float]:
    """The lowest squared error and highest accuracy that fixed answers get on held-out windows."""
    seeds = range(data.HELD_OUT, data.HELD_OUT + data.VALIDATION_CLIPS)
    labels = np.concatenate([motion(seed, data.FRAMES)[length - 1 :] for seed in seeds])
    commonest = [np.unique(column, return_counts=True)[1].max() for column in labels.T]
    return float(labels.var(axis=0).mean()), float(np.mean(commonest) / len(labels))


def run_demo(out: Path, say: Callable[[str], None]) -> JobResult:
    if find_spec("tensorflow") is None:  # Said now, not after the frames have been written.
        with needs_extra("cpu", "the demo"):
            raise ModuleNotFoundError(name="tensorflow")
    path = out / "job" / "job.yaml"
    if not path.exists():
        clips = data.TRAIN_CLIPS + data.VALIDATION_CLIPS
        say(f"writing {clips} clips of {data.FRAMES} frames, 512x512, to {path.parent}")
        data.write_job(path.parent)
    # Nothing is chosen by the validation clips, so they can be the test as well.
    job = load_job(path, ["channels.test={tfrecords: data/validation}"])
    if job.window is None:
        raise ConfigError(f"{path} is no longer the demo's job", "choose another --out")
    say(f"running {path}")
    result = LocalLaunch(job, path.parent).run(out)
    if result.status == "Completed":
        # Not from the log: a job that had already finished trains no epoch, and logs none.
        store = Checkpoints(out / "checkpoints")
        last = next(filter(None, map(store.read, store.names())))
        logs = last.state["progress"]["logs"]
        error, accuracy = best_constant(job.window.length)
        say(f"\non {data.VALIDATION_CLIPS} held-out clips    squared error  exactly right")
        say(f"  trained model         {logs['val_loss']:13.2f}  {logs['val_accuracy']:13.0%}")
        say(f"  best constant answer  {error:13.2f}  {accuracy:13.0%}\n")
    return result
