"""`Predictor`: a trained model with its fields, transforms and window, on stored or `Live` data."""

import os
from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from pipemode.errors import ConfigError, whole
from pipemode.inference.frames import FILTERED, NumberedFrame
from pipemode.inference.pipeline import Pipeline
from pipemode.inference.targets import SKIPPED
from pipemode.stream.sample import Sample, Window


class Live:
    """It keeps one window's frames. Use one for each sequence, from one thread at a time."""

    def __init__(self, pipeline: Pipeline) -> None:
        job, shape = pipeline.job, replace(pipeline.shape, shift=1, pad=True)
        if shape.offset > 0 and (later := set(job.input_names) & set(job.last_names)):
            raise ConfigError(
                f"the model takes {min(later)!r} from {shape.offset} frames after its window, "
                "which a live sequence does not have yet",
                "use predict",
            )
        self._pipeline, self._offset = pipeline, shape.offset
        self._ending = replace(shape, offset=0)
        self._recent: deque[NumberedFrame] = deque(maxlen=max(shape.width, 1 - shape.offset))
        self._count = 0

    def step(self, sample: Mapping[str, Any]) -> dict[str, Any]:
        """Each target by name, for the window that ends with this frame.

        `sample` holds the frame's inputs by name, as pixels, encoded bytes, numbers or text. If
        it raises, the sequence is as if the frame had never been given.
        """
        pipeline = self._pipeline
        frames = pipeline.reader.one(pipeline.as_stored(sample), self._count)
        if frames:
            for number, frame in enumerate(frames, self._count):
                frame.number = number
            recent = deque([*self._recent, *frames], self._recent.maxlen)
            *_, answer = pipeline.runner.to([self._newest(recent)])
            cells, self._recent = pipeline.cells(answer), recent
        else:
            cells = {**pipeline.cells(None), SKIPPED: FILTERED}
        self._count += 1
        return cells

    def _newest(self, recent: deque[NumberedFrame]) -> Sample:
        if self._pipeline.job.window is None:
            return recent[-1]
        last = len(recent) - 1
        places = self._ending.place(last, len(recent)).frames
        labelled = recent[min(max(0, last + self._offset), last)]
        return Window(tuple(recent[at] for at in places), self._pipeline.job.last_names, labelled)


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
