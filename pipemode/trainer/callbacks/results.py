"""How each epoch went, how that compares with a constant answer, and which epoch is exported."""

import logging
from collections.abc import Mapping, Sequence
from operator import itemgetter
from typing import Any

import keras
import numpy as np

from pipemode.trainer import epoch_lines
from pipemode.trainer.callbacks.standard import restored
from pipemode.trainer.history import EXPORTED, marked
from pipemode.trainer.objective.total import Objective

log = logging.getLogger("pipemode")


class Results(keras.callbacks.Callback):
    """This is a callback so that checkpoints keep it. Only the `chief` host speaks."""

    def __init__(self, objective: Objective, others: Sequence[Any], chief: bool) -> None:
        super().__init__()
        self._objective, self._others, self._chief = objective, list(others), chief
        self.rows: list[dict[str, Any]] = []
        """Those of `history.csv`."""
        self.exported = 0
        """The epoch whose weights leave the job, if they are those at the end of one."""
        self._no_better: dict[str, list[str]] = {}
        """By epoch, the targets for which a constant's validation loss is as low as the model's."""

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        names = [prefix + name for prefix in ("", "val_") for name in self._objective.modes]
        own = {name: logs[name] for name in names if name in logs}
        # Checkpoints come before the export, so they note the epoch that it would be of.
        best = restored(self._others)
        rows = [*self.rows, {"epoch": epoch + 1} | own]
        self.rows = marked(rows, 1 + (best.best_epoch if best else epoch))
        constants, verdicts = self._objective.beside_a_constant() if "val_loss" in own else ({}, {})
        self._no_better[str(epoch + 1)] = [n for n in verdicts if verdicts[n] == "no better"]
        if self._chief:
            summary = epoch_lines.summary(own, constants, verdicts)
            log.info("epoch %d/%d: %s", epoch + 1, self.params["epochs"], summary)

    def say_exported(self, epochs: int) -> None:
        """At the end of a run of `epochs` epochs."""
        epoch, why = epochs, "the last"
        if best := restored(self._others):
            epoch, why = best.best_epoch + 1, f"which had the best {best.monitor}"
            pairs = zip(best.best_weights, self.model.get_weights(), strict=True)
            if not all(np.array_equal(*pair) for pair in pairs):
                why += ", as callbacks have changed them since"
        log.info("exporting the weights of epoch %d, %s", epoch, why)
        self.note_exported(epoch)

    def note_exported(self, epoch: int) -> None:
        self.rows, self.exported = marked(self.rows, epoch), epoch
        # SageMaker and its tuners take the last values in the log for the job's result.
        for row in filter(itemgetter(EXPORTED), self.rows[:-1]):
            figures = {name: row[name] for name in row if name not in ("epoch", EXPORTED)}
            log.info("epoch %d, exported: %s", epoch, epoch_lines.metrics(figures))
        for target in self._no_better.get(str(epoch), ()):
            log.warning(
                "warning: on validation, this model is no better than a constant at %r; "
                "check the labels, or try more data, more epochs or a pretrained encoder.",
                target,
            )

    def state_dict(self) -> dict[str, Any]:
        return {"rows": self.rows, "no_better": self._no_better}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.rows, self._no_better = state["rows"], state["no_better"]
