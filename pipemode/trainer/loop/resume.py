"""What a checkpoint holds, and putting it back."""

import logging
import random
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from pipemode.job.saved.rerun import METHOD, Recipe, refusal
from pipemode.trainer.callbacks.standard import capture_states, restore_states
from pipemode.trainer.checkpoints import Checkpoint, Checkpoints, order
from pipemode.trainer.devices.replicas import Replicas

log = logging.getLogger("pipemode")


_LEFT_OUT = "left out"
"""In a checkpoint's state: [group, index, checksum] for each array that is saved empty."""


class PretrainedWeights:
    """Keeps frozen pretrained weights out of checkpoints, since every start loads them anyway.

    An array is left out if it equals one of them as the model was built. So weights that
    `init_from` or a callback has changed are saved, and a callback's copy of the best weights
    shrinks too.
    """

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
        return Checkpoint(checkpoint.state | ({_LEFT_OUT: left_out} if left_out else {}), arrays)

    def put_back(self, checkpoint: Checkpoint) -> list[str]:
        """Make the checkpoint whole, or say what stands in the way."""
        for group, index, key in checkpoint.state.get(_LEFT_OUT, ()):
            if key not in self._variables:
                return ["the encoder's frozen weights have changed"]
            checkpoint.arrays[group][index] = self._variables[key].numpy()
        return []


def _checksum(array: Any) -> str:
    return f"{array.dtype}{array.shape}{zlib.crc32(array.tobytes()):08x}"


@dataclass
class Progress:
    epoch: int = 0
    """How many epochs are complete."""
    step: int = 0
    phase: str = "between"
    """`between` epochs, or in the `train` or `validation` part of one."""
    epoch_steps: int = 0
    epoch_rows: int = 0
    """Samples or windows trained in this epoch, on all hosts."""
    logs: dict[str, float] = field(default_factory=dict)
    stopped_early: bool = False


@dataclass
class Checkpointer:
    """Saves and restores a run. Every host calls each method, and only the first writes."""

    store: Checkpoints
    replicas: Replicas
    recipe: Recipe
    variables: Mapping[str, Sequence[Any]]
    callbacks: Sequence[Any]
    start_afresh: Callable[[], None] = lambda: None
    """Sets the first weights of a run that has no checkpoint."""
    _resumed: tuple[str, Mapping[str, Any]] | None = None
    """The name and state of the checkpoint that this run goes on from."""

    def __post_init__(self) -> None:
        self._pretrained = PretrainedWeights(self.variables["model"])

    def save(self, progress: Progress, stream: Mapping[str, Any] | None) -> None:
        """`stream` is this host's position, if the epoch's training is under way."""
        streams = self.replicas.gather(stream)
        arrays = {group: [v.numpy() for v in own] for group, own in self.variables.items()}
        if not self.replicas.cluster.is_chief:
            return
        callbacks, best_weights = capture_states(self.callbacks)
        kind, keys, *rest = np.random.get_state()
        state = {
            **self.recipe.state(),
            METHOD: self._fingerprints(progress),
            "progress": asdict(progress),
            "streams": streams,
            "callbacks": callbacks,
            "random": {
                "python": random.getstate(),
                "numpy": [kind, np.asarray(keys).tolist(), *rest],
            },
        }
        checkpoint = self._pretrained.leave_out(Checkpoint(state, arrays | best_weights))
        self.store.write(checkpoint, progress.step, progress.epoch)

    def latest(self) -> Checkpoint | None:
        """The newest checkpoint that every host has whole."""
        first, *others = self.replicas.gather(self.store.names())
        for name in sorted(set(first).intersection(*others), key=order, reverse=True):
            checkpoint = self.store.read(name)
            if self.replicas.vote([checkpoint is None]).any() or checkpoint is None:
                continue
            if changes := (
                self.recipe.changes(checkpoint.state)
                or self._pretrained.put_back(checkpoint)
                or self._reshaped(checkpoint)
            ):
                if not checkpoint.state["progress"]["step"]:
                    return None  # Nothing had been trained.
                raise refusal(name, changes)
            self._resumed = name, checkpoint.state
            return checkpoint
        if first:
            log.warning("no checkpoint in %s can be used; starting afresh", self.store.folder)
        return None

    def restore(self, checkpoint: Checkpoint) -> None:
        for group, variables in self.variables.items():
            for variable, array in zip(variables, checkpoint.arrays[group], strict=True):
                variable.assign(array)
        restore_states(self.callbacks, checkpoint.state["callbacks"], checkpoint.arrays)
        version, words, gauss = checkpoint.state["random"]["python"]
        random.setstate((version, tuple(words), gauss))
        np.random.set_state(tuple(checkpoint.state["random"]["numpy"]))

    def require_same_data(self) -> None:
        """The stream is not as it was up to the saved position. Only its order may differ."""
        if self._resumed:
            name, state = self._resumed
            if changes := self.recipe.changed(state, "train"):
                raise refusal(name, changes)

    def _fingerprints(self, progress: Progress) -> Mapping[str, Any]:
        """The new ones count only when the stream has passed the saved position unchanged."""
        saved = self._resumed[1] if self._resumed else {"progress": {}}
        was, now = saved.get(METHOD, {}), self.recipe.fingerprints
        moved = any(saved["progress"].get(k) != getattr(progress, k) for k in ("step", "phase"))
        if not moved:
            return {**now, **was}
        return {group: {**was.get(group, {}), **now.get(group, {})} for group in {**was, **now}}

    def _reshaped(self, checkpoint: Checkpoint) -> list[str]:
        for group, variables in self.variables.items():
            saved = checkpoint.arrays[group]
            changes = [
                f"{variable.path} had shape {array.shape} and now has {tuple(variable.shape)}"
                for variable, array in zip(variables, saved, strict=False)
                if tuple(variable.shape) != array.shape
            ]
            if len(saved) != len(variables):
                changes.append(f"it had {len(saved)} variables and now has {len(variables)}")
            if changes:
                return [f"the {group} has changed ({changes[0]})"]
        return []
