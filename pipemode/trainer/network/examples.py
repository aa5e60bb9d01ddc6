"""A sample's labels, kept so that a job's maps can later run on data that has none."""

import json
import threading
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pipemode.job.keys.schema import Job
from pipemode.job.saved.description import PREPARED_AS
from pipemode.stream.position import Pass
from pipemode.stream.sample import Sample
from pipemode.stream.step import Step
from pipemode.stream.stream import Stream, plan_of

_MOST_CHARACTERS = 500


@dataclass
class _Noting(Step):
    name = "note"

    values: dict[str, Any] = field(default_factory=dict)

    def apply(self, elements: Iterator[Sample], this: Pass) -> Iterator[Sample]:
        for sample in elements:
            self.values = sample.values()
            yield sample


def small_values(job: Job, train: Stream, stop: threading.Event) -> dict[str, Any]:
    """Those of the first stored sample that are not inputs, as JSON. The look consumes nothing."""
    if not any(step.map for step in job.transforms_of(PREPARED_AS)):
        return {}
    plan_of(train).epochs.peek([noting := _Noting()], stop)
    left_out = [*job.input_names, job.sequence_name("train"), job.window and job.window.sequence]
    found = {}
    for name, value in noting.values.items():
        if isinstance(value, np.ndarray | np.generic) and value.size > _MOST_CHARACTERS:
            continue
        plain = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
        with suppress(TypeError, ValueError):  # Bytes, and NaN.
            text = json.dumps(plain, allow_nan=False)
            # A path or a URL may tell of the machine or the account.
            if name not in left_out and len(text) <= _MOST_CHARACTERS and "/" not in text:
                found[name] = plain
    return found
