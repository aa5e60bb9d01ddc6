"""A job on SageMaker: start it, follow it, fetch what it leaves, or stop it."""

import re
import shlex
import time
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pipemode.errors import ConfigError, PipeModeError, TrainingError
from pipemode.launch import endings
from pipemode.launch.aws.account import Account
from pipemode.launch.aws.logs import JobLog
from pipemode.launch.aws.receipt import Receipt
from pipemode.launch.aws.transfer import Mirror, fetch, holds_files
from pipemode.launch.out import receiving, require_own_files
from pipemode.progress import Log
from pipemode.storage.aws import AwsError, calling
from pipemode.storage.locations import S3Location

RUNNING = ("InProgress", "Stopping")
POLL_SECONDS = 5.0
_TENSORBOARD = "TensorBoardOutputConfig"
_OUTAGE_SECONDS = 15 * 60
_MIRROR_SECONDS = 5 * 60


@dataclass(frozen=True)
class TrainingJob:
    account: Account
    name: str
    out: Path | None = None
    """Gets the job's receipt, checkpoints, model and output."""

    def start(self, request: dict[str, Any], log: Log) -> None:
        if self.out:  # Written first, so that a job whose answer was lost is still on record.
            checkpoints = request["CheckpointConfig"]["S3Uri"]
            Receipt(self.name, self.account.region, checkpoints).write(self.out)
        try:
            self._create(request)
        except AwsError as error:
            # TensorBoard's setting belongs to Debugger, which is closed to new accounts. How a
            # refusal is worded is not known, and a refused request starts nothing, so try.
            refused = error.denied or error.code.startswith("Validation")
            if not refused or _TENSORBOARD not in request:
                raise
            self._create({key: value for key, value in request.items() if key != _TENSORBOARD})
            log(
                f"warning: SageMaker refused the TensorBoard setting ({error.said}), so the job "
                "runs without it, and its TensorBoard logs will not reach S3"
            )

    def _create(self, request: dict[str, Any]) -> None:
        try:
            with calling("start the job"):
                self.account.client("sagemaker").create_training_job(**request)
        except AwsError as error:
            # The name is new, so the job that has it is ours: botocore retried after a lost answer.
            if error.code != "ResourceInUse":
                raise

    def describe(self) -> Any:
        client = self.account.client("sagemaker")
        try:
            with calling(f"look up the job {self.name}"):
                return client.describe_training_job(TrainingJobName=self.name)
        except AwsError as error:
            # The service answers ValidationException, though its model says ResourceNotFound.
            code, unknown = error.code, re.search("not f(ound|ind)", error.said)
            if code == "ResourceNotFound" or (code.startswith("Validation") and unknown):
                cause = f"there is no training job {self.name!r} in {self.account.region}"
                raise AwsError(cause, "check --region", "ResourceNotFound") from None
            raise

    def status(self) -> str | None:
        """None if SageMaker has no such job."""
        try:
            return str(self.describe()["TrainingJobStatus"])
        except AwsError as error:
            if error.code != "ResourceNotFound":
                raise
        return None

    def stop(self) -> str:
        """Ask the job to stop if it is running, and return the status that it had."""
        status: str = self.describe()["TrainingJobStatus"]
        if status == "InProgress":
            with calling(f"stop the job {self.name}"):
                self.account.client("sagemaker").stop_training_job(TrainingJobName=self.name)
        return status

    def follow(self, log: Log) -> bool:
        """Relay the job's progress until it ends, and fetch its results.

        Returns False if someone stopped it, and raises if it ended unfinished in any other way.
        """
        if self.out:
            require_own_files(self.out)
        job = self.describe()
        watcher, reached = _Watcher(self.account, job, self.out, log), time.monotonic()
        while job["TrainingJobStatus"] in RUNNING:
            try:
                watcher.relay(job)
                time.sleep(POLL_SECONDS)
                job, reached = self.describe(), time.monotonic()
            except AwsError as error:
                # A job runs for days, and a laptop's network does not.
                if not error.transient or time.monotonic() - reached > _OUTAGE_SECONDS:
                    raise
                log(f"{error} (still following)")
                time.sleep(POLL_SECONDS)
        watcher.relay(job, last=True)
        if seconds := job.get("BillableTimeInSeconds"):
            log(f"billed for {seconds:,} s on each instance")
        with receiving(self.out) if self.out else nullcontext():
            return self._conclude(job, log)

    def _conclude(self, job: dict[str, Any], log: Log) -> bool:
        self._fetch_output(job, log)
        if job["TrainingJobStatus"] == "Failed":
            reason = job.get("FailureReason") or "no reason was given"
            raise TrainingError(f"{self.name} failed: {reason}")
        if job.get("SecondaryStatus") == "MaxRuntimeExceeded":
            raise endings.out_of_time(self._partial_model(job)).at(self.name)
        if job.get("SecondaryStatus") == "MaxWaitTimeExceeded":
            stages = {stage["Status"] for stage in job.get("SecondaryStatusTransitions", ())}
            # That limit covers running time too, so it can be the one that stops a running job.
            if "Training" in stages and (partial := self._partial_model(job)):
                raise endings.out_of_time(partial, "max_wait_seconds").at(self.name)
            raise endings.no_capacity(started="Training" in stages).at(self.name)
        if job["TrainingJobStatus"] != "Completed":
            return False
        if self.out:
            model = S3Location(job["ModelArtifacts"]["S3ModelArtifacts"], self.account)
            if not fetch(model, self.out / "model.tar.gz"):
                raise AwsError(f"the job completed, and there is no model at {model}")
        return True

    def _fetch_output(self, job: dict[str, Any], log: Log) -> None:
        """What the job wrote to /opt/ml/output/data, if anything. Failed jobs leave it too."""
        if not self.out:
            return
        folder = job["OutputDataConfig"]["S3OutputPath"].rstrip("/")
        output = S3Location(f"{folder}/{self.name}/output/output.tar.gz", self.account)
        try:
            fetch(output, self.out / "output.tar.gz")
        except (ConfigError, OSError) as error:  # The model and the outcome matter more.
            log(f"output.tar.gz was not fetched: {error}")

    def _partial_model(self, job: dict[str, Any]) -> Path | str | None:
        """Where the model is that a stopped job exported, if it did."""
        if not (uri := job.get("ModelArtifacts", {}).get("S3ModelArtifacts")):
            return None
        model = S3Location(uri, self.account)
        if not holds_files(model):  # The service may pack an empty folder.
            return None
        path = self.out and self.out / "model.tar.gz"
        return path if path and fetch(model, path) else str(uri)

    def billing(self) -> str:
        """Whether the job is costing money, in words."""
        try:
            status = self.status()
        except (PipeModeError, KeyboardInterrupt):
            unknown = "may still be running and billing; its state could not be read"
            return f"{self.name} {unknown}.\n{self.commands()}"
        if status is None:
            return "No job was started, and nothing is billing."
        if status in RUNNING:
            return f"{self.name} is still running and billing.\n{self.commands()}"
        return f"{self.name} has ended ({status}), and is not billing."

    def commands(self) -> str:
        job = shlex.join([self.name, "--region", self.account.region])
        out = f" --out {shlex.quote(str(self.out))}" if self.out else ""
        return f"  follow it: pipemode attach {job}{out}\n  stop it:   pipemode stop {job}"


class _Watcher:
    def __init__(self, account: Account, job: dict[str, Any], out: Path | None, log: Log) -> None:
        self._log = log
        self._lines = JobLog(account, job, log)
        self._stages: set[tuple[int, str]] = set()
        self._was_running = job["TrainingJobStatus"] in RUNNING
        uri = job.get("CheckpointConfig", {}).get("S3Uri")
        self._mirror = out and uri and Mirror(S3Location(uri, account), out / "checkpoints")
        self._mirrored = time.monotonic()

    def relay(self, job: dict[str, Any], *, last: bool = False) -> None:
        if last and self._was_running:
            time.sleep(POLL_SECONDS)  # A job's last lines reach CloudWatch after its status.
        self._lines.relay()
        for index, stage in enumerate(job.get("SecondaryStatusTransitions", ())):
            text = ": ".join(filter(None, [stage["Status"], stage.get("StatusMessage")]))
            if (index, text) not in self._stages:
                self._stages.add((index, text))
                self._log(text)
        if self._mirror and (last or time.monotonic() - self._mirrored > _MIRROR_SECONDS):
            self._mirrored = time.monotonic()
            try:
                self._mirror.update()
            except (ConfigError, OSError) as error:  # The model and the outcome matter more.
                self._log(f"the local copy of the checkpoints is behind: {error}")
