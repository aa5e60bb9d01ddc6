"""SageMaker's training-job calls. A job runs in the background, and then uploads its results."""

import atexit
import copy
import math
import sys
import tarfile
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timezone
from pathlib import Path

from local_pipe_emulator.aws.calls import RUNNING, Params, Refusal, page
from local_pipe_emulator.aws.cloudwatch import LogGroup
from local_pipe_emulator.errors import DataError, InvalidRequest
from local_pipe_emulator.jobs.logs import HostsLog
from local_pipe_emulator.jobs.running import MAX_REASON, JobResult, RunningJob, job_arn
from local_pipe_emulator.jobs.scratch import Scratch
from local_pipe_emulator.pipes.faults import Fault, NoCapacity
from local_pipe_emulator.pipes.scenario import Scenario
from local_pipe_emulator.requests.validation import DEFAULT_RUNTIME_SECONDS, validate_request
from local_pipe_emulator.runners.containers import for_framework
from local_pipe_emulator.runners.runner import Runner, StopRequest
from local_pipe_emulator.stores.archives import unpack
from local_pipe_emulator.stores.fetching import download_folder
from local_pipe_emulator.stores.store import Store

_FILLED_IN: Params = {
    "OutputDataConfig": {"KmsKeyId": ""},
    "ResourceConfig": {"VolumeSizeInGB": 0},
    "StoppingCondition": {"MaxRuntimeInSeconds": DEFAULT_RUNTIME_SECONDS},
}
"""What a description has even if the request did not. Version 2's `attach` reads all of them."""


@dataclass
class Training:
    """`created` hears the name of each job that is accepted."""

    runner: Runner
    store: Store
    faults: Sequence[Fault]
    logs: LogGroup
    scratch: Path
    region: str
    partition: str
    created: Callable[[str], None]

    def __post_init__(self) -> None:
        self._jobs: dict[str, EmulatedTrainingJob] = {}
        self._lock = threading.Lock()
        self._closed = False
        atexit.register(self.shut_down, "Python is exiting")

    def shut_down(self, reason: str) -> None:
        """Accept no more jobs, stop those that are running, and wait for their uploads."""
        with self._lock:
            self._closed = True
        running = [job for job in self._jobs.values() if job.status in RUNNING]
        for job in running:
            print(f"emulator: stopping {job.name}, as {reason}", file=sys.stderr)
            job.stop.set()
        for job in running:
            job.done.wait()

    def start(self, params: Params, **described: str) -> "EmulatedTrainingJob":
        """`described` is added to the job's description."""
        validate_request(params, local=False)
        name = params["TrainingJobName"]
        with self._lock:
            if self._closed:
                raise InvalidRequest("this session is closed", "make a new one")
            if name in self._jobs:
                raise Refusal("ResourceInUse", f"a training job named {name} already exists")
            job = self._jobs[name] = EmulatedTrainingJob(params, self, described)
            self.created(name)
        return job

    def create_training_job(self, params: Params) -> Params:
        return {"TrainingJobArn": self.start(params).arn}

    def describe_training_job(self, params: Params) -> Params:
        return self._find(params["TrainingJobName"]).describe()

    def stop_training_job(self, params: Params) -> Params:
        job = self._find(params["TrainingJobName"])
        if job.status not in RUNNING:
            raise InvalidRequest(
                f"The request was rejected because the training job is in status {job.status}."
            )
        job.stop.set()
        return {}

    def list_training_jobs(self, params: Params) -> Params:
        order = {"Name": "TrainingJobName", "Status": "TrainingJobStatus"}
        key = order.get(params.get("SortBy", ""), "CreationTime")
        found = [
            job.describe()
            for job in list(self._jobs.values())
            if params.get("NameContains", "") in job.name
            and params.get("StatusEquals") in (None, job.status)
        ]
        return page("TrainingJobSummaries", sorted(found, key=lambda job: job[key]), params)

    def list_tags(self, params: Params) -> Params:
        job = self._find(params["ResourceArn"].rpartition("/")[2])
        return {"Tags": job.describe().get("Tags", [])}

    def _find(self, name: str) -> "EmulatedTrainingJob":
        if name not in self._jobs:
            raise InvalidRequest("Requested resource not found.")
        return self._jobs[name]


class EmulatedTrainingJob:
    """Making one starts it, or raises EmulatorError if the service would refuse the request."""

    def __init__(self, request: Params, service: Training, described: Params) -> None:
        self.request = copy.deepcopy(request)
        self.name: str = request["TrainingJobName"]
        self.arn = job_arn(self.name, service.region, service.partition)
        self.stop = threading.Event()
        self.done = threading.Event()
        self._service = service
        self._described = self.request | described
        self._described |= {key: part | self.request[key] for key, part in _FILLED_IN.items()}
        self._transitions: list[Params] = []
        self._result: JobResult | None = None
        folder = self.request["OutputDataConfig"]["S3OutputPath"].rstrip("/")
        self._output = f"{folder}/{self.name}/output"
        self._packed = self.request["OutputDataConfig"].get("CompressionType") != "NONE"

        early: list[str] = []  # A refused job has no log, so its streams are not made yet.
        self._scenario = Scenario(self.request, service.store, service.faults, early.append)
        with suppress(DataError):  # Bad content is found again, and fails the job, once it runs.
            _ = self._scenario.channels
        self._hosts = self._scenario.hosts
        self._streams = {host: service.logs.create(self.name, host) for host in self._hosts}
        self._scenario.notify = self._notify
        for message in early:
            self._notify(message)
        self._enter("Starting", "Starting the job on this machine")
        threading.Thread(target=self._run, daemon=True).start()

    @property
    def status(self) -> str:
        if self._result is not None:
            return self._result.status
        return "Stopping" if self.stop.is_set() else "InProgress"

    def describe(self) -> Params:
        status, result, transitions = self.status, self._result, list(self._transitions)
        start, now = transitions[0]["StartTime"], transitions[-1]["StartTime"]
        description = {
            **copy.deepcopy(self._described),
            "TrainingJobArn": self.arn,
            "TrainingJobStatus": status,
            "SecondaryStatus": transitions[-1]["Status"],
            "SecondaryStatusTransitions": transitions,
            "CreationTime": start,
            "TrainingStartTime": start,
            "LastModifiedTime": now,
        }
        if result is None:
            return description
        if result.no_capacity:
            del description["TrainingStartTime"]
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

    def _run(self) -> None:
        try:
            if NoCapacity() in self._scenario.faults:
                result = JobResult("Stopped", no_capacity=True)
            else:
                result = self._play(Scratch(self._service.scratch))
        except Exception as error:  # No caller is left to raise it to.
            result = JobResult("Failed", str(error)[:MAX_REASON])
        final: str = "MaxRuntimeExceeded" if result.out_of_time else result.status
        final = "MaxWaitTimeExceeded" if result.no_capacity else final
        self._enter(final, f"Training job {result.status.lower()}")
        self._result = result
        self.done.set()

    def _play(self, scratch: Scratch) -> JobResult:
        out = scratch.path
        try:
            self._enter("Downloading", "Downloading input data")
            if config := self.request.get("CheckpointConfig"):
                download_folder(config["S3Uri"], out / "checkpoints", self._service.store)
            log = HostsLog(self._scenario, lambda line: None)
            log.listeners.append(self._append)
            runner = for_framework(self._service.runner, self._scenario)
            job = RunningJob(self._scenario, runner, out, log, StopRequest(self.stop), self.arn)
            self._enter("Training", "Training in progress")
            result = job.run()
        except Exception:
            scratch.remove()
            raise
        self._enter("Uploading", "Uploading the results")
        try:
            self._upload(result, out)
        except (DataError, OSError) as error:
            scratch.keep()
            first = f"{result.failure_reason}\n" if result.failure_reason else ""
            raise DataError(f"{first}{error}", f"the results are kept in {out}") from error
        scratch.remove()
        return result

    def _upload(self, result: JobResult, out: Path) -> None:
        if result.status != "Failed" and result.model is None:
            tarfile.open(out / "model.tar.gz", "w:gz").close()
        for archive in sorted(out.glob("*.tar.gz")):
            if self._packed:
                self._service.store.put(f"{self._output}/{archive.name}", archive)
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
                self._service.store.put(f"{prefix.rstrip('/')}/{file.relative_to(folder)}", file)

    def _append(self, host: str, line: str) -> None:
        if line:  # CloudWatch has no empty events.
            self._service.logs.append(self._streams[host], line)

    def _notify(self, message: str) -> None:
        self._append(self._hosts[0], f"emulator: {message}")

    def _enter(self, status: str, message: str) -> None:
        now = datetime.now(timezone.utc)
        self._transitions.append({"Status": status, "StartTime": now, "StatusMessage": message})
