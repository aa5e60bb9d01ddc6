"""The kinds of DATA, read as far as frames. No model is needed for that."""

import gzip
import shutil
import threading

import h5py
import numpy as np
import pytest
from typer.testing import CliRunner

import pipemode as pm
from pipemode.cli.app import app
from pipemode.fields.base import Spec
from pipemode.inference.frames import FrameReader
from pipemode.inference.listing import expected_rows, of_path
from pipemode.job.keys.schema import Job
from pipemode.job.saved.description import Description
from pipemode.stream.source import HostShare
from tests.inference.exports import FRAMES, NUMBERS, write_manifest
from tests.support.videos import write_video


def prepared(keys, spec, folder):
    job = Job(**{"name": "job", "channels": {"train": {"manifest": "m"}}} | keys)
    description = Description(job=job, specs={job.inputs: spec})
    return FrameReader(description, folder, labelled=False)


def read(reader, data):
    return list(reader.frames(of_path(data, reader.attributes), stop=threading.Event()))


def test_a_pack_gives_each_frame_once_in_its_first_order(tmp_path):
    lines = [{"x": n + 0.5, "clip": "long" if n < 40 else "short"} for n in range(42)]
    manifest = write_manifest(tmp_path / "m.manifest", lines)
    command = ["pack", str(manifest), "--out", str(tmp_path / "pack"), "--window=3", "--shards=4"]
    assert CliRunner().invoke(app, command, catch_exceptions=False).exit_code == 0
    keys = NUMBERS | {"window": {"length": 3, "sequence": "clip"}}
    reader = prepared(keys, Spec((3,), "float32"), tmp_path)
    frames = read(reader, tmp_path / "pack")
    assert [{"x": f.get("x"), "clip": f.sequence} for f in frames] == lines
    assert len({frame.segment for frame in frames}) == 2
    assert expected_rows(str(tmp_path / "pack"), reader.attributes) == 42


def test_a_frame_that_does_not_fit_gets_a_remedy_that_needs_no_change_of_field(footage, tmp_path):
    fields = FRAMES["fields"] | {"image-ref": {"type": "image", "shape": [4, 6, 3]}}
    reader = prepared(FRAMES | {"fields": fields}, Spec((3, 4, 6, 3), "uint8"), tmp_path)
    with pytest.raises(
        pm.SampleError, match="16 high and 16 wide; give data like that of training"
    ):
        read(reader, footage / "frames")


def test_frames_and_videos_are_read_from_s3(footage, tmp_path, s3, bucket):
    reader = prepared(FRAMES, Spec((3, 4, 6, 3), "uint8"), tmp_path)
    video = write_video(tmp_path / "drive.mp4", 5)
    s3.upload_file(str(video), bucket, "drive.mp4")
    for path in (footage / "frames").rglob("*.png"):
        s3.upload_file(str(path), bucket, str(path.relative_to(footage)))
    for local in (video, footage / "frames"):
        here, there = (
            [
                (f.sequence, f.provenance.source, f.get("image-ref").tolist())
                for f in read(reader, d)
            ]
            for d in (local, f"s3://{bucket}/{local.name}")
        )
        assert here == there and len(here) == expected_rows(str(local), reader.attributes)


def test_a_clip_is_one_sample_and_draws_the_same_frames_wherever_it_is(tmp_path):
    # A copy, since x264 does not always encode the same frames alike.
    shutil.copy(write_video(tmp_path / "9.mp4", 20), tmp_path / "10.mp4")
    fields = {"v": {"type": "video", "frames": 4, "size": [8, 8]}, "y": NUMBERS["fields"]["y"]}
    keys = NUMBERS | {"fields": fields, "inputs": "v", "window": None}
    first, second = read(prepared(keys, Spec((4, 8, 8, 3), "uint8"), tmp_path), tmp_path)
    assert (first.provenance.source, second.provenance.source) == ("9.mp4", "10.mp4")
    assert np.array_equal(first.get("v"), second.get("v"))


def test_hdf5_files_need_no_label_dataset(tmp_path):
    with h5py.File(tmp_path / "many.h5", "w") as file:
        file["x"] = np.arange(6.0).reshape(3, 2)
    arrays = {name: {"shape": [2], "dtype": "float32"} for name in "xy"}
    keys = NUMBERS | {"fields": {"file": {"type": "hdf5", "fields": arrays}}, "window": None}
    frames = read(prepared(keys, Spec((2,), "float32"), tmp_path), tmp_path)
    assert [(f.number, f.get("x")[0]) for f in frames] == [(0, 0), (1, 2), (2, 4)]


def test_data_that_lacks_an_input_is_refused(footage, tmp_path):
    reader = prepared(NUMBERS, Spec((3,), "float32"), tmp_path)
    with pytest.raises(pm.SampleError, match="line 1: 'x' is missing"):
        read(reader, footage / "frames.manifest")
    with pytest.raises(pm.ConfigError, match="there is no file or folder"):
        read(reader, tmp_path / "absent")


def test_a_line_that_lost_its_sequence_stays_on_that_sequences_host(tmp_path):
    lines = [{"x": 1, "clip": "a"}, {}, {"x": 3, "clip": "a"}, {"x": 4, "clip": "b"}]
    keys = NUMBERS | {"window": {"length": 3, "sequence": "clip"}}
    reader = prepared(keys, Spec((3,), "float32"), tmp_path)
    data = of_path(write_manifest(tmp_path / "m.manifest", lines), reader.attributes)
    found = [
        [(f.sequence, f.number, bool(f.skipped)) for f in reader.frames(data, 1, HostShare(n, 2))]
        for n in (0, 1)
    ]
    assert found == [[("a", 0, False), ("a", 1, True), ("a", 2, False)], [("b", 0, False)]]


def test_a_job_with_gzip_takes_videos_that_are_compressed_or_not(tmp_path):
    video = write_video(tmp_path / "plain.mp4", 3)
    (tmp_path / "packed.mp4").write_bytes(gzip.compress(video.read_bytes()))
    keys = FRAMES | {"channels": {"train": {"manifest": "m", "gzip": True}}}
    frames = read(prepared(keys, Spec((3, 4, 6, 3), "uint8"), tmp_path), tmp_path)
    pixels = [frame.get("image-ref").tolist() for frame in frames]
    assert len(pixels) == 6 and pixels[:3] == pixels[3:]
