"""Why the training loop cannot go on, and what to do about it."""

import re
from typing import Any

from pipemode.errors import TrainingError
from pipemode.job.keys.schema import Job
from pipemode.job.throughput import counts
from pipemode.stream.position import Meter
from pipemode.trainer.devices.feeding import Load
from pipemode.trainer.loop.resume import Progress
from pipemode.wording import plural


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
