"""The likeliest labels along time, when each change of label has a price."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

_LEAST_PROBABILITY = 1e-7


@dataclass(frozen=True)
class Smoothing:
    """The defaults serve a model that had no validation data to choose by."""

    charge: float = 2.0
    """For each change of label, in natural logarithms of probability."""
    thresholds: tuple[float, ...] = ()
    """For each flag, the probability above which a frame speaks for it. Without them, a half."""

    def __str__(self) -> str:
        own = f", and thresholds of {', '.join(map(str, self.thresholds))}" * bool(self.thresholds)
        return f"a charge of {self.charge:g} for each change{own}"


def evidence(chances: NDArray[Any], thresholds: ArrayLike | None = None) -> NDArray[Any]:
    """How much each frame speaks for each state of each track, with those three axes.

    Classes are the states of one track. With `thresholds`, each flag is a track: off or on.
    """
    if thresholds is None:
        return np.asarray(np.log(chances.clip(_LEAST_PROBABILITY))[:, None])
    odds = _log_odds(chances) - _log_odds(thresholds)
    return np.stack([np.zeros_like(odds), odds], axis=-1)


def likeliest(
    frames: NDArray[Any], charge: ArrayLike, before: NDArray[Any] | None = None
) -> NDArray[Any]:
    """Viterbi's path through the `evidence` of frames: a state for each frame and track.

    `before` has each track's state just before these frames. Several charges are tried at once
    if `charge` has an axis for them before its last, and the result then has it too.
    """
    charges = np.asarray(charge, float)[..., None]
    total: NDArray[Any] = np.zeros(np.broadcast_shapes(frames.shape[1:], charges.shape))
    if before is not None:
        total -= charges * (np.arange(total.shape[-1]) != before[..., None])
    shape, total = total.shape, total.reshape(-1, total.shape[-1])
    charges, tracks = np.broadcast_to(charges, (*shape[:-1], 1)).reshape(-1), np.arange(len(total))
    path = np.empty((len(frames), len(total)), np.int32)
    changed = np.empty((len(frames), *total.shape), bool)
    for at, frame in enumerate(frames):
        # Every change costs the same, so it is always made from the best state so far.
        path[at] = best = total.argmax(-1)
        floor = (total[tracks, best] - charges)[:, None]
        np.less(total, floor, out=changed[at])
        total = (np.maximum(total, floor).reshape(shape) + frame).reshape(total.shape)
    state = total.argmax(-1)
    for at in reversed(range(len(frames))):
        path[at], state = state, np.where(changed[at, tracks, state], path[at], state)
    return path.reshape(len(frames), *shape[:-1])


def _log_odds(chances: ArrayLike) -> NDArray[Any]:
    within = np.clip(np.asarray(chances, float), _LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
    return np.asarray(np.log(within / (1 - within)))
