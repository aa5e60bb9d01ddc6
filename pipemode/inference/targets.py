"""What a model's output means: the cells that it gives a row."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipemode.fields.base import Spec
from pipemode.job.description import Description

SKIPPED = "skipped"
ROW_NAMES = ("sequence", "frame", "source")
MOST_VALUES = 1024
"""A larger output stays an array, and a table keeps it in a file of its own."""


@dataclass(frozen=True)
class Target:
    name: str
    per_frame: bool
    """Whether the model answers for each of a window's frames, along the first axis."""
    shape: tuple[int | None, ...]
    """Of one frame's label."""
    classes: tuple[str, ...] | range | None
    """Their names, or their numbers if the job gave them none."""

    @property
    def column(self) -> str:
        return f"predicted_{self.name}" if self.name in (*ROW_NAMES, SKIPPED) else self.name

    @property
    def columns(self) -> list[str]:
        return [self.column, f"{self.column}_probabilities"] if self.classes else [self.column]

    def cells(self, output: NDArray[Any]) -> dict[str, Any]:
        """For one frame's output."""
        if not self.classes:
            return {self.column: _plain(self._shaped(output))}
        chances = self.probabilities(output)
        best = chances.argmax(-1)
        if best.ndim:
            return dict(zip(self.columns, [_plain(best), _plain(chances)], strict=True))
        named = dict(zip(map(str, self.classes), _numbers(chances), strict=True))
        chosen = self.classes[best] if np.isfinite(chances).all() else None
        return dict(zip(self.columns, [chosen, named], strict=True))

    def probabilities(self, output: NDArray[Any]) -> NDArray[Any]:
        """For one frame's output, in the label's shape and then an axis of classes."""
        count = len(self.classes or ())
        if output.shape[-1:] != (count,):
            # One number, as from a sigmoid: it is shared between the classes on either side.
            position = np.clip(self._shaped(output), 0, count - 1)[..., None]
            return np.asarray(1 - abs(position - np.arange(count, dtype=np.float32))).clip(0)
        if not ((output >= 0).all() and np.allclose(output.sum(-1), 1, atol=1e-2)):
            raised = np.exp(output - output.max(-1, keepdims=True))  # They are logits.
            output = raised / raised.sum(-1, keepdims=True)
        return output.reshape(count) if output.size == count else output

    def _shaped(self, output: NDArray[Any]) -> NDArray[Any]:
        """Training lets an output differ from its label by axes of size 1."""
        sizes = [size or 0 for size in self.shape]
        return output.reshape(sizes) if math.prod(sizes) == output.size else output


def targets_of(description: Description, outputs: dict[str, Spec]) -> dict[str, Target]:
    job, found = description.job, {}
    for name, field in job.target_fields.items():
        (shape, dtype), given = description.specs[name], outputs[name].shape
        framed = job.window is not None and name not in job.last_names
        per_frame = framed and job.window is not None and given[:1] == (job.window.length,)
        classes: tuple[str, ...] | range | None = getattr(field, "names", None)
        # Class numbers are learnt by a model that gives one more axis than they have.
        if classes is None and "int" in dtype and _long_axes(given) > _long_axes(shape):
            classes = range(given[-1] or 0)
        found[name] = Target(name, per_frame, shape[per_frame:], classes)
    return found


def _long_axes(shape: tuple[int | None, ...]) -> int:
    return sum(size != 1 for size in shape)


def _plain(values: NDArray[Any]) -> Any:
    return values.copy() if values.size > MOST_VALUES else _numbers(values)


def _numbers(values: NDArray[Any]) -> Any:
    """Through text, so that a float32 reads 0.1 and not 0.10000000149011612."""
    return (values.astype(str).astype(float) if values.dtype.kind == "f" else values).tolist()
