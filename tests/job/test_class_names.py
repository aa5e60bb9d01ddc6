"""Class numbers are matched by name, wherever the data says what they stand for."""

import json
from pathlib import Path

import pytest
from ruamel.yaml import YAML

import pipemode as pm
from pipemode.job import streams
from pipemode.job.classes import require_same_numbers, with_class_names
from pipemode.job.file.load import load_job
from pipemode.job.saved import bundle
from pipemode.job.saved.rerun import Recipe
from pipemode.launch.local import serve_job
from pipemode.storage.locations import locate
from tests.support.data import succeeds

ANIMALS = ["cat", "dog", "fox"]
NUMBER = {"type": "array", "shape": [], "dtype": "int64"}


def named(*names, **keys):
    return {"type": "class", "names": list(names), **keys}


def write(path, rows):
    path.write_text("".join(json.dumps({"x": [0.5]} | row) + "\n" for row in rows))
    return path


def numbered(names):
    return [{"label": number, "class": name} for number, name in enumerate(names)]


def job_file(folder, label, channel=None, **parts):
    channels = {name: {"manifest": write(folder / name, rows).name} for name, rows in parts.items()}
    job = {
        "name": "animals",
        "channels": {name: keys | (channel or {}) for name, keys in channels.items()},
        "fields": {"x": {"type": "array", "shape": [1], "dtype": "float32"}, "label": label},
        "inputs": "x",
        "target": "label",
        "model": "encoder_head",
    }
    YAML().dump(job, folder / "job.yaml")
    return folder / "job.yaml"


def settled(path):
    return with_class_names(load_job(path), locate(path.parent))


def received(path, channel):
    """The labels as the trainer gets them, with the job that travelled in the request."""
    with serve_job(load_job(path), path.parent) as served:
        root = Path(served.root)
        sent = json.loads((root / "input/config/hyperparameters.json").read_text())
        job = type(load_job(path)).model_validate(bundle.unpack(sent).job)
        samples = streams.samples(job, channel, root=root, folder=path.parent)
        return [sample["label"].tolist() for sample in samples]


@pytest.mark.parametrize("mode", ["Pipe", "File", "FastFile"])
def test_a_job_may_list_the_names_in_another_order(tmp_path, mode):
    path = job_file(tmp_path, named("fox", "cat", "dog"), {"mode": mode}, train=numbered(ANIMALS))
    assert received(path, "train") == [1, 2, 0]


@pytest.mark.parametrize("label", [named(*ANIMALS), NUMBER, named(0, 1, 2)])
def test_a_channel_with_only_some_classes_gets_the_numbers_of_training(tmp_path, label):
    path = job_file(tmp_path, label, train=numbered(ANIMALS), validation=numbered(["dog", "fox"]))
    assert received(path, "validation") == [1, 2]


def test_a_class_that_training_lacks_takes_no_other_class_s_number(tmp_path):
    path = job_file(tmp_path, NUMBER, train=numbered(ANIMALS), validation=numbered(["ant", "cat"]))
    assert received(path, "validation") == [3, 0]


def test_a_pack_keeps_the_names(tmp_path):
    path = job_file(tmp_path, named("fox", "cat", "dog"), train=numbered(ANIMALS))
    succeeds("pack", path, "--out", tmp_path / "pack")
    label = {"label": pm.Class(["dog", "fox", "cat"])}
    assert [int(sample["label"]) for sample in pm.Records(tmp_path / "pack", label)] == [2, 0, 1]
    path.write_text(path.read_text().replace("manifest: train", "packed: pack"))
    assert received(path, "train") == [1, 2, 0]


def test_a_job_can_say_what_the_numbers_of_a_channel_stand_for(tmp_path):
    said = {"classes": {"label": {0: "dog", 1: "cat"}}}
    path = job_file(tmp_path, named(*ANIMALS), said, train=[{"label": 0}, {"label": 1}])
    assert received(path, "train") == [1, 0]


def read(folder, rows, field):
    samples = pm.Manifest(write(folder / "m", rows), {"label": field})
    return [sample["label"].tolist() for sample in samples]


def test_a_manifest_stream_matches_by_name(tmp_path):
    assert read(tmp_path, numbered(ANIMALS), pm.Class(["fox", "cat", "dog"])) == [1, 2, 0]
    assert read(tmp_path, numbered(["1", "2", "3"]), pm.Class([1, 2, 3])) == [0, 1, 2]
    unknown = [{"label": "NaN", "class": "NaN"}, {"label": -1, "class": "?"}, *numbered(["dog"])]
    assert read(tmp_path, unknown, pm.Class(ANIMALS, missing=True)) == [-1, -1, 1]


def test_ground_truth_s_names_are_matched_too(tmp_path):
    one = [{"label": "0", "label-metadata": {"class-name": "fox"}}]
    assert read(tmp_path, one, pm.Class(ANIMALS)) == [2]
    several = [{"label": [0, 1], "label-metadata": {"class-map": {"0": "fox", "1": "dog"}}}]
    assert read(tmp_path, several, pm.Class(ANIMALS, multiple=True)) == [[0, 1, 1]]


def test_a_class_that_the_field_lacks_is_refused(tmp_path):
    with pytest.raises(pm.ConfigError, match="the class 'wolf', which is not among the names"):
        read(tmp_path, numbered(["cat", "wolf"]), pm.Class(ANIMALS))


def test_joined_manifests_that_use_one_number_for_two_classes_are_refused(tmp_path):
    with pytest.raises(pm.ConfigError, match="0 is 'cat' on some lines and 'dog' on others"):
        read(tmp_path, numbered(["cat", "dog"]) + numbered(["dog", "fox"]), pm.Class(ANIMALS))


def test_the_class_attribute_says_nothing_of_other_attributes(tmp_path):
    rows = [row | {"weather": 1 - row["label"]} for row in numbered(["cat", "dog"])]
    samples = pm.Manifest(write(tmp_path / "m", rows), {"weather": pm.Class(["dry", "wet"])})
    assert [int(sample["weather"]) for sample in samples] == [1, 0]


def test_starting_weights_must_have_each_shared_class_in_the_same_place(tmp_path):
    def job(label, names):
        return settled(job_file(tmp_path, label, train=numbered(names)))

    earlier = job(NUMBER, ANIMALS)
    require_same_numbers(job(named(*ANIMALS), ["dog", "fox"]), earlier)
    require_same_numbers(job(NUMBER, ["ant", "bee", "fly"]), earlier)
    with pytest.raises(pm.ConfigError, match=r"'fox' is class 2 there and 0 here.*'cat', 'dog'"):
        require_same_numbers(job(named("fox", "dog", "cat"), ANIMALS), earlier)
    with pytest.raises(pm.ConfigError, match="--classes-from"):
        require_same_numbers(job(NUMBER, ["dog", "fox"]), earlier)


def test_a_run_does_not_go_on_once_its_numbers_stand_for_other_classes(tmp_path):
    def recipe(names):
        return Recipe(settled(job_file(tmp_path, named(*ANIMALS), train=numbered(names))), {}, 1)

    progress = {"epoch": 0, "phase": "train", "stopped_early": False}
    saved = recipe(ANIMALS).state() | {"progress": progress}
    assert not recipe(ANIMALS).changes(saved)
    assert "class numbers" in recipe(ANIMALS[::-1]).changes(saved)[0]
