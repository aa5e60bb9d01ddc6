"""Batches on their way to the devices."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from pipemode.adapters.tfdata.tensors import tensor_spec, to_tensor
from pipemode.fields.base import OBJECT_DTYPES, Spec
from pipemode.stream.sample import Sample
from pipemode.stream.stages.batch import WINDOW_INDEX
from pipemode.stream.stages.split import padded, split

_FILLER_SIZE = 32
"""For an axis whose size varies."""


class Load(NamedTuple):
    """A host's batch: tensors for each of its devices, and how many real rows each holds."""

    parts: list[dict[str, Any]]
    rows: list[int]
    nbytes: int = 0


class Feeder:
    """`specs` are of one sample or window. The fields in `shared` come as distinct frames."""

    def __init__(
        self,
        specs: Mapping[str, Spec],
        shared: Collection[str],
        devices: Sequence[str],
        pad: bool = False,
    ) -> None:
        self.shared, self._devices, self._pad = shared, devices, pad
        self._specs = {
            name: Spec((None, *(shape[1:] if name in shared else shape)), dtype)
            for name, (shape, dtype) in specs.items()
        }
        if shared:
            length = specs[next(iter(shared))].shape[0]
            self._specs[WINDOW_INDEX] = Spec((None, length), "int32")
        self._by_row = next(name for name in self._specs if name not in shared)
        # A replica with no rows at all would turn batch statistics into NaN.
        filler = {name: _filler(spec) for name, spec in self._specs.items()}
        self.idle = Load([self._on(device, filler) for device in devices], [0] * len(devices))
        """What a host with no batch runs, at zero weight."""

    @property
    def signature(self) -> list[dict[str, Any]]:
        part = {name: tensor_spec(spec) for name, spec in self._specs.items()}
        return [part] * len(self._devices)

    def load(self, batch: Sample) -> Load:
        """Runs on the reading thread, so that copies overlap the step before. Dtypes stay."""
        arrays = {name: batch.get(name) for name in self._specs}
        pieces = split(arrays, len(arrays[self._by_row]), len(self._devices), self.shared)
        if self._pad:
            pieces = [padded(piece, self.shared) for piece in pieces]
        parts = [self._on(*pair) for pair in zip(self._devices, pieces, strict=False)]
        rows = [len(piece[self._by_row]) for piece in pieces]
        return Load(
            parts + self.idle.parts[len(parts) :],
            rows + self.idle.rows[len(parts) :],
            sum(value.nbytes for piece in pieces for value in piece.values()),
        )

    def _on(self, device: str, arrays: Mapping[str, Any]) -> dict[str, Any]:
        tensors = {name: to_tensor(value, self._specs[name]) for name, value in arrays.items()}
        with tf.device(device):
            return {n: t if t.dtype == tf.string else tf.identity(t) for n, t in tensors.items()}


def _filler(spec: Spec) -> Any:
    shape = (1, *(_FILLER_SIZE if size is None else size for size in spec.shape[1:]))
    return (
        np.full(shape, "", object) if spec.dtype in OBJECT_DTYPES else np.zeros(shape, spec.dtype)
    )
