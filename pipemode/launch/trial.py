"""One step of training on real data, by the real trainer, in a process and a folder of its own."""

from importlib.util import find_spec
from pathlib import Path

import local_pipe_emulator as emulator
from pipemode.errors import TrainingError
from pipemode.job.keys.schema import Job
from pipemode.job.saved.bundle import TRIAL
from pipemode.launch.local import LocalLaunch
from pipemode.storage.locations import is_s3
from pipemode.storage.scratch import scratch_folder

_BATCH = 4


def try_model(job: Job, folder: Path) -> str:
    """Say how it went, or raise `TrainingError`."""
    if find_spec("tensorflow") is None:
        return 'not tried, as TensorFlow is not installed here (pip install ".[cpu]")'
    if any(c.files and c.mode != "Pipe" and is_s3(c.files) for c in job.channels.values()):
        return "not tried, as that would download a whole channel of files"
    launch = LocalLaunch(_cut_down(job), folder)
    with launch.request(checked=False) as request, scratch_folder() as scratch:
        request["HyperParameters"][TRIAL] = "1"
        out = scratch / "out"
        result = emulator.run_job(request, launch.runner(), out=out, log=lambda line: None)
    if result.status == "Stopped":
        raise KeyboardInterrupt
    if result.status == "Failed":
        raise TrainingError((result.failure_reason or "the step failed").partition("\n")[0])
    return f"{job.model} was built, and took a training step"


def _cut_down(job: Job) -> Job:
    """The same model and data with no wait for a buffer or a download, and nothing left behind."""
    train = {"batch_size": min(job.train.batch_size, _BATCH), "shuffle": 0, "checkpoint_steps": 1}
    quiet = {"callbacks": None, "tensorboard": False}
    piped = {"mode": "Pipe", "shuffle": False}  # A pipe would shuffle a manifest's single frames.
    channels = {
        name: channel if channel.files else channel.model_copy(update=piped)
        for name, channel in job.channels.items()
    }
    changed = {"train": job.train.model_copy(update=train | quiet), "channels": channels}
    return job.model_copy(update=changed)
