"""How a target is scored: as numbers, as classes or as yes-or-no flags."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from pipemode.errors import SampleError
from pipemode.inference.evaluation.scores import (
    Array,
    ClassScores,
    FlagScores,
    NumberScores,
    Scores,
)
from pipemode.inference.pipeline import Pipeline, Scored

_MAX_FLAGS = 4096


class Reading:
    """Puts a window's truth and output, and the baseline, in the form that `Scores` take."""

    def __init__(self, pipeline: Pipeline, name: str) -> None:
        self.name, self._target = name, pipeline.targets[name]
        declared, shape = pipeline.job.targets[name], self._target.shape
        width = (shape[-1] or 1) if shape else 1
        self._missing = declared.missing
        self._one_hot = not self._target.classes and declared.activation == "softmax"
        self._flags = not self._target.classes and declared.activation == "sigmoid"
        numbers = range(width if self._one_hot or (self._flags and width <= _MAX_FLAGS) else 1)
        self.names = tuple(map(str, self._target.classes or numbers))
        self.has_classes = bool(self._target.classes) or self._one_hot

    def scores(self) -> Scores:
        if self.has_classes:
            return ClassScores(self.names)
        return FlagScores(self.names) if self._flags else NumberScores()

    def pair(self, window: Scored) -> tuple[Array, Array]:
        """A target for every frame is read at the window's last, as `predict` reads it."""
        truth, output = np.asarray(window.truth[self.name]), window.outputs[self.name]
        if self._target.per_frame:
            truth, output = truth[-1, ...], output[-1, ...]
        if self._target.classes:
            if (largest := truth.max(initial=0)) >= len(self.names):
                raise SampleError(
                    f"{self.name!r} is {largest}, and the model has {len(self.names)} classes",
                    "correct the label; classes count from 0",
                    place=window.last.place(),
                )
            return np.nan_to_num(truth, nan=-1), self._target.probabilities(output)
        if self._one_hot:
            return np.where((truth >= 0).all(axis=-1), truth.argmax(axis=-1), -1), output
        if self._missing and truth.dtype.kind == "i":
            truth = np.where(truth < 0, np.nan, truth)
        return truth, output.reshape(truth.shape)

    def constant(self, statistics: Mapping[str, Any]) -> Array:
        """The baseline's output: the training labels' mean, or the share of each class."""
        if "counts" in statistics:
            counts = np.zeros(len(self.names))
            counts[: len(statistics["counts"])] = statistics["counts"][: len(counts)]
            return np.asarray(counts / max(counts.sum(), 1))
        mean = np.asarray(statistics["mean"])
        return self._target.probabilities(mean) if self._target.classes else mean

    def says(self, constant: Array) -> str:
        if self.has_classes and constant.ndim == 1:
            return f"“{self.names[constant.argmax()]}”, the commonest class in training"
        if constant.size > 4:
            return "the training labels' mean"
        return f"{', '.join(f'{x:.4g}' for x in constant.flat)}, the training labels' mean"

    def in_words(self, truth: Array, output: Array) -> tuple[str, str] | None:
        """None if they have too many values."""
        if self.has_classes and truth.size == 1:
            answer = f"{self.names[output.argmax()]} ({output.max():.0%})"
            return self.names[int(truth.item())], answer
        if self.has_classes or truth.size > 8:
            return None
        true, answer = (", ".join(f"{x:.3g}" for x in each.flat) for each in (truth, output))
        return true, answer


def label_statistics(readings: Iterable[Reading], windows: Iterable[Scored]) -> dict[str, Any]:
    """What an export records of its training labels, for a model that does not."""
    totals: dict[Reading, Any] = dict.fromkeys(readings, 0)
    for window in windows:
        for reading in totals:
            truth, _ = reading.pair(window)
            if reading.has_classes:
                known = truth[truth >= 0].astype(int)
                totals[reading] += np.bincount(known, minlength=len(reading.names))
            else:
                totals[reading] += np.stack([np.nan_to_num(truth), ~np.isnan(truth)], dtype=float)
    return {
        reading.name: {"counts": total}
        if reading.has_classes
        else {"mean": total[0] / np.maximum(total[1], 1)}
        for reading, total in totals.items()
        if np.any(total)
    }
