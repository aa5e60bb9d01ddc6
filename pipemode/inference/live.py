"""`Live`: a model's answers to one sequence, as its frames arrive."""

from collections import deque
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from pipemode.errors import ConfigError
from pipemode.inference.frames import FILTERED, NumberedFrame
from pipemode.inference.pipeline import Pipeline
from pipemode.inference.targets import SKIPPED
from pipemode.stream.sample import Sample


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
        return self._pipeline.runner.window([recent[at] for at in places], labelled)
