"""Time to the same held-out accuracy on the demo's task: each run length, and dense windows."""

import sys
import tempfile
from pathlib import Path

from ruamel.yaml import YAML

from benchmarks.compare import Ratio, Report
from benchmarks.training import ours
from pipemode.demo.data import write_job
from pipemode.job.keys.train import TrainConfig

GOAL = 0.45
"""Well below where training levels off, since there the time of a first crossing is mostly luck."""
SEEDS = (0, 1, 2)
DENSE = "dense, fully shuffled"
SIDES = {
    **{f"runs of {run}": {"run_length": run} for run in (8, 16)},
    "runs of 4, cached frames": {"run_length": 4, "cache": "frames"},
    "runs of 4 with shift 2, cached frames": {"run_length": 4, "cache": "frames", "shift": 2},
    DENSE: {"share_frames": False, "shuffle": 10**6},
}


def main():
    default = f"runs of {TrainConfig().run_length}"
    seconds, after_first, steps = ({name: [] for name in SIDES} for _ in range(3))
    with tempfile.TemporaryDirectory() as folder, Report("accuracy") as report:
        path = write_job(Path(folder))
        job = YAML(typ="safe", pure=True).load(path.read_text())
        del job["channels"]["validation"]  # `Race` validates, off the clock.
        YAML().dump(job, path)
        for seed in SEEDS:
            for name, settings in SIDES.items():
                result = ours("race", path, goal=GOAL, seed=seed, epochs=10, **settings)
                print(f"seed {seed}, {name}: {result}", file=sys.stderr)
                seconds[name].append(result["seconds"] if result["reached"] else float("inf"))
                after_first[name].append(seconds[name][-1] - result["first"])
                steps[name].append(result["steps"])
        ratios = [Ratio(DENSE, name, at_least=3 if name == default else None) for name in SIDES]
        report.record(f"Time to {GOAL:.0%} accuracy", seconds, unit="s", ratios=ratios[:-1])
        ratios = [Ratio(DENSE, name) for name in SIDES if name != DENSE]
        report.record(
            "The same, from the end of the first step", after_first, unit="s", ratios=ratios
        )
        report.record("Steps taken", steps, unit="steps")


if __name__ == "__main__":
    main()
