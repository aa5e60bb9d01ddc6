"""A job stopped by SIGTERM or SIGKILL at 20 seeded points, against one that runs through."""

import os
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.compare import Report
from tests.support import kills

POINTS, EPOCHS = 20, 16


def main():
    with tempfile.TemporaryDirectory() as name, Report("kills") as report:
        folder = Path(name)
        path = kills.write_job(folder / "job", EPOCHS)
        kills.run_through(path, folder / "whole", [], os.environ)
        plan = kills.points(POINTS, EPOCHS)
        results, lines = kills.run_through(path, folder / "cut", plan, os.environ)
        for point, result in zip([*plan, "the end"], results, strict=True):
            print(f"{point}: exit code {result.exit_code}")
        print(*(line for line in lines if "resuming" in line), sep="\n")
        stopped = sum(result.exit_code in (137, 143) for result in results)
        report.figure("Interruptions", stopped, "", at_least=POINTS)
        same = kills.same_outcome(folder / "whole", folder / "cut")
        report.figure("Weights, optimizer and metrics equal to the bit", int(same), "", at_least=1)
        wrong = np.sum(kills.times_trained(folder / "cut")[:, kills.LENGTH - 1 :] != EPOCHS)
        report.figure("Windows not trained exactly once an epoch", int(wrong), "", at_most=0)


if __name__ == "__main__":
    main()
