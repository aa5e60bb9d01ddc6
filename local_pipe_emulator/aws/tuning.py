"""SageMaker's tuning-job calls. The trials are the session's training jobs, one after another."""

import atexit
import copy
import math
import secrets
import threading
import time
from collections import Counter
from dataclasses import dataclass
from datetime import datetime, timezone
from operator import itemgetter

from local_pipe_emulator.aws.calls import RUNNING, Params, Refusal, page
from local_pipe_emulator.aws.training import EmulatedTrainingJob, Training
from local_pipe_emulator.errors import InvalidRequest
from local_pipe_emulator.jobs.running import MAX_REASON
from local_pipe_emulator.requests.builders import ACCOUNT
from local_pipe_emulator.requests.search import Search
from local_pipe_emulator.requests.validation import validate_request, validate_shape

_NAME = "HyperParameterTuningJobName"
_OBJECTIVE = "FinalHyperParameterTuningJobObjectiveMetric"
_RANGES = ("IntegerParameterRanges", "ContinuousParameterRanges", "CategoricalParameterRanges")
_ONLY_FOR_TUNING = (
    "DefinitionName",
    "TuningObjective",
    "HyperParameterRanges",
    "StaticHyperParameters",
    "HyperParameterTuningResourceConfig",
)
_NOT_PLAYED = {
    "TrainingJobDefinitions": "give each estimator a tuner of its own",
    "WarmStartConfig": "leave warm_start_config out",
    "Autotune": "leave autotune out, and give the ranges",
}
_FRUITLESS_TRIALS = 5
"""A search that has no objective value after this many trials is given up."""
_TICK_SECONDS = 0.02


class Tuning:
    def __init__(self, training: Training) -> None:
        self._training = training
        self._jobs: dict[str, TuningJob] = {}
        self._lock = threading.Lock()
        self._closed = False
        atexit.register(self.shut_down)

    def shut_down(self) -> None:
        """Accept no more jobs, stop those that are running, and wait for their trials."""
        with self._lock:
            self._closed = True
        for job in self._jobs.values():
            job.stop.set()
        for job in self._jobs.values():
            job.done.wait()

    def create_hyper_parameter_tuning_job(self, params: Params) -> Params:
        validate_shape(params, "CreateHyperParameterTuningJob", local=False)
        for key, remedy in _NOT_PLAYED.items():
            if params.get(key):
                raise InvalidRequest(f"the emulator does not play {key}", remedy)
        with self._lock:
            if self._closed:
                raise InvalidRequest("this session is closed", "make a new one")
            if (name := params[_NAME]) in self._jobs:
                raise Refusal("ResourceInUse", f"a tuning job named {name} already exists")
            job = self._jobs[name] = TuningJob(params, self._training)
        return {"HyperParameterTuningJobArn": job.arn}

    def describe_hyper_parameter_tuning_job(self, params: Params) -> Params:
        return self._find(params[_NAME]).describe()

    def stop_hyper_parameter_tuning_job(self, params: Params) -> Params:
        job = self._find(params[_NAME])
        if job.status not in RUNNING:
            raise InvalidRequest(f"the tuning job is already {job.status}")
        job.stop.set()
        return {}

    def list_training_jobs_for_hyper_parameter_tuning_job(self, params: Params) -> Params:
        found = [
            trial
            for trial in self._find(params[_NAME]).summaries()
            if params.get("StatusEquals") in (None, trial["TrainingJobStatus"])
        ]
        order = params.get("SortBy", "Name")
        if order == "FinalObjectiveMetricValue":  # The service leaves out those that have none.
            found = [trial for trial in found if _OBJECTIVE in trial]
            found.sort(key=lambda trial: trial[_OBJECTIVE]["Value"])
        else:
            found.sort(key=itemgetter(order if order == "CreationTime" else f"TrainingJob{order}"))
        return page("TrainingJobSummaries", found, params)

    def list_tags(self, params: Params) -> Params:
        """For either kind of job."""
        kind, _, name = params["ResourceArn"].rpartition("/")
        if not kind.endswith(":hyper-parameter-tuning-job"):
            return self._training.list_tags(params)
        return {"Tags": copy.deepcopy(self._find(name).request.get("Tags", []))}

    def _find(self, name: str) -> "TuningJob":
        if name not in self._jobs:
            raise Refusal("ResourceNotFound", f"there is no tuning job named {name}")
        return self._jobs[name]


@dataclass(frozen=True)
class Trial:
    job: EmulatedTrainingJob
    tuned: dict[str, str]


class TuningJob:
    """Making one starts it, or raises EmulatorError if the service would refuse the request."""

    def __init__(self, request: Params, training: Training) -> None:
        self.request = _completed(request)
        self.name: str = request[_NAME]
        scope = f"arn:{training.partition}:sagemaker:{training.region}:{ACCOUNT}"
        self.arn = f"{scope}:hyper-parameter-tuning-job/{self.name}"
        self.stop = threading.Event()
        self.done = threading.Event()
        self._training = training
        self._config: Params = self.request["HyperParameterTuningJobConfig"]
        self._definition: Params = self.request["TrainingJobDefinition"]
        self._objective: Params = self._config["HyperParameterTuningJobObjective"]
        self._sign = 1 if self._objective["Type"] == "Maximize" else -1
        self._search = Search(self._config)
        self._config["ResourceLimits"]["MaxNumberOfTrainingJobs"] = self._search.trials
        self._trials: list[Trial] = []
        self._created = datetime.now(timezone.utc)
        self._ending: Params = {}
        self._check()
        threading.Thread(target=self._run, daemon=True).start()

    @property
    def status(self) -> str:
        running = "Stopping" if self.stop.is_set() else "InProgress"
        return str(self._ending.get("HyperParameterTuningJobStatus", running))

    def describe(self) -> Params:
        # In this order, a job that is said to have ended has all its trials.
        status, ending, trials = self.status, self._ending, self.summaries()
        counted = {"Failed": "NonRetryableError", "Stopping": "InProgress"}
        jobs = Counter(counted.get(s, s) for s in map(itemgetter("TrainingJobStatus"), trials))
        objectives = Counter(trial["ObjectiveStatus"] for trial in trials)
        kinds = ("Completed", "InProgress", "RetryableError", "NonRetryableError", "Stopped")
        best = self._best(trials)
        return {
            **copy.deepcopy(self.request),
            "HyperParameterTuningJobArn": self.arn,
            "HyperParameterTuningJobStatus": status,
            "CreationTime": self._created,
            "LastModifiedTime": ending.get("HyperParameterTuningEndTime", self._created),
            "TrainingJobStatusCounters": {kind: jobs[kind] for kind in kinds},
            "ObjectiveStatusCounters": {
                kind: objectives[kind] for kind in ("Succeeded", "Pending", "Failed")
            },
            **({"BestTrainingJob": best} if best else {}),
            **(ending if status not in RUNNING else {}),
        }

    def summaries(self) -> list[Params]:
        return [self._summary(trial) for trial in list(self._trials)]

    def _summary(self, trial: Trial) -> Params:
        """The objective is the last value that was logged. A trial that failed has none."""
        summary = trial.job.describe()
        summary.update(TuningJobName=self.name, TunedHyperParameters=dict(trial.tuned))
        if summary["TrainingJobStatus"] in RUNNING:
            return summary | {"ObjectiveStatus": "Pending"}
        last = {
            each["MetricName"]: each["Value"] for each in summary.get("FinalMetricDataList", [])
        }
        value = last.get(self._objective["MetricName"], math.nan)
        if summary["TrainingJobStatus"] == "Failed" or not math.isfinite(value):
            return summary | {"ObjectiveStatus": "Failed"}
        found = self._objective | {"Value": value}
        return summary | {"ObjectiveStatus": "Succeeded", _OBJECTIVE: found}

    def _best(self, trials: list[Params]) -> Params | None:
        scored = (trial for trial in trials if _OBJECTIVE in trial)
        return max(scored, key=lambda trial: self._sign * trial[_OBJECTIVE]["Value"], default=None)

    def _check(self) -> None:
        metric = self._objective["MetricName"]
        defined = self._definition["AlgorithmSpecification"].get("MetricDefinitions", [])
        if metric not in (entry["Name"] for entry in defined):
            cause = f"the objective {metric!r} has no metric definition"
            raise InvalidRequest(cause, "add one to the tuner's metric_definitions")
        for name in self._search.names:
            if name in self._definition["StaticHyperParameters"]:
                raise InvalidRequest(f"{name!r} is both static and tuned", "keep one")
        validate_request(self._trial_request(next(iter(self._search))), local=False)

    def _trial_request(self, tuned: dict[str, str]) -> Params:
        name = f"{self.name}-{len(self._trials) + 1:03d}-{secrets.token_hex(4)}"
        return {
            **{k: v for k, v in self._definition.items() if k not in _ONLY_FOR_TUNING},
            "TrainingJobName": name,
            "HyperParameters": self._definition["StaticHyperParameters"] | tuned,
            "Tags": self.request.get("Tags", []),
        }

    def _run(self) -> None:
        try:
            self._play()
            reason = "" if self.stop.is_set() else self._why_fruitless()
        except Exception as error:  # No caller is left to raise it to.
            reason = str(error)
        status = "Failed" if reason else "Stopped" if self.stop.is_set() else "Completed"
        self._ending = {
            "HyperParameterTuningJobStatus": status,
            "HyperParameterTuningEndTime": datetime.now(timezone.utc),
            **({"FailureReason": reason[:MAX_REASON]} if reason else {}),
        }
        self.done.set()

    def _play(self) -> None:
        limit = self._config["ResourceLimits"].get("MaxRuntimeInSeconds", math.inf)
        deadline = time.monotonic() + limit
        for tuned in self._search:
            if self.stop.is_set() or time.monotonic() > deadline or self._has_enough():
                return
            job = self._training.start(self._trial_request(tuned), TuningJobArn=self.arn)
            self._trials.append(Trial(job, tuned))
            while not job.done.wait(_TICK_SECONDS):
                if self.stop.is_set() or time.monotonic() > deadline:
                    job.stop.set()

    def _has_enough(self) -> bool:
        if (best := self._best(self.summaries())) is None:
            return len(self._trials) >= _FRUITLESS_TRIALS
        criteria = self._config.get("TuningJobCompletionCriteria", {})
        target = criteria.get("TargetObjectiveMetricValue", self._sign * math.inf)
        return bool(self._sign * best[_OBJECTIVE]["Value"] >= self._sign * target)

    def _why_fruitless(self) -> str:
        if self._best(trials := self.summaries()):
            return ""
        cause = f"none of {len(trials)} trials gave a finite {self._objective['MetricName']!r}"
        if failed := [trial for trial in trials if "FailureReason" in trial]:
            return "{}. {TrainingJobName} failed: {FailureReason}".format(cause, **failed[-1])
        return f"{cause}; compare its metric definition with their logs"


def _completed(request: Params) -> Params:
    """A copy with the keys that the service fills in, which the SDKs expect to read back."""
    request = copy.deepcopy(request)
    config = request["HyperParameterTuningJobConfig"]
    if not (definition := request.get("TrainingJobDefinition")):
        raise InvalidRequest("TrainingJobDefinition is required")
    if not (objective := config.get("HyperParameterTuningJobObjective")):
        raise InvalidRequest("HyperParameterTuningJobObjective is required")
    config.setdefault("TrainingJobEarlyStoppingType", "Off")
    config["ParameterRanges"] = {kind: [] for kind in _RANGES} | config.get("ParameterRanges", {})
    static = definition.setdefault("StaticHyperParameters", {})
    static["_tuning_objective_metric"] = objective["MetricName"]
    if resources := dict(definition.get("HyperParameterTuningResourceConfig", {})):
        resources.pop("AllocationStrategy", None)
        preferred, *_ = resources.pop("InstanceConfigs", None) or [{}]
        definition["ResourceConfig"] = resources | preferred
    return request
