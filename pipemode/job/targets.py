"""What the `train` section says of each target, with the defaults that its type calls for."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from pipemode.job.fields import FieldConfig
from pipemode.job.section import KeyPath, KeyProblem
from pipemode.job.train import TrainConfig, is_own
from pipemode.wording import suggest

ACCURACY = ("accuracy", "acc")
BALANCED = "balanced"


@dataclass(frozen=True)
class Target:
    name: str
    field: FieldConfig | None
    """None if a transform makes the target without declaring it."""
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

    @property
    def class_names(self) -> tuple[str, ...]:
        return self.field.names if self.field and self.field.type == "class" else ()

    @property
    def missing(self) -> bool:
        """Whether some of its values may be unknown."""
        return bool(getattr(self.field, "missing", False))

    @property
    def sparse(self) -> bool:
        """Whether it holds class numbers, and the model gives a value for each class."""
        return _is_sparse(_kind(self.loss, self.field))

    @property
    def activation(self) -> str | None:
        """What the loss expects to end the model. None for a regression."""
        return _activation(_kind(self.loss, self.field))

    @property
    def classes(self) -> int | None:
        """How many values the model gives for a `class` field, if the loss wants one for each."""
        wanted = self.sparse or self.activation == "softmax"
        return len(self.class_names) if wanted and self.class_names else None

    def class_number(self, key: str) -> int | None:
        """The class that a key of `class_weight` stands for. A name goes before a number."""
        if key in self.class_names:
            return self.class_names.index(key)
        is_number = key.isascii() and key.isdigit() and len(key) < 10
        if is_number and (not self.class_names or int(key) < len(self.class_names)):
            return int(key)
        return None


def default_loss(field: FieldConfig | None) -> str:
    if field and field.type == "class":
        return "sparse_categorical_crossentropy"
    if field and field.type == "array" and (field.multi_hot or field.dtype == "bool"):
        return "binary_crossentropy"
    return "mse"


def targets_of(
    train: TrainConfig, fields: Mapping[str, FieldConfig | None], *, listed: bool
) -> dict[str, Target]:
    """`fields` has the job's targets. A key that does not fit them raises `KeyProblem`."""
    for key in ("loss", "loss_weights", "metrics"):
        if isinstance(given := getattr(train, key), dict):
            _require_targets(("train", key), given, fields)
    losses = {
        name: train.loss
        if isinstance(train.loss, str)
        else train.loss.get(name, default_loss(field))
        for name, field in fields.items()
    }
    kinds = {name: _kind(loss, fields[name]) for name, loss in losses.items()}
    metrics, class_weights = _metrics(train, kinds), _class_weights(train, kinds, fields)
    targets = {}
    for name, field in fields.items():
        prefix = f"{name}_" if listed else ""
        targets[name] = Target(
            name,
            field,
            prefix,
            losses[name],
            train.loss_weights.get(name, 1.0),
            _by_log_name(prefix, metrics.get(name, [])),
            class_weights.get(name),
        )
        _require_classes(targets[name])
    if not any(target.loss_weight for target in targets.values()):
        raise KeyProblem(("train", "loss_weights"), "every weight is 0", "raise one of them")
    return targets


def _kind(loss: str, field: FieldConfig | None) -> str:
    """A loss of the user's is taken to need what the default loss needs."""
    return (default_loss(field) if is_own(loss) else loss).lower()


def _is_sparse(kind: str) -> bool:
    return kind.startswith("sparse")


def _activation(kind: str) -> str | None:
    if "crossentropy" in kind or kind in ("bce", "cce"):
        return "sigmoid" if kind.startswith("b") else "softmax"
    return None


def _metrics(train: TrainConfig, kinds: Mapping[str, str]) -> Mapping[str, list[str]]:
    """A plain list's metrics go to the targets that they suit or, if they suit none, to all."""
    if isinstance(train.metrics, dict):
        return train.metrics
    metrics: dict[str, list[str]] = {name: [] for name in kinds}
    for metric in train.metrics:
        for name in [name for name, kind in kinds.items() if _suits(metric, kind)] or kinds:
            metrics[name].append(metric)
    return metrics


def _suits(metric: str, kind: str) -> bool:
    name = metric.lower().replace("_", "")
    if is_own(metric):
        return True
    if metric in ACCURACY:
        return _activation(kind) is not None
    if _is_sparse(name) or _is_sparse(kind):
        return _is_sparse(name) and _is_sparse(kind)
    of_numbers = name.endswith("error") or name in ("mae", "mape", "mse", "msle", "r2score")
    return (of_numbers or "correlation" in name or "cosine" in name) == (_activation(kind) is None)


def _by_log_name(prefix: str, metrics: Iterable[str]) -> dict[str, str]:
    named = {f"{prefix}loss": "loss"}
    for metric in metrics:
        name = prefix + metric.rpartition(":")[2]
        if named.setdefault(name, metric) != metric:
            cause = f"the log has another value called {name!r}"
            raise KeyProblem(("train", "metrics"), cause, "rename your function")
    return {name: metric for name, metric in named.items() if metric != "loss"}


def _class_weights(
    train: TrainConfig, kinds: Mapping[str, str], fields: Mapping[str, FieldConfig | None]
) -> Mapping[str, Any]:
    keys, given = ("train", "class_weight"), train.class_weight
    if not given:
        return {}
    classified = [
        name
        for name, kind in kinds.items()
        if _activation(kind) or getattr(fields[name], "type", None) == "class"
    ]
    if isinstance(given, str):
        by_target: Mapping[str, Any] = dict.fromkeys(classified or kinds, given)
    elif not any(isinstance(value, float) for value in given.values()):
        _require_targets(keys, given, fields)
        by_target = given
    elif len(classified) > 1 or not all(isinstance(value, float) for value in given.values()):
        example = f"{{{(classified or list(kinds))[0]}: {{CLASS: 2}}}}"
        raise KeyProblem(keys, "say which target each class is of", f"write {example}")
    else:
        by_target = dict.fromkeys(classified or kinds, given)
    for name in by_target:
        if name not in classified:
            advice = "make it a class field, give it a cross-entropy loss, or use sample_weight"
            raise KeyProblem(keys, f"the target {name!r} has no classes", advice)
    return by_target


def _require_targets(keys: KeyPath, names: Iterable[str], fields: Mapping[str, Any]) -> None:
    for name in names:
        if name not in fields:
            raise KeyProblem((*keys, name), f"there is no target {name!r}", suggest(name, fields))


def _require_classes(target: Target) -> None:
    for key in target.class_weight if isinstance(target.class_weight, dict) else ():
        if target.class_number(key) is None:
            names = target.class_names
            raise KeyProblem(
                ("train", "class_weight"),
                f"the target {target.name!r} has no class {key!r}",
                suggest(key, names) if names else "give the class's number",
            )
