import json

import pytest

from pipemode.errors import SampleError
from pipemode.listings.manifest import as_sent
from pipemode.listings.references import References
from pipemode.listings.tracks import (
    Part,
    Timeline,
    Track,
    as_track,
    read_track,
    track_in,
    with_tracks_stored,
)
from pipemode.storage.locations import locate

STORED = {
    "pipemode-track": 1,
    "frames": 6,
    "fps": 12.5,
    "stretches": [[0, 2], [3, 6]],
    "part": {"recording": "a", "first": 20, "time": 2.0, "follows": True},
    "runs": [[2, "cat"], [1, None], [1, 1], [1, True], [1, ["a", "b"]]],
}
VALUES = ["cat", "cat", None, 1, True, ["a", "b"]]


def test_version_1_is_written_and_read_as_it_stands():
    part = Part(recording="a", first=20, time=2, follows=True)
    track = Track.of(VALUES, Timeline(frames=6, fps=12.5, stretches=[(0, 2), (3, 6)], part=part))
    assert json.dumps(track.to_json()) == json.dumps(STORED)
    assert list(as_track(STORED).values()) == VALUES
    assert track.timeline.sequences == [range(2), range(3, 6)]


@pytest.mark.parametrize("send", [as_sent, json.dumps, lambda value: json.dumps(as_sent(value))])
def test_a_track_is_read_however_the_service_sends_it(send):
    assert read_track(send(STORED).encode()) == as_track(STORED)


@pytest.mark.parametrize("value", [b"cat", b'{"runs": []}', b"pipemode-track", b"\x89PNG", None])
def test_other_values_are_no_tracks(value):
    assert read_track(value) is None


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"pipemode-track": 2}, "format version 2.*upgrade pipemode"),
        ({"frames": 7}, "its runs hold 6 frames, not 7"),
        ({"stretches": [[3, 6], [0, 2]]}, "in order"),
        ({"stretches": [[0, 7]]}, "within the 6 frames"),
        ({"runs": None}, "damaged .runs"),
        ({"fsp": 3}, "damaged .fsp"),
    ],
)
def test_a_faulty_track_says_why(change, message):
    with pytest.raises(SampleError, match=message):
        as_track(STORED | change)


def test_only_a_long_track_goes_behind_a_reference(tmp_path):
    timeline, manifest = Timeline(frames=9000), locate(tmp_path / "a.manifest")
    tracks = {"x": Track.of(range(9000), timeline), "y": Track.of([3] * 9000, timeline)}
    row = with_tracks_stored({**tracks, "clip": "a"}, manifest)
    assert list(row) == ["x-ref", "y", "clip"]
    found = {name: track_in(row, name, References(manifest)) for name in ("x", "y", "clip")}
    assert found == {**tracks, "clip": None}
