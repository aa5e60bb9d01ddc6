"""Keeping frozen pretrained weights out of checkpoints, since every start loads them anyway.

An array is left out if it equals one of them as the model was built. So weights that `init_from`
or a callback has changed are saved, and a callback's copy of the best weights shrinks too.
"""

import zlib
from collections.abc import Iterable
from typing import Any

import numpy as np

from pipemode.trainer.checkpoints import Checkpoint

_KEY = "left out"
"""In a checkpoint's state: [group, index, checksum] for each array that is saved empty."""


class PretrainedWeights:
    def __init__(self, variables: Iterable[Any]) -> None:
        marked = [v for v in variables if getattr(v, "pretrained", False) and not v.trainable]
        self._variables = {_checksum(variable.numpy()): variable for variable in marked}
        self._shapes = {tuple(variable.shape) for variable in marked}

    def leave_out(self, checkpoint: Checkpoint) -> Checkpoint:
        arrays, left_out = {group: list(own) for group, own in checkpoint.arrays.items()}, []
        for group, own in arrays.items():
            for index, array in enumerate(own):
                if np.shape(array) in self._shapes and (key := _checksum(array)) in self._variables:
                    own[index] = np.empty(0)
                    left_out.append((group, index, key))
        return Checkpoint(checkpoint.state | ({_KEY: left_out} if left_out else {}), arrays)

    def put_back(self, checkpoint: Checkpoint) -> list[str]:
        """Make the checkpoint whole, or say what stands in the way."""
        for group, index, key in checkpoint.state.get(_KEY, ()):
            if key not in self._variables:
                return ["the encoder's frozen weights have changed"]
            checkpoint.arrays[group][index] = self._variables[key].numpy()
        return []


def _checksum(array: Any) -> str:
    return f"{array.dtype}{array.shape}{zlib.crc32(array.tobytes()):08x}"
