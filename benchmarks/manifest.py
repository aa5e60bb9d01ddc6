"""Checking a million-line manifest's text, against a bare `json.loads` loop.

Each side is a whole process, start-up included, as a user would run it.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from benchmarks.compare import Ratio, Report

LINES = 1_000_000
BARE = "import json, sys\nfor line in open(sys.argv[1]): json.loads(line)"
PIPEMODE = [sys.executable, "-c", "from pipemode.cli.app import main; main()"]
JOB = """\
name: bench
channels: {train: {manifest: frames}}
fields:
  image-ref: {type: image, shape: [512, 512, 1]}
  label: {type: array, shape: [3], dtype: int64}
  clip: {type: text}
window: {length: 16, sequence: clip}
inputs: image-ref
target: label
model: encoder_head
"""


def write(path, lines):
    with path.open("w") as file:
        for n in range(lines):
            clip = f"clip{n // 1000}"
            ref = f"s3://my-bucket/frames/{clip}/frame{n % 1000}.png"
            file.write(json.dumps({"image-ref": ref, "label": [n % 3, n % 5, 1], "clip": clip}))
            file.write("\n")
    return path


def run(*command):
    """The command's seconds and peak memory in MiB."""
    start = time.perf_counter()
    child = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode:
        raise subprocess.CalledProcessError(child.returncode, command)
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def check(path):
    options = "--attributes", "image-ref,label,clip", "--window", "16", "--skip-objects"
    return run(*PIPEMODE, "manifest", "check", path, *options)


def main():
    with tempfile.TemporaryDirectory() as folder, Report("manifest") as report:
        large, small = write(Path(folder, "frames"), LINES), write(Path(folder, "few"), LINES // 10)
        job = Path(folder, "job.yaml")
        job.write_text(JOB)
        sides = {
            "json.loads": partial(run, sys.executable, "-c", BARE, large),
            "manifest check": partial(check, large),
            "check JOB": partial(run, *PIPEMODE, "check", job, "--skip-objects"),
        }
        report.compare(
            "The text of a million-line manifest",
            {name: lambda side=side: side()[0] for name, side in sides.items()},
            unit="s",
            ratios=[Ratio(name, "json.loads", at_most=3) for name in list(sides)[1:]],
            rounds=3,
        )
        report.compare(
            "Peak memory of manifest check",
            {"100,000 lines": lambda: check(small)[1], "1,000,000 lines": lambda: check(large)[1]},
            unit="MiB",
            ratios=[Ratio("1,000,000 lines", "100,000 lines", at_most=1.1)],
            rounds=1,
        )


if __name__ == "__main__":
    main()
