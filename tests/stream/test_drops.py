"""A reader that wants them hears of dropped samples in order, and may do without threads."""

import json
import threading

import pytest

import pipemode as pm
from pipemode.stream.drops import place_of
from pipemode.stream.epochs import Epochs
from pipemode.stream.plan import Plan
from pipemode.stream.stream import plan_of


def read(stream, **options):
    plan = plan_of(stream)
    return Plan(Epochs(plan.epochs.source, **options), plan.steps).read(lambda sample: sample)


@pytest.fixture
def numbers(tmp_path):
    """Lines 1 to 40, each holding its number, of which every seventh is bad."""
    lines = [json.dumps({"x": "bad" if n % 7 == 0 else n}) for n in range(1, 41)]
    (tmp_path / "data.manifest").write_text("\n".join(lines))
    return pm.Manifest(tmp_path / "data.manifest", {"x": pm.Array((), "int64")}, max_bad=5)


@pytest.mark.parametrize("threads", [True, False])
def test_dropped_samples_keep_their_places_though_maps_read_ahead(numbers, threads):
    stream = numbers.map(dict, workers=3).filter(lambda s: s["x"] % 5).map(dict, workers=3)
    seen = []

    def dropped(drop):
        seen.append((drop.place.record, "bad" if drop.error else "filtered"))

    for sample in read(stream, threads=threads, dropped=dropped):
        seen.append((place_of(sample).record, "kept"))
    assert seen == [
        (n, "bad" if n % 7 == 0 else "filtered" if n % 5 == 0 else "kept") for n in range(1, 41)
    ]


def test_without_steps_a_bad_sample_is_reported_as_it_is_stored(numbers):
    def dropped(drop):
        raise LookupError(drop.stored.bad_field, drop.stored.values["x"])

    with pytest.raises(LookupError, match="'x', b'bad'"):
        list(read(numbers, dropped=dropped))


def test_without_threads_functions_run_on_the_callers_and_not_ahead(numbers):
    calls = []
    stream = numbers.map(lambda sample: calls.append(threading.get_ident()) or sample, workers=3)
    next(read(stream, threads=False))
    assert calls == [threading.get_ident()]
