from fractions import Fraction

import av
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pipemode as pm
from pipemode.fields.base import Origin
from pipemode.fields.video import index as video_index
from pipemode.fields.video.clock import Clock
from tests.support.videos import KINDS, REAL, number_in, real_video, sequential, write_numbered

RATES = [10, 24, 25, Fraction(30000, 1001), 30, 60]


def reader(stored):
    return pm.Video(None).reader(stored)


def rows(stored, **options):
    """The number that each frame shows, with its own number and time by the clock."""
    field, clock = pm.Video(None, **options), reader(stored).clock
    found = zip(field.expand("v", stored, Origin()).rows, clock.kept(field.fps), strict=True)
    return [(number_in(row["v"]), k, clock.times[k] if clock.timed else None) for row, k in found]


@pytest.mark.parametrize("name", KINDS)
@settings(max_examples=4, deadline=None)
@given(count=st.integers(5, 50), rate=st.sampled_from(RATES), data=st.data())
def test_frame_k_is_at_its_time_by_every_route(name, tmp_path_factory, count, rate, data):
    path = write_numbered(tmp_path_factory.mktemp("v") / name, count, rate=rate, **KINDS[name])
    clock, times = reader(path).clock, np.arange(count) / float(rate)
    assert clock.rate == pytest.approx(rate, rel=0.005)
    assert clock.end == pytest.approx(count / rate, abs=0.002)
    assert clock.frames_before(times.round(3)).tolist() == list(range(count))
    assert clock.frames_before(times + 0.003).tolist() == list(range(1, count + 1))
    assert rows(path) == [(k, k, pytest.approx(times[k], abs=0.001)) for k in range(count)]
    chosen = sorted(data.draw(st.lists(st.integers(0, count - 1), max_size=6)))
    assert [number_in(pixels) for pixels in reader(path).frames(chosen)] == chosen


@pytest.mark.parametrize("name", sorted(set(KINDS) - {"mpeg2.mpg"}))
def test_dropped_frames_leave_a_gap_and_the_rate_as_it_is(name, tmp_path):
    steps = [*range(17), *range(20, 33)]
    clock = reader(write_numbered(tmp_path / name, 30, times=steps, **KINDS[name])).clock
    np.testing.assert_allclose(clock.times, np.array(steps) / 25, atol=0.001)
    assert clock.rate == pytest.approx(25)
    assert clock.kept(25).tolist() == [*range(17), 16, 16, 16, *range(17, 30)]


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_a_picture_may_start_after_its_sound(name, tmp_path):
    path = write_numbered(tmp_path / name, 10, rate=10, times=range(5, 15), sound=True)
    clock = reader(path).clock
    assert (clock.times[0], clock.end) == pytest.approx((0.5, 1.5))
    assert clock.frames_before([0, 1, 9]).tolist() == [0, 5, 10]


@pytest.mark.parametrize("second", [0, 7, 90_000])
@pytest.mark.parametrize("name", ["h264.ts", "mpeg2.ts", "mpeg2.mpg"])
def test_a_clock_that_starts_again_is_joined(name, second, tmp_path):
    data = b"".join(
        write_numbered(
            tmp_path / name, 20, first=first, times=range(start, start + 20), **KINDS[name]
        ).read_bytes()
        for first, start in ((0, 5), (20, 5 + second))
    )
    assert rows(data) == [(k, k, pytest.approx(k / 25, abs=0.001)) for k in range(40)]


@pytest.mark.parametrize(("name", "codec"), [("a.h264", "libx264"), ("a.mjpeg", "mjpeg")])
def test_a_raw_stream_has_no_times_until_it_is_given_a_rate(name, codec, tmp_path):
    path = write_numbered(tmp_path / name, 30, codec, rate=10)
    assert rows(path, fps=5) == [(k, k, None) for k in range(30)]
    assert not reader(path).clock.timed
    assert reader(path).clock.or_rate(10).frames_before([1, 2]).tolist() == [10, 20]


@pytest.mark.parametrize(
    ("rate", "fps", "kept"),
    [
        (20, 10, range(0, 12, 2)),
        (60, 20, range(0, 12, 3)),
        (25, 10, [0, 2, 5, 7, 10]),
        (10, 20, np.repeat(range(12), 2)),
        (30, 30, range(12)),
        (Fraction(30000, 1001), 30, range(12)),
        (25, 0.1, [0]),
    ],
)
@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_fps_drops_or_repeats_frames(name, rate, fps, kept, tmp_path):
    path = write_numbered(tmp_path / name, 12, rate=rate)
    assert rows(path, fps=fps) == [(k, k, pytest.approx(k / rate, abs=0.001)) for k in kept]
    clip = pm.Video(len(kept), sampling="clip", fps=fps).decode(path, Origin())
    assert list(map(number_in, clip)) == list(kept)


def test_a_camera_whose_times_jitter_loses_no_frame_at_its_own_rate():
    times = np.arange(100) / 30 + np.random.default_rng(0).uniform(0, 0.004, 100)
    assert Clock(times, 100 / 30, 30, np.array([0])).kept(30).tolist() == list(range(100))


@pytest.mark.parametrize("name", sorted(set(KINDS) - {"open.avi", "interlaced.ts", "wmv2.wmv"}))
def test_the_clock_decodes_nothing_and_a_late_frame_little(name, tmp_path, monkeypatch):
    path = write_numbered(tmp_path / name, 100, **KINDS[name])
    decode, decoded = video_index._decoded, []
    monkeypatch.setattr(
        video_index, "_decoded", lambda *given: (decoded.append(1) or f for f in decode(*given))
    )
    video = reader(path)
    assert (len(video.clock), decoded) == (100, [])
    assert len(video.clock.keys) > 5
    assert [number_in(pixels) for pixels in video.frames(range(90, 100))] == list(range(90, 100))
    assert 10 <= len(decoded) <= 35


@pytest.mark.parametrize("skipped", [3, 11, 12, 13])
@pytest.mark.parametrize("name", ["h264.ts", "open.ts", "mpeg2.ts"])
def test_a_stream_cut_from_a_longer_one_starts_with_what_can_be_decoded(name, skipped, tmp_path):
    whole = write_numbered(tmp_path / name, 50, **KINDS[name])
    with av.open(str(whole)) as container:
        start = list(container.demux(video=0))[skipped].pos
    cut = tmp_path / "cut.ts"
    cut.write_bytes(whole.read_bytes()[: 3 * 188] + whole.read_bytes()[start:])
    expected = list(map(number_in, sequential(cut)))
    assert len(reader(cut).clock) == len(expected) > 20
    assert [shown for shown, _, _ in rows(cut)] == expected


@pytest.mark.outside
@pytest.mark.parametrize("name", REAL)
def test_a_real_videos_packets_tell_its_frames(name):
    clock = reader(real_video(name)).clock
    assert len(clock) == sum(1 for _ in sequential(real_video(name)))
    assert clock.times[0] == 0
    assert (np.diff(clock.times) > 0).all()
