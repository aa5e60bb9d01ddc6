"""Videos whose frames show their own numbers, with tracks that say the same."""

import json
import tempfile
import threading
from collections import Counter
from itertools import islice

import av
import numpy as np
import pytest

import pipemode as pm
from pipemode.fields.video.frames import Converter
from pipemode.fields.video.index import PacketIndex
from pipemode.listings.manifest import as_sent
from pipemode.listings.tracks import Part, Timeline, Track, with_tracks_stored
from pipemode.storage import large
from pipemode.storage.locations import locate
from pipemode.stream.cache.features import Encoder, Encoding, Views
from pipemode.stream.decoding import mixing
from pipemode.stream.records import folder
from pipemode.stream.sources.seekable import references
from pipemode.stream.stream import extended, plan_of
from tests.support.pipes import filed, piped, recordio
from tests.support.videos import number_in, write_numbered

FIELDS = {"video-ref": pm.Video(None), "n": pm.Array((), "int64")}


@pytest.fixture(autouse=True, params=["short", "long"])
def length(request, monkeypatch):
    """These videos count as short and tiny. They are read as those of a usual size are, too."""
    if request.param == "long":
        monkeypatch.setattr("pipemode.fields.video.file._TINY_PIXELS", 0)
        monkeypatch.setattr("pipemode.fields.video.reader._SHORT_PIXELS", 0)
    return request.param


@pytest.fixture
def line(tmp_path):
    """Makes the line of a video that shows `first` and on, with a track `n` of those numbers."""

    def make(first, frames=20, **timeline):
        write_numbered(tmp_path / f"{first}.mp4", frames, first=first)
        track = Track.of(range(first, first + frames), Timeline(frames=frames, **timeline))
        return {"video-ref": f"{first}.mp4", "n": track}

    return make


@pytest.fixture
def manifest(tmp_path):
    def write(*rows):
        path = tmp_path / "a.manifest"
        stored = (with_tracks_stored(row, locate(path)) for row in rows)
        path.write_text("".join(json.dumps(row) + "\n" for row in stored))
        return path

    return write


@pytest.fixture
def all_behind_references(monkeypatch):
    monkeypatch.setattr("pipemode.listings.tracks.INLINE_CHARACTERS", 0)


@pytest.fixture
def all_large(monkeypatch, tmp_path):
    """Every video counts as large. Gives the folder of temporary files."""
    for module in (large, references, folder):
        monkeypatch.setattr(module, "IN_MEMORY_BYTES", 100)
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    return scratch


@pytest.fixture
def converted(monkeypatch):
    """Grows by one for each frame whose pixels are made."""
    calls, convert = [], Converter.__call__

    def counted(converter, frames):
        calls.extend([1] * len(frames))
        return convert(converter, frames)

    monkeypatch.setattr(Converter, "__call__", counted)
    return calls


def read(stream):
    """Each element's numbers, once its pictures have been found to show the same."""
    found = []
    for element in stream:
        pictures = element["video-ref"].reshape(-1, *element["video-ref"].shape[-3:])
        assert list(map(number_in, pictures)) == element["n"].ravel().tolist()
        found.append(element["n"].tolist())
    return found


def windows(*runs, length=3):
    return [list(range(at, at + length)) for run in runs for at in run[: 1 - length]]


def sent(tmp_path, *rows):
    values = (((tmp_path / r["video-ref"]).read_bytes(), as_sent(r["n"].to_json())) for r in rows)
    return recordio(part for video, track in values for part in (video, track.encode()))


def chapters(line, **more):
    parts = [Part(recording="a", first=20 * n, time=0.8 * n, follows=n > 0) for n in range(3)]
    return [line(20 * n, part=part) | more for n, part in enumerate(parts)]


def test_each_frame_gets_its_own_value(line, manifest):
    stream = pm.Manifest(manifest(line(0), line(100)), FIELDS)
    assert read(stream) == [*range(20), *range(100, 120)]
    assert read(stream.window(3)) == windows(range(20), range(100, 120))


def test_the_field_has_one_name_for_a_track_inline_or_behind_a_reference(line, manifest):
    notes = [["a"] * 20, [str(number) * 900 for number in range(20)]]
    rows = [line(100 * n) | {"note": Track.of(notes[n], Timeline(frames=20))} for n in range(2)]
    path = manifest(*rows)
    assert path.read_text().count("note-ref") == 1
    samples = pm.Manifest(path, FIELDS | {"note": pm.Text()})
    assert [sample["note"] for sample in samples] == notes[0] + notes[1]


def test_stretches_are_sequences_and_other_frames_are_left_out(line, manifest):
    stream = pm.Manifest(manifest(line(0, stretches=[(2, 6), (6, 10), (15, 20)])), FIELDS)
    assert read(stream.window(3)) == windows(range(2, 6), range(6, 10), range(15, 20))


@pytest.mark.parametrize(
    ("track", "field", "kept"),
    [(12.5, None, range(0, 20, 2)), (None, 5, range(0, 20, 5)), (5, 50, sorted([*range(20)] * 2))],
)
def test_labels_stay_with_their_frames_at_another_rate(line, manifest, track, field, kept):
    fields = FIELDS | {"video-ref": pm.Video(None, fps=field)}
    assert read(pm.Manifest(manifest(line(0, fps=track)), fields)) == list(kept)


def test_a_track_that_does_not_fit_its_video_is_an_error(line, manifest):
    path = manifest(line(0) | {"n": line(100, 21)["n"]}, line(200))
    with pytest.raises(pm.SampleError, match=r"line 1: the track 'n' is for .* 21 frames.* has 20"):
        read(pm.Manifest(path, FIELDS))
    assert read(pm.Manifest(path, FIELDS, max_bad=1)) == list(range(200, 220))


def test_a_track_without_its_video_says_what_to_read(line, manifest):
    with pytest.raises(pm.SampleError, match=r"this is a track.*no frames key"):
        list(pm.Manifest(manifest(line(0)), FIELDS | {"video-ref": pm.Video(4)}))


def test_a_bad_value_spoils_only_its_own_frame(line, manifest):
    values = [*range(7), "cat", *range(8, 20)]
    path = manifest(line(0) | {"n": Track.of(values, Timeline(frames=20))})
    with pytest.raises(pm.SampleError, match="line 1, field 'n', frame 7: expected numbers"):
        read(pm.Manifest(path, FIELDS))
    assert read(pm.Manifest(path, FIELDS, max_bad=1).window(3)) == windows(range(7), range(8, 20))


def test_unknown_frames_are_missing_values(line, manifest):
    track = Track(timeline=Timeline(frames=20), runs=[(5, "b"), (15, None)])
    fields = FIELDS | {"n": pm.Class(["a", "b"], missing=True)}
    samples = pm.Manifest(manifest(line(0) | {"n": track}), fields)
    assert [sample["n"] for sample in samples] == [1] * 5 + [-1] * 15


@pytest.mark.parametrize("behind", [False, True])
@pytest.mark.parametrize("sequence", [None, "clip"])
def test_chapters_are_one_sequence_however_they_are_read(request, line, manifest, behind, sequence):
    if behind:
        request.getfixturevalue("all_behind_references")
    path = manifest(*chapters(line, clip="a"), line(100) | {"clip": "b"})
    expected, fields = windows(range(60), range(100, 120)), FIELDS | {"clip": pm.Text()}

    def stream(**options):
        return pm.Manifest(path, fields, **options).window(3, sequence=sequence)

    assert read(stream()) == expected
    assert sorted(read(stream(shuffle=True, seed=1).shuffle(8))) == expected
    assert read(stream().shard(0, 2)) + read(stream().shard(1, 2)) == expected


def test_chapters_that_a_pipe_has_parted_are_not_joined(line, tmp_path, caplog):
    first, second, third = chapters(line)
    with piped(tmp_path, train=[sent(tmp_path, third, first, second)]):
        found = read(pm.Channel("train", FIELDS, root=tmp_path).window(3))
    assert found == windows(range(40, 60), range(40))
    assert caplog.text.count("the files of recording 'a' do not come in a row") == 1


def test_a_frame_knows_its_place_in_the_recording(line, manifest):
    plan = plan_of(pm.Manifest(manifest(*chapters(line)), FIELDS))
    places = list(plan.read(lambda sample: sample.place))
    assert [place.source_frame for place in places] == list(range(60))
    assert [place.time for place in places] == pytest.approx(np.arange(60) / 25)
    assert {place.rate for place in places} == {25}


def test_pieces_give_each_padded_window_once(line, manifest):
    whole = read(pm.Manifest(manifest(line(0)), FIELDS).window(3, offset=-1, pad=True))
    first = line(0, part=Part(recording="a", picks=range(11), context=(0, 1)))
    second = line(0, part=Part(recording="a", picks=range(9, 20), context=(1, 0)))
    cut = pm.Manifest(manifest(first, second), FIELDS).window(3, offset=-1, pad=True)
    assert read(cut) == whole


@pytest.mark.parametrize("pad", [False, True])
def test_a_shuffle_mixes_recordings_and_keeps_runs_whole(line, manifest, pad):
    path = manifest(*(line(200 * n, 100 + n) for n in range(10)))
    ordered = pm.Manifest(path, FIELDS).window(3, pad=pad)
    mixed = read(ordered.shuffle(32, run=4))
    assert sorted(mixed) == read(ordered)
    assert len({window[0] // 200 for window in mixed[:160]}) == 8
    assert all(mixed[at + 3][-1] == mixed[at][-1] + 3 for at in range(0, 400, 4))


def test_a_function_with_one_worker_sees_the_frames_in_order(line, manifest):
    seen = []
    stream = pm.Manifest(manifest(line(0, 40), line(100, 40)), FIELDS)
    read(stream.map(lambda sample: seen.append(int(sample["n"])) or sample, workers=1).shuffle(4))
    assert seen == sorted(seen)


def test_a_cache_of_mixed_recordings_gives_the_same_windows(line, manifest, tmp_path, converted):
    path, expected = manifest(line(0, 40), line(100, 40)), windows(range(40), range(100, 140))
    cached = pm.Manifest(path, FIELDS).cache(tmp_path / "cache").window(3)
    mixed = cached.shuffle(8)
    assert sorted(read(mixed)) == sorted(read(mixed)) == expected
    assert len(converted) == 80
    assert read(cached) == expected


def resumable(path, source=pm.Manifest):
    return source(path, FIELDS).window(3, shift=2).shuffle(6, run=2).batch(3)


def test_mixed_recordings_resume_from_every_position(line, manifest):
    path = manifest(*chapters(line), line(100, 40), line(200, 7))
    stream, states, whole = resumable(path), [], []
    for batch in stream:
        whole += read([batch])
        states.append(json.loads(json.dumps(stream.state_dict())))
    for done, state in enumerate(states, 1):
        (stream := resumable(path)).load_state_dict(state)
        assert read(stream) == whole[done:]


@pytest.mark.parametrize("looks", [False, True])
def test_a_resume_does_not_decode_what_came_before(line, manifest, converted, looks):
    def stream():
        frames = pm.Manifest(path, FIELDS)
        if looks:
            frames = frames.filter(lambda f: f["n"] > 5 or number_in(f["video-ref"]) != 2)
        return frames.map(dict).window(3).shuffle(6).batch(4)

    path, first = manifest(line(0, 600)), None
    batches = iter(first := stream())
    read(islice(batches, 140))
    state, rest = first.state_dict(), read(batches)
    converted.clear()
    (second := stream()).load_state_dict(state)
    assert read(second) == rest
    assert len(converted) < 80


def test_a_state_from_before_recordings_were_mixed_resumes_in_its_own_order(line, manifest):
    path = manifest(line(0, 60), line(100, 60))
    plan_of(old := resumable(path)).epochs.lanes = 1
    read(islice(batches := iter(old), 3))
    state = {key: value for key, value in old.state_dict().items() if key != "lanes"}
    (stream := resumable(path)).load_state_dict(state)
    assert read(stream) == read(batches)


def test_large_videos_wait_on_disk_in_a_pipe_and_leave_nothing(line, tmp_path, all_large):
    with piped(tmp_path, train=[sent(tmp_path, line(0), line(100))]):
        samples = iter(pm.Channel("train", FIELDS, root=tmp_path))
        assert read(islice(samples, 3)) == [0, 1, 2]
        assert list(all_large.glob("*/object"))
        assert read(samples) == [*range(3, 20), *range(100, 120)]
    assert not list(all_large.iterdir())


def test_fewer_recordings_are_mixed_than_would_fill_the_disk(
    line, tmp_path, all_large, monkeypatch
):
    rows = [line(100 * n, 40) for n in range(4)]
    monkeypatch.setattr(mixing, "MOST_SCRATCH_BYTES", 1.8 * (tmp_path / "0.mp4").stat().st_size)
    with piped(tmp_path, train=[sent(tmp_path, *rows)]):
        numbers = read(pm.Channel("train", FIELDS, root=tmp_path).shuffle(1))
    assert Counter(number // 100 for number in numbers[:80]) == {0: 40, 1: 40}
    assert numbers[16] == 100


def test_a_large_file_has_the_position_that_its_bytes_would(request, line, manifest):
    def state():
        next(iter(stream := resumable(path)))
        return stream.state_dict()

    path = manifest(line(0), line(100))
    in_memory = state()
    request.getfixturevalue("all_large")
    assert state() == in_memory


def test_large_videos_in_file_mode_are_read_where_they_are(line, tmp_path, all_large):
    line(0)
    filed(tmp_path, train={"a.mp4": (tmp_path / "0.mp4").read_bytes()})
    for number, sample in enumerate(pm.Channel("train", {"v": pm.Video(None)}, root=tmp_path)):
        assert number_in(sample["v"]) == number
        assert not list(all_large.iterdir())
    assert number == 19


def test_a_view_is_drawn_once_for_each_mixed_recording(line, manifest):
    frames = pm.Manifest(manifest(line(1, 40), line(101, 40)), FIELDS)
    _, augmenting = plan_of(frames.window(3).augment(brightness=0.5)).steps
    brightest = Encoder(
        {"video-ref": frames.spec["video-ref"]},
        lambda batch: batch["video-ref"].max((1, 2, 3)),
        "white",
        pm.Spec((), "uint8"),
        8,
    )
    encoded = extended(frames, Encoding(brightest, ["n"], None, Views(augmenting, 1)))
    whites = {(int(f["n"]) // 100, int(f["white"]) // 8) for f in encoded.shuffle(4)}
    assert len(whites) == 2


@pytest.mark.parametrize(("videos", "threads"), [(3, 3), (4, 1)])
def test_videos_that_fill_the_cores_are_opened_once_and_take_one_thread_each(
    line, tmp_path, monkeypatch, length, videos, threads
):
    data = sent(tmp_path, *(line(100 * n) for n in range(videos)))
    counts, opened, pick, open_ = [], [], PacketIndex.picked, av.open

    def noting(index, stream, *more):
        counts.append(stream.codec_context.thread_count)
        return pick(index, stream, *more)

    monkeypatch.setattr(PacketIndex, "picked", noting)
    monkeypatch.setattr(
        av, "open", lambda *given, **more: opened.append(1) or open_(*given, **more)
    )
    monkeypatch.setattr("pipemode.stream.decoding.videos.worker_count", lambda: 4)
    with piped(tmp_path, train=[data]):
        assert (
            len(read(pm.Channel("train", FIELDS, root=tmp_path).window(3).shuffle(8)))
            == 18 * videos
        )
    assert (counts, len(opened)) == ([threads if length == "long" else 1] * videos, videos)


def test_only_short_videos_are_decoded_before_their_turn(line, manifest, monkeypatch, length):
    threads, convert = set(), Converter.__call__

    def noting(*given):
        threads.add(threading.current_thread().name.split("_")[0])
        return convert(*given)

    monkeypatch.setattr(Converter, "__call__", noting)
    assert read(pm.Manifest(manifest(line(0), line(100)), FIELDS)) == [*range(20), *range(100, 120)]
    assert threads == {"pipemode-decode" if length == "short" else "pipemode-video"}
