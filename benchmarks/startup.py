"""How long `pipemode --help` takes, beside an empty Python."""

import subprocess
import sys
from functools import partial
from pathlib import Path

from benchmarks.compare import Report, seconds


def timed(*command):
    return partial(seconds, partial(subprocess.run, command, check=True, capture_output=True))


if __name__ == "__main__":
    with Report("startup") as report:
        sides = {
            "pipemode --help": timed(Path(sys.executable).with_name("pipemode"), "--help"),
            "python -c pass": timed(sys.executable, "-c", "pass"),
        }
        medians = report.compare("Start-up", sides, unit="s", rounds=11, warmup=1)
        report.figure("pipemode --help", medians["pipemode --help"], "s", at_most=0.3)
