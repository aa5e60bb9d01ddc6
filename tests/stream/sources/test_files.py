from pathlib import Path

import h5py
import numpy as np
import pytest

import pipemode as pm
from pipemode.fields.hdf5 import blocks as hdf5_blocks
from pipemode.fields.hdf5 import cache as hdf5_cache
from pipemode.fields.hdf5 import settings as hdf5_settings

TEXT = {"text": pm.Text()}
X = {"x": pm.Array((2,), "float32")}


def texts(stream):
    return [sample["text"] for sample in stream]


def fill(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(name)


def write_rows(path, *rows):
    with h5py.File(path, "w") as file:
        file["x"] = np.repeat(np.array(rows, "f8")[:, None], 2, 1)
        file["name"] = [f"row {row}" for row in rows]


def firsts(stream):
    return [sample["x"][0] for sample in stream]


def test_a_folder_or_glob_is_in_natural_order_and_a_list_in_its_own(tmp_path):
    names = ["a2/x", "a10/x", "b1", "b02", "b10"]
    fill(tmp_path, *names, ".DS_Store", "._b1", "Thumbs.db", "__MACOSX/b1")
    (tmp_path / "a2/again").symlink_to(tmp_path)
    assert texts(pm.Files(tmp_path, TEXT)) == names
    assert texts(pm.Files(f"{tmp_path}/b*", TEXT)) == names[2:]
    assert texts(pm.Files((tmp_path / name for name in names[::-1]), TEXT)) == names[::-1]


def test_a_folder_whose_name_looks_like_a_glob_is_a_folder(tmp_path):
    fill(tmp_path / "run [1]", "é 1")
    [sample] = pm.Files(tmp_path / "run [1]", TEXT, path_field="path")
    assert sample == {"text": "é 1", "path": str(tmp_path / "run [1]/é 1")}


@pytest.mark.parametrize(
    ("paths", "message"),
    [
        ("*.h5", r"no file matches '\*\.h5'"),
        (".", r"has no .*\.h5.* files"),
        ([], "list of files is empty"),
        (["absent.h5"], r"absent\.h5' is not a file"),
        ("s3://bucket/data", "through a Channel"),
    ],
)
def test_finding_no_files_is_an_error(paths, message, tmp_path, monkeypatch):
    fill(tmp_path, "README.txt")
    monkeypatch.chdir(tmp_path)
    with pytest.raises(pm.ConfigError, match=message):
        pm.Hdf5Files(paths, X)


def test_shuffled_files_are_seeded_differ_each_epoch_and_resume(tmp_path):
    fill(tmp_path, *map(str, range(20)))
    stream, again, resumed = (pm.Files(tmp_path, TEXT, shuffle=True, seed=3) for _ in range(3))
    first, second = texts(stream), texts(stream)
    assert first != second
    assert sorted(first) == sorted(second) == sorted(map(str, range(20)))
    assert texts(again) == first
    next(epoch := iter(again))
    resumed.load_state_dict(again.state_dict())
    epoch.close()
    assert texts(resumed) == second[1:]


def test_hdf5_files_skip_other_files_and_up_to_max_bad_bad_ones(tmp_path):
    write_rows(tmp_path / "1.h5", 1, 2)
    write_rows(tmp_path / "10.HDF5", 3)
    fill(tmp_path, "2.h5", "notes.txt")
    assert firsts(pm.Hdf5Files(tmp_path, X, max_bad=1)) == [1, 2, 3]
    with pytest.raises(pm.SampleError, match=r"2\.h5"):
        list(pm.Hdf5Files(tmp_path, X))


def test_no_file_stays_open(tmp_path, monkeypatch):
    monkeypatch.setattr(hdf5_blocks, "_BLOCK_BYTES", 1)
    write_rows(tmp_path / "1.h5", 1, 2, 3)
    assert firsts(pm.Hdf5Files(tmp_path, X)) == [1, 2, 3]
    write_rows(tmp_path / "1.h5", 4)  # HDF5 refuses to overwrite a file that is open.
    assert firsts(pm.Hdf5Files(tmp_path, X)) == [4]


def test_later_epochs_ask_hdf5_only_about_files_that_changed(tmp_path, monkeypatch):
    opened, open_file = [], hdf5_blocks.open_file
    monkeypatch.setattr(hdf5_blocks, "open_file", lambda p: opened.append(p.name) or open_file(p))
    monkeypatch.setattr(hdf5_settings, "_SETTLED_NS", -(10**9))
    write_rows(tmp_path / "1.h5", 1)
    write_rows(tmp_path / "2.h5", 2, 3)
    stream = pm.Hdf5Files(tmp_path, X)
    assert firsts(stream) == firsts(stream) == [1, 2, 3]
    write_rows(tmp_path / "1.h5", 7, 8)
    assert firsts(stream) == [7, 8, 2, 3]
    assert sorted(opened) == ["1.h5", "1.h5", "2.h5"]
    (tmp_path / "2.h5").write_bytes((tmp_path / "2.h5").read_bytes()[:-1])
    with pytest.raises(pm.SampleError, match=r"2\.h5.* cut"):
        firsts(stream)


@pytest.fixture
def reads(monkeypatch):
    """The names of the files that the cache had to read."""
    names, blocks_of = [], hdf5_cache.blocks_of
    monkeypatch.setattr(
        hdf5_cache,
        "blocks_of",
        lambda field, path: names.append(path.name) or blocks_of(field, path),
    )
    return names


@pytest.mark.parametrize("on_disk", [False, True])
def test_a_cache_reads_a_file_again_only_when_it_changes(on_disk, tmp_path, reads):
    write_rows(tmp_path / "1.h5", 1)
    write_rows(tmp_path / "2.h5", 2, 3)
    fields = {**X, "name": pm.Text()}
    stream = pm.Hdf5Files(tmp_path, fields, cache=tmp_path / "cache" if on_disk else True)
    for sample in stream:
        sample["x"] += 100
    assert [(s["x"][0], s["name"]) for s in stream] == [(n, f"row {n}") for n in (1, 2, 3)]
    assert sorted(reads) == ["1.h5", "2.h5"]
    write_rows(tmp_path / "1.h5", 7, 8)
    assert firsts(stream) == [7, 8, 2, 3]
    assert reads[2:] == ["1.h5"]


def test_a_cache_folder_outlives_its_stream_and_mends_itself(tmp_path, reads, monkeypatch):
    monkeypatch.setattr(hdf5_blocks, "_BLOCK_BYTES", 1)
    write_rows(tmp_path / "1.h5", 1, 2, 3)

    def read(fields=X):
        return firsts(pm.Hdf5Files(tmp_path, fields, cache=tmp_path / "cache"))

    assert read() == read() == [1, 2, 3]
    assert len(reads) == 1
    [entry] = (tmp_path / "cache").iterdir()
    whole = entry.read_bytes()
    for size in range(0, len(whole), 7):
        entry.write_bytes(whole[:size])
        assert read() == [1, 2, 3]
        assert entry.read_bytes() == whole
    assert read({"x": pm.Array((2,), "int8")})[0].dtype == "int8"


def test_a_cache_that_cannot_be_written_says_so(tmp_path):
    write_rows(tmp_path / "1.h5", 1)
    with pytest.raises(pm.StreamError, match="cannot write to the cache"):
        list(pm.Hdf5Files(tmp_path, X, cache=tmp_path / "1.h5" / "cache"))


def test_the_length_is_known_and_plain_fit_trains_on_every_sample(tmp_path):
    import keras

    for number in range(5):
        write_rows(tmp_path / f"{number}.h5", *range(number + 1))
    dataset = pm.Hdf5Files(tmp_path, X).shuffle(8, seed=0).batch(4).to_tf("x", "x")
    assert len(dataset) == 4
    model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(2, kernel_initializer="zeros")])
    model.compile(keras.optimizers.Adam(0.1), "mse")
    losses = model.fit(dataset, epochs=3, verbose=0).history["loss"]
    assert int(model.optimizer.iterations) == 12
    assert losses[-1] < losses[0]

    paths = pm.Files(tmp_path, {}, path_field="path")
    sizes = paths.map(lambda sample: {"size": Path(sample["path"]).stat().st_size})
    assert len(sizes.batch(2).to_tf("size")) == 3
