"""`training/driving`, on made-up recordings in Donkey Car's format."""

import json
import shutil
import subprocess
import sys
import tarfile
from itertools import groupby

import pytest
from PIL import Image

import pipemode as pm
from pipemode.job.file.load import load_job
from tests.support.data import rows_of
from tests.support.needs import REPOSITORY


def record(folder, steering):
    """Two pieces of 20 frames, with a pause between them."""
    (folder / "images").mkdir(parents=True)
    lines = []
    for number in range(40):
        name = f"{number}_cam_image_array_.jpg"
        Image.new("RGB", (160, 120)).save(folder / "images" / name)
        line = {"_timestamp_ms": 50 * number + 900 * (number >= 20), "cam/image_array": name}
        lines.append(json.dumps(line | {"user/angle": steering, "user/throttle": 0.5}) + "\n")
    (folder / "catalog_0.catalog").write_text("".join(lines))


@pytest.fixture
def example(tmp_path):
    made = shutil.ignore_patterns("data", "out")
    return shutil.copytree(REPOSITORY / "training/driving", tmp_path / "driving", ignore=made)


def make_data(example, folder):
    command = [sys.executable, example / "make_data.py", folder]
    return subprocess.run(command, capture_output=True, text=True)


def test_the_last_recording_is_kept_apart_even_if_it_is_there_twice(example, tmp_path):
    drives = tmp_path / "my drives"
    for steering, name in enumerate(("a", "b", "c")):
        record(drives / name, steering)
    for name in ("a", "c"):
        with tarfile.open(drives / f"{name}.tar.gz", "w:gz") as archive:
            archive.add(drives / name, name)
    shutil.rmtree(drives / "a")
    done = make_data(example, drives)
    assert done.returncode == 0, done.stderr

    def pieces(name):
        rows = rows_of(example / f"data/{name}.manifest")
        return [steering for (_, steering), _ in groupby((r["clip"], r["steering"]) for r in rows)]

    assert sorted(pieces("train") + pieces("validation")) == pieces("all") == [0, 0, 1, 1]
    assert pieces("test") == [2, 2]
    for name in ("job.yaml", "best.yaml"):
        job = load_job(example / name)
        frames = pm.Manifest(example / job.channels["train"].manifest, job.stored_fields("train"))
        assert {int(frame["steering"]) for frame in frames} == {0, 1}


def test_one_recording_is_too_few(example, tmp_path):
    record(tmp_path / "drives/a", 0)
    done = make_data(example, tmp_path / "drives")
    assert done.returncode == 2
    assert "training and testing need one each" in done.stderr
