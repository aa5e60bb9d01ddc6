"""`to_torch` in one rank, by itself and in a `DataLoader`."""

import gc
import importlib.util
import json
import threading
from itertools import chain, islice
from pathlib import Path

import numpy as np
import PIL.Image
import pytest
import torch
from torch.utils.data import DataLoader, IterableDataset
from torchdata.stateful_dataloader import StatefulDataLoader

import pipemode as pm
from tests.adapters.torch.with_torch import numbered
from tests.adapters.torch.with_torch.numbered import batches, epoch, fifos_opened, labels, served
from tests.support.data import FIELDS, job, succeeds
from tests.support.pipes import piped, recordio
from tests.support.streams import Listed, clips

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")


def expected(folder, epochs):
    """What the stream itself gives, from a channel of its own."""
    with served(folder / "plain", 41):
        stream = batches(folder / "plain")
        return [[batch["label"].tolist() for batch in stream] for _ in range(epochs)]


def pictures(folder, count, size=8):
    for number in range(count):
        PIL.Image.fromarray(np.full((size, size), number, np.uint8)).save(folder / f"{number}.png")
    return pm.Files(folder, {"image": pm.Image((size, size, 1))}, shuffle=True)


def test_the_extra_brings_the_fast_decoders_and_no_tensorflow():
    assert importlib.util.find_spec("pipemode.native._core")
    assert not importlib.util.find_spec("tensorflow")


def test_numbers_become_tensors_and_text_becomes_lists(tmp_path):
    fields = {"v": pm.Array((2,), "float32"), "word": pm.Text(), "note": pm.Json()}
    with piped(tmp_path, train=[recordio([b"[1, 2]", b"hi", b'{"a": 1}'] * 2)] * 3):
        stream = pm.Channel("train", fields, root=tmp_path)
        [(x, y)] = stream.batch(2).to_torch(["word", "note"], "v")
        assert x == {"word": ["hi", "hi"], "note": ['{"a": 1}'] * 2}
        assert (y.dtype, y.tolist()) == (torch.float32, [[1, 2], [1, 2]])
        assert list(stream.to_torch("word")) == ["hi", "hi"]
        with pytest.raises(pm.ConfigError, match="input 'w' is not a field"):
            stream.to_torch("w")


def test_a_reversed_or_read_only_array_becomes_a_tensor():
    def views(sample):
        return {"back": np.arange(3)[::-1], "same": np.broadcast_to(sample["n"], 3)}

    [x] = pm.Stream(Listed(clips(1))).map(views).to_torch(["back", "same"])
    assert (x["back"].tolist(), x["same"].add_(1).tolist()) == ([2, 1, 0], [1, 1, 1])


@pytest.mark.parametrize("workers", [0, 2])
def test_a_batch_stays_valid_while_any_part_of_it_is_held(tmp_path, workers):
    dataset = pictures(tmp_path, 24, size=1024).batch(2).to_torch("image")
    holders = [lambda x: x[1:], torch.Tensor.untyped_storage, torch.Tensor.numpy, torch.from_dlpack]
    held = []
    for number, x in enumerate(DataLoader(dataset, batch_size=None, num_workers=workers)):
        assert x.is_contiguous()  # As pinning needs.
        held.append((holders[number % 4](x), int(x[1, 0, 0])))
    for part, value in held:
        if isinstance(part, torch.UntypedStorage):
            part = torch.empty(0, dtype=torch.uint8).set_(part)
        assert (part.reshape(-1)[-(1 << 20) :] == value).all()


def shared_file(tensor):
    """The inode of the dealer's block that holds the tensor, if one does."""
    for line in Path("/proc/self/maps").read_text().splitlines():
        start, end = (int(edge, 16) for edge in line.split()[0].split("-"))
        if "pipemode-batch" in line and start <= tensor.data_ptr() < end:
            return line.split()[4]
    return None


def second_picture_turned(x):
    return x.add_(1)[1].transpose(0, 1)


def test_large_batches_pass_through_workers_in_memory_that_is_used_again():
    stream = pm.Stream(Listed(clips(80))).map(lambda s: {"image": np.full((512, 256), s["n"])})
    dataset, files = stream.batch(2).to_torch("image"), []
    loader = DataLoader(dataset, batch_size=None, num_workers=2, collate_fn=second_picture_turned)
    for number, x in enumerate(loader):
        assert torch.equal(x, torch.full((256, 512), 2 * number + 2))
        files.append(shared_file(x))
    assert len(files) == 40 and None not in files and len(set(files)) <= 16


def of_many_kinds(n):
    grown = n.float().requires_grad_()
    return [n + 1, n[:0], n[0], n.bfloat16(), n.to_sparse(), grown]


def test_a_workers_own_tensors_arrive_as_they_were_made():
    dataset = pm.Stream(Listed(clips(3))).batch(3).to_torch("n")
    [got] = DataLoader(dataset, batch_size=None, num_workers=1, collate_fn=of_many_kinds)
    for one, made in zip(got, of_many_kinds(torch.arange(3)), strict=True):
        torch.testing.assert_close(one, made)
        assert one.requires_grad == made.requires_grad


def test_more_large_batches_may_be_held_than_there_are_shared_blocks():
    stream = pm.Stream(Listed(clips(40))).map(lambda s: {"image": np.full((512, 256), s["n"])})
    held = list(DataLoader(stream.batch(1).to_torch("image"), batch_size=None, num_workers=2))
    assert [x.unique().tolist() for x in held] == [[number] for number in range(40)]
    assert shared_file(held[0]) and not shared_file(held[-1])


@pytest.mark.parametrize(
    ("start", "workers", "persistent"),
    [
        (None, 0, False),
        ("fork", 3, False),
        ("fork", 2, True),
        ("spawn", 1, False),
        ("spawn", 2, True),
    ],
)
def test_workers_change_nothing_and_each_epoch_opens_one_fifo(tmp_path, start, workers, persistent):
    with served(tmp_path, 41):
        # This map's shapes are learnt by opening the pipe early, and it cannot be pickled.
        frames = pm.Channel("train", numbered.FIELDS, root=tmp_path / "ml").map(lambda s: s)
        stream = frames.window(3, last=["label"]).shuffle(16, run=2).batch(4, share_frames=True)
        loader = DataLoader(
            stream.to_torch("n", "label"),
            batch_size=None,
            num_workers=workers,
            persistent_workers=persistent,
            multiprocessing_context=start,
        )
        got = [epoch(loader) for _ in range(2)]
        assert fifos_opened(tmp_path) == 2
    assert got == expected(tmp_path, 2)
    assert sorted(chain(*got[0])) == list(range(41))
    assert got[0] != got[1]


@pytest.mark.parametrize("persistent", [False, True])
def test_files_arrive_once_in_a_new_order_when_the_loader_batches(tmp_path, persistent):
    dataset = pictures(tmp_path, 50).to_torch("image")
    loader = DataLoader(dataset, batch_size=8, num_workers=3, persistent_workers=persistent)
    first, second = ([n for x in loader for n in x[:, 0, 0, 0].tolist()] for _ in range(2))
    assert sorted(first) == sorted(second) == list(range(50))
    assert first != second


class Even(IterableDataset):
    def __init__(self, dataset):
        self.dataset = dataset

    def __iter__(self):
        return (int(n) for n in self.dataset if n % 2 == 0 or n < 100)


def test_a_worker_that_discards_most_elements_is_not_held_up_by_the_others():
    source = Listed(clips(400))
    loader = DataLoader(Even(pm.Stream(source).to_torch("n")), batch_size=None, num_workers=2)
    assert sorted(loader) == [*range(100), *range(100, 400, 2)]
    assert source.fields["n"].decoded == list(range(400))


@pytest.mark.parametrize("persistent", [False, True])
def test_after_a_break_the_next_iteration_is_the_next_epoch(tmp_path, persistent):
    count = 60_000  # More than a pipe holds, so the service is still writing at the break.
    with served(tmp_path, count):
        frames = pm.Channel("train", numbered.FIELDS, root=tmp_path / "ml", timeout=20)
        stream = frames.filter(lambda s: s["n"] < 50).map(lambda s: s).batch(2)
        loader = DataLoader(
            stream.to_torch("n"), None, num_workers=2, persistent_workers=persistent
        )
        for _ in range(3):
            assert [x.tolist() for x in islice(loader, 2)] == [[-2, -1], [0, 1]]
        assert fifos_opened(tmp_path) == 3


@pytest.mark.parametrize("workers", [0, 2])
def test_an_error_keeps_its_type_and_message_and_comes_in_its_turn(tmp_path, workers):
    got = []
    with served(tmp_path, 41, spoil=20):
        stream = numbered.windows(tmp_path).batch(4, share_frames=True)
        loader = DataLoader(stream.to_torch("n", "label"), batch_size=None, num_workers=workers)
        with pytest.raises(pm.SampleError, match="channel 'train', epoch 0, record 44, field 'n'"):
            got.extend(map(labels, loader))
    assert list(chain(*got)) == list(range(20))


def test_an_error_in_a_function_shows_its_traceback_through_a_worker():
    stream = pm.Stream(Listed(clips(9))).map(lambda s: {"n": 1 // (5 - int(s["n"]))})
    with pytest.raises(pm.TransformError, match=r"(?s)Traceback.*ZeroDivisionError.*record 5"):
        list(DataLoader(stream.to_torch("n"), num_workers=1))


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("taken", [1, 6, 11])
def test_a_state_resumes_exactly_with_any_number_of_workers(tmp_path, taken, workers):
    with served(tmp_path, 41):
        stream = batches(tmp_path)
        dataset = stream.to_torch("n", "label")
        loader = DataLoader(dataset, batch_size=None)
        before = [epoch(loader), epoch(islice(loader, taken))]
        state = json.loads(json.dumps(dataset.state_dict()))
        assert state == stream.state_dict()
        dataset = batches(tmp_path).to_torch("n", "label")
        dataset.load_state_dict(state)
        loader = DataLoader(dataset, batch_size=None, num_workers=workers)
        got = [before[0], before[1] + epoch(loader), epoch(loader)]
    assert got == expected(tmp_path, 3)


def test_the_state_is_refused_while_workers_run_ahead(tmp_path):
    with served(tmp_path, 41):
        stream = batches(tmp_path)
        dataset = stream.to_torch("n", "label")
        next(iter(DataLoader(dataset, batch_size=None, num_workers=2)))
        for holder in (stream, dataset):
            with pytest.raises(pm.ConfigError, match=r"num_workers=0.*StatefulDataLoader"):
                holder.state_dict()
        next(iter(dataset))
        assert (stream.state_dict()["epoch"], dataset.state_dict()["consumed"]) == (1, 1)


@pytest.mark.parametrize("persistent", [False, True])
@pytest.mark.parametrize("taken", [0, 1, 5, 11, None])
def test_a_stateful_loader_resumes_exactly_with_workers(tmp_path, taken, persistent):
    def make():
        dataset = batches(tmp_path).to_torch("n", "label")
        return StatefulDataLoader(dataset, None, num_workers=3, persistent_workers=persistent)

    with served(tmp_path, 41):
        loader = make()
        got = [epoch(loader), epoch(islice(loader, taken))]
        for more in (1, None) if taken in (0, 1, 5) else (None,):  # Resuming twice in one epoch.
            state, loader = loader.state_dict(), make()
            gc.collect()
            loader.load_state_dict(state)
            if taken is not None:
                got[1] += epoch(islice(loader, more))
        got.append(epoch(loader))
    assert got == expected(tmp_path, 3)


def test_a_stateful_loader_that_batches_by_itself_is_refused():
    def make():
        dataset = pm.Stream(Listed(clips(99))).to_torch("n")
        return StatefulDataLoader(dataset, batch_size=8, num_workers=2)

    loader, resumed = make(), make()
    next(iter(loader))
    resumed.load_state_dict(loader.state_dict())
    with pytest.raises(pm.ConfigError, match="batch_size=None"):
        next(iter(resumed))


def test_a_dataset_that_is_let_go_leaves_no_thread_and_no_descriptor():
    def held():
        gc.collect()
        return set(threading.enumerate()) | set(Path("/proc/self/fd").iterdir())

    stream = pm.Stream(Listed(clips(3)))
    stream.to_torch("n")
    before = len(held())
    for _ in range(5):
        assert len(list(stream.to_torch("n"))) == 3
    assert len(held()) <= before


def test_a_dataset_that_is_let_go_leaves_no_shared_block():
    def blocks():
        gc.collect()
        return Path("/proc/self/maps").read_text().count("pipemode-batch")

    before = blocks()
    stream = pm.Stream(Listed(clips(8))).map(lambda s: {"image": np.full((512, 256), s["n"])})
    loader = DataLoader(stream.batch(1).to_torch("image"), batch_size=None, num_workers=2)
    assert sum(map(len, loader)) == 8
    assert blocks() > before
    del loader
    assert blocks() == before


def test_ranks_that_torchrun_did_not_start_are_refused(monkeypatch):
    stream = pm.Stream(Listed(clips(3)))
    early = stream.to_torch("n")
    monkeypatch.setenv("WORLD_SIZE", "2")
    with pytest.raises(pm.ConfigError, match="start them with torchrun"):
        stream.to_torch("n")
    with pytest.raises(pm.ConfigError, match="made before there were ranks"):
        iter(early)
    assert len(list(stream.to_torch("n", across_ranks=False))) == 3


@pytest.mark.parametrize("workers", [0, 2])
def test_a_shuffled_manifest_gives_each_window_once_and_resumes(tmp_path, workers):
    rows = [{"n": n, "label": n, "clip": f"clip {n // 10}"} for n in range(50)]
    (tmp_path / "m").write_text("".join(json.dumps(row) + "\n" for row in rows))

    def loader():
        fields = numbered.FIELDS | {"clip": pm.Text()}
        frames = pm.Manifest(tmp_path / "m", fields, shuffle=True)
        windows = frames.window(3, sequence="clip", last=["label"]).shuffle(8, run=2)
        dataset = windows.batch(4, share_frames=True).to_torch("n", "label")
        return StatefulDataLoader(dataset, batch_size=None, num_workers=workers)

    whole = epoch(loader())
    assert sorted(chain(*whole)) == [n for n in range(50) if n % 10 >= 2]
    first, second = loader(), loader()
    begun = list(map(labels, islice(first, 5)))
    second.load_state_dict(first.state_dict())
    assert begun + epoch(second) == whole


@pytest.mark.parametrize("workers", [0, 2])
def test_runs_come_with_a_label_for_each_frame_and_a_mask(tmp_path, workers):
    with served(tmp_path, 41):
        runs = numbered.windows(tmp_path).runs(8).shuffle(4).batch(2)
        found = []
        for x, y, mask in DataLoader(runs.to_torch("n", "label"), None, num_workers=workers):
            assert x.unfold(1, numbered.LENGTH, 1)[mask][:, -1].tolist() == y[mask].tolist()
            found += y[mask].tolist()
    assert sorted(found) == list(range(41))


@pytest.mark.parametrize("workers", [0, 2])
def test_a_shrunk_packs_frames_are_the_files_and_may_be_edited(tmp_path, workers):
    pictures(tmp_path, 6)
    picture = {"type": "image", "shape": [4, 4, 1], "resize": True}
    rows = [{"image-ref": f"{n}.png", "label": [n, 0, 0], "clip": "a"} for n in range(6)]
    source = job(tmp_path, rows, fields=FIELDS | {"image-ref": picture}, window=None)
    succeeds("pack", source, "--out", tmp_path / "pack", "--shrink")
    frames = pm.Records(tmp_path / "pack", {"image-ref": pm.Image((4, 4, 1), resize=True)})
    loader = DataLoader(frames.to_torch("image-ref"), batch_size=None, num_workers=workers)
    for _ in range(2):
        assert [x.add_(1).unique().item() for x in loader] == [1, 2, 3, 4, 5, 6]
