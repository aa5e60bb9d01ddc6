"""SageMaker's models, which endpoints and transform jobs run."""

import threading
from collections.abc import Mapping
from contextlib import AbstractContextManager
from pathlib import Path

from local_pipe_emulator.aws.account import EmulatedAccount, EmulatedResource
from local_pipe_emulator.aws.calls import Params
from local_pipe_emulator.errors import EmulatorError, InvalidRequest, located
from local_pipe_emulator.hosting.server import STARTUP_SECONDS, Container, Server, serving
from local_pipe_emulator.jobs.folders import download_unpacked
from local_pipe_emulator.jobs.logs import Log
from local_pipe_emulator.stores.fetching import download_folder


class EmulatedModel(EmulatedResource):
    api_name, noun = "Model", "model"

    def __init__(self, request: Params, account: EmulatedAccount) -> None:
        super().__init__(request, account)
        self._definition = _definition(self.request)
        uri, archive = _model_data(self._definition)
        if uri and not (uri in account.store.keys(uri) if archive else account.store.keys(uri)):
            raise InvalidRequest(f"Could not find model data at {uri}.")

    def serving(
        self,
        log: Log,
        stop: threading.Event,
        env: Mapping[str, str],
        startup_seconds: float = STARTUP_SECONDS,
    ) -> AbstractContextManager[Server]:
        container = Container(
            self.name,
            self._definition["Image"],
            self._fetch,
            {**self._definition.get("Environment", {}), **env},
            self.request.get("EnableNetworkIsolation", False),
            startup_seconds,
        )
        return serving(container, self.account.runner, log, stop)

    def _fetch(self, folder: Path) -> None:
        uri, archive = _model_data(self._definition)
        with located(f"the model data, {uri}"):
            if uri and archive:
                download_unpacked(uri, folder, self.account.store)
            elif uri:
                download_folder(uri, folder, self.account.store)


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
