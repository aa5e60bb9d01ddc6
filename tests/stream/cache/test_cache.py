"""`Stream.cache`: the same elements, with the source read once."""

import json
import resource
import shutil
import tracemalloc
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

import numpy as np
import pytest

import pipemode as pm
from pipemode.errors import ConfigError
from pipemode.stream.cache.contents import Order
from pipemode.stream.cache.permutation import permutation
from pipemode.stream.cache.step import Caching
from pipemode.stream.stream import extended
from tests.support.streams import Listed, clips, numbers

FRAMES = clips(9, 3, 14)
WITH_A_BAD_ONE = [*FRAMES[:17], ("bad", 2), *FRAMES[18:]]


def doubled(sample):
    return {**sample, "n": sample["n"] * 2}


def jittered(sample, rng):
    return {**sample, "n": sample["n"] + 100 * rng.integers(100)}


def heavy(sample):
    return {**sample, "pixels": np.full(1 << 16, sample["n"] % 256, np.uint8)}


def windows(stream, **more):
    return stream.window(4, sequence="clip", **more)


CHAINS = {
    "alone": lambda s, cache: cache(s),
    "after a map": lambda s, cache: cache(s.map(doubled)),
    "after a filter": lambda s, cache: windows(cache(s.filter(lambda x: x["n"] != 5))),
    "before the window": lambda s, cache: windows(cache(s), offset=1, pad=True).shuffle(8).batch(3),
    "at the end": lambda s, cache: cache(windows(s).shuffle(8, run=2).batch(3, share_frames=True)),
    "after a random map": lambda s, cache: cache(windows(s.map(doubled).map(jittered))),
    "of a share": lambda s, cache: cache(windows(s).shard(0, 2)),
    "of dealt windows": lambda s, cache: cache(s).window(2).shard(1, 2),
    "twice": lambda s, cache: cache(cache(s).map(doubled)),
}


@pytest.mark.parametrize("chain", CHAINS.values(), ids=CHAINS)
def test_every_epoch_is_what_it_would_be_without_the_cache(chain):
    source = Listed(WITH_A_BAD_ONE, max_bad=1)
    plain = chain(pm.Stream(Listed(WITH_A_BAD_ONE, max_bad=1)), lambda stream: stream)
    cached = chain(pm.Stream(source), pm.Stream.cache)
    for _ in range(3):
        assert numbers(cached) == numbers(plain) != []
    assert source.opened == 1


@pytest.mark.parametrize("chain", CHAINS.values(), ids=CHAINS)
@pytest.mark.parametrize("epoch", [0, 2])
def test_a_new_process_resumes_exactly_and_fills_its_own_cache(chain, epoch):
    first = chain(pm.Stream(Listed(WITH_A_BAD_ONE, max_bad=1)), pm.Stream.cache)
    for _ in range(epoch):
        numbers(first)
    elements = iter(first)
    list(islice(elements, 3))
    state = json.loads(json.dumps(first.state_dict()))
    source = Listed(WITH_A_BAD_ONE, max_bad=1)
    second = chain(pm.Stream(source), pm.Stream.cache)
    second.load_state_dict(state)
    assert [numbers(second), numbers(second)] == [numbers(elements), numbers(first)]
    assert source.opened == 1


def test_values_of_every_kind_come_back_and_editing_them_harms_nothing():
    def values(sample):
        n = int(sample["n"])
        return {
            "fixed": np.arange(12, dtype=np.float16).reshape(3, 4).T + n,
            "ragged": np.arange(n),
            "when": np.array(n, "datetime64[s]"),
            "flag": np.array(n % 2 == 0),
            "words": ["a", "é" * n],
            "record": {"n": [n]},
            **sample,
        }

    stream = pm.Stream(Listed(FRAMES)).map(
        values,
        {
            "ragged": pm.Spec((None,), "int64"),
            "fixed": pm.Spec((4, 3), "float16"),
            "flag": pm.Spec((), "bool"),
            "when": pm.Spec((), "datetime64[s]"),
            "words": pm.Spec((2,), "str"),
            "record": pm.Spec((), "json"),
        },
    )
    expected, cached = list(stream), stream.cache()
    for _ in range(3):
        epoch = list(cached)
        np.testing.assert_equal(epoch, expected)
        assert epoch[0]["fixed"].dtype == np.float16
        for sample in epoch:
            sample["fixed"] += 1
            sample["record"]["n"].clear()


def test_an_epoch_that_is_left_early_keeps_nothing():
    source = Listed(FRAMES)
    stream = pm.Stream(source).cache()
    next(iter(stream))
    assert numbers(stream) == numbers(stream) == list(range(26))
    assert source.opened == 2


def test_an_empty_share_is_cached_too(tmp_path):
    source = Listed([])
    stream = windows(extended(pm.Stream(source), Caching(tmp_path, Order(0, 4))))
    assert (numbers(stream), numbers(stream), source.opened) == ([], [], 1)


def test_derived_streams_share_the_cache_but_not_another_shares():
    source = Listed(FRAMES)
    stream = pm.Stream(source).cache()
    numbers(stream)
    assert stream.map(heavy).spec["pixels"].shape == (1 << 16,)
    assert len(numbers(windows(stream))) == 17
    assert source.opened == 1
    shares = [stream.shard(index, 2) for index in range(2)] * 2
    assert [numbers(share)[0] for share in shares] == [0, 1, 0, 1]


def test_a_shuffled_source_is_cached_in_its_first_order_whenever_that_happens(tmp_path):
    for number in range(12):
        (tmp_path / f"{number}.txt").write_text(str(number))

    def texts(stream):
        return [sample["text"] for sample in stream]

    first, second = (pm.Files(tmp_path, {"text": pm.Text()}, shuffle=True).cache() for _ in "12")
    order = texts(first)
    second.load_state_dict(first.state_dict())
    assert texts(first) == texts(second) == order


def test_a_random_field_and_a_folder_that_cannot_hold_it_are_refused(tmp_path):
    (tmp_path / "a.mp4").touch()
    with pytest.raises(ConfigError, match=r"'video' is drawn at random.*sampling: uniform"):
        pm.Files(tmp_path, {"video": pm.Video(4)}).cache()
    uniform = pm.Files(tmp_path, {"video": pm.Video(4, sampling="uniform")})
    with pytest.raises(ConfigError, match=r"cannot keep a cache in .*a.mp4"):
        uniform.cache(tmp_path / "a.mp4")
    with pytest.raises(ConfigError, match="local disk"):
        uniform.cache("s3://bucket/cache")


def test_it_is_on_disk_in_the_folder_under_no_name_and_not_in_memory(tmp_path):
    stream = pm.Stream(Listed(clips(400))).map(heavy, workers=1).cache(tmp_path / "new")
    tracemalloc.start()
    try:
        sums = [sum(int(sample["pixels"][0]) for sample in stream) for _ in range(2)]
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert sums == [sum(n % 256 for n in range(400))] * 2
    assert peak < 400 * (1 << 16) / 10
    assert list((tmp_path / "new").iterdir()) == []
    assert held_in(tmp_path) > 400 << 16


def held_in(folder):
    """The bytes of this process's open files there."""
    links = filter(Path.exists, Path("/proc/self/fd").iterdir())
    return sum(link.stat().st_size for link in links if link.readlink().is_relative_to(folder))


@contextmanager
def writes_failing_after(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize("short_by", [10 << 16, 1])
def test_a_write_that_fails_loses_nothing_and_frees_the_disk(tmp_path, caplog, short_by):
    source = Listed(FRAMES)
    stream = pm.Stream(source).map(heavy).cache(tmp_path)
    with writes_failing_after(26 * ((1 << 16) + 24) - short_by):
        assert numbers(stream) == numbers(stream) == list(range(26))
    assert (source.opened, held_in(tmp_path)) == (2, 0)
    assert caplog.text.count("are not cached, as writing failed") == 1


def test_it_stops_short_of_filling_the_disk_and_at_once_if_it_can_tell(monkeypatch, caplog):
    disk = shutil.disk_usage(".")._replace(total=100 << 20, free=11 << 20)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: disk)
    source = Listed(FRAMES)
    source.length = lambda: len(FRAMES)
    assert numbers(pm.Stream(source).map(heavy).cache()) == list(range(26))
    assert "as it needs 2 MiB, and there is 1 MiB" in caplog.text
    disk = disk._replace(free=9 << 20)
    assert numbers(pm.Stream(Listed(FRAMES)).map(heavy).cache()) == list(range(26))
    assert "the disk is nearly full" in caplog.text


@pytest.mark.parametrize("count", [0, 1, 2, 255, 256, 257, 5000])
def test_a_permutation_has_each_number_once(count):
    assert sorted(permutation(count, "a")) == list(range(count))


def test_a_permutation_is_even_and_never_changes():
    firsts = np.bincount([next(permutation(5, str(seed))) for seed in range(500)])
    assert firsts.min() > 70
    assert list(permutation(8, "0/1/0")) == [5, 3, 2, 0, 7, 6, 4, 1]


@pytest.mark.parametrize("run", [1, 4])
def test_a_jobs_cache_shuffles_all_windows_in_runs_that_share_frames(tmp_path, run):
    frames = clips(300, 2, 60)
    frames[100] = ("bad", 0)
    cached = extended(pm.Stream(Listed(frames, max_bad=1)), Caching(tmp_path, Order(0, run)))
    stream = windows(cached, last=["clip"], offset=2).batch(4, share_frames=True)

    def epoch():
        batches = list(stream)
        return [w for b in batches for w in b["n"][b["window_index"]].tolist()], batches

    (first, _), (second, batches), (third, _) = epoch(), epoch(), epoch()
    assert first == sorted(first) == sorted(second) == sorted(third)
    assert second != third
    assert abs(np.corrcoef(range(len(second)), [window[0] for window in second])[0, 1]) < 0.3
    assert np.median([len(batch["n"]) for batch in batches]) == (7 if run == 4 else 16)
