"""A stream's elements as a preview looks at them: with what they were before augmentation."""

from collections.abc import Generator, Iterator, Mapping
from dataclasses import replace
from typing import Any

from pipemode.stream.augment.arguments import before_shuffle
from pipemode.stream.augment.step import ChangedFrame
from pipemode.stream.sample import Sample, Window
from pipemode.stream.stream import Stream, plan_of


class PreviewElement(Mapping[str, Any]):
    """A sample or window. Its values are worked out only if they are looked at."""

    def __init__(self, element: Sample) -> None:
        self._element = element
        self.labelled = frame = element.labelled if isinstance(element, Window) else element
        self.change = frame.change if isinstance(frame, ChangedFrame) else None
        self.flipped = self.change is not None and self.change.movement.flipped

    @property
    def before(self) -> "PreviewElement | None":
        """None if it was not augmented, or if a later map has hidden that."""
        if self.change is None:
            return None
        if isinstance(window := self._element, Window):
            frames = tuple(map(_original, window.frames))
            return PreviewElement(Window(frames, window.last, _original(window.labelled)))
        return PreviewElement(_original(self._element))

    def __getitem__(self, name: str) -> Any:
        return self._element.get(name)

    def __contains__(self, name: object) -> bool:
        return name in set(self._element.names())

    def __iter__(self) -> Iterator[str]:
        return self._element.names()

    def __len__(self) -> int:
        return len(list(self._element.names()))


def shown(stream: Stream) -> Generator[PreviewElement, None, None]:
    """One epoch. Each element has a draw of its own, so that a few show how draws vary."""
    plan = plan_of(stream)
    return replace(plan, steps=before_shuffle(plan.steps, 1)).read(PreviewElement)


def _original(frame: Sample) -> Sample:
    return frame.original if isinstance(frame, ChangedFrame) else frame
