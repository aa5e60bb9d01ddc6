"""The training labels' statistics, gathered from one epoch as it is trained on."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

import keras
import numpy as np

from pipemode.fields.base import Spec
from pipemode.job.keys.schema import Job
from pipemode.job.tally import Tally
from pipemode.job.targets import TargetSpec
from pipemode.models.standardise import scalings
from pipemode.trainer.devices.replicas import Replicas
from pipemode.trainer.network.building import frames_first
from pipemode.trainer.objective.total import Objective

log = logging.getLogger("pipemode")


class Statistics(keras.callbacks.Callback):
    """Of the targets, and of the inputs that the model standardises. Every host has the same.

    A batch is counted before it is trained on. So no value is ever far out for the spread so far,
    however the data is sorted. This is a callback so that checkpoints keep it.
    """

    def __init__(
        self,
        job: Job,
        model: Any,
        objective: Objective,
        specs: Mapping[str, Spec],
        replicas: Replicas,
    ) -> None:
        super().__init__()
        self._targets, self._replicas = objective.targets, replicas
        self._scalings = list(scalings(model))
        framed = frames_first(job, specs)
        self._shapes: dict[str, Any] = {
            name: spec.shape[1:] if name in framed else spec.shape for name, spec in specs.items()
        }
        self._tallies = {
            scaling.field: Tally(self._shapes[scaling.field]) for scaling in self._scalings
        } | {name: target.tally for name, target in self._targets.items()}
        self._stage = "waiting"
        """Then `counting` from the start of an epoch, and `complete` from its end."""
        self._following: list[int] | None = None
        """Which scalings are ours to set. Those that came from another run stay as they are."""

    @property
    def counting(self) -> bool:
        return self._stage == "counting"

    @property
    def fields(self) -> list[str]:
        return list(self._tallies)

    def begin_pass(self) -> None:
        """The training channel starts from its beginning."""
        if self._following is None:
            self._following = [n for n, scaling in enumerate(self._scalings) if not scaling.is_set]
        if self._stage != "complete":
            self._stage = "counting"
            for tally in self._tallies.values():
                tally.clear()

    def count(self, batches: Sequence[Mapping[str, Any]]) -> None:
        """Add a step's real rows, a batch for each device. All hosts must call this together."""
        own = [
            {name: tally.state_of(np.asarray(batch[name])) for name, tally in self._tallies.items()}
            for batch in batches
        ]
        for host in self._replicas.gather(own):
            for states in host:
                for name, state in states.items():
                    self._tallies[name].merge(state)
        self._apply()

    def end_pass(self) -> None:
        if self.counting:
            self._stage = "complete"
            self._apply()

    def on_train_end(self, logs: Any = None) -> None:
        if self._stage == "waiting" and self._replicas.cluster.is_chief:
            log.warning(
                "warning: the checkpoint has no count of the labels and no whole epoch was left, "
                "so the model has no baseline; to get one, raise train.epochs by 1."
            )

    def exported(self) -> dict[str, TargetSpec]:
        """Each target, with the baseline of the labels that have been counted."""
        return {name: t.target.with_baseline(t.tally) for name, t in self._targets.items()}

    def state_dict(self) -> dict[str, Any]:
        tallies = {name: tally.state() for name, tally in self._tallies.items()}
        return {"stage": self._stage, "following": self._following, "tallies": tallies}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._stage, self._following = state["stage"], state["following"]
        for name, tally in self._tallies.items():
            tally.clear()
            tally.merge(state["tallies"][name])
        self._apply()

    def _apply(self) -> None:
        for target in self._targets.values():
            target.follow_tally(self._stage == "complete")
        for number in self._following or ():
            scaling = self._scalings[number]
            tally, shape = self._tallies[scaling.field], self._shapes[scaling.field]
            scaling.set(*(np.broadcast_to(x, shape) for x in (tally.mean, tally.spread)))
