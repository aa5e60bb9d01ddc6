"""A job's `augment` as a step of its training stream, with what only a job knows: its targets."""

import logging
import re
from collections.abc import Mapping
from pathlib import Path

from pipemode.errors import ConfigError
from pipemode.fields.base import Field, Spec
from pipemode.fields.classes import Class
from pipemode.job import code
from pipemode.job.schema import Job
from pipemode.stream.augment.arguments import augmenting
from pipemode.stream.augment.changes import Augmentation
from pipemode.stream.stream import Stream, extended, plan_of

log = logging.getLogger("pipemode")

_SIDED = re.compile("left|right|clockwise", re.IGNORECASE)


def augmented(job: Job, stream: Stream, folder: Path) -> Stream:
    """`stream` holds the training channel's samples or windows."""
    if job.augment is None:
        return stream
    plan, config = plan_of(stream), job.augment
    declared, specs = dict(plan.epochs.source.fields), plan.known_specs() or {}
    for transform in job.transforms_of("train", after_window=False):
        declared |= {name: field.build() for name, field in (transform.fields or {}).items()}
    used = [*job.input_names, *job.target_names]
    arguments = config.model_dump()
    arguments["function"] = config.function and code.load(config.function, folder)
    if not config.function and not job.transforms_of("train", after_window=True):
        arguments["fields"] = {name: "fixed" for name in specs if name not in used} | config.fields
    targets = set(job.target_names) - set(job.input_names)
    try:
        step = augmenting(plan.steps, declared, targets, seed=job.train.seed, **arguments)
        stream = extended(stream, step)
    except ConfigError as error:
        raise error.at("augment") from None
    for name in _left_unsaid(used, step.augmentation, declared, specs):
        log.warning(
            "warning: augment.flip mirrors the frames and leaves %r as it is. If a mirror changes "
            "it, list it under flip's negate or swap; if not, under keep.",
            name,
        )
    return stream


def _left_unsaid(
    used: list[str],
    augmentation: Augmentation,
    declared: Mapping[str, Field],
    specs: Mapping[str, Spec],
) -> list[str]:
    """The model's fields that may tell left from right, and of which the flip says nothing."""

    def may_have_a_side(name: str) -> bool:
        field = declared.get(name)
        if _SIDED.search(name):
            return True
        if isinstance(field, Class):
            return any(map(_SIDED.search, field.names))
        if name in augmentation.usual_roles or name in augmentation.roles:
            return False
        return name not in specs or specs[name].dtype.startswith(("int", "float"))

    flip = augmentation.flip
    unsaid = [name for name in dict.fromkeys(used) if flip and name not in flip.names]
    return list(filter(may_have_a_side, unsaid))
