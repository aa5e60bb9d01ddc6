"""`Predictor`: a trained model, with the fields, transforms and window that it was trained on."""

import os
from collections.abc import Iterator
from typing import Any

from pipemode.errors import whole
from pipemode.inference.live import Live
from pipemode.inference.pipeline import Pipeline


class Predictor:
    """A model holds its job's Python, which runs here: load only models that you trust.

    Args:
        model: A run's folder or a `model.tar.gz`, local or `s3://`, or an unpacked archive.
        job: The job file, for a model that does not record its own.
    """

    def __init__(
        self, model: str | os.PathLike[str], *, job: str | os.PathLike[str] | None = None
    ) -> None:
        self._pipeline = Pipeline(model, job)

    def predict(
        self, data: str | os.PathLike[str], *, max_bad: int | None = None
    ) -> Iterator[dict[str, Any]]:
        """Yield a row for every frame, in order: `sequence`, `frame`, `source` and each target.

        `data` is a manifest, a pack, a folder of frames or videos, or a video: local or `s3://`.
        Up to `max_bad` bad frames, by default as many as in training, get rows with no answer.
        """
        return self._pipeline.rows(data, None if max_bad is None else whole("max_bad", max_bad, 0))

    def live(self) -> Live:
        """An object for one sequence, whose `step(sample)` answers each frame as it arrives."""
        return Live(self._pipeline)
