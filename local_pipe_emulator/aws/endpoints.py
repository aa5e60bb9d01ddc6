"""SageMaker's endpoints and their configurations. An endpoint is one server, in the background."""

import queue
import threading
from collections.abc import Callable
from functools import partial

from local_pipe_emulator.aws.calls import Params
from local_pipe_emulator.aws.models import Hosting
from local_pipe_emulator.errors import EmulatorError, InvalidRequest
from local_pipe_emulator.hosting.server import STARTUP_SECONDS, Server
from local_pipe_emulator.jobs.running import MAX_REASON


class Endpoints:
    def __init__(self, hosting: Hosting) -> None:
        self._hosting = hosting
        self._configs = hosting.resources(
            "EndpointConfig", "endpoint-config", "endpoint configuration"
        )
        self._endpoints = hosting.resources("Endpoint", "endpoint", "endpoint")
        self.by_name: dict[str, EmulatedEndpoint] = {}

    def create_endpoint_config(self, params: Params) -> Params:
        return self._configs.create(params, self._model)

    def describe_endpoint_config(self, params: Params) -> Params:
        return self._configs.find(params)

    def delete_endpoint_config(self, params: Params) -> Params:
        return self._configs.delete(params)

    def create_endpoint(self, params: Params) -> Params:
        config = self._configs.find(params)
        described = self._endpoints.create(params, lambda _: self._model(config))
        endpoint = EmulatedEndpoint(described, config, self._model(config), self._hosting)
        self.by_name[params["EndpointName"]] = endpoint
        return described

    def describe_endpoint(self, params: Params) -> Params:
        return dict(self._endpoints.find(params))

    def delete_endpoint(self, params: Params) -> Params:
        described = self._endpoints.find(params)
        if described["EndpointStatus"] == "Creating":
            raise InvalidRequest(
                f'Cannot update in-progress endpoint "{described["EndpointArn"]}".'
            )
        self._endpoints.delete(params)
        self.by_name.pop(params["EndpointName"]).end()
        return {}

    def _model(self, config: Params) -> Params:
        variant, *others = config["ProductionVariants"]
        if others or "ModelName" not in variant:
            raise EmulatorError("the emulator hosts only one production variant, with a ModelName")
        return self._hosting.usable_model(variant)


class EmulatedEndpoint:
    """Making one starts it. It keeps `described` up to date."""

    def __init__(self, described: Params, config: Params, model: Params, hosting: Hosting) -> None:
        self.variant: Params = config["ProductionVariants"][0]
        self.asynchronous: Params | None = config.get("AsyncInferenceConfig")
        self.server: Server | None = None
        """While it is in service."""
        self.waiting: queue.SimpleQueue[Callable[[Server], None]] = queue.SimpleQueue()
        """Asynchronous invocations."""
        name, variant = described["EndpointName"], self.variant["VariantName"]
        logs = hosting.logs.group(f"Endpoints/{name}")
        stream = logs.create(variant, "local")
        self.log = partial(logs.append, stream)
        self.log_arn = hosting.arn("logs", f"log-group:/aws/sagemaker/Endpoints/{name}")
        self._described, self._stop = described, threading.Event()
        described.update(EndpointStatus="Creating", ProductionVariants=[{"VariantName": variant}])
        if self.asynchronous:
            described["AsyncInferenceConfig"] = self.asynchronous
        self._thread = hosting.in_background(partial(self._run, model, hosting), self._stop)
        hosting.in_background(self._work, self._stop)

    def end(self) -> None:
        self._stop.set()
        self._thread.join()

    def _run(self, model: Params, hosting: Hosting) -> None:
        seconds = self.variant.get("ContainerStartupHealthCheckTimeoutInSeconds", STARTUP_SECONDS)
        try:
            with hosting.serving(model, self.log, self._stop, {}, seconds) as self.server:
                self._described["EndpointStatus"] = "InService"
                while not self._stop.wait(0.2):
                    if (code := self.server.program.poll()) is not None:
                        raise EmulatorError(f"the container exited with code {code}", "see its log")
            ending = {"EndpointStatus": "OutOfService"}
        except Exception as error:  # No caller is left to raise it to.
            ending = {"FailureReason": str(error)[:MAX_REASON], "EndpointStatus": "Failed"}
        self.server = None
        self._described.update(ending)
        self._stop.set()

    def _work(self) -> None:
        """On a thread of its own, so that a long invocation cannot keep the server from ending."""
        while self.asynchronous and not self._stop.is_set():
            try:
                task = self.waiting.get(timeout=0.2)
            except queue.Empty:
                continue
            if server := self.server:
                task(server)
