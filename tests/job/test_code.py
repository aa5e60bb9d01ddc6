"""The user's own Python: each folder's files apart, here and in worker processes."""

import os
import pickle
import sys

import pytest

import pipemode as pm
from pipemode.job import code


def folder_of(folder, files):
    for name, source in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(source)
    return folder


@pytest.fixture(autouse=True)
def own_path(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))


def test_folders_keep_their_own_files_of_the_same_names(tmp_path):
    late = "def value():\n    import helpers\n    return helpers.VALUE"
    one, two = (
        folder_of(tmp_path / str(n), {"lib/own.py": late, "lib/helpers.py": f"VALUE = {n}"})
        for n in (1, 2)
    )
    functions = [code.load("lib/own.py:value", folder) for folder in (one, two)]
    assert [function() for function in functions] == [1, 2]
    assert not list(tmp_path.rglob("__pycache__"))


def test_a_file_runs_once_whether_it_is_named_or_imported(tmp_path):
    folder_of(tmp_path, {"a.py": "class A: pass", "b.py": "from a import A"})
    assert code.load("b.py:A", tmp_path) is code.load("a.py:A", tmp_path)


@pytest.mark.parametrize("file", ["model.v2.py", "my model.py", "v1.0/json.py", "numpy.py"])
def test_a_file_may_have_any_name(tmp_path, file):
    source = "import json, numpy\ndef f(): return json.dumps(numpy.arange(2).tolist())"
    assert code.load(f"{file}:f", folder_of(tmp_path, {file: source}))() == "[0, 1]"


def test_a_pickle_finds_the_class_in_a_neighbour(tmp_path):
    folder_of(tmp_path, {"own.py": "from pickle import loads", "scaling.py": "class Scale: by = 3"})
    assert code.load("own.py:loads", tmp_path)(b"cscaling\nScale\n.").by == 3
    del sys.modules["scaling"]


def test_a_model_that_is_opened_again_is_read_again(tmp_path):
    for source in ("def f(): return 1", "def f(): return 2"):
        code.open_model(folder_of(tmp_path, {"own.py": source}), ["own.py:f"], has_assets=False)
        assert code.load("own.py:f", tmp_path)() == int(source[-1])
    assert str(tmp_path) not in sys.path


def test_worker_processes_import_the_files_and_open_the_assets(tmp_path):
    own = """
import os, threading
LOCK = threading.Lock()
def setup(): return int(open("gain.txt").read())
def scale(sample, gain, rng):
    import helpers
    with LOCK:
        return {"n": helpers.VALUE * gain, "pid": os.getpid()}
"""
    folder_of(tmp_path, {"own.py": own, "helpers.py": "VALUE = 2", "gain.txt": "21"})
    code.open_model(tmp_path, ["own.py:scale"], has_assets=True)
    scale = code.for_workers("own.py:scale", tmp_path)
    setup = code.for_workers("own.py:setup", tmp_path, setup=True)
    files = pm.Files(tmp_path / "gain.txt", {"text": pm.Text()})
    [sample] = files.map(scale, setup=setup, workers=1, processes=True)
    assert sample["n"] == 42
    assert sample["pid"] != os.getpid()
    assert pickle.loads(pickle.dumps(setup))() == 21


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("\n1 / 0", r"cannot import own.py: ZeroDivisionError: division by zero \(line 2\)"),
        ("import no_such_package", "No module named 'no_such_package'.*[Ii]nstall"),
        ("from helpers import x", "cannot import name 'x' from 'helpers'"),
        ("def crops(): pass", "own.py has no function 'crop'.*'crops'"),
    ],
)
def test_what_cannot_be_loaded_is_explained(tmp_path, source, message):
    with pytest.raises(pm.ConfigError, match=message):
        code.load("own.py:crop", folder_of(tmp_path, {"own.py": source, "helpers.py": ""}))
