"""SageMaker's models, and what the endpoints and transform jobs that run them have in common."""

import atexit
import copy
import threading
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import datetime, timezone
from functools import partial
from pathlib import Path

from local_pipe_emulator.aws.calls import Params
from local_pipe_emulator.aws.cloudwatch import Logs
from local_pipe_emulator.errors import EmulatorError, InvalidRequest, located
from local_pipe_emulator.hosting.server import STARTUP_SECONDS, Container, Server, serving
from local_pipe_emulator.jobs.logs import Log
from local_pipe_emulator.jobs.scratch import Scratch
from local_pipe_emulator.requests.builders import ACCOUNT
from local_pipe_emulator.requests.validation import validate_shape
from local_pipe_emulator.runners.runner import Runner
from local_pipe_emulator.stores.archives import unpack
from local_pipe_emulator.stores.fetching import download, download_folder
from local_pipe_emulator.stores.store import Store


class Resources:
    """The descriptions of one kind of resource, by name. The refusals are in the service's words,
    which the SDKs look for."""

    def __init__(self, kind: str, arn: str, wording: str) -> None:
        self._kind, self._arn, self._wording = kind, arn, wording
        self.described: dict[str, Params] = {}

    def create(self, params: Params, check: Callable[[Params], object]) -> Params:
        validate_shape(params, f"Create{self._kind}", local=False)
        check(params)
        name, now = params[f"{self._kind}Name"], datetime.now(timezone.utc)
        arn = f"{self._arn}/{name}"
        times = {"CreationTime": now, "LastModifiedTime": now}
        described = copy.deepcopy(params) | times | {f"{self._kind}Arn": arn}
        if self.described.setdefault(name, described) is not described:
            raise InvalidRequest(f'Cannot create already existing {self._wording} "{arn}".')
        return described

    def find(self, params: Params) -> Params:
        """The one that `params` names."""
        name = params[f"{self._kind}Name"]
        if (found := self.described.get(name)) is None:
            raise InvalidRequest(f'Could not find {self._wording} "{name}".')
        return found

    def delete(self, params: Params) -> Params:
        return self.described.pop(self.find(params)[f"{self._kind}Name"])


@dataclass
class Hosting:
    """`other_tags` answers ListTags for what is not hosting's."""

    runner: Runner
    store: Store
    logs: Logs
    region: str
    partition: str
    other_tags: Callable[[Params], Params]

    def __post_init__(self) -> None:
        self._kinds: dict[str, Resources] = {}
        self._tasks: list[tuple[threading.Thread, threading.Event]] = []
        self._closed = False
        self.models = self.resources("Model", "model", "model")
        atexit.register(self.shut_down)

    def arn(self, service: str, resource: str) -> str:
        return f"arn:{self.partition}:{service}:{self.region}:{ACCOUNT}:{resource}"

    def resources(self, kind: str, in_arn: str, wording: str) -> Resources:
        self._kinds[in_arn] = Resources(kind, self.arn("sagemaker", in_arn), wording)
        return self._kinds[in_arn]

    def create_model(self, params: Params) -> Params:
        return self.models.create(params, self._check_model)

    def describe_model(self, params: Params) -> Params:
        return self.models.find(params)

    def delete_model(self, params: Params) -> Params:
        return self.models.delete(params)

    def list_tags(self, params: Params) -> Params:
        kind, _, name = params["ResourceArn"].rpartition(":")[2].partition("/")
        if kind in self._kinds and name in self._kinds[kind].described:
            return {"Tags": self._kinds[kind].described[name].get("Tags", [])}
        return self.other_tags(params)

    def usable_model(self, params: Params) -> Params:
        if self._closed:
            raise InvalidRequest("this session is closed", "make a new one")
        return self.models.find(params)

    def serving(
        self,
        model: Params,
        log: Log,
        stop: threading.Event,
        env: Mapping[str, str],
        startup_seconds: float = STARTUP_SECONDS,
    ) -> AbstractContextManager[Server]:
        definition = _definition(model)
        container = Container(
            model["ModelName"],
            definition["Image"],
            partial(self._fetch_model, definition),
            {**definition.get("Environment", {}), **env},
            model.get("EnableNetworkIsolation", False),
            startup_seconds,
        )
        return serving(container, self.runner, log, stop)

    def in_background(self, task: Callable[[], None], stop: threading.Event) -> threading.Thread:
        """`task` must end soon after `stop` is set, which closing the session does."""
        thread = threading.Thread(target=task, name="emulator-hosting", daemon=True)
        thread.start()
        self._tasks.append((thread, stop))
        return thread

    def shut_down(self) -> None:
        self._closed = True
        for _, stop in self._tasks:
            stop.set()
        for thread, _ in self._tasks:
            thread.join()

    def _check_model(self, model: Params) -> None:
        uri, archive = _model_data(_definition(model))
        if uri and not (uri in self.store.keys(uri) if archive else self.store.keys(uri)):
            raise InvalidRequest(f"Could not find model data at {uri}.")

    def _fetch_model(self, definition: Params, folder: Path) -> None:
        uri, archive = _model_data(definition)
        with located(f"the model data, {uri}"):
            if uri and archive:
                with Scratch() as scratch:
                    download([(uri, "model")], scratch, self.store)
                    unpack(scratch / "model", folder)
            elif uri:
                download_folder(uri, folder, self.store)


def _definition(model: Params) -> Params:
    found: list[Params] = [
        *model.get("Containers", []),
        *filter(None, [model.get("PrimaryContainer")]),
    ]
    if len(found) != 1 or "Image" not in found[0] or found[0].get("Mode") == "MultiModel":
        raise EmulatorError("the emulator hosts only a model with one container, from one Image")
    return found[0]


def _model_data(definition: Params) -> tuple[str | None, bool]:
    """Where it is, and whether that is an archive and not a prefix."""
    if source := definition.get("ModelDataSource", {}).get("S3DataSource"):
        return source["S3Uri"], source["CompressionType"] == "Gzip"
    return definition.get("ModelDataUrl"), True
