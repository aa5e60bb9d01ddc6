"""SageMaker's training-job calls."""

import atexit
import sys
import threading
from collections.abc import Callable, Sequence
from pathlib import Path

from local_pipe_emulator.aws.calls import Operations, Params, Refusal
from local_pipe_emulator.aws.cloudwatch import Logs
from local_pipe_emulator.aws.training_job import TrainingJob
from local_pipe_emulator.faults import Fault
from local_pipe_emulator.job import job_arn
from local_pipe_emulator.runner import Runner
from local_pipe_emulator.store import Store
from local_pipe_emulator.validation import validate_request

_RUNNING = ("InProgress", "Stopping")
_SUMMARY = (
    "TrainingJobName",
    "TrainingJobArn",
    "CreationTime",
    "TrainingEndTime",
    "LastModifiedTime",
    "TrainingJobStatus",
    "SecondaryStatus",
)


class Training:
    """`created` hears the name of each job that is accepted."""

    def __init__(
        self,
        runner: Runner,
        store: Store,
        faults: Sequence[Fault],
        logs: Logs,
        scratch: Path,
        region: str,
        created: Callable[[str], None],
    ) -> None:
        self.operations: Operations = {
            "CreateTrainingJob": self._create,
            "DescribeTrainingJob": lambda params: self._find(params["TrainingJobName"]).describe(),
            "StopTrainingJob": self._stop,
            "ListTrainingJobs": self._list,
            "ListTags": self._tags,
        }
        self._runner = runner
        self._store = store
        self._faults = faults
        self._logs = logs
        self._scratch = scratch
        self._region = region
        self._created = created
        self._jobs: dict[str, TrainingJob] = {}
        self._lock = threading.Lock()
        atexit.register(self._stop_all)

    def _create(self, params: Params) -> Params:
        validate_request(params, local=False)
        name = params["TrainingJobName"]
        arn = job_arn(name, self._region)
        with self._lock:
            if name in self._jobs:
                raise Refusal("ResourceInUse", f"a training job named {name} already exists")
            job = TrainingJob(params, arn, self._store, self._faults, self._logs)
            job.start(self._runner, self._scratch)
            self._jobs[name] = job
        self._created(name)
        return {"TrainingJobArn": arn}

    def _stop(self, params: Params) -> Params:
        job = self._find(params["TrainingJobName"])
        if job.status not in _RUNNING:
            message = (
                f"The request was rejected because the training job is in status {job.status}."
            )
            raise Refusal("ValidationException", message)
        job.stop()
        return {}

    def _list(self, params: Params) -> Params:
        order = {"Name": "TrainingJobName", "Status": "TrainingJobStatus"}
        key = order.get(params.get("SortBy", ""), "CreationTime")
        found = [
            job.describe()
            for job in list(self._jobs.values())
            if params.get("NameContains", "") in job.name
            and params.get("StatusEquals") in (None, job.status)
        ]
        found.sort(key=lambda job: job[key], reverse=params.get("SortOrder") == "Descending")
        start = int(params.get("NextToken", 0))
        end = start + params.get("MaxResults", 100)
        summaries = [{k: job[k] for k in _SUMMARY if k in job} for job in found[start:end]]
        more = {"NextToken": str(end)} if end < len(found) else {}
        return {"TrainingJobSummaries": summaries, **more}

    def _tags(self, params: Params) -> Params:
        job = self._find(params["ResourceArn"].rpartition("/")[2])
        return {"Tags": job.describe().get("Tags", [])}

    def _find(self, name: str) -> TrainingJob:
        if name not in self._jobs:
            raise Refusal("ValidationException", "Requested resource not found.")
        return self._jobs[name]

    def _stop_all(self) -> None:
        running = [job for job in self._jobs.values() if job.status in _RUNNING]
        for job in running:
            print(f"emulator: stopping {job.name}, as Python is exiting", file=sys.stderr)
            job.stop()
        for job in running:
            job.wait()
