"""Flat hyperparameters that change a job, as tuning jobs and the SDKs send them."""

import ast
import copy
import json
import warnings
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from pydantic import ValidationError

from pipemode.errors import ConfigError
from pipemode.job import bundle
from pipemode.job.schema import Job, WindowConfig
from pipemode.job.section import problems_in
from pipemode.job.train import TrainConfig
from pipemode.wording import suggest

# The SDKs and tuning jobs add these unasked, and the v2 TensorFlow estimator adds model_dir.
_NOT_OURS = (bundle.PREFIX, "sagemaker_", "_tuning_")


def read_overrides(hyperparameters: Mapping[str, str]) -> dict[str, Any]:
    return {
        name: decode(text)
        for name, text in hyperparameters.items()
        if not name.startswith(_NOT_OURS) and name != "model_dir"
    }


def decode(text: str) -> Any:
    """Read a value that was written as JSON, as Python's `str`, or as it is."""
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    with suppress(ValueError, SyntaxError, TypeError, RecursionError), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return ast.literal_eval(text)
    return text


def override(keys: Mapping[str, Any], overrides: Mapping[str, Any]) -> Job:
    """The job that `keys` describes, with each override in its place."""
    data = copy.deepcopy(dict(keys))
    for name, value in overrides.items():
        place = f"hyperparameter {name!r}"
        *outer, last = _path(name, data)
        section = data
        for key in outer:
            section[key] = section.get(key) or {}
            section = section[key]
            if not isinstance(section, dict):
                raise ConfigError(f"{key!r} has no keys inside it", place=place)
        # A tuning job quotes every categorical value, so text stays text only where text was.
        quoted = isinstance(value, str) and not isinstance(section.get(last), str)
        section[last] = decode(value) if quoted else value
    try:
        return Job.model_validate(data)
    except ValidationError as error:
        problem = problems_in(error, data)[0].error()
    if overrides:
        raise problem.but(cause=f"the hyperparameters make the job invalid: {problem.cause}")
    raise problem.but(details="The image may be older than the launcher; build it again.")


def _path(name: str, data: Mapping[str, Any]) -> list[str]:
    """Where an override goes. Channels and fields are left out: the request depends on them."""
    path = name.split(".")
    if (setting := path[0].replace("-", "_")) in TrainConfig.model_fields:
        return ["train", setting, *path[1:]]
    if path[0] in data.get("model_args", {}):
        return ["model_args", *path]
    if path[0] == "window" and any(channel.get("packed") for channel in data["channels"].values()):
        raise ConfigError(
            "the shards were packed for the job's window", place=f"hyperparameter {name!r}"
        )
    if name == "model" or (len(path) > 1 and path[0] in ("train", "model_args", "window")):
        return path
    known = [*TrainConfig.model_fields, *data.get("model_args", {}), "model", "model_args.NAME"]
    known += [f"window.{key}" for key in WindowConfig.model_fields]
    raise ConfigError(f"unknown hyperparameter {name!r}", suggest(name, known))
