"""One job of the session: run in the background, with its results sent where the request says."""

import copy
import math
import tarfile
import tempfile
import threading
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, timezone
from pathlib import Path

from local_pipe_emulator.archives import unpack
from local_pipe_emulator.aws.calls import Params
from local_pipe_emulator.aws.cloudwatch import Logs
from local_pipe_emulator.channels import relative_name
from local_pipe_emulator.downloads import download
from local_pipe_emulator.errors import DataError
from local_pipe_emulator.faults import Fault
from local_pipe_emulator.janitor import remove_folder
from local_pipe_emulator.job import Job
from local_pipe_emulator.logs import Console
from local_pipe_emulator.manifests import Item
from local_pipe_emulator.result import MAX_REASON, JobResult
from local_pipe_emulator.runner import Runner
from local_pipe_emulator.scenario import Scenario
from local_pipe_emulator.stopping import Stop
from local_pipe_emulator.store import Store


class TrainingJob:
    """Making one raises EmulatorError if the service would not accept the request."""

    def __init__(
        self, request: Params, arn: str, store: Store, faults: Sequence[Fault], logs: Logs
    ) -> None:
        self.request = copy.deepcopy(request)
        self.name: str = request["TrainingJobName"]
        self._arn = arn
        self._store = store
        self._logs = logs
        self._scenario = Scenario(self.request, store, faults, self._notify)
        self._streams: dict[str, str] = {}
        self._early: list[str] = []
        with suppress(DataError):  # Bad content is found again, and fails the job, once it runs.
            _ = self._scenario.channels
        self._stop = threading.Event()
        self._done = threading.Event()
        self._transitions: list[Params] = []
        self._result: JobResult | None = None
        folder = self.request["OutputDataConfig"]["S3OutputPath"].rstrip("/")
        self._output = f"{folder}/{self.name}/output"
        self._packed = self.request["OutputDataConfig"].get("CompressionType") != "NONE"

    @property
    def status(self) -> str:
        if self._result is not None:
            return self._result.status
        return "Stopping" if self._stop.is_set() else "InProgress"

    def start(self, runner: Runner, scratch: Path) -> None:
        self._streams = {host: self._logs.create(self.name, host) for host in self._scenario.hosts}
        for message in self._early:
            self._notify(message)
        self._enter("Starting", "Starting the job on this machine")
        threading.Thread(target=self._run, args=(runner, scratch), daemon=True).start()

    def stop(self) -> None:
        self._stop.set()

    def wait(self) -> None:
        self._done.wait()

    def describe(self) -> Params:
        status, result, transitions = self.status, self._result, list(self._transitions)
        start, now = transitions[0]["StartTime"], transitions[-1]["StartTime"]
        description = {
            **copy.deepcopy(self.request),
            "TrainingJobArn": self._arn,
            "TrainingJobStatus": status,
            "SecondaryStatus": transitions[-1]["Status"],
            "SecondaryStatusTransitions": transitions,
            "CreationTime": start,
            "TrainingStartTime": start,
            "LastModifiedTime": now,
        }
        if result is None:
            return description
        seconds = max(1, math.ceil((now - start).total_seconds()))
        description.update(
            TrainingEndTime=now,
            TrainingTimeInSeconds=seconds,
            FinalMetricDataList=[
                {"MetricName": name, "Value": values[-1], "Timestamp": now}
                for name, values in result.metrics.items()
            ],
        )
        if result.failure_reason:
            return description | {"FailureReason": result.failure_reason}
        model = f"{self._output}/model.tar.gz" if self._packed else f"{self._output}/model"
        return description | {"ModelArtifacts": {"S3ModelArtifacts": model}}

    def _run(self, runner: Runner, scratch: Path) -> None:
        try:
            scratch.mkdir(parents=True, exist_ok=True)
            result = self._play(runner, Path(tempfile.mkdtemp(prefix=f"{self.name}-", dir=scratch)))
        except Exception as error:  # No caller is left to raise it to.
            result = JobResult("Failed", str(error)[:MAX_REASON])
        final = "MaxRuntimeExceeded" if result.out_of_time else result.status
        self._enter(final, f"Training job {result.status.lower()}")
        self._result = result
        self._done.set()

    def _play(self, runner: Runner, out: Path) -> JobResult:
        try:
            self._enter("Downloading", "Downloading input data")
            self._restore_checkpoints(out / "checkpoints")
            job = Job(self._scenario, runner, out, Console(lambda line: None), Stop(self._stop))
            job.arn = self._arn
            job.relay.listeners.append(self._append)
            self._enter("Training", "Training in progress")
            result = job.run()
        except Exception:
            remove_folder(out)
            raise
        self._enter("Uploading", "Uploading the results")
        try:
            self._upload(result, out)
        except (DataError, OSError) as error:
            first = f"{result.failure_reason}\n" if result.failure_reason else ""
            raise DataError(f"{first}{error}; the results are kept in {out}") from error
        remove_folder(out)
        return result

    def _restore_checkpoints(self, folder: Path) -> None:
        if config := self.request.get("CheckpointConfig"):
            prefix = config["S3Uri"].rstrip("/") + "/"
            keys = self._store.keys(prefix)
            download([Item((k,), name=relative_name(k, prefix)) for k in keys], folder, self._store)

    def _upload(self, result: JobResult, out: Path) -> None:
        if result.status != "Failed" and result.model is None:
            tarfile.open(out / "model.tar.gz", "w:gz").close()
        for archive in sorted(out.glob("*.tar.gz")):
            if self._packed:
                self._store.put(f"{self._output}/{archive.name}", archive)
            else:
                name = "model" if archive.name == "model.tar.gz" else "data"
                self._upload_folder(unpack(archive, out / name), f"{self._output}/{name}")
        if config := self.request.get("CheckpointConfig"):
            self._upload_folder(out / "checkpoints", config["S3Uri"])
        if config := self.request.get("TensorBoardOutputConfig"):
            prefix = f"{config['S3OutputPath'].rstrip('/')}/{self.name}/tensorboard-output"
            self._upload_folder(out / "tensorboard", prefix)

    def _upload_folder(self, folder: Path, prefix: str) -> None:
        for file in sorted(folder.rglob("*")):
            # A container's link would be followed on this machine.
            if file.is_file() and file.resolve().is_relative_to(folder.resolve()):
                self._store.put(f"{prefix.rstrip('/')}/{file.relative_to(folder)}", file)

    def _append(self, host: str, line: str) -> None:
        if line:  # CloudWatch has no empty events.
            self._logs.append(self._streams[host], line)

    def _notify(self, message: str) -> None:
        if self._streams:
            self._append(self._scenario.hosts[0], f"emulator: {message}")
        else:
            self._early.append(message)

    def _enter(self, status: str, message: str) -> None:
        now = datetime.now(timezone.utc)
        self._transitions.append({"Status": status, "StartTime": now, "StatusMessage": message})
