"""How each class along time is to be smoothed, chosen as each epoch is validated."""

import logging
from collections.abc import Iterable, Mapping
from dataclasses import asdict, replace
from typing import Any

import keras

from pipemode.job.keys.schema import Job
from pipemode.job.segments.choice import SmoothingTrial
from pipemode.job.segments.segmenter import has_segments
from pipemode.job.segments.smoothing import Smoothing
from pipemode.job.targets import TargetSpec

log = logging.getLogger("pipemode")


class SmoothingChoice(keras.callbacks.Callback):
    """It is made from validation's own outputs, so no pipe is read again and no frame encoded.

    Any epoch may be the one that is exported. This is a callback so that checkpoints keep each
    one's choice. A host judges by its own share of the data, and the first host's choice counts.
    """

    def __init__(self, job: Job, targets: Iterable[TargetSpec]) -> None:
        super().__init__()
        along_time = job.window or any(field.type == "video" for field in job.fields.values())
        self.targets = {t.name: t for t in targets if along_time and has_segments(t)}
        self.trials: dict[str, SmoothingTrial] = {}
        self._shift = job.window.shift if job.window else 1
        self._chosen: dict[str, dict[str, Any]] = {}
        """By epoch, and then by target."""

    def on_test_begin(self, logs: Any = None) -> None:
        self.trials = {name: SmoothingTrial(target) for name, target in self.targets.items()}

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        if self.trials:
            best = {name: asdict(trial.best(self._shift)) for name, trial in self.trials.items()}
            self._chosen[str(epoch + 1)], self.trials = best, {}

    def exported(self, targets: Mapping[str, TargetSpec], epoch: int) -> dict[str, TargetSpec]:
        """With the choices of that epoch. Weights from between two take the latest."""
        chosen = self._chosen.get(str(epoch or max(map(int, self._chosen), default=0)), {})
        found = dict(targets)
        for name, keys in chosen.items():
            smoothing = Smoothing(keys["charge"], tuple(keys["thresholds"]))
            found[name] = replace(targets[name], smoothing=smoothing)
            log.info("segments of %r, as chosen on validation: %s", name, smoothing)
        return found

    def state_dict(self) -> dict[str, Any]:
        return {"chosen": self._chosen}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._chosen = state["chosen"]
