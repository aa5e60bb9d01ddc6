"""What the `train` section says of each target: its loss, its metrics and their weights."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from pipemode.job.keys.section import KeyPath, KeyProblem
from pipemode.job.keys.train import TrainConfig, is_own
from pipemode.job.targets import TargetSpec
from pipemode.wording import suggest

ACCURACY = ("accuracy", "acc")
BALANCED = "balanced"
CLASS_METRICS = ("f1", "balanced_accuracy", "log_loss", "precision", "recall")
"""What `evaluate` reports of classes, beside their accuracy."""
_ALSO_IN_KERAS = {"precision": "precision", "recall": "recall", "f1_score": "f1", "F1Score": "f1"}


@dataclass(frozen=True)
class TargetLoss:
    prefix: str
    """Of its loss's and metrics' names in the log. It is empty unless `target` is a list."""
    loss: str
    loss_weight: float
    metrics: Mapping[str, str]
    """Each one as the job file names it, by its name in the log."""
    class_weight: str | Mapping[str, float] | None

    @property
    def loss_name(self) -> str:
        return f"{self.prefix}loss"


def class_number(target: TargetSpec, key: str) -> int | None:
    """The class that a key of `class_weight` stands for. A name goes before a number."""
    if key in target.names:
        return target.names.index(key)
    is_number = key.isascii() and key.isdigit() and len(key) < 10
    return int(key) if is_number and (not target.names or int(key) < len(target.names)) else None


def class_metric(metric: str, target: TargetSpec) -> str | None:
    """Which of `CLASS_METRICS` this is. Keras' own names keep their meaning for plain arrays."""
    if metric in _ALSO_IN_KERAS:
        ours = target.sparse or (target.kind == "flags" and target.names)
        return _ALSO_IN_KERAS[metric] if ours else None
    return metric if metric in CLASS_METRICS else None


def losses_of(
    train: TrainConfig, targets: Mapping[str, TargetSpec], names: Mapping[str, str], *, listed: bool
) -> dict[str, TargetLoss]:
    """`names` has each target's loss. A key that does not fit the targets raises `KeyProblem`."""
    for key in ("loss", "loss_weights", "metrics"):
        if isinstance(given := getattr(train, key), dict):
            _require_targets(("train", key), given, targets)
    metrics, class_weights = _metrics(train, targets), _class_weights(train, targets)
    losses = {}
    for name, target in targets.items():
        prefix = f"{name}_" if listed else ""
        losses[name] = TargetLoss(
            prefix,
            names[name],
            train.loss_weights.get(name, 1.0),
            _by_log_name(prefix, metrics.get(name, [])),
            class_weights.get(name),
        )
        _require_classes(target, class_weights.get(name))
        _require_scorable(target, metrics.get(name, []))
    if not any(loss.loss_weight for loss in losses.values()):
        raise KeyProblem(("train", "loss_weights"), "every weight is 0", "raise one of them")
    return losses


def _metrics(train: TrainConfig, targets: Mapping[str, TargetSpec]) -> Mapping[str, list[str]]:
    """A plain list's metrics go to the targets that they suit or, if they suit none, to all."""
    if isinstance(train.metrics, dict):
        return train.metrics
    metrics: dict[str, list[str]] = {name: [] for name in targets}
    for metric in train.metrics:
        for name in [name for name in targets if _suits(metric, targets[name])] or targets:
            metrics[name].append(metric)
    return metrics


def _suits(metric: str, target: TargetSpec) -> bool:
    name = metric.lower().replace("_", "")
    if is_own(metric):
        return True
    if metric in ACCURACY:
        return target.activation is not None
    if metric in CLASS_METRICS and metric not in _ALSO_IN_KERAS:
        return target.kind != "numbers" and (target.kind, metric) != ("flags", "balanced_accuracy")
    if name.startswith("sparse") or target.sparse:
        return name.startswith("sparse") and target.sparse
    of_numbers = name.endswith("error") or name in ("mae", "mape", "mse", "msle", "rmse", "r2score")
    return (of_numbers or "correlation" in name or "cosine" in name) == (target.activation is None)


def _by_log_name(prefix: str, metrics: Iterable[str]) -> dict[str, str]:
    named = {f"{prefix}loss": "loss"}
    for metric in metrics:
        name = prefix + metric.rpartition(":")[2]
        if named.setdefault(name, metric) != metric:
            cause = f"the log has another value called {name!r}"
            raise KeyProblem(("train", "metrics"), cause, "rename your function")
    return {name: metric for name, metric in named.items() if metric != "loss"}


def _class_weights(train: TrainConfig, targets: Mapping[str, TargetSpec]) -> Mapping[str, Any]:
    keys, given = ("train", "class_weight"), train.class_weight
    if not given:
        return {}
    classified = [name for name, target in targets.items() if target.kind != "numbers"]
    if isinstance(given, str):
        by_target: Mapping[str, Any] = dict.fromkeys(classified or targets, given)
    elif not any(isinstance(value, float) for value in given.values()):
        _require_targets(keys, given, targets)
        by_target = given
    elif len(classified) > 1 or not all(isinstance(value, float) for value in given.values()):
        example = f"{{{(classified or list(targets))[0]}: {{CLASS: 2}}}}"
        raise KeyProblem(keys, "say which target each class is of", f"write {example}")
    else:
        by_target = dict.fromkeys(classified or targets, given)
    for name in by_target:
        if name not in classified:
            advice = "make it a class field, give it a cross-entropy loss, or use sample_weight"
            raise KeyProblem(keys, f"the target {name!r} has no classes", advice)
    return by_target


def _require_targets(keys: KeyPath, names: Iterable[str], targets: Mapping[str, Any]) -> None:
    for name in names:
        if name not in targets:
            raise KeyProblem((*keys, name), f"there is no target {name!r}", suggest(name, targets))


def _require_scorable(target: TargetSpec, metrics: Iterable[str]) -> None:
    for metric in metrics:
        if metric in CLASS_METRICS and metric not in _ALSO_IN_KERAS and not _suits(metric, target):
            advice = "use f1"
            if target.kind == "numbers":
                advice = "make it a class field, or use mse, rmse or mae"
            cause = f"{metric} cannot score {target.name!r}, which holds {target.kind}"
            raise KeyProblem(("train", "metrics"), cause, advice)


def _require_classes(target: TargetSpec, class_weight: Any) -> None:
    for key in class_weight if isinstance(class_weight, dict) else ():
        if class_number(target, key) is None:
            raise KeyProblem(
                ("train", "class_weight"),
                f"the target {target.name!r} has no class {key!r}",
                suggest(key, target.names) if target.names else "give the class's number",
            )
