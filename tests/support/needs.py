"""Things from outside the repository: a test skips without them, except in CI."""

import os
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).resolve().parents[2]
SHARED = REPOSITORY.parent / "shared"
ENVS = Path(os.environ.get("PIPEMODE_ENVS", REPOSITORY / ".envs"))
"""Where `make` keeps other Python environments and downloaded test data."""


def require(present, reason):
    if present:
        return
    if os.environ.get("CI"):
        pytest.fail(f"CI must provide this: {reason}", pytrace=False)
    pytest.skip(reason)
