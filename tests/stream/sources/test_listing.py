import json

import pytest

import pipemode as pm
from pipemode.listings.files import NamedFiles
from pipemode.listings.footage.files import FootageFiles
from pipemode.storage.locations import locate
from tests.support.pipes import filed

ANY_CASE = ["a/2.png", "a/B.png", "b/img2.png", "b/IMG10.png", "C/1.png"]
CAPITALS_FIRST = ["C/1.png", "a/2.png", "a/B.png", "b/IMG10.png", "b/img2.png"]


@pytest.fixture
def folder(tmp_path):
    for name in ANY_CASE:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(name)
    return tmp_path


def files(folder, **options):
    return pm.Files(folder, {"name": pm.Text()}, **options)


def names(stream):
    return [sample["name"] for sample in stream]


def test_files_come_in_the_order_of_a_built_manifest(folder, caplog):
    assert names(files(folder)) == list(locate(folder).walk()) == ANY_CASE
    assert not caplog.text


@pytest.mark.parametrize(
    ("saved", "order"),
    [
        ({}, CAPITALS_FIRST),
        ({"case_sensitive": True}, CAPITALS_FIRST),
        ({"case_sensitive": False}, ANY_CASE),
    ],
)
def test_a_state_resumes_in_the_order_that_it_was_saved_in(folder, saved, order):
    before = files([folder / name for name in order])
    next(iter(before))
    state = {key: value for key, value in before.state_dict().items() if key != "case_sensitive"}
    after = files(folder)
    after.load_state_dict(state | saved)
    assert next(iter(after))["name"] == order[1]
    again = files(folder)
    again.load_state_dict(json.loads(json.dumps(after.state_dict())))
    assert names(again) == order[2:]


def test_every_reader_of_a_folder_leaves_out_the_same_junk(tmp_path):
    data = ["a/1.png", "b/1.png"]
    junk = [".1.png", "a/._1.png", "a/THUMBS.DB", "__MACOSX/a/1.png", ".ipynb_checkpoints/1.png"]
    filed(tmp_path, train={name: name.encode() for name in data + junk})
    folder = tmp_path / "input/data/train"
    assert names(files(folder)) == data
    assert names(pm.Channel("train", {"name": pm.Text()}, root=tmp_path)) == data
    assert list(FootageFiles(locate(folder), videos=False).paths) == data
    assert sorted(NamedFiles(locate(folder)).sidecars()) == sorted(junk)
