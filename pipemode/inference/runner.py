"""The model's output for windows of frames, with each frame encoded once where that can be."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any, NamedTuple, cast

import numpy as np

from pipemode.fields.base import OBJECT_DTYPES, Spec
from pipemode.fields.raw import raw_size
from pipemode.inference.frames import FrameReader, NumberedFrame
from pipemode.inference.known_features import remembering_encoder
from pipemode.inference.model import Arrays, Model
from pipemode.inference.runtimes.base import FEATURES
from pipemode.job.saved.description import SLIDE, STATE
from pipemode.listings.window_shape import WindowShape
from pipemode.stream.cache.lasting import LastingCache
from pipemode.stream.drops import place_of
from pipemode.stream.sample import Sample, Window
from pipemode.stream.stacking import Buffers, stack
from pipemode.stream.stages.shuffle import groups_of
from pipemode.stream.stages.window import Windowing
from pipemode.stream.step import applied

_BATCH_BYTES = 8 << 20
_MOST_ROWS = 32
_SMALL_BATCH_BYTES, _MOST_SMALL_ROWS = 1 << 20, 128
"""For so little input, a call costs more than the model's work."""
_MOST_FEEDS = 256
"""Each call copies a sliding head's state, which may be as large as so many frames."""

States = tuple[Any, ...]
"""A sliding head's state for each of the next `stride` frames, which no window shares."""


class Prediction(NamedTuple):
    frame: NumberedFrame
    """The one that it is about: a window's labelled frame."""
    last: NumberedFrame
    """A window's last frame."""
    given: Sample
    """The sample or window that the model took or, if its head slides, the labelled frame."""
    outputs: Arrays


class Feed(NamedTuple):
    """The next frame for a sliding head."""

    frame: NumberedFrame
    labelled: NumberedFrame | None = None
    """That of the window which ends here, if its answer is wanted."""


class ModelRunner:
    """Runs a model on a reader's frames. Threads may share it."""

    def __init__(self, model: Model, reader: FrameReader, kept: LastingCache | None = None) -> None:
        self._model, self._reader, self._job = model, reader, model.job
        self._buffers = Buffers()
        self._features_of = remembering_encoder(model, kept)
        specs, names = model.description.specs, model.job.input_names
        # A map after the window gives each window frames of its own.
        self._encoded = model.description.encoded if reader.after.only_filter else []
        self._others = [name for name in names if name not in self._encoded]
        frames = [Spec(specs[name].shape[1:], specs[name].dtype) for name in self._encoded]
        self._frames_at_once = _rows_at_once(frames)
        self.at_once = _rows_at_once([specs[name] for name in self._others] + frames)
        """How many samples or windows make a batch."""
        self.fresh: States | None = None
        """What a sliding head begins with. None if each window is answered apart."""
        if SLIDE in model.endpoints and self._job.window and not reader.after.steps:
            features, state, *_ = model.runtime.inputs(SLIDE).values()
            zeros = np.zeros((1, state.shape[1] or 0), state.dtype)
            self.fresh = (zeros,) * self._job.window.stride
            held = [*frames, Spec(features.shape[2:], features.dtype)]
            self.at_once = _rows_at_once(held, _MOST_FEEDS)

    def over(self, frames: Iterable[NumberedFrame], shape: WindowShape) -> Iterator[Prediction]:
        """For each window of this shape or, if the job has none, for each frame."""
        if states := self.fresh:
            for feeds in groups_of(_feeds(frames, shape), self.at_once):
                answers, states = self.slide(feeds, states)
                yield from answers
            return
        samples: Iterable[Sample] = frames
        if self._job.window:
            step = Windowing(
                shape.length, shape.shift, shape.stride, None, frozenset(), shape.offset, shape.pad
            )
            cut = cast(Iterator[Window], applied([step], frames))
            last = self._job.last_names
            samples = (Window(each.frames, last, each.labelled) for each in cut)
        for batch in groups_of(samples, self.at_once):
            yield from self.to(batch)

    def to(self, samples: Sequence[Sample]) -> Iterator[Prediction]:
        cases = [(sample, given) for sample in samples for given in self._transformed(sample)]
        if not cases:
            return
        inputs = _stacked([given for _, given in cases], self._others)
        if self._encoded:
            windows = [cast(Any, sample).frames for sample, _ in cases]
            self._encode(frame for window in windows for frame in window)
            features = self._features(windows)
            outputs = self._model.head(features, inputs)
        else:
            outputs = self._model.dense(inputs)
        for row, (sample, given) in enumerate(cases):
            own = {name: values[row, ...] for name, values in outputs.items()}
            yield Prediction(*_ends(sample), given, own)

    def slide(self, feeds: Sequence[Feed], states: States) -> tuple[list[Prediction], States]:
        """The answers that are wanted, and the states for the frames that follow."""
        self._encode(feed.frame for feed in feeds)
        stride, after, outputs = len(states), list(states), []
        for turn, state in enumerate(states[: len(feeds)]):
            own = feeds[turn::stride]
            features = self._features([[feed.frame for feed in own]])
            others = _stacked([feed.labelled or feed.frame for feed in own], self._others)
            others = {name: values[None] for name, values in others.items()}
            outputs.append(self._model.run(SLIDE, features, state, others=others))
            after[turn] = outputs[turn].pop(STATE)
        answers = []
        for at, (last, frame) in enumerate(feeds):
            if frame:
                row = {n: x[0, at // stride, ...] for n, x in outputs[at % stride].items()}
                answers.append(Prediction(frame, last, frame, row))
        turn = len(feeds) % stride
        return answers, (*after[turn:], *after[:turn])

    def _features(self, runs: Sequence[Sequence[NumberedFrame]]) -> Any:
        """By run and frame, in memory that a runtime can take without a copy."""
        features = [frame.features for run in runs for frame in run]
        stacked = stack(features, FEATURES, runs[0][0].place, self._buffers)
        return stacked.reshape(len(runs), -1, *stacked.shape[1:])

    def _encode(self, frames: Iterable[NumberedFrame]) -> None:
        """Give features to those that have none yet."""
        new = [frame for frame in dict.fromkeys(frames) if frame.features is None]
        for batch in groups_of(new, self._frames_at_once):
            features = self._features_of(_stacked(batch, self._encoded))
            for frame, own in zip(batch, features, strict=True):
                frame.features = own

    def _transformed(self, sample: Sample) -> list[Sample]:
        after, (frame, _) = self._reader.after, _ends(sample)
        if not after.steps:
            return [sample]
        place = replace(place_of(frame), number=frame.number)
        results = after.apply(Sample(sample.values(), sample.mark, sample.segment, place))
        return [sample.replace(self._reader.checked(r, of_frame=False)) for r in results]


def _feeds(frames: Iterable[NumberedFrame], shape: WindowShape) -> Iterator[Feed]:
    """A sequence's first window pushes the sequence before it out of the head's state."""
    span, lag, after = shape.span, max(0, shape.offset), max(0, -shape.offset)
    padding = (span - 1 - after, after) if shape.pad else (0, 0)
    for _, unbroken in groupby(frames, lambda frame: abs(frame.segment)):
        recent: deque[NumberedFrame] = deque(maxlen=span)
        for window, frame in enumerate(_padded(unbroken, *padding), 1 - span):
            recent.append(frame)
            if len(recent) <= lag:
                continue
            labelled = recent[-1 - after] if window >= 0 and not window % shape.shift else None
            # The piece of a pack whose own frame it is makes that window.
            context = shape.pad and labelled and labelled.segment < 0
            yield Feed(recent[-1 - lag], None if context else labelled)


def _padded(frames: Iterator[NumberedFrame], before: int, after: int) -> Iterator[NumberedFrame]:
    frame = next(frames)
    yield from [frame] * (before + 1)
    for frame in frames:
        yield frame
    yield from [frame] * after


def _ends(sample: Any) -> tuple[NumberedFrame, NumberedFrame]:
    """Its labelled frame and its last."""
    if isinstance(sample, NumberedFrame):
        return sample, sample
    return sample.labelled, sample.frames[-1]


def _stacked(samples: Sequence[Sample], names: Iterable[str]) -> Arrays:
    return {n: stack([sample.get(n) for sample in samples], n, samples[0].place) for n in names}


def _rows_at_once(specs: Sequence[Spec], most: int = _MOST_ROWS) -> int:
    """Values whose shapes may differ go one at a time."""
    if any(None in spec.shape for spec in specs):
        return 1
    size = sum(raw_size(shape, dtype) for shape, dtype in specs if dtype not in OBJECT_DTYPES)
    small = min(_MOST_SMALL_ROWS, _SMALL_BATCH_BYTES // size) if size else 0
    return max(1, small, min(most, _BATCH_BYTES // max(size, 1)))
