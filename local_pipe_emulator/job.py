"""Play the service for one training job, from the request to model.tar.gz."""

import json
import os
import socket
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path

from local_pipe_emulator.archives import pack
from local_pipe_emulator.attempt import Attempt, Ending
from local_pipe_emulator.builders import ACCOUNT
from local_pipe_emulator.errors import DataError, EmulatorError
from local_pipe_emulator.faults import Fault, JobFault, SpotInterruption
from local_pipe_emulator.host import Host
from local_pipe_emulator.janitor import Janitor, remove_folder
from local_pipe_emulator.locking import claim
from local_pipe_emulator.logs import Console, Log, Relay
from local_pipe_emulator.result import MAX_REASON, JobResult, Status, failure_reason
from local_pipe_emulator.runner import OPT_ML, Launch, Runner
from local_pipe_emulator.scenario import Scenario
from local_pipe_emulator.stopping import Stop
from local_pipe_emulator.store import Store
from local_pipe_emulator.validation import DEFAULT_RUNTIME_SECONDS, Request

_SHARED = {
    "checkpoints": ("CheckpointConfig", f"{OPT_ML}/checkpoints"),
    "tensorboard": ("TensorBoardOutputConfig", f"{OPT_ML}/output/tensorboard"),
}
"""Folders of `out` that the job writes as it goes: their request keys and default paths."""


def run_job(
    request: Request,
    runner: Runner,
    *,
    out: str | os.PathLike[str],
    store: Store | None = None,
    faults: Sequence[Fault] = (),
    log: Log | None = None,
    stop: threading.Event | None = None,
) -> JobResult:
    """Run the job to its end. A job that fails is a result; a refused request is an error.

    `out` gets model.tar.gz and output.tar.gz, and is where checkpoints/ and tensorboard/ live.
    Each line of output goes to `log`, or else to standard output. Ctrl-C, SIGTERM and `stop`
    stop the job as the service would.
    """
    console = Console(log)
    scenario = Scenario(request, store, faults, console.notify)
    return Job(scenario, runner, Path(out).absolute(), console, Stop(stop)).run()


def job_arn(name: str, region: str = "us-east-1") -> str:
    return f"arn:aws:sagemaker:{region}:{ACCOUNT}:training-job/{name}"


class Job:
    def __init__(
        self, scenario: Scenario, runner: Runner, out: Path, console: Console, stop: Stop
    ) -> None:
        self.relay = Relay(scenario, console)
        self.arn = job_arn(scenario.request["TrainingJobName"])
        self._scenario = scenario
        self._runner = runner
        self._out = out
        self._console = console
        self._stop = stop
        self._faults = [fault for fault in scenario.faults if isinstance(fault, JobFault)]
        self._opened: dict[str, Counter[str]] = {host: Counter() for host in scenario.hosts}
        self._restarts = 0

    def run(self) -> JobResult:
        request = self._scenario.request
        limit = request["StoppingCondition"].get("MaxRuntimeInSeconds", DEFAULT_RUNTIME_SECONDS)
        deadline = time.monotonic() + limit
        spot = any(isinstance(fault, SpotInterruption) for fault in self._faults)
        if spot and "CheckpointConfig" not in request:
            self._scenario.notify("without CheckpointConfig, SageMaker would keep no checkpoints")
        with ExitStack() as stack:
            stack.enter_context(self._stop.on_signals())
            lock = stack.enter_context(claim(self._out))
            janitor = stack.enter_context(closing(Janitor([lock])))
            work = Path(tempfile.mkdtemp(prefix="local-pipe-"))
            stack.enter_context(janitor.guarding("folder", str(work)))
            stack.callback(remove_folder, work)
            while True:
                hosts = [Host(self._scenario, name, work / name) for name in self._scenario.hosts]
                ending = self._attempt(hosts, janitor, deadline)
                if self._console.errors:
                    raise self._console.errors[0]
                if ending.cause != "interrupted":
                    return self._collect(hosts, ending)
                for host in hosts:
                    remove_folder(host.root)
                self._restarts += 1
                self._scenario.notify("restarting the job on fresh hosts")

    def _attempt(self, hosts: Sequence[Host], janitor: Janitor, deadline: float) -> Ending:
        try:
            with self._stop.at_once():
                for host in hosts:
                    host.lay_out(self._runner.seen_as(host.root))
            return Ending("stopped") if self._stop.wanted else self._play(hosts, janitor, deadline)
        except DataError as error:
            return Ending("bad data", error=error)
        except KeyboardInterrupt:
            return Ending("stopped")

    def _play(self, hosts: Sequence[Host], janitor: Janitor, deadline: float) -> Ending:
        attempt = Attempt(self._scenario, self._faults, self._stop, self._console)
        env, shared = self._environment(), self._shared()
        followers: list[threading.Thread] = []
        with ExitStack() as stack:
            self.relay.listeners.append(attempt.hear)
            stack.callback(self.relay.listeners.remove, attempt.hear)
            stack.callback(_join, followers)
            for host in hosts:  # The FIFOs outlast the programs, which are ended first.
                stack.callback(self._stop_feeding, host)
                host.start_feeding(attempt.data_failed)
            stack.callback(attempt.over.set)
            for host in hosts:
                launch = Launch(
                    request=self._scenario.request,
                    host=host.name,
                    hosts=self._scenario.hosts,
                    root=host.root,
                    env=env,
                    shared=shared,
                    read_only=host.read_only,
                    janitor=janitor,
                    notify=self._scenario.notify,
                    stop=self._stop,
                )
                program = stack.enter_context(self._runner.start(launch))
                attempt.programs[host.name] = program
                followers.append(self.relay.follow(host.name, program.output()))
            ending = attempt.watch(deadline)
            _join(followers)  # A container's last lines would go with it.
            return ending

    def _stop_feeding(self, host: Host) -> None:
        host.stop_feeding()
        self._opened[host.name].update(host.fifos_opened)

    def _environment(self) -> dict[str, str]:
        request, hosts = self._scenario.request, self._scenario.hosts
        env = {
            **request.get("Environment", {}),
            "TRAINING_JOB_NAME": request["TrainingJobName"],
            "TRAINING_JOB_ARN": self.arn,
            "LOCAL_PIPE_EMULATOR": "1",
        }
        if len(hosts) > 1:
            env["LOCAL_PIPE_HOSTS"] = json.dumps(_free_addresses(hosts))
        if self.relay.columns:
            env["LOCAL_PIPE_TERMINAL"] = str(self.relay.columns)
        return env

    def _shared(self) -> dict[str, Path]:
        request, shared = self._scenario.request, {}
        for name, (key, default) in _SHARED.items():
            if key in request or name == "checkpoints":
                (self._out / name).mkdir(exist_ok=True)
                path = request.get(key, {}).get("LocalPath") or default
                shared[path.rstrip("/")] = self._out / name
        return shared

    def _collect(self, hosts: Sequence[Host], ending: Ending) -> JobResult:
        status: Status = "Completed" if ending.cause == "completed" else "Stopped"
        reason = None
        if ending.cause == "bad data":
            status, reason = "Failed", str(ending.error)[:MAX_REASON]
        elif ending.cause == "failed":
            status, reason = "Failed", failure_reason(hosts, ending.codes)
        for fault in self._scenario.faults:
            if fault not in self._scenario.played:
                self._scenario.notify(f"the job ended before this could happen: {fault}")
        total: Counter[str] = Counter()
        for counts in self._opened.values():
            total.update(counts)
        return JobResult(
            status=status,
            failure_reason=reason,
            metrics=self.relay.metrics(),
            model=None if reason else self._pack(hosts, "model", "model.tar.gz"),
            output=self._pack(hosts, "output/data", "output.tar.gz"),
            exit_code=next(filter(None, ending.codes.values()), 0) if ending.codes else None,
            fifos_opened=dict(total),
            fifos_by_host={host: dict(counts) for host, counts in self._opened.items()},
            restarts=self._restarts,
            out_of_time=ending.cause == "out of time",
        )

    def _pack(self, hosts: Sequence[Host], folder: str, name: str) -> Path | None:
        folders, archive = {host.name: host.root / folder for host in hosts}, self._out / name
        try:
            return archive if pack(folders, archive, self._scenario.notify) else None
        except OSError as error:
            raise EmulatorError(f"cannot write {archive}: {error}") from error


def _join(threads: Sequence[threading.Thread]) -> None:
    for thread in threads:
        thread.join(30)


def _free_addresses(hosts: Sequence[str]) -> dict[str, str]:
    with ExitStack() as stack:  # All are held at once, so that no two are the same.
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in hosts]
        return {
            host: f"127.0.0.1:{s.getsockname()[1]}" for host, s in zip(hosts, held, strict=True)
        }
