"""Recordings at several rates give windows that span different times."""

import pytest

from tests.support.jobs import edit
from tests.support.tracks import build, tracks_job
from tests.support.videos import write_numbered


@pytest.mark.parametrize(
    ("rate", "field", "options", "warned"),
    [
        (50, {}, (), True),
        (25, {}, (), False),
        (50, {"fps": 25}, (), False),
        (50, {}, ("--fps", 25), False),
    ],
)
def test_a_run_warns_until_they_are_at_one(
    pipemode, tmp_path, caplog, rate, field, options, warned
):
    job = tracks_job(tmp_path)
    write_numbered(tmp_path / "videos/b.mp4", 50, first=100, rate=rate)
    build(tmp_path, "train.manifest", *options)
    edit(job, fields={"video-ref": {"type": "video", "size": [16, 16], "channels": 1, **field}})
    assert pipemode("run", job, "--dry-run").exit_code == 0
    assert ("run at 25, 50 frames a second" in caplog.text) == warned
    assert ("frames a second" in caplog.text) == warned
