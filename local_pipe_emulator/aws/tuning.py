"""SageMaker's tuning-job calls. The trials are the session's training jobs, one after another."""

import math
import secrets
import time
from collections import Counter
from dataclasses import dataclass
from operator import itemgetter

from local_pipe_emulator.aws.account import EmulatedAccount, EmulatedJob
from local_pipe_emulator.aws.calls import RUNNING, Params, Refusal, page
from local_pipe_emulator.aws.training import EmulatedTrainingJob
from local_pipe_emulator.errors import EmulatorError, InvalidRequest
from local_pipe_emulator.requests.search import Search
from local_pipe_emulator.requests.validation import validate_request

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


def list_trials(account: EmulatedAccount, params: Params) -> Params:
    found = [
        trial
        for trial in account.find(TuningJob, params).summaries()
        if params.get("StatusEquals") in (None, trial["TrainingJobStatus"])
    ]
    order = params.get("SortBy", "Name")
    if order == "FinalObjectiveMetricValue":  # The service leaves out those that have none.
        found = [trial for trial in found if _OBJECTIVE in trial]
        found.sort(key=lambda trial: trial[_OBJECTIVE]["Value"])
    else:
        found.sort(key=itemgetter(order if order == "CreationTime" else f"TrainingJob{order}"))
    return page("TrainingJobSummaries", found, params)


@dataclass(frozen=True)
class Trial:
    job: EmulatedTrainingJob
    tuned: dict[str, str]


class TuningJob(EmulatedJob):
    api_name, noun = "HyperParameterTuningJob", "tuning job"

    def __init__(self, request: Params, account: EmulatedAccount) -> None:
        super().__init__(request, account)
        for key, remedy in _NOT_PLAYED.items():
            if request.get(key):
                raise InvalidRequest(f"the emulator does not play {key}", remedy)
        _complete(self.request)
        self._config: Params = self.request["HyperParameterTuningJobConfig"]
        self._definition: Params = self.request["TrainingJobDefinition"]
        self._objective: Params = self._config["HyperParameterTuningJobObjective"]
        self._sign = 1 if self._objective["Type"] == "Maximize" else -1
        self._search = Search(self._config)
        self._config["ResourceLimits"]["MaxNumberOfTrainingJobs"] = self._search.trials
        self._trials: list[Trial] = []
        self._check()

    @classmethod
    def not_found(cls, name: str) -> Exception:
        return Refusal("ResourceNotFound", f"there is no tuning job named {name}")

    def name_taken(self) -> Exception:
        return Refusal("ResourceInUse", f"a tuning job named {self.name} already exists")

    def end(self) -> None:
        if self.status not in RUNNING:
            raise InvalidRequest(f"the tuning job is already {self.status}")
        self.stop.set()

    def describe(self) -> Params:
        # In this order, a job that is said to have ended has all its trials.
        description, trials = super().describe(), self.summaries()
        counted = {"Failed": "NonRetryableError", "Stopping": "InProgress"}
        jobs = Counter(counted.get(s, s) for s in map(itemgetter("TrainingJobStatus"), trials))
        objectives = Counter(trial["ObjectiveStatus"] for trial in trials)
        kinds = ("Completed", "InProgress", "RetryableError", "NonRetryableError", "Stopped")
        best = self._best(trials)
        return {
            **description,
            "TrainingJobStatusCounters": {kind: jobs[kind] for kind in kinds},
            "ObjectiveStatusCounters": {
                kind: objectives[kind] for kind in ("Succeeded", "Pending", "Failed")
            },
            **({"BestTrainingJob": best} if best else {}),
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

    def _play(self) -> Params:
        limit = self._config["ResourceLimits"].get("MaxRuntimeInSeconds", math.inf)
        deadline = time.monotonic() + limit
        for tuned in self._search:
            if self.stop.is_set() or time.monotonic() > deadline or self._has_enough():
                break
            job = self.account.create(EmulatedTrainingJob, self._trial_request(tuned))
            job.described["TuningJobArn"] = self.arn
            self._trials.append(Trial(job, tuned))
            while job.status in RUNNING:
                if self.stop.is_set() or time.monotonic() > deadline:
                    job.stop.set()
                time.sleep(_TICK_SECONDS)
        if not self._best(trials := self.summaries()):
            raise EmulatorError(self._why_fruitless(trials))
        return {}

    def _has_enough(self) -> bool:
        if (best := self._best(self.summaries())) is None:
            return len(self._trials) >= _FRUITLESS_TRIALS
        criteria = self._config.get("TuningJobCompletionCriteria", {})
        target = criteria.get("TargetObjectiveMetricValue", self._sign * math.inf)
        return bool(self._sign * best[_OBJECTIVE]["Value"] >= self._sign * target)

    def _why_fruitless(self, trials: list[Params]) -> str:
        cause = f"none of {len(trials)} trials gave a finite {self._objective['MetricName']!r}"
        if failed := [trial for trial in trials if "FailureReason" in trial]:
            return "{}. {TrainingJobName} failed: {FailureReason}".format(cause, **failed[-1])
        return f"{cause}; compare its metric definition with their logs"


def _complete(request: Params) -> None:
    """Add the keys that the service fills in, which the SDKs expect to read back."""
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
