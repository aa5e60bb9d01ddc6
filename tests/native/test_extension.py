"""The C extension under sanitizers, and real installs with and without a compiler."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from pipemode import native
from tests.native import fuzz
from tests.support.data import encoded
from tests.support.needs import REPOSITORY, require

BUILT = native.core and native.libdeflate and native.libjpeg
READ = """
import json, sys, zlib, pipemode as pm, pipemode.native as native
files = pm.Files(sys.argv[1], {"x": pm.Image((70, 90, 3), resize=True)})
fast = pm.Files(sys.argv[1], {"x": pm.Image((20, 30, 3), resize="fast")})
pixels = [zlib.crc32(sample["x"]) for stream in (files, fast) for sample in stream]
built = map(bool, (native.core, native.libdeflate, native.libjpeg))
print(json.dumps([pm.__file__, *built, pixels]))
"""


def test_damaged_files_and_arguments_upset_no_sanitizer():
    require(BUILT, "the C extension, with libdeflate and libjpeg; see docs/reference/fields.md")
    assert fuzz.main(["--rounds=100"]) == 0


@pytest.fixture(scope="module")
def frames(tmp_path_factory):
    folder = tmp_path_factory.mktemp("frames")
    for number, pixels in enumerate(
        np.random.default_rng(0).integers(0, 99, (40, 70, 90, 3), "u1")
    ):
        (folder / f"{number}").write_bytes(encoded(pixels, "JPEG" if number % 8 < 4 else "PNG"))
    return folder


def installed(folder, frames, **env):
    """What installing printed, what reading the frames warned of, and what `READ` found."""
    command = [Path(sys.executable).with_name("uv"), "pip", "install", "--verbose", "--offline"]
    command += ["--no-cache", "--no-deps", "--no-build-isolation", "--python", sys.executable]
    options = {"capture_output": True, "text": True, "cwd": folder}
    install = subprocess.run(
        [*command, "--target", folder, REPOSITORY], env=os.environ | env, **options
    )
    assert install.returncode == 0, install.stderr
    read = subprocess.run([sys.executable, "-c", READ, frames], check=True, **options)
    file, *found = json.loads(read.stdout)
    assert Path(file).is_relative_to(folder)
    return install.stderr, read.stderr, *found


def test_an_install_without_a_compiler_says_so_and_gives_the_same_pixels(tmp_path_factory, frames):
    require(BUILT, "the C extension, with libdeflate and libjpeg; see docs/reference/fields.md")
    _, warnings, *built, expected = installed(folder := tmp_path_factory.mktemp("with"), frames)
    assert (warnings, built, len(expected)) == ("", [True] * 3, 80)
    (wheel,) = folder.glob("pipemode-*.dist-info/WHEEL")
    assert ("Tag: cp311-abi3-linux" in wheel.read_text()) == (sys.version_info >= (3, 11))

    empty = str(tmp_path_factory.mktemp("bin"))
    log, warnings, *built, pixels = installed(
        tmp_path_factory.mktemp("without"), frames, PATH=empty, CC=""
    )
    assert (built, pixels) == ([False] * 3, expected)
    assert "pipemode.native._core was not built" in log
    assert warnings.count("python -m pipemode.native.build") == 1
