"""The data commands on videos with tracks, whose frames show their own numbers."""

import json
from collections import Counter
from fractions import Fraction

import numpy as np
import PIL.Image
import pytest
from ruamel.yaml import YAML

import pipemode as pm
from pipemode.fields.video.cutting import cut
from pipemode.listings.tracks import Part, Timeline, Track, with_tracks_stored
from pipemode.storage.locations import locate
from pipemode.stream.sources.listed import DataListing, ListedSource
from pipemode.stream.sources.seekable.pack_order import in_first_order
from pipemode.stream.stream import Stream
from tests.support.data import elements, fails, job, jsonl, put, report, succeeds
from tests.support.videos import number_in, write_numbered

NAMES = ["none", "sniff", "walk"]
FIELDS = {
    "video-ref": {"type": "video", "size": [12, 16], "channels": 1},
    "word": {"type": "class", "names": NAMES},
}


def word(number):
    return NAMES[number // 7 % 3]


def line(folder, name, frames, first=0, codec="libx264", timeline=None, label=word, **settings):
    write_numbered(folder / name, frames, codec, first=first, **settings)
    labels = map(label, range(first, first + frames))
    track = Track.of(labels, Timeline(frames=frames, **timeline or {}))
    row = {"video-ref": name, "word": track, "clip": name[0]}
    return with_tracks_stored(row, locate(folder / "train.manifest"))


def recordings(folder):
    """One long video, one in episodes, one in two chapters, and one shorter than any window."""
    second = Part(recording="c", first=30, time=1.2, follows=True)
    return [
        line(folder, "a.mp4", 150),
        line(folder, "b.mkv", 60, 1000, timeline={"stretches": [(3, 25), (25, 40), (45, 60)]}),
        line(folder, "c1.mp4", 30, 2000, timeline={"part": Part(recording="c")}),
        line(folder, "c2.mp4", 30, 2030, timeline={"part": second}),
        line(folder, "d.mp4", 2, 3000),
    ]


def video_job(folder, rows=None, window=None, fields=FIELDS, **keys):
    window = window or {"length": 4}
    return job(
        folder, rows, fields=fields, window=window, inputs="video-ref", target="word", **keys
    )


def counted(windows):
    return Counter((tuple(map(number_in, w["video-ref"])), int(w["word"])) for w in windows)


@pytest.mark.parametrize(
    ("window", "fps"),
    [
        ({"length": 4}, None),
        ({"length": 3, "shift": 2, "stride": 2}, 10),
        ({"length": 2, "shift": 5}, 60),
        ({"length": 5, "offset": -2, "pad": True}, None),
        ({"length": 4, "offset": 3, "shift": 3, "pad": True}, 11),
    ],
)
def test_check_and_a_cut_pack_have_each_window_of_the_videos_once(tmp_path, window, fps):
    fields = FIELDS | {"video-ref": FIELDS["video-ref"] | {"fps": fps}}
    source = video_job(tmp_path, recordings(tmp_path), window, fields)
    expected = counted(elements(source))
    assert report("check", source)[0]["windows"] == expected.total()

    succeeds("pack", source, "--out", tmp_path / "pack", "--hosts", 3, "--shards", 12, "--even")
    train = {"packed": "pack", "shuffle": True}
    packed = video_job(tmp_path, None, window, fields, train=train, name="packed.yaml")
    assert counted(elements(packed)) == expected
    index = json.loads((tmp_path / "pack/index.json").read_text())
    assert index["segments"] >= 12
    assert index["windows"] == report("check", packed)[0]["windows"] == expected.total()

    # Prediction joins the pieces again.
    read = {"video-ref": pm.Video(None, fps=fps), "word": pm.Class(NAMES)}
    listed = DataListing("pack", lambda _: in_first_order(locate(tmp_path / "pack"), read))
    joined = Stream(ListedSource(listed, read, lambda _: True)).window(2, last=["word"])
    whole = pm.Manifest(tmp_path / "train.manifest", read).window(2, last=["word"])
    assert counted(joined) == counted(whole)


@pytest.mark.parametrize(
    ("name", "codec", "settings"),
    [
        ("a.mp4", "libx264", {"options": {"x264-params": "open-gop=1:scenecut=0:b-adapt=0"}}),
        ("a.mp4", "libx264", {"times": range(-5, 65)}),
        ("a.mp4", "libx265", {"rate": Fraction(30000, 1001)}),
        ("a.avi", "libx264", {}),
        ("a.ts", "libx264", {"sound": True, "times": [n + 5 + (n > 30) for n in range(70)]}),
        ("a.avi", "mpeg4", {"options": {"bf": "2"}}),
        ("a.webm", "libvpx", {}),
        ("a.mjpeg", "mjpeg", {}),
    ],
)
def test_pieces_have_the_very_pixels_and_times_of_their_video(tmp_path, name, codec, settings):
    whole = pm.Video(None).reader(write_numbered(tmp_path / name, 70, codec, **settings))
    spans = [range(start, min(start + 21, len(whole.clock))) for start in range(0, 60, 17)]
    for span, piece in zip(spans, cut(tmp_path / name, spans, 10), strict=True):
        own, numbers = pm.Video(None).reader(piece.data), [n - piece.first for n in span]
        assert span.start - 12 < piece.first <= span.start
        np.testing.assert_array_equal([*own.frames(numbers)], [*whole.frames(span)])
        times = own.clock.times[numbers] + piece.time
        np.testing.assert_allclose(times, whole.clock.or_rate(10).times[span], atol=1e-3)


def test_one_recording_is_shared_among_readers_and_refuses_another_window_or_rate(tmp_path):
    manifest = put(tmp_path / "train.manifest", jsonl([line(tmp_path, "a.mp4", 200)]))
    succeeds("pack", manifest, "--window", 4, "--hosts", 2, "--out", tmp_path / "pack")

    def windows(length=4, **options):
        fields = {"video-ref": pm.Video(None, **options), "word": pm.Class(NAMES)}
        return pm.Records(tmp_path / "pack", fields).window(length, last=["word"])

    shares = [counted(windows().shard(host, 2)) for host in range(2)]
    assert sorted(share.total() for share in shares) == [98, 99]
    assert shares[0] + shares[1] == {
        (tuple(range(n - 3, n + 1)), NAMES.index(word(n))): 1 for n in range(3, 200)
    }
    with pytest.raises(pm.ConfigError, match="other windows would be lost"):
        list(windows(5))
    with pytest.raises(pm.SampleError, match="pack again"):
        list(windows(fps=5))


def test_check_counts_frames_and_classes_and_finds_what_does_not_fit(tmp_path):
    rows = recordings(tmp_path)
    source = video_job(tmp_path, rows)
    manifest = ("manifest", "check", tmp_path / "train.manifest", "--window", 4)
    for command in [("check", source), ("check", source, "--skip-objects"), manifest]:
        summary, problems = report(*command)
        assert (summary["samples"], summary["sequences"], summary["windows"]) == (264, 6, 247)
        assert summary["label_balance"]["word"].keys() == set(NAMES)
        assert sum(summary["label_balance"]["word"].values()) == 264
        assert {kind: list(lines) for kind, lines in problems.items()} == {"short-sequence": [5]}
    succeeds("check", source)

    rows[0]["video-ref"], rows[1]["video-ref"] = "d.mp4", "absent.mp4"
    rows[4] = line(tmp_path, "e.mp4", 30, label=lambda n: "jump" if 9 < n < 15 else "none")
    problems = report("check", video_job(tmp_path, rows))[1]
    assert "150 frames" in problems["bad-track"][1]
    assert list(problems["missing-object"]) == [2]
    assert problems["bad-value"][5].startswith("frame 10: expected one of the names")
    fails(
        "check", video_job(tmp_path, rows[4:], train={"manifest": "train.manifest", "max_bad": 4})
    )
    lenient = video_job(tmp_path, rows[4:], train={"manifest": "train.manifest", "max_bad": 5})
    assert report("check", lenient)[0]["windows"] == len(elements(lenient)) == 19
    succeeds("check", lenient)


def test_inspect_suggests_fields_that_check_pack_and_preview_take(tmp_path, monkeypatch):
    monkeypatch.setattr("pipemode.listings.tracks.INLINE_CHARACTERS", 100)
    labels = [["walk"], [], ["groom", "walk"], None]
    rows = [line(tmp_path, "a.mp4", 40, label=lambda n: labels[n // 3 % 4])]
    assert "word-ref" in rows[0]
    text = succeeds("inspect", put(tmp_path / "train.manifest", jsonl(rows)))
    fields = YAML(typ="safe", pure=True).load(text.partition("\n\n")[2])["fields"]
    several = {"type": "class", "names": ["groom", "walk"], "multiple": True, "missing": True}
    assert fields["word"] == several
    source = video_job(tmp_path, None, fields=fields)
    summary = report("check", source)[0]
    assert summary["label_balance"]["word"] == {"groom": 9, "walk": 21}
    assert summary["missing_values"]["word"] == 9

    drawn = succeeds(
        "preview", source, "--out", tmp_path / "p.png", "--label", "groom", "--count", 20
    )
    assert "drew 9 windows" in drawn
    assert PIL.Image.open(tmp_path / "p.png").height > 9 * 96
    succeeds("pack", source, "--out", tmp_path / "pack")
    text = succeeds("inspect", next((tmp_path / "pack/shards").iterdir()))
    assert YAML(typ="safe", pure=True).load(text.partition("\n\n")[2])["fields"]["word"] == several


def test_videos_in_s3_are_checked_and_packed(tmp_path, s3, bucket):
    rows = recordings(tmp_path)
    expected = counted(elements(video_job(tmp_path, rows)))
    for row in rows:
        s3.upload_file(str(tmp_path / row["video-ref"]), bucket, row["video-ref"])
        row["video-ref"] = f"s3://{bucket}/{row['video-ref']}"
    source = video_job(tmp_path, rows)
    assert report("check", source)[0]["windows"] == expected.total()
    succeeds("pack", source, "--out", tmp_path / "pack", "--shards", 6)
    assert counted(elements(video_job(tmp_path, train={"packed": "pack"}))) == expected
