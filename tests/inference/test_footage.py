"""New footage is brought to the size and rate that the model learnt from. Most need no model."""

import io
import threading

import numpy as np
import PIL.Image
import pytest
from typer.testing import CliRunner

import pipemode as pm
from pipemode.cli.app import app
from pipemode.fields.base import Spec
from pipemode.inference.frames import FrameReader
from pipemode.inference.listing import of_path
from pipemode.job.keys.schema import Job
from pipemode.job.saved.description import Description
from pipemode.job.saved.footage import Footage, FrameSize
from pipemode.launch import footage as launch_footage
from pipemode.launch.lines import job_manifests
from pipemode.storage.locations import locate
from pipemode.stream.source import HostShare
from tests.inference.exports import write_manifest
from tests.support.videos import number_in, numbered, write_numbered

IMAGE = {"image-ref": {"type": "image", "shape": [48, 64, 3]}}
CROPPED = {"image-ref": {"type": "image", "shape": [16, 32, 3], "crop": [0, 32, 16, 32]}}
VIDEO = {"video-ref": {"type": "video", "frames": None, "size": [48, 64]}}
SEEN = Footage(sizes=[FrameSize(size=(48, 64))], rates=[20])


def command(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output


def job_of(picture, train=None, **keys):
    fields = picture | {"label": {"type": "class", "names": ["a", "b"]}, "clip": {"type": "text"}}
    window = {"length": 3, "sequence": "clip"}
    keys = {"window": window, "inputs": next(iter(picture)), "target": "label"} | keys
    channels = {"train": train or {"manifest": "train.manifest"}}
    return Job(name="job", channels=channels, fields=fields, model="encoder_head", **keys)


def reader_of(picture, learnt, *, labelled=False, **keys):
    job = job_of(picture, **keys)
    shape, dtype = job.fields[job.inputs].build().specs("")[""]
    specs = {job.inputs: Spec((3,) * bool(job.window) + shape, dtype), "label": Spec((), "int64")}
    description = Description(job=job, specs=specs, footage=learnt and {job.inputs: learnt})
    return FrameReader(description, ".", labelled=labelled)


def read(reader, data):
    return list(reader.frames(of_path(data, reader.attributes), stop=threading.Event()))


def pixels_of(frame):
    return next(iter(frame.values().values()))


def seen_by_model(frames):
    return [number_in(pixels_of(frame)) for frame in frames if not frame.between]


def built(folder, *options, frames=12, **video):
    """A manifest of one video, whose label changes after a fifth of a second."""
    (folder / "videos").mkdir(parents=True)
    write_numbered(folder / "videos/a.mp4", frames, **video)
    (folder / "labels.csv").write_text("video,start,end,word\na.mp4,0,0.2,b\n")
    labels = "--labels", folder / "labels.csv", "--background=a"
    out = folder / "train.manifest"
    command("manifest", "build", folder / "videos", *labels, *options, "--out", out)
    return out


def recorded(folder, picture, train=None):
    job = job_of(picture, train), locate(folder)
    return launch_footage.training_footage(*job, job_manifests(*job))[next(iter(picture))]


def encoded(pixels, kind):
    PIL.Image.fromarray(pixels).save(file := io.BytesIO(), kind)
    return file.getvalue()


def test_written_frames_tell_their_video_in_a_manifest_a_folder_or_a_pack(tmp_path):
    manifest = built(tmp_path, "--frames", tmp_path / "f", "--size=24x24", "--fps=10", rate=20)
    command("pack", manifest, "--out", tmp_path / "pack", "--window=3")
    expected = Footage(sizes=[FrameSize(size=(24, 24), scaled_from=(48, 64))], rates=[10])
    for train in (None, {"packed": "pack"}):
        assert recorded(tmp_path, IMAGE, train) == expected
    keys = {"inputs": "image-ref", "target": "image-ref", "model": "encoder_head"}
    of_files = Job(name="job", channels={"train": {"files": "f/"}}, fields=IMAGE, **keys)
    assert launch_footage.training_footage(of_files, locate(tmp_path), {}) == {
        "image-ref": expected
    }
    manifest.write_text("".join(manifest.read_text().splitlines(keepends=True)[::2]))
    assert recorded(tmp_path, IMAGE).rates == [5]


def test_videos_tell_every_size_and_rate_with_the_commonest_first(
    tmp_path, s3, bucket, monkeypatch
):
    kinds = [{"rate": 50, "width": 96}, {"rate": 20}, {"rate": 20}]
    for number, kind in enumerate(kinds):
        video = write_numbered(tmp_path / f"{number}.mp4", 4, **kind)
        s3.upload_file(str(video), bucket, video.name)
    expected = Footage(sizes=[FrameSize(size=(48, 64)), FrameSize(size=(48, 96))], rates=[20, 50])
    for folder in (tmp_path, f"s3://{bucket}"):
        lines = [{"video-ref": f"{folder}/{name}.mp4"} for name in (0, 1, "absent", 2)]
        write_manifest(tmp_path / "train.manifest", lines)
        assert recorded(tmp_path, VIDEO) == expected
        monkeypatch.setattr(launch_footage, "_MOST_BYTES", 0)


def test_the_rate_of_tracks_or_of_the_field_is_the_one_learnt(tmp_path):
    built(tmp_path, "--fps=10", rate=20)
    assert recorded(tmp_path, VIDEO).rates == [10]
    assert recorded(tmp_path, {"video-ref": VIDEO["video-ref"] | {"fps": 5}}).rates == [5]


@pytest.mark.parametrize(("size", "crop"), [("24x32", [0, 16, 8, 16]), ("20x20", None)])
def test_a_video_gives_the_very_pixels_of_the_frames_written_from_it(size, crop, tmp_path):
    manifest = built(tmp_path, "--frames", tmp_path / "f", f"--size={size}")
    shape = [*(crop[2:] if crop else map(int, size.split("x"))), 3]
    picture = {"image-ref": {"type": "image", "shape": shape, "crop": crop}}
    reader = reader_of(picture, recorded(tmp_path, picture))
    written, original = (read(reader, data) for data in (manifest, tmp_path / "videos"))
    assert np.array_equal(*(list(map(pixels_of, frames)) for frames in (written, original)))
    assert [f.time for f in written] == [f.time for f in original] == [n / 25 for n in range(12)]


@pytest.mark.parametrize(
    "picture",
    [CROPPED, {"video-ref": {"type": "video", "frames": None, "crop": [0, 32, 16, 32]}}],
    ids=["image", "video"],
)
def test_a_crop_lands_on_the_same_place_in_any_footage_of_that_shape(picture, tmp_path):
    reader, name, expected = reader_of(picture, SEEN), next(iter(picture)), numbered(5)[:16, 32:]
    large, wide = numbered(5, 96, 128), numbered(5, 96, 160)
    video = write_numbered(tmp_path / "large.mp4", 6, rate=20, height=96, width=128)
    found = [reader.one({name: raw}, 0)[0] for raw in (large, encoded(large, "PNG"))]
    (tmp_path / "large.jpg").write_bytes(encoded(large, "JPEG"))
    for frame in (*found, *read(reader, tmp_path / "large.jpg"), read(reader, video)[5]):
        assert np.abs(pixels_of(frame).astype(int) - expected).mean() < 12
    said = "96 high and 160 wide, and the model learnt from 48 by 64, so its crop would land"
    for raw in (wide, encoded(wide, "JPEG")):
        with pytest.raises(pm.SampleError, match=said):
            reader.one({name: raw}, 0)
    with pytest.raises(pm.SampleError, match=said):
        read(reader, write_numbered(tmp_path / "wide.mp4", 2, height=96, width=160))


def test_each_size_of_training_stays_as_it_is():
    sizes = [FrameSize(size=size) for size in [(48, 64), (96, 128)]]
    [frame] = reader_of(CROPPED, Footage(sizes=sizes)).one({"image-ref": numbered(5, 96, 128)}, 0)
    assert np.array_equal(pixels_of(frame), numbered(5, 96, 128)[:16, 32:64])


@pytest.mark.parametrize(
    ("size", "other", "same"),
    [
        ((1080, 1920), (1088, 1920), True),
        ((720, 1280), (480, 854), True),
        ((33, 59), (1080, 1920), True),
        ((288, 360), (480, 640), False),
        ((48, 64), (64, 48), False),
        ((100, 100), (100, 104), False),
    ],
)
def test_a_shape_allows_for_rounding_and_no_more(size, other, same):
    assert FrameSize(size=size).has_shape_of(other) == same
    assert FrameSize(size=other).has_shape_of(size) == same


def test_a_model_with_no_record_takes_footage_as_it_comes(tmp_path):
    video = write_numbered(tmp_path / "a.mp4", 6, rate=60, height=96, width=128)
    frames = read(reader_of(CROPPED, None), video)
    assert len(frames) == 6 and not any(frame.between for frame in frames)
    assert np.abs(pixels_of(frames[5]).astype(int) - numbered(5, 96, 128)[:16, 32:64]).mean() < 12


@pytest.mark.parametrize("rate", [8, 10, 25, 30, 60])
def test_the_model_sees_the_frames_that_training_would_and_each_keeps_a_row(rate, tmp_path):
    manifest = built(tmp_path, "--frames", tmp_path / "f", frames=20, rate=rate)
    stream = pm.Files(tmp_path / "videos", {"v": pm.Video(None, fps=20)})
    expected = [number_in(sample["v"]) for sample in stream]
    with_fps = {"video-ref": VIDEO["video-ref"] | {"fps": 20}}
    for picture, data in [(IMAGE, "videos"), (IMAGE, manifest), (with_fps, "videos"), (VIDEO, "f")]:
        frames = read(reader_of(picture, SEEN), tmp_path / data)
        assert seen_by_model(frames) == expected
        rows = [frame for frame in frames if not frame.repeat]
        assert [frame.number for frame in rows] == list(range(20))
        assert [frame.time for frame in rows] == pytest.approx(np.arange(20) / rate, abs=1e-3)
        assert len({frame.segment for frame in frames if not frame.between}) == 1


def test_a_rate_that_is_nearly_the_same_or_that_no_window_minds_is_left_alone(tmp_path):
    video = write_numbered(tmp_path / "a.mp4", 30, rate=24)
    near = reader_of(IMAGE, Footage(rates=[10, 25]))
    for reader in (near, reader_of(IMAGE, SEEN, window=None)):
        assert seen_by_model(read(reader, video)) == list(range(30))


def test_labels_follow_the_frames_that_are_scored(tmp_path):
    manifest = built(tmp_path, frames=24, rate=60)
    with_fps = {"video-ref": VIDEO["video-ref"] | {"fps": 20}}
    for picture in (IMAGE, VIDEO, with_fps):
        frames = [
            f for f in read(reader_of(picture, SEEN, labelled=True), manifest) if not f.between
        ]
        assert [f.number for f in frames] == seen_by_model(frames) == list(range(0, 24, 3))
        assert [f.get("label") for f in frames] == [1] * 4 + [0] * 4


def test_without_labels_a_line_still_has_its_episodes_and_chapters(tmp_path):
    def line(name, first, clips, **timeline):
        write_numbered(tmp_path / name, 6, rate=20, first=first)
        part = {"recording": "r", "first": first, "time": first / 20, "follows": bool(first)}
        track = {"pipemode-track": 1, "frames": 6, "part": part, **timeline}
        return {"video-ref": name, "clip": track | {"runs": clips}}

    lines = [
        line("1.mp4", 0, [[4, "x"], [2, "y"]], stretches=[[1, 3], [4, 6]]),
        line("2.mp4", 6, [[6, "y"]]),
    ]
    frames = read(reader_of(IMAGE, SEEN), write_manifest(tmp_path / "m.manifest", lines))
    shown = [1, 2, *range(4, 12)]
    assert seen_by_model(frames) == shown
    assert [f.time for f in frames] == pytest.approx([n / 20 for n in shown])
    assert [(f.sequence, f.number) for f in frames] == [
        (name, n) for name, count in [("x", 2), ("y", 8)] for n in range(count)
    ]
    assert [f.segment == frames[-1].segment for f in frames] == [False] * 2 + [True] * 8
    reader = reader_of(IMAGE, SEEN)
    data = of_path(tmp_path / "m.manifest", reader.attributes)
    assert [len(list(reader.frames(data, 0, HostShare(n, 2)))) for n in (0, 1)] == [10, 0]
    lines[1]["clip"] |= {"frames": 7, "runs": [[7, "y"]]}
    with pytest.raises(pm.SampleError, match="is for a video of 7 frames"):
        read(reader_of(IMAGE, SEEN), write_manifest(tmp_path / "m.manifest", lines))
