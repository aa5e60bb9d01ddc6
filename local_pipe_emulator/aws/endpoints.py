"""SageMaker's endpoints and their configurations. An endpoint is one server, in the background."""

import queue
from collections.abc import Callable

from local_pipe_emulator.aws.account import EmulatedAccount, EmulatedResource
from local_pipe_emulator.aws.calls import Params
from local_pipe_emulator.aws.models import EmulatedModel
from local_pipe_emulator.errors import EmulatorError, InvalidRequest
from local_pipe_emulator.hosting.server import STARTUP_SECONDS, Server
from local_pipe_emulator.jobs.running import MAX_REASON


class EmulatedEndpointConfig(EmulatedResource):
    api_name, noun = "EndpointConfig", "endpoint configuration"

    def __init__(self, request: Params, account: EmulatedAccount) -> None:
        super().__init__(request, account)
        self.variant, *others = self.request["ProductionVariants"]
        if others or "ModelName" not in self.variant:
            raise EmulatorError("the emulator hosts only one production variant, with a ModelName")
        account.find(EmulatedModel, self.variant)


class EmulatedEndpoint(EmulatedResource):
    api_name, noun = "Endpoint", "endpoint"

    def __init__(self, request: Params, account: EmulatedAccount) -> None:
        super().__init__(request, account)
        config = account.find(EmulatedEndpointConfig, request)
        self._model = account.find(EmulatedModel, config.variant)
        self.variant: Params = config.variant
        self.asynchronous: Params | None = config.request.get("AsyncInferenceConfig")
        self.server: Server | None = None
        """While it is in service."""
        self.waiting: queue.SimpleQueue[Callable[[Server], None]] = queue.SimpleQueue()
        """Asynchronous invocations."""
        variant = self.variant["VariantName"]
        self.log = account.logs.stream(f"Endpoints/{self.name}", variant, "local")
        self.log_arn = account.arn("logs", f"log-group:/aws/sagemaker/Endpoints/{self.name}")
        self.described.update(
            EndpointStatus="Creating", ProductionVariants=[{"VariantName": variant}]
        )
        if self.asynchronous:
            self.described["AsyncInferenceConfig"] = self.asynchronous

    def start(self) -> None:
        self._thread = self.account.in_background(self._run, self.stop)
        self.account.in_background(self._work, self.stop)

    def end(self) -> None:
        if self.described["EndpointStatus"] == "Creating":
            raise InvalidRequest(f'Cannot update in-progress endpoint "{self.arn}".')
        self.stop.set()
        self._thread.join()

    def _run(self) -> None:
        seconds = self.variant.get("ContainerStartupHealthCheckTimeoutInSeconds", STARTUP_SECONDS)
        try:
            with self._model.serving(self.log, self.stop, {}, seconds) as self.server:
                self.described["EndpointStatus"] = "InService"
                while not self.stop.wait(0.2):
                    if (code := self.server.program.poll()) is not None:
                        raise EmulatorError(f"the container exited with code {code}", "see its log")
            ending = {"EndpointStatus": "OutOfService"}
        except Exception as error:  # No caller is left to raise it to.
            ending = {"FailureReason": str(error)[:MAX_REASON], "EndpointStatus": "Failed"}
        self.server = None
        self.described.update(ending)
        self.stop.set()

    def _work(self) -> None:
        """On a thread of its own, so that a long invocation cannot keep the server from ending."""
        while self.asynchronous and not self.stop.is_set():
            try:
                task = self.waiting.get(timeout=0.2)
            except queue.Empty:
                continue
            if server := self.server:
                task(server)
