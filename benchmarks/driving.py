"""The steering error of `training/driving`'s jobs on a drive that they never saw.

It is given as a share of the error of a constant, the training labels' mean, on the frames that end
a window. The recordings are in $PIPEMODE_TEST_DATA/drives.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import pipemode as pm
from benchmarks.compare import Report
from pipemode.inference.model import Model
from pipemode.job.load import load_job
from pipemode.launch.local import LocalLaunch
from pipemode.storage.locations import locate
from tests.support.needs import REPOSITORY

SEEDS = (0, 1, 2)
GOALS = {"job.yaml": 0.72, "best.yaml": 0.55}


def trained(path, seed):
    """A run that has finished is not trained again."""
    job, out = load_job(path, [f"train.seed={seed}"]), path.parent / f"{path.stem}-{seed}"
    if not (out / "model.tar.gz").exists():
        job.channels.pop("validation", None)  # Neither job lets it change the weights.
        result = LocalLaunch(job, path.parent).run(out)
        if result.status != "Completed":
            sys.exit(result.failure_reason)
    return Model(locate(str(out)))


def shares(models, manifest):
    """The encoder is frozen, so the first model's features serve the heads of all."""
    job, features = models[0].job, []
    for frames in pm.Manifest(manifest, job.stored_fields("train")).batch(64):
        features.append(models[0].encode(frames))
    for model in models:
        np.testing.assert_array_equal(model.encode(frames), features[-1])
    features = np.concatenate(features)

    rows = [json.loads(line) for line in manifest.read_text().splitlines()]
    clips, steering = (np.array([row[key] for row in rows]) for key in ("clip", "steering"))
    windows = np.lib.stride_tricks.sliding_window_view(np.arange(len(rows)), job.window.length)
    windows = windows[clips[windows[:, 0]] == clips[windows[:, -1]]]
    labels = steering[windows[:, -1]]
    for model in models:
        batches = np.array_split(windows, len(windows) // 32 + 1)
        answers = np.concatenate([model.head(features[batch], {})["steering"] for batch in batches])
        error = np.mean((answers[:, 0] - labels) ** 2)
        constant = np.mean((model.description.baseline["steering"]["mean"] - labels) ** 2)
        print(f"{len(labels):,} windows: {error:.4f} to a constant's {constant:.4f}", flush=True)
        yield float(error / constant)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--job", choices=GOALS, help="only this one")
    parser.add_argument("--keep", type=Path, help="a folder for the runs, to go on after a stop")
    arguments = parser.parse_args()
    if "PIPEMODE_TEST_DATA" not in os.environ:
        print("skipped: set PIPEMODE_TEST_DATA to a folder that holds drives/")
        return
    with tempfile.TemporaryDirectory() as temporary, Report("driving") as report:
        folder = (arguments.keep or Path(temporary)).absolute()
        example, made = REPOSITORY / "training/driving", shutil.ignore_patterns("data", "out")
        shutil.copytree(example, folder, ignore=made, dirs_exist_ok=True)
        if not (folder / "data/validation.manifest").exists():
            drives = Path(os.environ["PIPEMODE_TEST_DATA"], "drives")
            subprocess.run([sys.executable, folder / "make_data.py", drives], check=True)
        for name in [arguments.job] if arguments.job else GOALS:
            models = [trained(folder / name, seed) for seed in SEEDS]
            found = list(shares(models, folder / "data/test.manifest"))
            report.record(f"{name}, by seed", {"error": found}, unit="of a constant's")
            report.figure(f"{name}, median", statistics.median(found), "", at_most=GOALS[name])


if __name__ == "__main__":
    main()
