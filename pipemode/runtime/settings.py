"""The JSON files that SageMaker puts in /opt/ml/input/config."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pipemode.errors import ConfigError


def hyperparameters(root: Path) -> dict[str, str]:
    """The values are strings, as the service writes them, even in a file written by hand."""
    return {
        name: value if isinstance(value, str) else json.dumps(value)
        for name, value in _read(root, "hyperparameters.json").items()
    }


def trial_name(hyperparameters: Mapping[str, Any]) -> str | None:
    """This job's name if it is one trial of a tuning job, whose trials share their settings."""
    return os.getenv("TRAINING_JOB_NAME") if "_tuning_objective_metric" in hyperparameters else None


def resources(root: Path) -> dict[str, Any]:
    return _read(root, "resourceconfig.json")


def _read(root: Path, name: str) -> dict[str, Any]:
    path = root / "input" / "config" / name
    try:
        content = json.loads(path.read_bytes())
    except FileNotFoundError:
        return {}
    except ValueError as error:
        raise ConfigError(f"{path} is not valid JSON: {error}") from None
    if not isinstance(content, dict):
        raise ConfigError(f"{path} should hold a JSON object")
    return content
