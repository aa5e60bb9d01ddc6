"""How a job ended, and what it left."""

import signal
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from local_pipe_emulator.host import Host

Status = Literal["Completed", "Failed", "Stopped"]

MAX_REASON = 1024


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


def failure_reason(hosts: Sequence[Host], codes: Mapping[str, int]) -> str:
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
