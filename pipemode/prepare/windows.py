"""A job's window, and what the job does to frames before it."""

from pipemode.job.keys.schema import Job
from pipemode.listings.window_shape import WindowShape


def windowing(job: Job) -> WindowShape | None:
    return job.window.shape if job.window else None


def only_maps(job: Job, channel: str) -> bool:
    """Whether each transform before the window gives one sample for one."""
    return all(step.map for step in job.transforms_of(channel, after_window=False))


def reshapes(job: Job, channel: str) -> bool:
    """Whether the frames that reach the window are other than the stored samples, one for one."""
    hdf5 = any(field.type == "hdf5" for field in job.fields.values())
    return job.has_stored_sequences or hdf5 or not only_maps(job, channel)
