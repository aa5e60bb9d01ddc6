"""Play the service for one training job, from the request to model.tar.gz."""

import errno
import json
import os
import signal
import socket
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from local_pipe_emulator.errors import EmulatorError
from local_pipe_emulator.jobs.attempt import Attempt, Cause
from local_pipe_emulator.jobs.checkpoints import LaggingSync
from local_pipe_emulator.jobs.folders import Host, claim
from local_pipe_emulator.jobs.logs import HostsLog, Log
from local_pipe_emulator.jobs.scratch import Scratch
from local_pipe_emulator.pipes.faults import (
    Fault,
    JobFault,
    LostWrites,
    NoCapacity,
    SpotInterruption,
)
from local_pipe_emulator.pipes.scenario import Scenario
from local_pipe_emulator.requests.builders import ACCOUNT
from local_pipe_emulator.requests.validation import DEFAULT_RUNTIME_SECONDS, Request
from local_pipe_emulator.runners.janitor import Janitor, remove_folder
from local_pipe_emulator.runners.runner import OPT_ML, HostLaunch, Runner, StopRequest
from local_pipe_emulator.stores.archives import pack
from local_pipe_emulator.stores.store import Store

Status = Literal["Completed", "Failed", "Stopped"]

MAX_REASON = 1024
_SHARED = {
    "checkpoints": ("CheckpointConfig", f"{OPT_ML}/checkpoints"),
    "tensorboard": ("TensorBoardOutputConfig", f"{OPT_ML}/output/tensorboard"),
}
"""Folders of `out` that the job writes as it goes: their request keys and default paths."""


@dataclass(frozen=True)
class JobResult:
    status: Status
    failure_reason: str | None = None
    metrics: dict[str, list[float]] = field(default_factory=dict)
    """Every value that each of the request's MetricDefinitions matched, in order."""
    model: Path | None = None
    """This run's model.tar.gz; None if the job failed or left /opt/ml/model empty."""
    exit_code: int | None = None
    """The first that was not 0, if any; None if no program ran."""
    fifos_opened: dict[str, int] = field(default_factory=dict)
    """For each Pipe channel, over all hosts and restarts."""
    fifos_by_host: dict[str, dict[str, int]] = field(default_factory=dict)
    output: Path | None = None
    """This run's output.tar.gz, of /opt/ml/output/data."""
    restarts: int = 0
    out_of_time: bool = False
    """Whether it was MaxRuntimeInSeconds that stopped the job."""
    no_capacity: bool = False
    """Whether the job was stopped while it waited for spot instances."""


def run_job(
    request: Request,
    runner: Runner,
    *,
    out: str | os.PathLike[str],
    store: Store | None = None,
    faults: Sequence[Fault] = (),
    log: Log | None = None,
    stop: threading.Event | None = None,
    lazy: bool = False,
) -> JobResult:
    """Run the job to its end. A job that fails is a result; a refused request is an error.

    `out` gets model.tar.gz and output.tar.gz, and is where checkpoints/ and tensorboard/ live.
    Each line of output goes to `log`, or else to standard output. Ctrl-C, SIGTERM and `stop`
    stop the job as the service would. With `lazy`, a manifest's line is checked as it is sent.
    """
    scenario = Scenario(request, store, faults, lambda s: job_log.line(f"emulator: {s}"), lazy)
    job_log: HostsLog = HostsLog(scenario, log)
    arn = f"arn:aws:sagemaker:us-east-1:{ACCOUNT}:training-job/{request['TrainingJobName']}"
    return RunningJob(scenario, runner, Path(out).absolute(), job_log, StopRequest(stop), arn).run()


@dataclass
class RunningJob:
    """Attempts, until one is not interrupted, and what the last one leaves in `out`."""

    scenario: Scenario
    runner: Runner
    out: Path
    log: HostsLog
    stop: StopRequest
    arn: str
    restarts: int = 0

    def run(self) -> JobResult:
        scenario, request = self.scenario, self.scenario.request
        if NoCapacity() in scenario.faults:
            scenario.notify("no spot capacity within MaxWaitTimeInSeconds")
            return JobResult("Stopped", no_capacity=True)
        limit = request["StoppingCondition"].get("MaxRuntimeInSeconds", DEFAULT_RUNTIME_SECONDS)
        deadline = time.monotonic() + limit
        faults = [fault for fault in scenario.faults if isinstance(fault, JobFault)]
        spot = any(isinstance(fault, SpotInterruption) for fault in faults)
        if spot and "CheckpointConfig" not in request:
            scenario.notify("without CheckpointConfig, SageMaker would keep no checkpoints")
        with (
            self.stop.on_signals(),
            claim(self.out) as janitor,
            Scratch() as work,
            janitor.removing(work),
        ):
            while True:
                hosts = [Host(scenario, name, work / name) for name in scenario.hosts]
                with self._syncing(work / "synced") as ended:
                    attempt = Attempt(scenario, hosts, faults, self.stop, self.log, ended)
                    cause = attempt.run(self.runner, self._launches(hosts, janitor), deadline)
                if self.log.errors:
                    raise self.log.errors[0]
                if cause != "interrupted":
                    return self._collect(attempt, cause)
                for host in hosts:
                    remove_folder(host.root)
                self.restarts += 1
                scenario.notify("restarting the job on fresh hosts")

    @contextmanager
    def _syncing(self, copies: Path) -> Iterator[Callable[[], None]]:
        """Play `LostWrites` on the block. Yields a function to call when the hosts have ended."""
        faults = [fault for fault in self.scenario.faults if isinstance(fault, LostWrites)]
        if not faults:
            yield lambda: None
            return
        seconds = max(fault.seconds for fault in faults)
        with LaggingSync(self.out / "checkpoints", copies, seconds) as sync:
            yield sync.stop
            lost = sync.rewind()
        self.scenario.played.update(faults)
        self.scenario.notify(f"checkpoint files that changed too late to be synced: {lost}")

    def _launches(self, hosts: Sequence[Host], janitor: Janitor) -> Iterator[HostLaunch]:
        env, shared = self._environment(), self._shared()
        for host in hosts:
            yield HostLaunch(
                self.scenario, host.name, host.root, env, shared, host.read_only, janitor, self.stop
            )

    def _environment(self) -> dict[str, str]:
        request, hosts = self.scenario.request, self.scenario.hosts
        env = {
            **request.get("Environment", {}),
            "TRAINING_JOB_NAME": request["TrainingJobName"],
            "TRAINING_JOB_ARN": self.arn,
            "LOCAL_PIPE_EMULATOR": "1",
        }
        if len(hosts) > 1:
            env["LOCAL_PIPE_HOSTS"] = json.dumps(_free_addresses(hosts))
        if any(isinstance(fault, LostWrites) for fault in self.scenario.faults):
            env["LOCAL_PIPE_SYNC_LAGS"] = "1"
        if self.log.columns:
            env["LOCAL_PIPE_TERMINAL"] = str(self.log.columns)
        return env

    def _shared(self) -> dict[str, Path]:
        request, shared = self.scenario.request, {}
        for name, (key, default) in _SHARED.items():
            if key in request or name == "checkpoints":
                (self.out / name).mkdir(exist_ok=True)
                path = request.get(key, {}).get("LocalPath") or default
                shared[path.rstrip("/")] = self.out / name
        return shared

    def _collect(self, attempt: Attempt, cause: Cause) -> JobResult:
        hosts, codes = attempt.hosts, attempt.codes
        status: Status = "Completed" if cause == "completed" else "Stopped"
        reason = None
        if cause == "bad data":
            status, reason = "Failed", str(attempt.errors[0])[:MAX_REASON]
        elif cause == "failed":
            status, reason = "Failed", _failure_reason(hosts, codes)
        for fault in self.scenario.faults:
            if fault not in self.scenario.played:
                self.scenario.notify(f"the job ended before this could happen: {fault}")
        if status == "Completed":  # Any other job may just not have got that far.
            for name, regex in self.log.unmatched().items():
                self.scenario.notify(
                    f"the metric {name!r} has no value, as its definition never matched a number "
                    f"in the log: {regex}"
                )
        opened = {host: dict(counts) for host, counts in self.scenario.fifos_opened.items()}
        total: Counter[str] = Counter()
        for counts in opened.values():
            total.update(counts)
        return JobResult(
            status=status,
            failure_reason=reason,
            metrics=self.log.metrics(),
            output=self._pack(hosts, "output/data", "output.tar.gz"),
            # Last, so that no error follows the replacing of an earlier model.
            model=None if reason else self._pack(hosts, "model", "model.tar.gz"),
            exit_code=next(filter(None, codes.values()), 0) if codes else None,
            fifos_opened=dict(total),
            fifos_by_host=opened,
            restarts=self.restarts,
            out_of_time=cause == "out of time",
        )

    def _pack(self, hosts: Sequence[Host], folder: str, name: str) -> Path | None:
        folders, archive = {host.name: host.root / folder for host in hosts}, self.out / name
        try:
            return archive if pack(folders, archive, self.scenario.notify) else None
        except OSError as error:
            full = error.errno in (errno.ENOSPC, errno.EDQUOT)
            cause = "the disk is full" if full else error
            remedy = "make room there, and run the job again; its checkpoints are kept" * full
            raise EmulatorError(f"cannot write it: {cause}", remedy, place=str(archive)) from error


def _failure_reason(hosts: Sequence[Host], codes: Mapping[str, int]) -> str:
    """The first failure, and then whatever the other hosts wrote."""
    roots = {host.name: host.root for host in hosts}
    reasons: dict[str, str] = {}
    for name, code in codes.items():
        if code and (written := _written(roots[name] / "output" / "failure")):
            reasons[name] = written
        elif code and not reasons:
            reasons[name] = _unexplained(code)
    if len(hosts) == 1:
        return reasons[hosts[0].name][:MAX_REASON]
    return "\n".join(f"{name}: {text.rstrip()}" for name, text in reasons.items())[:MAX_REASON]


def _written(file: Path) -> str:
    # A container's link would be followed on this machine.
    if file.is_symlink() or not file.is_file():
        return ""
    with file.open(encoding="utf-8", errors="replace") as text:
        return text.read(MAX_REASON).rstrip()


def _unexplained(code: int) -> str:
    if code == 128 + signal.SIGKILL:
        return f"the program was killed (SIGKILL, exit code {code}); it may have run out of memory"
    return f"the program exited with code {code} and wrote no /opt/ml/output/failure; see its log"


def _free_addresses(hosts: Sequence[str]) -> dict[str, str]:
    with ExitStack() as stack:  # All are held at once, so that no two are the same.
        held = {host: stack.enter_context(socket.create_server(("127.0.0.1", 0))) for host in hosts}
        return {host: f"127.0.0.1:{server.getsockname()[1]}" for host, server in held.items()}
