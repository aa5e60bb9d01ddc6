import itertools
import queue
import threading
from types import MappingProxyType
from unittest.mock import patch

import numpy as np
import pytest

import pipemode as pm
from pipemode import native
from pipemode.fields.base import Field, Origin, Spec
from pipemode.prepare.pack.shrinking import shrunk
from pipemode.stream.source import Encoded, Source
from pipemode.stream.stacking import stack
from pipemode.stream.threads import worker_count
from tests.support.data import encoded
from tests.support.needs import require
from tests.support.pipes import piped, recordio


class Frame(Field):
    """A large field that notes each call. Frame 0 ends only after another one has."""

    def __init__(self):
        self.decoded = []
        self.overtaken = threading.Event()

    def specs(self, name):
        return {name: Spec((512, 512), "uint8")}

    def decode(self, raw, origin):
        if int(raw) == 0:
            assert self.overtaken.wait(30)
        self.decoded.append(int(raw))
        self.overtaken.set()
        return np.full((512, 512), int(raw) % 256, np.uint8)


@pytest.fixture(autouse=True)
def four_workers(monkeypatch):
    monkeypatch.setattr("pipemode.stream.decoding.schedule.worker_count", lambda: 4)


def test_each_frame_is_decoded_once_in_parallel_and_comes_in_order(tmp_path):
    field = Frame()
    with piped(tmp_path, train=[recordio(b"%d" % n for n in range(40))]):
        windows = pm.Channel("train", {"x": field}, root=tmp_path).window(4)
        found = [window["x"][:, 0, 0].tolist() for window in windows]
    assert found == [list(range(start, start + 4)) for start in range(37)]
    assert field.decoded[0] != 0
    assert sorted(field.decoded) == list(range(40))


def test_decoding_runs_only_a_little_ahead_of_the_consumer(tmp_path, monkeypatch):
    held_up, taken = threading.Event(), threading.Event()

    class Watched(queue.Queue):
        def put(self, item, timeout=None):
            if taken.is_set() and self.full():
                held_up.set()
            super().put(item, timeout=timeout)

    monkeypatch.setattr("pipemode.stream.threads.queue.Queue", Watched)
    field = Frame()
    with piped(tmp_path, train=[recordio(b"%d" % n for n in range(5000))]):
        samples = iter(pm.Channel("train", {"x": field}, root=tmp_path))
        assert len(list(itertools.islice(samples, 3))) == 3
        taken.set()
        assert held_up.wait(60)
        samples.close()
    assert len(field.decoded) < 200


def test_samples_that_arrive_singly_are_decoded_together_once_decoding_lags(monkeypatch):
    monkeypatch.setattr("pipemode.stream.decoding.schedule.worker_count", lambda: 1)
    sizes, read = [], threading.Event()

    class Together(Frame):
        def decode_together(self, raws):
            assert read.wait(30)
            sizes.append(len(raws))
            return [np.array(int(raw)) for raw in raws]

    class Singly(Source):
        fields = MappingProxyType({"x": Together()})

        def read(self, epoch, stop, meter):
            for number in range(20):
                yield [Encoded({"x": b"%d" % number}, number)]
                if number == 4:
                    read.set()

        def place(self, epoch, sample, field=""):
            return ""

    assert [sample["x"] for sample in pm.Stream(Singly())] == list(range(20))
    assert max(sizes) > 1


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
def test_files_of_images_are_decoded_together_and_bad_ones_alone(kind, tmp_path, monkeypatch):
    require(native.core, "the C extension; run: make install")
    field, paths = pm.Image((9, 12, 3)), [tmp_path / f"{n}.{kind}" for n in range(40)]
    for number, path in enumerate(paths):
        path.write_bytes(encoded(np.full((9, 12, 3), 5 * number, "uint8"), kind))
    expected = [field.decode(path, Origin()) for path in paths[:20] + paths[22:]]
    files = pm.Files(paths, {"x": field}, max_bad=2)
    paths[20].write_bytes(paths[20].read_bytes()[:-20])
    paths[21].unlink()
    monkeypatch.setattr("pipemode.stream.decoding.schedule.worker_count", lambda: 1)
    with (
        patch.object(pm.Image, "decode", wraps=field.decode) as alone,
        patch.object(pm.Image, "decode_together", wraps=field.decode_together) as together,
    ):
        np.testing.assert_array_equal([sample["x"] for sample in files], expected)
    assert [call.args[0] for call in alone.call_args_list] == paths[20:22]
    assert together.call_count < 20


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({}, 64),
        ({"cpu.max": "max 100000"}, 64),
        ({"cpu.max": "350000 100000"}, 4),
        ({"cpu.max": "9600000 100000"}, 64),
        ({"cpu/cpu.cfs_quota_us": "200000", "cpu/cpu.cfs_period_us": "100000"}, 2),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 64),
    ],
)
def test_the_worker_count_follows_the_containers_limit(tmp_path, monkeypatch, files, cores):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(64))
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text + "\n")
    assert worker_count(tmp_path) == cores


def test_a_batch_that_several_threads_copy_is_the_same(monkeypatch):
    monkeypatch.setattr("pipemode.stream.stacking.worker_count", lambda: 16)
    frames = list(np.random.default_rng(0).integers(0, 256, (101, 512, 512, 1), np.uint8))
    assert np.array_equal(stack(frames, "x", str), frames)


def test_values_that_are_strided_or_of_another_type_are_stacked_by_value():
    square = np.arange(4, dtype=np.int32).reshape(2, 2)
    for other in (square.T, square.astype(np.int16), square.astype(">i4")):
        assert stack([square, other], "x", str).tolist() == [square.tolist(), other.tolist()]
    assert stack([np.float32(1), np.int32(2)], "x", str).tolist() == [1, 2]
    with pytest.raises(pm.StreamError, match=r"shapes \(1, 4\) and \(2, 2\)"):
        stack([square, square.reshape(1, 4)], "x", str)


@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
def test_shrunk_frames_are_batched_where_they_lie_and_copied_for_editing(dtype, tmp_path):
    field, frames = pm.Image((9, 12), dtype), np.arange(216, dtype=dtype).reshape(2, 9, 12)
    stored = [shrunk(field, encoded(frame, "PNG")) for frame in frames]
    view, cut = field.decode_together([stored[0], stored[1][:-1]])
    assert np.shares_memory(view, np.frombuffer(stored[0], "uint8"))
    assert cut is None
    with piped(tmp_path, train=[recordio(stored)] * 2):
        samples = pm.Channel("train", {"x": field}, root=tmp_path)
        [batch] = samples.batch(2)
        np.testing.assert_array_equal(batch["x"], frames, strict=True)
        for sample, frame in zip(samples, frames, strict=True):
            sample["x"] += 1
            np.testing.assert_array_equal(sample["x"], frame + 1)
