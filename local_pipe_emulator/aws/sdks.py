"""Close the two ways in which the SageMaker SDKs reach AWS without using their session."""

import atexit
import json
import os
import sys
import tempfile
from functools import cached_property
from pathlib import Path
from typing import Any

from local_pipe_emulator.errors import EmulatorError
from local_pipe_emulator.fetching import object_chunks
from local_pipe_emulator.store import Store

_CONFIG_VARIABLE = "SAGEMAKER_USER_CONFIG_OVERRIDE"
_TELEMETRY_MODULES = (
    "sagemaker.telemetry.telemetry_logging",
    "sagemaker.core.telemetry.telemetry_logging",
)
_V3_LOGS_MODULE = "sagemaker.core.utils.logs"


def opt_out_of_telemetry(store: Store) -> None:
    """Point the SDKs at a copy of the user's own defaults that has TelemetryOptOut set."""
    config = section = _user_config(store)
    for key in ("SageMaker", "PythonSDK", "Modules"):
        section[key] = section.get(key) or {}
        section = section[key]
    if section.get("TelemetryOptOut") is True:
        return
    section["TelemetryOptOut"] = True
    config.setdefault("SchemaVersion", "1.0")
    with tempfile.NamedTemporaryFile(
        "w", prefix="sagemaker-", suffix=".yaml", delete=False
    ) as file:
        json.dump(config, file, default=str)
    atexit.register(Path(file.name).unlink, missing_ok=True)
    os.environ[_CONFIG_VARIABLE] = file.name


def mute_telemetry() -> None:
    """The opt-out file is not read by an SDK session that is given its defaults as a dict."""
    for name in _TELEMETRY_MODULES:
        if module := sys.modules.get(name):
            vars(module)["_requests_helper"] = lambda *arguments, **options: None


def _user_config(store: Store) -> dict[str, Any]:
    import yaml

    given = os.environ.get(_CONFIG_VARIABLE)
    home = os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config"
    place = given or f"{home}/sagemaker/config.yaml"
    if not place.startswith("s3://"):
        file = Path(place, "config.yaml") if Path(place).is_dir() else Path(place)
        if not (given or file.exists()):
            return {}
        place = f"file://{file.absolute()}"
    elif not place.endswith((".yaml", ".yml")):
        place = f"{place.rstrip('/')}/config.yaml"
    try:
        config = yaml.safe_load(b"".join(object_chunks(store, place))) or {}
    except yaml.YAMLError as error:
        raise EmulatorError(f"the SDK's defaults, {place}, are not YAML\n{error}") from error
    if not isinstance(config, dict):
        raise EmulatorError(f"the SDK's defaults, {place}, must be a mapping")
    return config


class _LogsRouter:
    """Version 3 reads every job's log with one global client, made from the default session."""

    def __init__(self) -> None:
        self.local: dict[str, Any] = {}

    @cached_property
    def _aws(self) -> Any:
        import boto3

        return boto3.Session().client("logs")

    def __getattr__(self, operation: str) -> Any:
        def call(**params: Any) -> Any:
            stream = params.get("logStreamName") or params.get("logStreamNamePrefix", "")
            client = self.local.get(stream.partition("/")[0]) or self._aws
            return getattr(client, operation)(**params)

        return call


_router = _LogsRouter()


def route_logs(job: str, session: Any) -> None:
    """Have version 3 of the SDK read this job's log from `session`, and other jobs' from AWS."""
    holder = getattr(sys.modules.get(_V3_LOGS_MODULE), "CloudWatchLogsClient", None)
    if holder is not None:
        _router.local[job] = session.client("logs")
        holder.client = _router  # Set on the class first, so that no real client is made.
        holder().client = _router
