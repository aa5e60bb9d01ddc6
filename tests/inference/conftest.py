import pytest

from tests.inference.exports import FRAMES, export_job, write_frames


@pytest.fixture(scope="session")
def footage(tmp_path_factory):
    """Two sequences of frames, and `frames.manifest`."""
    return write_frames(tmp_path_factory.mktemp("footage"))


@pytest.fixture(scope="session")
def pair(tmp_path_factory):
    """An encoder and a head on cropped and resized frames, with a number and a class to give."""
    return export_job(tmp_path_factory.mktemp("pair"), FRAMES)
