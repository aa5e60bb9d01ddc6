"""`manifest split`: no window leaks into validation."""

import random
from collections import Counter
from itertools import product

import pytest

from pipemode.listings.references import References
from pipemode.listings.tracks import Timeline, Track, as_track, track_in, with_tracks_stored
from pipemode.prepare.split.dealing import by_class
from pipemode.storage.locations import locate
from tests.support.data import fails, frame, jsonl, put, rows_of, succeeds

SPLIT = [{"a-ref": f"s3://b/{n // 10}/{n}", "clip": f"c{n // 10}"} for n in range(200)]


def split(folder, rows, *options):
    succeeds("manifest", "split", put(folder / "all.manifest", jsonl(rows)), *options)
    train, validation = (rows_of(folder / f"all-{n}.manifest") for n in ("train", "validation"))
    assert train == [row for row in rows if row not in validation]
    assert validation == [row for row in rows if row not in train]
    return train, validation


@pytest.mark.parametrize("by", ["sequence", "folder"])
def test_no_sequence_is_on_both_sides_of_a_split(tmp_path, by):
    train, validation = split(tmp_path, SPLIT, "--by", by)
    assert len(validation) == 40
    assert not {row["clip"] for row in train} & {row["clip"] for row in validation}
    assert split(tmp_path, SPLIT, "--by", by)[1] == validation
    assert split(tmp_path, SPLIT, "--by", by, "--seed", 1)[1] != validation


@pytest.mark.parametrize("fraction", [0.001, 0.999])
def test_neither_side_of_a_split_is_empty(tmp_path, fraction):
    assert all(split(tmp_path, SPLIT[:20], "--fraction", fraction))


def test_without_sequences_the_split_must_be_told_how(tmp_path):
    rows = [{"a-ref": row["a-ref"]} for row in SPLIT]
    assert "--sequence NAME" in fails("manifest", "split", put(tmp_path / "m", jsonl(rows)))
    assert "--by time" in fails("manifest", "split", put(tmp_path / "m", jsonl(SPLIT[:10])))
    assert split(tmp_path, rows, "--by", "time")[1] == rows[160:]
    assert len(split(tmp_path, rows, "--by", "line")[1]) == 40


def three(folder, rows, *options):
    file = put(folder / "all.manifest", jsonl(rows))
    text = succeeds("manifest", "split", file, "--test-fraction", 0.1, *options)
    parts = [rows_of(folder / f"all-{n}.manifest") for n in ("train", "validation", "test")]
    assert sorted((row for part in parts for row in part), key=rows.index) == rows
    return parts, text


@pytest.mark.parametrize("by", ["sequence", "folder", "time", "line"])
def test_a_test_part_gets_its_share(tmp_path, by):
    parts, text = three(tmp_path, SPLIT, "--by", by)
    assert list(map(len, parts)) == [140, 40, 20]
    assert ("leaves holes in each 'clip'" in text) == (by == "line")
    if by == "time":
        assert parts == [SPLIT[:140], SPLIT[140:180], SPLIT[180:]]


def test_a_test_part_comes_out_of_training_and_no_part_is_empty(tmp_path):
    assert three(tmp_path, SPLIT)[0][1] == split(tmp_path, SPLIT)[1]
    assert all(three(tmp_path, SPLIT[:30], "--fraction", 0.85)[0])
    file, test = put(tmp_path / "m", jsonl(SPLIT[:20])), ("--test", tmp_path / "t")
    assert "only 2 recordings" in fails("manifest", "split", file, *test)
    assert "nothing to train on" in fails("manifest", "split", file, *test, "--fraction", 0.9)


def test_the_pieces_of_a_recording_stay_together_unless_asked(tmp_path):
    cut = [r | {"clip": r["clip"] + " [from 5.png]" * (n % 10 > 4)} for n, r in enumerate(SPLIT)]
    whole = [row["a-ref"] for row in split(tmp_path, SPLIT)[1]]
    assert [row["a-ref"] for row in split(tmp_path, cut)[1]] == whole
    apart = split(tmp_path, cut, "--by", "piece")[1]
    assert len({row["clip"].split()[0] for row in apart}) > 4
    assert "--by piece" in fails("manifest", "split", put(tmp_path / "m", jsonl(cut[:10])))
    assert list(map(len, three(tmp_path, cut[:20], "--by", "piece")[0])) == [10, 5, 5]


@pytest.mark.parametrize("name", ["mouse{}_cam{}", "camera{1}/run{0}", "day{}/view-{}"])
def test_the_cameras_of_a_recording_stay_together(tmp_path, name):
    rows = [
        {"a-ref": f"s3://b/{n}/{camera}", "clip": name.format(n, camera), "t": n + 0.5}
        for n in range(10)
        for camera in (1, 2, 3)
    ]
    stated = [row | {"clip": row["a-ref"], "recording": row["t"]} for row in rows]
    for seed, manifest in product(range(3), (rows, stated)):
        train, validation = split(tmp_path, manifest, "--seed", seed)
        assert len(validation) == 6
        assert not {row["t"] for row in train} & {row["t"] for row in validation}


def test_by_time_cuts_every_camera_at_the_same_moment(tmp_path):
    for camera, n in product(("left", "right"), range(10)):
        put(tmp_path / f"frames/run/{camera}_{n}.png", frame())
    succeeds("manifest", "build", tmp_path / "frames", "--out", tmp_path / "m")
    assert "--by time" in fails("manifest", "split", tmp_path / "m")
    validation = split(tmp_path, rows_of(tmp_path / "m"), "--by", "time")[1]
    names = [row["image-ref"].split("/")[-1] for row in validation]
    assert names == ["left_8.png", "left_9.png", "right_8.png", "right_9.png"]


@pytest.mark.parametrize("by", ["sequence", "folder", "time", "line"])
def test_folders_of_pictures_give_each_part_each_class(tmp_path, by):
    for name, n in product(("cat", "dog", "fox", "hen", "owl"), range(10)):
        put(tmp_path / f"pictures/{name}/{n}.png", frame())
    succeeds("manifest", "build", tmp_path / "pictures", "--classes", "--out", tmp_path / "m")
    parts, text = three(tmp_path, rows_of(tmp_path / "m"), "--by", by)
    for part, count in zip(parts, (7, 2, 1), strict=True):
        assert Counter(row["label"] for row in part) == dict.fromkeys(range(5), count)
    assert ["dog", "7", "2", "1"] in [line.split() for line in text.splitlines()]
    assert "warning" not in text


def videos(*labels):
    """A line for each video, whose frames have these labels."""
    tracks = (Track.of(own, Timeline(frames=len(own))).to_json() for own in labels)
    return [{"video-ref": f"{n}.mp4", "word": t, "clip": f"v{n}"} for n, t in enumerate(tracks)]


def as_frames(lines):
    return [
        {"a-ref": f"{line['clip']}/{n}", "word": word, "clip": line["clip"]}
        for line in lines
        for n, word in enumerate(as_track(line["word"]).values())
    ]


@pytest.mark.parametrize("form", [list, as_frames])
@pytest.mark.parametrize("seed", range(4))
def test_a_rare_class_is_in_each_part_or_is_said_not_to_be(tmp_path, form, seed):
    labels = [*["aabb"] * 23, *["aacc"] * 4, *["aadd"] * 2, "aaee"]
    parts, text = three(tmp_path, form(videos(*labels)), "--seed", seed)
    found = [{row["word"] for row in (as_frames(p) if form is list else p)} for p in parts]
    assert found == [set("abcde"), set("abcd"), set("abc")]
    assert "test has no word 'd' (in 2 recordings), 'e' (in 1 recording)" in text


def test_recordings_that_each_have_a_class_of_their_own(tmp_path):
    parts, text = three(tmp_path, videos("aabb", "aacc", "aadd", "aaee"))
    assert list(map(len, parts)) == [2, 1, 1]
    assert "warning: train has no word" in text
    rows = [{"a-ref": f"{c}/v/{n}", "class": c, "clip": f"{c}/v"} for c in "ab" for n in range(5)]
    assert "--by time" in succeeds("manifest", "split", put(tmp_path / "m", jsonl(rows)))
    assert split(tmp_path, rows, "--by", "time")[1] == [rows[4], rows[9]]


def test_each_class_is_in_each_part_whenever_some_split_allows_it():
    draw = random.Random(0)
    for _ in range(60):
        groups = {str(n): dict.fromkeys(draw.sample("abcde", 3), 1) for n in range(7)}

        def covered(sides, groups=groups):
            pairs = zip(sides, groups.values(), strict=True)
            return len({(side, one) for side, held in pairs for one in held})

        sides = by_class(groups, [7, 2, 1], 0)
        best = max(map(covered, product(range(3), repeat=7)))
        assert covered(map(sides.get, groups)) == best


def test_one_long_video_is_cut_by_time_with_its_tracks(tmp_path):
    track = Track.of([f"word{n % 3}" for n in range(5000)], Timeline(frames=5000))
    row = with_tracks_stored({"video-ref": "a.mp4", "word": track}, locate(file := tmp_path / "m"))
    assert "--by time" in fails("manifest", "split", put(file, jsonl([row])))
    outs = tmp_path / "a/train", tmp_path / "b/validation"
    succeeds("manifest", "split", file, "--by", "time", "--train", outs[0], "--validation", outs[1])
    for out, frames in zip(outs, (range(4000), range(4000, 5000)), strict=True):
        [line] = rows_of(out)
        cut = track_in(line, "word", References(locate(out)))
        assert (line["video-ref"], cut.runs) == ("../a.mp4", track.runs)
        assert cut.timeline.sequences == [frames]
