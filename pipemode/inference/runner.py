"""The model's output for windows of frames, with each frame encoded once where that can be."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, cast

import numpy as np

from pipemode.fields.base import OBJECT_DTYPES, Spec
from pipemode.fields.raw import raw_size
from pipemode.inference.frames import FrameReader, NumberedFrame
from pipemode.inference.model import Arrays, Model
from pipemode.listings.window_shape import WindowShape
from pipemode.stream.drops import place_of
from pipemode.stream.sample import Sample, Window
from pipemode.stream.stacking import stack
from pipemode.stream.stages.shuffle import groups_of
from pipemode.stream.stages.window import Windowing
from pipemode.stream.step import applied

_BATCH_BYTES = 8 << 20
_MOST_ROWS = 32


class Prediction(NamedTuple):
    frame: NumberedFrame
    """The one that it is about: a window's labelled frame."""
    last: NumberedFrame
    """A window's last frame."""
    given: Sample
    """The sample or window that the model took."""
    outputs: Arrays


class ModelRunner:
    """Runs a model on a reader's frames. Threads may share it."""

    def __init__(self, model: Model, reader: FrameReader) -> None:
        self._model, self._reader, self._job = model, reader, model.job
        specs, names = model.description.specs, model.job.input_names
        # A map after the window gives each window frames of its own.
        self._encoded = model.description.encoded if reader.after.only_filter else []
        self._others = [name for name in names if name not in self._encoded]
        frames = [Spec(specs[name].shape[1:], specs[name].dtype) for name in self._encoded]
        self._frames_at_once = _rows_at_once(frames)
        self.at_once = _rows_at_once([specs[name] for name in self._others] + frames)
        """How many samples or windows make a batch."""

    def over(self, frames: Iterable[NumberedFrame], shape: WindowShape) -> Iterator[Prediction]:
        """For each window of this shape or, if the job has none, for each frame."""
        samples: Iterable[Sample] = frames
        if self._job.window:
            step = Windowing(
                shape.length, shape.shift, shape.stride, None, frozenset(), shape.offset, shape.pad
            )
            cut = cast(Iterator[Window], applied([step], frames))
            samples = (Window(each.frames, self._job.last_names, each.labelled) for each in cut)
        for batch in groups_of(samples, self.at_once):
            yield from self.to(batch)

    def to(self, samples: Sequence[Sample]) -> Iterator[Prediction]:
        cases = [(sample, given) for sample in samples for given in self._transformed(sample)]
        if not cases:
            return
        inputs = _stacked([given for _, given in cases], self._others)
        if self._encoded:
            features = self._features([sample for sample, _ in cases])
            outputs = self._model.head(features, inputs)
        else:
            outputs = self._model.dense(inputs)
        for row, (sample, given) in enumerate(cases):
            own = {name: values[row, ...] for name, values in outputs.items()}
            yield Prediction(*_ends(sample), given, own)

    def _features(self, windows: Sequence[Any]) -> Any:
        """Those of each window's frames. Only the frames that have none yet are encoded."""
        frames = dict.fromkeys(frame for window in windows for frame in window.frames)
        new = [frame for frame in frames if frame.features is None]
        for batch in groups_of(new, self._frames_at_once):
            features = self._model.encode(_stacked(batch, self._encoded))
            for frame, own in zip(batch, features, strict=True):
                frame.features = own
        return np.array([[frame.features for frame in window.frames] for window in windows])

    def _transformed(self, sample: Sample) -> list[Sample]:
        after, (frame, _) = self._reader.after, _ends(sample)
        if not after.steps:
            return [sample]
        place = replace(place_of(frame), number=frame.number)
        results = after.apply(Sample(sample.values(), sample.mark, sample.segment, place))
        return [sample.replace(self._reader.checked(r, of_frame=False)) for r in results]


def _ends(sample: Any) -> tuple[NumberedFrame, NumberedFrame]:
    """Its labelled frame and its last."""
    if isinstance(sample, NumberedFrame):
        return sample, sample
    return sample.labelled, sample.frames[-1]


def _stacked(samples: Sequence[Sample], names: Iterable[str]) -> Arrays:
    return {n: stack([sample.get(n) for sample in samples], n, samples[0].place) for n in names}


def _rows_at_once(specs: Sequence[Spec]) -> int:
    """Values whose shapes may differ go one at a time."""
    if any(None in spec.shape for spec in specs):
        return 1
    size = sum(raw_size(shape, dtype) for shape, dtype in specs if dtype not in OBJECT_DTYPES)
    return max(1, min(_MOST_ROWS, _BATCH_BYTES // max(size, 1)))
