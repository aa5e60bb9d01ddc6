"""A shrunk pack gives what its files give, and refuses a job that needs more of them."""

import json
import re
from collections import Counter

import numpy as np
import PIL.Image
import pytest
from ruamel.yaml import YAML

import pipemode as pm
from pipemode.fields.image.stamp import Stamp
from pipemode.job.file.load import load_job
from pipemode.job.saved.footage import FrameSize
from pipemode.launch.footage import training_footage
from pipemode.launch.lines import job_manifests
from pipemode.prepare.pack.shrinking import shrunk
from pipemode.storage.locations import locate
from tests.inference.test_footage import read, reader_of
from tests.prepare import test_videos as videos
from tests.support.data import FIELDS, elements, encoded, fails, job, put, report, succeeds
from tests.support.videos import write_numbered

SMALL = {"type": "image", "shape": [12, 16, 3], "resize": True, "crop": [4, 8, 36, 48]}
PACKED = {"packed": "pack", "shuffle": True}


def noise(number, shape=(48, 64, 3), dtype="uint8"):
    return np.random.default_rng(number).integers(0, np.iinfo(dtype).max, shape, dtype)


def jpeg(number):
    return encoded(noise(number), "JPEG")


def stack(number):
    first, *more = (PIL.Image.fromarray(noise(number + n)) for n in range(5))
    return encoded(first, "TIFF", save_all=True, append_images=more)


def stamped(number):
    return Stamp(time=number / 5, fps=10, source=(96, 128)).put_on(encoded(noise(number)))


def frames_job(folder, picture=SMALL, file=jpeg, count=12, **keys):
    rows = [
        {"image-ref": put(folder / f"f{n}", file(n)).name, "label": [n, 0, 1], "clip": "ab"[n // 7]}
        for n in range(count)
    ]
    return job(folder, rows, fields=FIELDS | {"image-ref": picture}, **keys)


def packed(source, *options):
    """The same job, on its shrunk pack, and what `pack` said."""
    said = succeeds("pack", source, "--out", source.parent / "pack", "--shrink", *options)
    document = YAML(typ="safe").load(source)
    most = document["channels"]["train"].get("max_bad", 0)
    document["channels"]["train"] = PACKED | {"max_bad": most}
    return put(source.with_name("packed.yaml"), json.dumps(document)), said


def counted(windows, *names):
    return Counter(
        tuple((w[name].shape, w[name].dtype, w[name].tobytes()) for name in names) for w in windows
    )


def footage(source):
    job = load_job(source), locate(source.parent)
    return training_footage(*job, job_manifests(*job))


@pytest.mark.parametrize(
    ("picture", "file"),
    [
        (SMALL, jpeg),
        ({"shape": [12, 16], "resize": "fast"}, jpeg),
        ({"shape": [None, None, 3], "dtype": "float32"}, stamped),
        ({"shape": [9, 7, 1], "dtype": "uint16"}, lambda n: encoded(noise(n, (9, 7), "uint16"))),
        ({"shape": [8, 8, 3], "resize": True, "sequence": True}, stack),
    ],
)
def test_frames_have_the_same_pixels_and_footage_through_a_pipe(tmp_path, picture, file):
    source = frames_job(tmp_path, {"type": "image"} | picture, file)
    of_pack, _ = packed(source, "--shards", 3)
    expected, found = elements(source), elements(of_pack)
    assert counted(found, "image-ref", "label") == counted(expected, "image-ref", "label")
    assert report("check", of_pack)[0]["windows"] == len(expected) > 0
    assert footage(of_pack) == footage(source)
    assert footage(source)["image-ref"].sizes


@pytest.mark.parametrize(
    ("window", "fps", "transforms"),
    [
        ({"length": 3, "shift": 2, "stride": 2}, 10, []),
        ({"length": 2, "shift": 5}, 60, []),
        ({"length": 5, "offset": -2, "pad": True}, None, []),
        ({"length": 4}, 10, [{"filter": "own.py:keep"}]),
    ],
)
def test_videos_with_tracks_have_the_same_windows_and_footage(tmp_path, window, fps, transforms):
    put(tmp_path / "own.py", "def keep(sample):\n    return sample['word'] != 1\n")
    video = videos.FIELDS["video-ref"] | {"fps": fps, "crop": [0, 8, 48, 56]}
    fields, rows = videos.FIELDS | {"video-ref": video}, videos.recordings(tmp_path)
    source = videos.video_job(tmp_path, rows, window, fields, transforms=transforms)
    of_pack, _ = packed(source, *(() if transforms else ("--shards", 12, "--even")))
    expected, found = elements(source), elements(of_pack)
    assert counted(found, "video-ref", "word") == counted(expected, "video-ref", "word")
    assert report("check", of_pack)[1].keys() <= {"short-sequence"}
    assert footage(of_pack) == footage(source)


@pytest.mark.parametrize("keys", [{"fps": 10}, {"frames": 4, "sampling": "random"}])
def test_videos_without_tracks_give_the_same_frames_and_clips(tmp_path, keys):
    rows = [
        {"video-ref": write_numbered(tmp_path / f"{n}.mp4", 20, first=50 * n).name, "word": "walk"}
        for n in range(3)
    ]
    fields = videos.FIELDS | {"video-ref": videos.FIELDS["video-ref"] | keys}
    source = job(tmp_path, rows, fields=fields, window=None, inputs="video-ref", target="word")
    packed(source)
    built = load_job(source).stored_fields("train")
    expected, found = (
        pm.Manifest(tmp_path / "train.manifest", built),
        pm.Records(tmp_path / "pack", built),
    )
    assert np.array_equal(*([one["video-ref"] for one in side] for side in (expected, found)))


def test_prediction_has_each_frame_of_a_pack_with_its_time(tmp_path):
    picture = {"video-ref": videos.FIELDS["video-ref"] | {"fps": 10}}
    rows = [videos.line(tmp_path, "a.mp4", 150, label=lambda n: "ab"[n // 9 % 2])]
    rows[0]["label"] = rows[0].pop("word")
    fields = picture | {"label": {"type": "class", "names": ["a", "b"]}, "clip": {"type": "text"}}
    source = job(tmp_path, rows, fields=fields, inputs="video-ref")
    packed(source, "--shards", 4)
    reader = reader_of(picture, footage(source)["video-ref"], labelled=True)
    expected, found = (
        [(frame.time, frame.get("video-ref").tobytes()) for frame in read(reader, tmp_path / data)]
        for data in ("train.manifest", "pack")
    )
    assert found == expected
    assert len(found) == 60
    with pytest.raises(pm.ConfigError, match="--video draws whole pictures"):
        next(reader.whole_pictures(read(reader, tmp_path / "pack")[0].provenance.values))


@pytest.mark.parametrize("of_videos", [False, True])
def test_the_cost_comes_first_and_is_near_the_packs_size(tmp_path, of_videos):
    if of_videos:
        fields = videos.FIELDS | {"video-ref": {"type": "video", "fps": 10}}
        source = videos.video_job(tmp_path, videos.recordings(tmp_path), fields=fields)
    else:
        source = frames_job(tmp_path, SMALL | {"shape": [100, 100, 3]})
    first, second = packed(source, "--shards", 5)[1].splitlines()[:2]
    said = re.match(r"shrunk, the pack will take about ([\d.]+) (\w+)", first)
    size = re.search(rf"\(([\d.]+) {said[2]}\)", second)
    assert float(said[1]) == pytest.approx(float(size[1]), rel=0.1)


@pytest.mark.parametrize(
    ("picture", "words"),
    [
        (SMALL | {"shape": [24, 32, 3]}, "shape: [12, 16, 3], and this one has shape: [24, 32, 3]"),
        (SMALL | {"crop": None}, "crop: [4, 8, 36, 48], and this one has no crop"),
        ({"type": "bytes"}, 'type: "image", and this one has type: "Bytes"'),
    ],
)
def test_a_job_that_needs_what_was_dropped_is_refused(tmp_path, picture, words):
    packed(frames_job(tmp_path))
    other = job(tmp_path, None, PACKED, "other.yaml", fields=FIELDS | {"image-ref": picture})
    assert words in fails("check", other)
    fields = load_job(other).stored_fields("train")
    with pytest.raises(pm.ConfigError, match=re.escape(words)):
        pm.Records(tmp_path / "pack", fields)
    if picture["type"] == "image":  # A shard alone has no index, as in a pipe.
        with pytest.raises(pm.SampleError, match=re.escape(words)):
            list(pm.Records(next((tmp_path / "pack/shards").iterdir()), fields))
        again = "--manifest", tmp_path / "train.manifest", "--shrink", "--overwrite"
        succeeds("pack", other, "--out", tmp_path / "pack", *again)
        succeeds("check", other)


def test_frames_that_the_pack_dropped_are_never_made_up(tmp_path):
    rows = [videos.line(tmp_path, "a.mp4", 30, timeline={"fps": 5})]
    source = videos.video_job(tmp_path, rows)
    packed(source)
    video = load_job(source).stored_fields("train")["video-ref"]
    with pytest.raises(pm.SampleError, match="read its tracks too"):
        list(pm.Records(tmp_path / "pack", {"video-ref": video}))
    with pytest.raises(pm.ConfigError, match=r"no fps, and this one has fps: 25\.0"):
        pm.Records(tmp_path / "pack", {"video-ref": pm.Video(None, (12, 16), channels=1, fps=25)})


def test_held_out_data_may_not_have_the_files_of_a_shrunk_pack(tmp_path):
    packed(frames_job(tmp_path))
    channels = {"train": PACKED, "validation": {"manifest": "train.manifest"}}
    both = job(tmp_path, fields=FIELDS | {"image-ref": SMALL}, channels=channels)
    assert "channel 'train' has too" in fails("check", both)
    assert footage(both)["image-ref"].sizes == [FrameSize(size=(48, 64))]


def test_a_bad_file_stops_the_pack_unless_the_job_skips_it(tmp_path):
    def file(number):
        return jpeg(number)[: 200 if number == 5 else None]

    said = fails("pack", frames_job(tmp_path, file=file), "--out", tmp_path / "pack", "--shrink")
    assert "line 6, field 'image-ref'" in said
    assert not (tmp_path / "pack/index.json").exists()
    lenient = frames_job(tmp_path, file=file, train={"manifest": "train.manifest", "max_bad": 1})
    found = elements(packed(lenient)[0])
    assert counted(found, "image-ref") == counted(elements(lenient), "image-ref")


def test_shrinking_needs_a_job_with_pictures(tmp_path):
    source, out = frames_job(tmp_path, {"type": "bytes"}), ("--out", tmp_path / "pack", "--shrink")
    assert "no image or video field to shrink" in fails("pack", source, *out)
    assert "--shrink goes with a job file" in fails("pack", tmp_path / "train.manifest", *out)


def test_inspect_suggests_the_field_that_a_shard_was_shrunk_for(tmp_path):
    def suggested(source):
        packed(source, "--overwrite")
        text = succeeds("inspect", next((tmp_path / "pack/shards").iterdir()))
        return YAML(typ="safe").load(text.partition("\n\n")[2])["fields"]

    assert suggested(frames_job(tmp_path))["image-ref"] == SMALL | {"dtype": "uint8"}
    of_video = videos.video_job(tmp_path, [videos.line(tmp_path, "a.mp4", 30)])
    assert suggested(of_video)["video-ref"] == videos.FIELDS["video-ref"]


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda value: value[:-1], "damaged"),
        (lambda value: value[:30], "damaged"),
        (lambda value: value.replace(b'"version":1', b'"version":2'), "format version 2"),
    ],
)
def test_a_spoilt_value_is_a_bad_sample(spoil, words):
    field = pm.Image((48, 64, 3))
    value = shrunk(field, jpeg(0))
    assert field.parse(value).flags.writeable
    with pytest.raises(pm.SampleError, match=words):
        field.parse(spoil(value))
