"""Draw docs/performance.png from the results of `benchmarks.windows` and `benchmarks.training`."""

import json

import matplotlib.pyplot as plt

from benchmarks.compare import RESULTS
from benchmarks.fifos import REPOSITORY

LABELS = {
    "shared frames": "pipemode, shared frames",
    "dense": "pipemode, dense",
    "peer, tuned malloc": "sagemaker-tensorflow, tuned malloc",
    "peer": "sagemaker-tensorflow",
}


def draw(axes, name):
    comparison = json.loads((RESULTS / f"{name}.json").read_text())["comparisons"][0]
    sides = [comparison["sides"][side] for side in LABELS]
    medians = [side["median"] for side in sides]
    below = [side["median"] - min(side["runs"]) for side in sides]
    above = [max(side["runs"]) - side["median"] for side in sides]
    colours = ["#999999" if side.startswith("peer") else "#1f6fb2" for side in LABELS]
    bars = axes.barh(list(LABELS.values()), medians, xerr=[below, above], color=colours)
    axes.bar_label(bars, [f"{median:,.0f}" for median in medians], padding=4)
    axes.set_title(comparison["title"], fontsize=10)
    axes.set_xlabel("windows/s (median and range)")
    axes.margins(x=0.15)
    axes.spines[["top", "right"]].set_visible(False)


if __name__ == "__main__":
    figure, panels = plt.subplots(1, 2, figsize=(10, 2.6), sharey=True, layout="constrained")
    for panel, name in zip(panels, ("windows", "training"), strict=True):
        draw(panel, name)
    panels[0].invert_yaxis()
    figure.savefig(REPOSITORY / "docs/performance.png", dpi=110, metadata={"Software": None})
