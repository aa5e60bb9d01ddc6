"""What a target is, for the model, the trainer, predictions and scores alike."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from pipemode.fields.base import Spec
from pipemode.job.keys.fields import FieldConfig
from pipemode.job.keys.section import KeyProblem
from pipemode.job.keys.train import is_own
from pipemode.job.segments.smoothing import Smoothing
from pipemode.job.tally import Tally

Shape = tuple[int | None, ...]
Verdict = Literal["better", "barely better", "no better"]

LEAST_PROBABILITY = 1e-7
"""The log loss takes any smaller one for this."""
_MAX_FLAGS = 4096
_ROUNDING = 1e-4
"""A model that gives the constant may seem better than it by this share."""
_LUCK = 0.05
"""A model that removes less than this share of the constant's error may owe that to luck."""


@dataclass(frozen=True)
class TargetSpec:
    """The job settles the first six, `fitted` the next three, and training the last three."""

    name: str
    kind: Literal["numbers", "class", "one_hot", "flags"]
    """What a label holds: numbers, a class's number, a one-hot vector, or yes-or-no values."""
    activation: Literal["softmax", "sigmoid"] | None = None
    """What the loss expects to end the model. Without a softmax, a class is given as one number."""
    names: tuple[str, ...] = ()
    """Of its classes or its flags, if the job names them."""
    missing: bool = False
    """Whether some of its values may be unknown."""
    background: str | None = None
    """The class that is no event. Flags need not have one for it."""

    shape: Shape = ()
    """Of one frame's label."""
    per_frame: bool = False
    """Whether the model answers for each of a window's frames, along the first axis."""
    class_count: int = 0

    logits: bool | None = None
    """Whether the model leaves the softmax out. Where that is unknown, each output must tell."""
    baseline: Mapping[str, Any] = field(default_factory=dict)
    """The training labels' `mean`, or the `counts` of their classes."""
    smoothing: Smoothing = field(default_factory=Smoothing)
    """How its frames become segments, as chosen on the validation data."""

    @property
    def sparse(self) -> bool:
        """Whether it holds class numbers, and the model gives a value for each class."""
        return self.kind == "class" and self.activation == "softmax"

    @property
    def score_count(self) -> int:
        """How many classes or flags are scored apart. Very many flags are scored as one."""
        width = (self.shape[-1] or 1) if self.shape else 1
        return self.class_count or (width if width <= _MAX_FLAGS else 1)

    def fitted(self, loss: str, label: Spec, output: Shape, frames: int | None) -> "TargetSpec":
        """With the shapes of the data and the model. `frames` is how many a label has, if any."""
        spec, last = self, (output[-1] or 0) if output else 0
        # For the user's own loss, whole numbers beside one more axis of outputs are class numbers.
        one_more = last > 1 and sizes(output[:-1]) == sizes(label.shape)
        if is_own(loss) and "int" in label.dtype and one_more:
            spec = replace(spec, kind="class", activation="softmax")
        per_frame = output[:1] == (frames,) and frames is not None
        count = len(spec.names) or (last if spec.activation == "softmax" else 0)
        return replace(spec, shape=label.shape[per_frame:], per_frame=per_frame, class_count=count)

    def new_tally(self, shape: Shape) -> Tally:
        return Tally(shape, self.missing, numbered=self.kind == "class")

    def with_baseline(self, tally: Tally) -> "TargetSpec":
        """That of the labels in `tally`. There is none if no label is known."""
        if not tally.count.any():
            return self
        if self.kind == "class":
            return replace(self, baseline={"counts": tally.counts(self.class_count).tolist()})
        return replace(self, baseline={"mean": tally.mean.tolist()})

    def constant(self) -> NDArray[Any]:
        """The baseline's answer: the training labels' mean, or the share of each class."""
        if "counts" in self.baseline:
            counts = np.array(self.baseline["counts"])
            return np.asarray(counts / max(counts.sum(), 1))
        return np.asarray(self.baseline["mean"])

    def shaped(self, output: NDArray[Any]) -> NDArray[Any]:
        """One frame's output. Training lets it differ from its label by axes of size 1."""
        shape = [size or 0 for size in self.shape]
        return output.reshape(shape) if math.prod(shape) == output.size else output

    def probabilities(self, output: NDArray[Any]) -> NDArray[Any]:
        """For one frame's output, with an axis of classes last."""
        count = self.class_count
        if self.kind == "flags":
            return np.asarray(self.shaped(output).clip(0, 1))
        if self.activation != "softmax":
            # One number, as from a sigmoid: it is shared between the classes on either side.
            position = np.clip(self.shaped(output), 0, count - 1)[..., None]
            return np.asarray(1 - abs(position - np.arange(count, dtype=np.float32))).clip(0)
        if self.logits or (self.logits is None and not are_probabilities(output, 1e-2)):
            raised = np.exp(output - output.max(-1, keepdims=True))
            output = raised / raised.sum(-1, keepdims=True)
        return output.reshape(count) if output.size == count else output


def default_loss(declared: FieldConfig | None) -> str:
    if declared and declared.type == "class":
        return "binary_crossentropy" if declared.multiple else "sparse_categorical_crossentropy"
    if declared and declared.type == "array" and (declared.multi_hot or declared.dtype == "bool"):
        return "binary_crossentropy"
    return "mse"


def target_spec(name: str, declared: FieldConfig | None, loss: str) -> TargetSpec:
    """A loss of the user's is taken to need what the field's default loss needs."""
    loss = (default_loss(declared) if is_own(loss) else loss).lower()
    named = declared if declared and declared.type == "class" else None
    spec = partial(
        TargetSpec,
        name,
        names=named.names if named else (),
        missing=bool(getattr(declared, "missing", False)),
        background=named.background if named else None,
    )
    if named and named.multiple:
        if "categorical" in loss:
            cause = f"{name!r} may have several classes at once, and {loss} chooses one"
            raise KeyProblem(("train", "loss"), cause, "use binary_crossentropy, the default")
        return spec("flags", "sigmoid")
    if loss.startswith("sparse"):
        return spec("class", "softmax")
    if "crossentropy" not in loss and loss not in ("bce", "cce"):
        return spec("class" if named else "numbers", None)
    if loss.startswith("b"):
        return spec("class" if named else "flags", "sigmoid")
    return spec("one_hot", "softmax")


def sizes(shape: Shape) -> list[int | None]:
    """Those of its axes that are not of size 1."""
    return [size for size in shape if size != 1]


def are_probabilities(output: NDArray[Any], within: float) -> bool:
    return bool((output >= 0).all() and np.allclose(output.sum(-1), 1, atol=within))


def verdict(error: float, constants: float) -> Verdict:
    """How a model does beside a constant answer, by the error or loss of each."""
    gain = constants - error
    if gain >= _LUCK * abs(constants) and gain > 0:
        return "better"
    return "barely better" if gain > _ROUNDING * abs(constants) else "no better"
