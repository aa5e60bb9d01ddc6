"""How each epoch went, how that compares with a constant answer, and which epoch is exported."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

import keras

from pipemode.trainer import epoch_lines
from pipemode.trainer.callbacks.standard import BestSoFar, best_so_far
from pipemode.trainer.objective.total import Objective

log = logging.getLogger("pipemode")


class Results(keras.callbacks.Callback):
    """This is a callback so that checkpoints keep it. Only the `chief` host speaks."""

    def __init__(self, objective: Objective, chief: bool) -> None:
        super().__init__()
        self._objective, self._chief = objective, chief
        self.rows: list[dict[str, Any]] = []
        """Those of `history.csv`."""
        self._no_better: dict[str, list[str]] = {}
        """By epoch, the targets for which a constant's validation loss is as low as the model's."""

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        names = [prefix + name for prefix in ("", "val_") for name in self._objective.modes]
        own = {name: logs[name] for name in names if name in logs}
        self.rows.append({"epoch": epoch + 1} | own)
        constants, verdicts = self._objective.beside_a_constant() if "val_loss" in own else ({}, {})
        self._no_better[str(epoch + 1)] = [n for n in verdicts if verdicts[n] == "no better"]
        if self._chief:
            summary = epoch_lines.summary(own, constants, verdicts)
            log.info("epoch %d/%d: %s", epoch + 1, self.params["epochs"], summary)

    def say_exported(self, callbacks: Sequence[Any], epochs: int) -> None:
        """At the end of a run of `epochs` epochs."""
        best, epoch, why = best_so_far(callbacks), epochs, "the last"
        if best and not isinstance(best, BestSoFar):
            epoch, why = best.best_epoch + 1, f"which had the best {best.monitor}"
        elif best and best.best_epoch + 1 != epochs:
            why += (
                f"; the best {best.monitor} was in epoch {best.best_epoch + 1}, and "
                "train.early_stopping can export the best"
            )
        log.info("exporting the weights of epoch %d, %s", epoch, why)
        self.warn_if_no_better(epoch)

    def warn_if_no_better(self, epoch: int) -> None:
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
