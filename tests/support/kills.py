"""A job that is stopped and killed at seeded points, and shows what its committed steps covered."""

import json
import random
from pathlib import Path

import numpy as np
from ruamel.yaml import YAML

from tests.support.jobs import last_checkpoint
from tests.support.running import run_local

CLIPS, FRAMES, LENGTH, BATCH = 4, 12, 3, 4
STEPS_PER_EPOCH = CLIPS * (FRAMES - LENGTH + 1) // BATCH
CALLS = 2000
"""About as many Python calls as the trainer makes from one step to the next."""
KINDS = ("SIGKILL in checkpoint", "SIGTERM", "SIGKILL", "SIGTERM in checkpoint")


def write_job(folder, epochs):
    folder.mkdir(parents=True)
    rng = np.random.default_rng(0)
    lines = [
        {"x": rng.normal(size=3).tolist(), "y": rng.normal(), "id": n, "clip": str(n // FRAMES)}
        for n in range(CLIPS * FRAMES)
    ]
    (folder / "data.manifest").write_text("".join(json.dumps(line) + "\n" for line in lines))
    held_out = (line | {"x": rng.normal(size=3).tolist()} for line in lines)
    (folder / "held-out.manifest").write_text("".join(json.dumps(line) + "\n" for line in held_out))
    (folder / "victim.py").write_text(Path(__file__).with_name("victim.py").read_text())
    job = {
        "name": "kills",
        "channels": {
            "train": {"manifest": "data.manifest"},
            "validation": {"manifest": "held-out.manifest"},
        },
        "fields": {
            "x": {"type": "array", "shape": [3], "dtype": "float32"},
            "y": {"type": "array", "shape": [], "dtype": "float32"},
            "id": {"type": "array", "shape": [], "dtype": "int32"},
            "clip": {"type": "text"},
        },
        "transforms": [{"map": "victim.py:jitter"}],
        "window": {"length": LENGTH, "sequence": "clip", "last": ["y", "id"]},
        "inputs": ["x", "id"],
        "target": "y",
        "model": "victim.py:build",
        "model_args": {"ids": CLIPS * FRAMES},
        "train": {
            "epochs": epochs,
            "batch_size": BATCH,
            "shuffle": 12,
            "run_length": 2,
            "checkpoint_steps": 3,
            "learning_rate": 0.02,
            "learning_rate_decay": 0.9,
            "metrics": ["mae"],
            "callbacks": "victim.py:callbacks",
            "early_stopping": {"patience": epochs},
        },
    }
    YAML().dump(job, folder / "job.yaml")
    return folder / "job.yaml"


def points(count, epochs, seed=0):
    """(step, kind, Python calls after that step), in the order in which they happen."""
    rng = random.Random(seed)
    steps = sorted(rng.sample(range(1, (epochs - 1) * STEPS_PER_EPOCH), count))
    return [(step, KINDS[n % len(KINDS)], rng.randrange(CALLS)) for n, step in enumerate(steps)]


def run_through(path, out, plan, environ):
    """Run the job again after each point. Returns each run's result, and all the log lines."""
    results, lines = [], []
    for point in [*plan, None]:
        environ["KILL_AT"] = json.dumps(point)
        results.append(run_local(path, out, log=lines.append))
    del environ["KILL_AT"]
    return results, lines


def times_trained(out):
    """How often the committed steps saw the window that ends at each frame."""
    (seen,) = [a for a in last_checkpoint(out).arrays["model"] if a.shape == (CLIPS * FRAMES,)]
    return seen.reshape(CLIPS, FRAMES)


def same_outcome(one, other):
    """Whether weights, optimizer, seeds, callbacks and reported metrics are equal to the bit."""
    first, second = last_checkpoint(one), last_checkpoint(other)
    return all(first.state[key] == second.state[key] for key in ("progress", "callbacks")) and all(
        np.array_equal(a, b)
        for group, arrays in first.arrays.items()
        for a, b in zip(arrays, second.arrays[group], strict=True)
    )
