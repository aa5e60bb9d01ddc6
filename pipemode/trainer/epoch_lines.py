"""The log's lines about an epoch. One sums it up, and a terminal is spared the others."""

import logging
import re
import sys
from collections.abc import Mapping

from pipemode.job import throughput
from pipemode.job.targets import Verdict
from pipemode.progress import Display
from pipemode.stream.position import Meter

log = logging.getLogger("pipemode")

_DETAIL = re.compile(
    r"""(\[\S+\]\ )?epoch\ (  # With several hosts, a line begins with its host's name.
          \d+(/\d+|,\ exported):(\ [^=]+=\S+;)+
        | \d+/\d+:\ (trained|validated)\ .*,\ 0\ skipped.*computing\ \d+%
        | (?!1/)\d+/\d+:\ left\ out\ .*\ with\ no\ target
    )""",
    re.VERBOSE,
)


def is_detail(line: str) -> bool:
    return _DETAIL.fullmatch(line) is not None


def metrics(logs: Mapping[str, float]) -> str:
    """In the form that the job's metric definitions match."""
    return " ".join(f"{name}={value:.6g};" for name, value in logs.items())


def speed(done: str, meter: Meter, waited: float, seconds: float) -> str:
    """Of one pass over a channel. `done` begins with "trained" or "validated"."""
    pipe, decoding, computing = throughput.shares(meter, waited, seconds)
    return (
        f"{done} in {seconds:.1f} s ({throughput.counts(meter)}); "
        f"{throughput.rates(meter, seconds)}; "
        f"pipe {pipe:.0%}, decoding {decoding:.0%}, computing {computing:.0%}"
    )


def left_out(rows: int, channel: str) -> str:
    return f"left out {rows:,} in {channel} batches with no target"


def summary(
    logs: Mapping[str, float], constants: Mapping[str, float], verdicts: Mapping[str, Verdict]
) -> str:
    """Without "=", so that SageMaker takes no value twice. `constants` are named as `logs` are."""
    validated = [name for name in logs if name.startswith("val_")]
    beside = {name: f" (constant {value:.4g})" for name, value in constants.items()}
    values = [
        f"{name} {logs[name]:.4g}" + beside.get(name, "")
        for name in (["loss", *validated] if validated else logs)
    ]
    doubts = [
        f"{verdict} than a constant" + (f" at {target!r}" if len(verdicts) > 1 else "")
        for target, verdict in verdicts.items()
        if verdict != "better"
    ]
    return "; ".join([", ".join(values), *doubts])


class StepDisplay(Display):
    """One pass over a channel. `expected` is how many steps the pass before it took."""

    def __init__(self, title: str, expected: int | None, shown: bool) -> None:
        super().__init__(title, sys.stdout, log.info, 30)
        self._expected, self._chief = expected or 0, shown

    def update(self, steps: int, logs: Mapping[str, float]) -> None:
        if self._chief:
            # Without "=", so that SageMaker does not take a running mean for the epoch's metric.
            values = ", ".join(f"{name} {value:.4g}" for name, value in logs.items())
            if steps <= self._expected:
                self.show(f"step {steps}/{self._expected}, {values}", steps / self._expected)
            else:
                self.show(f"step {steps}, {values}", None)
