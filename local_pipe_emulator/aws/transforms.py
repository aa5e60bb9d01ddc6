"""SageMaker's batch transform: each object goes through a model's server, into NAME.out."""

import gzip
import io
import json
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from local_pipe_emulator.aws.account import EmulatedAccount, EmulatedJob
from local_pipe_emulator.aws.calls import Params
from local_pipe_emulator.aws.models import EmulatedModel
from local_pipe_emulator.errors import DataError, EmulatorError, InvalidRequest, located
from local_pipe_emulator.hosting.payloads import payloads
from local_pipe_emulator.hosting.server import Server
from local_pipe_emulator.jobs.scratch import Scratch
from local_pipe_emulator.pipes.channels import InputChannel
from local_pipe_emulator.stores.fetching import download

_DEFAULTS: Params = {"MaxPayloadInMB": 6, "BatchStrategy": "MULTI_RECORD"}
_STRATEGIES = {"SingleRecord": "SINGLE_RECORD", "MultiRecord": "MULTI_RECORD"}
_VARIABLES = {
    "MaxPayloadInMB": "SAGEMAKER_MAX_PAYLOAD_IN_MB",
    "BatchStrategy": "SAGEMAKER_BATCH_STRATEGY",
    "MaxConcurrentTransforms": "SAGEMAKER_MAX_CONCURRENT_TRANSFORMS",
}
_NO_PROCESSING = {"InputFilter": "$", "OutputFilter": "$", "JoinSource": "None"}
_MAX_MB = 100
_SECONDS, _RETRIES = 600, 3


def _check(request: Params) -> None:
    megabytes = (_DEFAULTS | request)["MaxPayloadInMB"]
    if megabytes * (request.get("MaxConcurrentTransforms") or 1) > _MAX_MB:
        raise InvalidRequest(f"MaxPayloadInMB times MaxConcurrentTransforms is at most {_MAX_MB}")
    if _NO_PROCESSING | request.get("DataProcessing", {}) != _NO_PROCESSING:
        raise EmulatorError(
            "the emulator does not play DataProcessing", "leave out its filters and join"
        )
    if request["TransformInput"]["DataSource"]["S3DataSource"]["S3DataType"] not in (
        "S3Prefix",
        "ManifestFile",
    ):
        raise InvalidRequest("a transform job reads an S3Prefix or a ManifestFile")


class EmulatedTransformJob(EmulatedJob):
    api_name, noun = "TransformJob", "transform job"

    def __init__(self, request: Params, account: EmulatedAccount) -> None:
        super().__init__(request, account)
        self._model = account.find(EmulatedModel, request)
        _check(request)
        self._input, self._output = self.request["TransformInput"], self.request["TransformOutput"]
        self._log = account.logs.stream("TransformJobs", self.name, "local")
        self._asked = {key: request[key] for key in _VARIABLES if key in request}
        if strategy := request.get("BatchStrategy"):
            self._asked["BatchStrategy"] = _STRATEGIES[strategy]
        self.described["TransformStartTime"] = self.created

    def _play(self) -> Params:
        source = {"ChannelName": "input", "DataSource": self._input["DataSource"]}
        items = InputChannel(source, "File", self.account.store, self._log, lazy=False).items
        env = {**self.request.get("Environment", {}), "SAGEMAKER_BATCH": "true"}
        env |= {_VARIABLES[key]: str(value) for key, value in self._asked.items()}
        failures = []
        with self._model.serving(self._log, self.stop, env) as server:
            self.account.in_background(partial(self._interrupt, server), self.stop)
            settings = _DEFAULTS | _preferences(server) | self._asked
            for item in items:
                if self.stop.is_set():
                    break
                try:
                    with located(uri := str(item.parts[0])), Scratch() as scratch:
                        self._transform(uri, scratch, server, settings)
                        out = f"{self._output['S3OutputPath'].rstrip('/')}/{item.name}.out"
                        self.account.store.put(out, scratch / "out")
                except DataError as error:  # The service goes on to the other objects.
                    self._log(f"emulator: {error}")
                    failures.append(error)
        if failures:
            raise EmulatorError(f"ClientError: {failures[0]}")
        return {}

    def _interrupt(self, server: Server) -> None:
        """A request may take an hour, and a stop must not wait for it."""
        while server.program.poll() is None:
            if self.stop.wait(0.2):
                server.program.kill()
                return

    def _transform(self, uri: str, scratch: Path, server: Server, settings: Params) -> None:
        download([(uri, "in")], scratch, self.account.store)
        opener: Callable[[Path], Any] = (
            gzip.GzipFile if self._input.get("CompressionType") == "Gzip" else io.FileIO
        )
        with io.BufferedReader(opener(scratch / "in")) as file, (scratch / "out").open("wb") as out:
            bodies = payloads(
                file,
                self._input.get("SplitType", "None"),
                single=settings["BatchStrategy"] == "SINGLE_RECORD",
                megabytes=int(settings["MaxPayloadInMB"]),
            )
            try:
                for body in bodies:
                    out.write(answer := self._invoke(server, body))
                    if self._output.get("AssembleWith") == "Line" and not answer.endswith(b"\n"):
                        out.write(b"\n")
            except (gzip.BadGzipFile, EOFError, zlib.error) as error:
                raise DataError(f"it is not a whole gzip file ({error})") from error

    def _invoke(self, server: Server, body: bytes) -> bytes:
        client = self.request.get("ModelClientConfig", {})
        named = {
            "Content-Type": self._input.get("ContentType"),
            "Accept": self._output.get("Accept"),
        }
        headers = {name: value for name, value in named.items() if value}
        for _ in range(1 + client.get("InvocationsMaxRetries", _RETRIES)):
            answer = server.invoke(
                body, headers, client.get("InvocationsTimeoutInSeconds", _SECONDS)
            )
            if answer.ok:
                return answer.body
            if 400 <= answer.status < 500:
                break
        raise DataError(f"Bad HTTP status received from algorithm: {answer.status}: {answer.text}")


def _preferences(server: Server) -> Params:
    """What the server asks for, if it has the optional route."""
    answer = server.get("/execution-parameters")
    with suppress(ValueError, TypeError):
        return dict(json.loads(answer.body)) if answer.ok else {}
    return {}
