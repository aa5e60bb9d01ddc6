"""Training `encoder_head` from pipe to weights: shared frames, dense, and the peer's pipeline."""

import json
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from ruamel.yaml import YAML

from benchmarks import frames
from benchmarks.compare import Ratio, Report
from benchmarks.fifos import PEER_PYTHON, REPOSITORY, TUNED_MALLOC
from pipemode.job.file.load import load_job
from pipemode.launch.local import serve_job

LINES = 4000
"""Enough that no side reaches the end, where only the shuffle buffer would be left to drain."""


def call(function, module="benchmarks.training_sides", python=sys.executable, env=(), **arguments):
    done = subprocess.run(
        [python, "-m", module, function, json.dumps(arguments, default=str)],
        cwd=REPOSITORY,
        env={**os.environ, "TF_CPP_MIN_LOG_LEVEL": "3", **dict(env)},
        capture_output=True,
        text=True,
    )
    if done.returncode:
        sys.exit(done.stderr)
    return json.loads(done.stdout.splitlines()[-1])


def write_job(folder):
    for number, png in enumerate(frames.pngs()):
        (folder / f"{number}.png").write_bytes(png)
    lines = ({"image-ref": f"{n % frames.COUNT}.png", "label": [n % 3, 2, 1]} for n in range(LINES))
    (folder / "train.manifest").write_text("".join(json.dumps(line) + "\n" for line in lines))
    job = YAML(typ="safe", pure=True).load((REPOSITORY / "pipemode/demo/job.yaml").read_text())
    job |= {"channels": {"train": {"manifest": "train.manifest"}}, "window": {"length": 16}}
    del job["fields"]["clip"]
    YAML().dump(job, folder / "job.yaml")
    return folder / "job.yaml"


def ours(function, path, **arguments):
    """As in `pipemode run`, and as for the peer, the emulator has a process to itself."""
    with serve_job(load_job(path), path.parent) as served:
        return call(function, path=path, root=served.root, **arguments)


def peer(path, env):
    with serve_job(load_job(path), path.parent) as served:
        arguments = {"root": served.root, "model": path.parent / "step", "steps": 5}
        return call("pace", "benchmarks.training_peer", PEER_PYTHON, env, **arguments)


def main():
    with tempfile.TemporaryDirectory() as folder, Report("training") as report:
        path = write_job(Path(folder))
        call("save_step", folder=path.parent / "step")
        report.compare(
            "Training encoder_head, batches of 32",
            {
                "shared frames": partial(ours, "pace", path, steps=30),
                "dense": partial(ours, "pace", path, steps=5, share_frames=False),
                "peer": partial(peer, path, {}),
                "peer, tuned malloc": partial(peer, path, TUNED_MALLOC),
            },
            unit="windows/s",
            ratios=[
                Ratio("shared frames", "dense", at_least=4),
                Ratio("shared frames", "peer", at_least=6),
                Ratio("shared frames", "peer, tuned malloc"),
            ],
            rounds=3,
        )


if __name__ == "__main__":
    main()
