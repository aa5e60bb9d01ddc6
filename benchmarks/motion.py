"""`encoder_head` against `temporal_cnn` on the demo's job, whose label no single frame shows."""

import sys
import tempfile
from pathlib import Path

from benchmarks.compare import Ratio, Report
from pipemode.demo.data import write_job
from tests.support.jobs import edit
from tests.support.running import run_local

SEEDS = (0, 1, 2)
MODELS = ("encoder_head", "temporal_cnn")
SIZE = 128
"""Both models would begin by averaging the demo's frames down to this size."""


def main():
    errors, accuracies = ({model: [] for model in MODELS} for _ in range(2))
    with tempfile.TemporaryDirectory() as folder, Report("motion") as report:
        path = write_job(Path(folder), size=SIZE)
        for seed in SEEDS:
            for model in MODELS:
                edit(path, model=model, train={"seed": seed})
                result = run_local(path, path.parent / f"{model}-{seed}")
                if result.status != "Completed":
                    sys.exit(result.failure_reason)
                errors[model].append(result.metrics["val_loss"][-1])
                accuracies[model].append(100 * result.metrics["val_accuracy"][-1])
        report.record("Held-out squared error", errors, unit="", ratios=[Ratio(*MODELS, at_most=1)])
        report.record("Exactly right", accuracies, unit="%", ratios=[Ratio(*MODELS, at_least=1)])


if __name__ == "__main__":
    main()
