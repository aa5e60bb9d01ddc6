import pytest

from tests.emulator.support import write_files


@pytest.fixture
def data(tmp_path):
    return write_files(tmp_path / "data", {"a": b"first", "b": b"second"})


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def scratch(tmp_path):
    """To be a child's TMPDIR, so that what it leaves behind shows."""
    (tmp_path / "scratch").mkdir()
    return tmp_path / "scratch"
