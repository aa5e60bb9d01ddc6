"""The CPU image, for tests that run the real container."""

import fcntl
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.support.needs import REPOSITORY, require

IMAGE = "pipemode:cpu"


def engine_is_up():
    try:
        return subprocess.run(["docker", "info"], capture_output=True, timeout=60).returncode == 0
    except (OSError, subprocess.TimeoutExpired):
        return False


@pytest.fixture(scope="session")
def image():
    """The image's name, built from this tree. After `make image`, every layer is cached."""
    require(engine_is_up(), "a Docker engine")
    with Path(tempfile.gettempdir(), "pipemode-image.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        build = subprocess.run(
            ["make", "image", f"IMAGE={IMAGE}"], cwd=REPOSITORY, capture_output=True, text=True
        )
    assert build.returncode == 0, build.stdout[-3000:] + build.stderr[-3000:]
    return IMAGE
