"""SageMaker's training-job calls. A job runs in the background, and then uploads its results."""

import math
import tarfile
from contextlib import suppress
from datetime import datetime, timezone
from pathlib import Path

from local_pipe_emulator.aws.account import EmulatedAccount, EmulatedJob
from local_pipe_emulator.aws.calls import Params, Refusal, page
from local_pipe_emulator.errors import DataError, InvalidRequest
from local_pipe_emulator.jobs.logs import HostsLog
from local_pipe_emulator.jobs.running import MAX_REASON, JobResult, RunningJob
from local_pipe_emulator.jobs.scratch import Scratch
from local_pipe_emulator.pipes.faults import NoCapacity
from local_pipe_emulator.pipes.scenario import Scenario
from local_pipe_emulator.requests.validation import DEFAULT_RUNTIME_SECONDS
from local_pipe_emulator.runners.containers import for_framework
from local_pipe_emulator.runners.runner import StopRequest
from local_pipe_emulator.stores.archives import unpack
from local_pipe_emulator.stores.fetching import download_folder

_FILLED_IN: Params = {
    "OutputDataConfig": {"KmsKeyId": ""},
    "ResourceConfig": {"VolumeSizeInGB": 0},
    "StoppingCondition": {"MaxRuntimeInSeconds": DEFAULT_RUNTIME_SECONDS},
}
"""What a description has even if the request did not. Version 2's `attach` reads all of them."""


def list_training_jobs(account: EmulatedAccount, params: Params) -> Params:
    order = {"Name": "TrainingJobName", "Status": "TrainingJobStatus"}
    key = order.get(params.get("SortBy", ""), "CreationTime")
    found = [
        job.describe()
        for job in account.every(EmulatedTrainingJob)
        if params.get("NameContains", "") in job.name
        and params.get("StatusEquals") in (None, job.status)
    ]
    return page("TrainingJobSummaries", sorted(found, key=lambda job: job[key]), params)


class EmulatedTrainingJob(EmulatedJob):
    api_name, noun = "TrainingJob", "training job"

    def __init__(self, request: Params, account: EmulatedAccount) -> None:
        super().__init__(request, account)
        early: list[str] = []  # A refused job has no log, so its streams are not made yet.
        self._scenario = Scenario(self.request, account.store, account.faults, early.append)
        with suppress(DataError):  # Bad content is found again, and fails the job, once it runs.
            _ = self._scenario.channels
        self._logs = {
            host: account.logs.stream("TrainingJobs", self.name, host)
            for host in self._scenario.hosts
        }
        self._scenario.notify = self._notify
        for message in early:
            self._notify(message)

        folder = request["OutputDataConfig"]["S3OutputPath"].rstrip("/")
        self._output = f"{folder}/{self.name}/output"
        self._packed = request["OutputDataConfig"].get("CompressionType") != "NONE"
        self.described |= {key: part | self.request[key] for key, part in _FILLED_IN.items()}
        self.described |= {"TrainingStartTime": self.created, "SecondaryStatusTransitions": []}
        self._enter("Starting", "Starting the job on this machine")

    @classmethod
    def not_found(cls, name: str) -> Exception:
        return InvalidRequest("Requested resource not found.")

    def name_taken(self) -> Exception:
        return Refusal("ResourceInUse", f"a training job named {self.name} already exists")

    def describe(self) -> Params:
        description = super().describe()
        if description["SecondaryStatus"] == "MaxWaitTimeExceeded":  # It never had an instance.
            del description["TrainingStartTime"]
            description.pop("TrainingEndTime", None)
        return description

    def _play(self) -> Params:
        if NoCapacity() in self._scenario.faults:
            self._enter("MaxWaitTimeExceeded", "Training job stopped")
            return {"TrainingJobStatus": "Stopped"}
        try:
            result = self._train(Scratch(self.account.scratch))
        except Exception as error:  # Even after a stop, as it may say where the results are kept.
            result = JobResult("Failed", str(error)[:MAX_REASON])
        final = "MaxRuntimeExceeded" if result.out_of_time else result.status
        now = self._enter(final, f"Training job {result.status.lower()}")
        ending = {
            "TrainingJobStatus": result.status,
            "TrainingTimeInSeconds": max(1, math.ceil((now - self.created).total_seconds())),
            "FinalMetricDataList": [
                {"MetricName": name, "Value": values[-1], "Timestamp": now}
                for name, values in result.metrics.items()
            ],
        }
        if result.failure_reason:
            return ending | {"FailureReason": result.failure_reason}
        model = f"{self._output}/model.tar.gz" if self._packed else f"{self._output}/model"
        return ending | {"ModelArtifacts": {"S3ModelArtifacts": model}}

    def _train(self, scratch: Scratch) -> JobResult:
        out = scratch.path
        try:
            self._enter("Downloading", "Downloading input data")
            if config := self.request.get("CheckpointConfig"):
                download_folder(config["S3Uri"], out / "checkpoints", self.account.store)
            log = HostsLog(self._scenario, lambda line: None)
            log.listeners.append(lambda host, line: self._logs[host](line))
            runner = for_framework(self.account.runner, self._scenario)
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
                self.account.store.put(f"{self._output}/{archive.name}", archive)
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
                self.account.store.put(f"{prefix.rstrip('/')}/{file.relative_to(folder)}", file)

    def _notify(self, message: str) -> None:
        self._logs[self._scenario.hosts[0]](f"emulator: {message}")

    def _enter(self, status: str, message: str) -> datetime:
        now = datetime.now(timezone.utc)
        transition = {"Status": status, "StartTime": now, "StatusMessage": message}
        self.described["SecondaryStatusTransitions"].append(transition)
        self.described.update(SecondaryStatus=status, LastModifiedTime=now)
        return now
