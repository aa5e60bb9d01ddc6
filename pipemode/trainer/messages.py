"""What the training loop says: how it is going, or why it cannot go on."""

import errno
import logging
import os
import re
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pipemode.errors import TrainingError
from pipemode.job.schema import Job
from pipemode.job.throughput import counts
from pipemode.progress import Display
from pipemode.stream.position import Meter
from pipemode.trainer.feeding import Load
from pipemode.trainer.resume import Progress
from pipemode.wording import plural

log = logging.getLogger("pipemode")


class StepDisplay(Display):
    """One pass over a channel. `expected` is how many steps the pass before it took."""

    def __init__(self, title: str, expected: int | None, shown: bool) -> None:
        super().__init__(title, sys.stdout, log.info, 30)
        self._expected, self._chief = expected or 0, shown

    def update(self, steps: int, logs: Mapping[str, float]) -> None:
        if self._chief:
            # Without "=", so that SageMaker does not take a running mean for the epoch's metric.
            values = ", ".join(f"{name} {value:.4g}" for name, value in logs.items())
            if steps <= self._expected:
                self.show(f"step {steps}/{self._expected}, {values}", steps / self._expected)
            else:
                self.show(f"step {steps}, {values}", None)


def empty_epoch(job: Job, channel: str, epoch: int, meter: Meter) -> TrainingError:
    advice = "check that the channel's location holds data"
    if meter.samples_filtered:
        advice = "check the job's filter"
    elif meter.samples_read and job.window:
        advice = (
            f"a window needs {job.window.span} consecutive frames of one sequence, so give the "
            "channel longer ones, or shorten it and add --restart"
        )
    return TrainingError(
        f"the epoch is empty, with no {'window' if job.window else 'sample'} to use "
        f"({counts(meter)})",
        advice,
        place=f"channel {channel!r}, epoch {epoch}",
    )


def not_finite(loss: float, title: str, progress: Progress, training: bool) -> TrainingError:
    what = "NaN" if loss != loss else "infinite"
    where = f"at step {progress.step + 1}" if training else "in validation"
    return TrainingError(
        f"the loss became {what} {where}",
        "lower train.learning_rate, or look for NaN or huge values in the inputs and targets, and "
        "run the job with --restart. No checkpoint holds the spoilt weights.",
        place=title,
    )


def no_targets(job: Job, channel: str, epoch: int) -> TrainingError:
    which = f"the target {job.target!r}" if isinstance(job.target, str) else "each target"
    return TrainingError(
        f"{which} is missing from every {'window' if job.window else 'sample'}",
        "check the channel's labels",
        place=f"channel {channel!r}, epoch {epoch}",
    )


def bad_gradients(harm: str, title: str, step: int) -> TrainingError:
    return TrainingError(
        f"a gradient was NaN or infinite though the loss was finite, and by step {step} {harm}",
        "look in the model for a square root, norm, logarithm or division that can meet zero, as "
        "on a black frame, add an epsilon, and run the job with --restart. No checkpoint holds the "
        "spoilt weights.",
        place=title,
    )


def unwritten(what: str, folder: Path, error: Exception) -> TrainingError:
    """TensorFlow and HDF5 give the system's reason only as a part of their text."""
    said = str(error)
    full = any(os.strerror(code) in said for code in (errno.ENOSPC, errno.EDQUOT))
    reason = "the disk is full" if full else f"{said.strip().splitlines()[0]:.200}"
    return TrainingError(
        f"cannot write {what}: {reason}",
        "free some space there or raise sagemaker.volume_gb, and run the job again, which goes on "
        "from its last checkpoint",
        place=str(folder),
    )


def out_of_memory(job: Job, load: Load) -> TrainingError:
    rows = f"{sum(load.rows)} samples"
    lower = "train.batch_size or the size of the inputs"
    if job.window:
        rows = f"{sum(load.rows)} windows of {job.window.length} frames"
        lower = "train.batch_size, window.length or the frames' size"
    return TrainingError(
        f"out of memory on a batch of {rows} ({load.nbytes / 1e6:,.1f} MB of input, on "
        f"{plural(len(load.parts), 'device')})",
        f"lower {lower} and run the job with --restart, or go on with more memory",
    )


def refused(error: Any, title: str, progress: Progress) -> TrainingError:
    """TensorFlow puts its reason after a long stack."""
    lines = [line.strip() for line in error.message.splitlines()]
    ends = [number for number, line in enumerate(lines) if re.match(r"\[\[.*\]\]", line)]
    reason = lines[ends[0] - 1] if ends and ends[0] else lines[0]
    return TrainingError(
        f"TensorFlow refused the batch: {reason:.300}",
        "check the data against the model and the loss.",
        place=f"{title}, step {progress.step + 1}",
        details=error.message,
    )
