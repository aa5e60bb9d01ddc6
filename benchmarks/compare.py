"""Measure rivals side by side, print the outcome and save it as out/bench/NAME.json.

    with Report("decoders") as report:
        report.compare(
            "PNG frames",
            {"ours": lambda: rate(decode_ours), "pillow": lambda: rate(decode_pillow)},
            unit="frames/s",
            ratios=[Ratio("ours", "pillow", at_least=2)],
        )

Sides take turns, so a busy spell on the machine falls on all of them.
"""

import json
import os
import platform
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

RESULTS = Path(__file__).resolve().parents[1] / "out" / "bench"

# No run may gain by what an earlier one has cached, and none may fill the user's cache.
os.environ["PIPEMODE_CACHE_GB"] = "0"


@dataclass(frozen=True)
class Ratio:
    """The median of side `of` divided by that of side `to`, and the target for it, if any."""

    of: str
    to: str
    at_least: float | None = None
    at_most: float | None = None


def rate(work: Callable[[], float]) -> float:
    """Units per second, where `work` returns how many units it did."""
    start = time.perf_counter()
    done = work()
    return done / (time.perf_counter() - start)


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


class Report:
    """One benchmark's comparisons and figures; saved when the `with` block ends without error."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._comparisons: list[dict[str, Any]] = []
        self._figures: list[dict[str, Any]] = []

    def compare(
        self,
        title: str,
        sides: Mapping[str, Callable[[], float]],
        *,
        unit: str,
        ratios: Sequence[Ratio] = (),
        rounds: int = 5,
        warmup: int = 0,
    ) -> dict[str, float]:
        """Call each side once a round for its measurement in `unit`; return the medians."""
        runs: dict[str, list[float]] = {name: [] for name in sides}
        for number in range(warmup + rounds):
            for name in reversed(list(sides)) if number % 2 else sides:
                value = sides[name]()
                if number >= warmup:
                    runs[name].append(value)
        return self.record(title, runs, unit=unit, ratios=ratios)

    def record(
        self,
        title: str,
        runs: Mapping[str, Sequence[float]],
        *,
        unit: str,
        ratios: Sequence[Ratio] = (),
    ) -> dict[str, float]:
        """Report measurements that the caller has already taken; return the medians."""
        medians = {name: statistics.median(values) for name, values in runs.items()}
        width = max(map(len, runs))
        print(f"\n{title}")
        for name, values in runs.items():
            spread = f"{_short(min(values))} to {_short(max(values))}, {len(values)} runs"
            print(f"  {name:<{width}}  {_short(medians[name]):>9} {unit}  ({spread})")
        judged = []
        for ratio in ratios:
            value = medians[ratio.of] / medians[ratio.to]
            verdict, text = _judge(value, ratio.at_least, ratio.at_most)
            print(f"  {ratio.of} / {ratio.to} = {value:.2f}{text}", flush=True)
            judged.append({"of": ratio.of, "to": ratio.to, "value": value, **verdict})
        sides = {name: {"median": medians[name], "runs": list(runs[name])} for name in runs}
        self._comparisons.append({"title": title, "unit": unit, "sides": sides, "ratios": judged})
        return medians

    def figure(
        self,
        title: str,
        value: float,
        unit: str,
        *,
        at_least: float | None = None,
        at_most: float | None = None,
    ) -> None:
        """Report a single number, such as an accuracy."""
        verdict, text = _judge(value, at_least, at_most)
        print(f"{title}: {_short(value)} {unit}".rstrip() + text, flush=True)
        self._figures.append({"title": title, "value": value, "unit": unit, **verdict})

    def __enter__(self) -> "Report":
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        if error is not None:
            return
        saved = {"machine": machine(), "comparisons": self._comparisons, "figures": self._figures}
        RESULTS.mkdir(parents=True, exist_ok=True)
        (RESULTS / f"{self.name}.json").write_text(json.dumps(saved, indent=2) + "\n")


def machine() -> dict[str, Any]:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    models = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    return {
        "cpu": models[0] if models else platform.machine(),
        "cores": len(os.sched_getaffinity(0)),
        "python": platform.python_version(),
    }


def _judge(
    value: float, at_least: float | None, at_most: float | None
) -> tuple[dict[str, Any], str]:
    bounds = {"at_least": at_least, "at_most": at_most}
    target = {name: bound for name, bound in bounds.items() if bound is not None}
    if not target:
        return {}, ""
    met = (at_least is None or value >= at_least) and (at_most is None or value <= at_most)
    wording = ", ".join(f"{name.replace('_', ' ')} {bound:g}" for name, bound in target.items())
    return {**target, "met": met}, f"  (target: {wording}; {'met' if met else 'MISSED'})"


def _short(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
