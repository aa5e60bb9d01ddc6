"""The releases' names, arguments, commands and keys. Adding passes, and removing fails."""

import os
import subprocess
import sys
from importlib.metadata import entry_points
from importlib.util import find_spec
from pathlib import Path

from tests.released.surface import required_parameters, surface
from tests.support.needs import REPOSITORY

HERE = Path(__file__).parent
RELEASED = {line for file in HERE.rglob("surface.txt") for line in file.read_text().splitlines()}
REMOVED = {
    "pipemode.Files(case_sensitive)": "case_sensitive",
    "pipemode.Hdf5Files(case_sensitive)": "case_sensitive",
}
"""How the lines of a removed name begin, and a word of its upgrade step in CHANGELOG.md."""


def test_nothing_released_is_gone():
    gone = RELEASED - surface(inherited=True)
    assert sorted(line for line in gone if not line.startswith(tuple(REMOVED))) == []


def test_what_was_removed_has_an_upgrade_step():
    changes = (REPOSITORY / "CHANGELOG.md").read_text("utf-8")
    assert [word for word in REMOVED.values() if word not in changes] == []


def test_no_released_call_needs_a_new_argument():
    added = [
        f"{name}({parameter})"
        for name, parameter in required_parameters()
        if name in RELEASED and not any(f"{name}({parameter})" in line for line in RELEASED)
    ]
    assert added == []


def test_the_modules_to_run_and_the_pytest_fixture_are_where_they_were():
    assert find_spec("pipemode.runtime.__main__")
    assert find_spec("pipemode.native.build")
    (plugin,) = entry_points(group="pytest11", name="local_pipe_emulator")
    assert callable(plugin.load().pipe_emulator)


def test_the_image_answers_to_sagemaker_tensorflow():
    script = """
import pipemode as pm, sagemaker_tensorflow, sagemaker_tensorflow.pipemode
for module in sagemaker_tensorflow, sagemaker_tensorflow.pipemode:
    assert module.PipeModeDataset is pm.PipeModeDataset
    assert module.PipeModeDatasetException is pm.PipeModeDatasetException
"""
    path = f"{REPOSITORY}:{REPOSITORY / 'pipemode/runtime/alias'}"
    subprocess.run(
        [sys.executable, "-c", script], env=os.environ | {"PYTHONPATH": path}, check=True
    )
