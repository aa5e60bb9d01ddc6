"""`run` refuses a validation or test channel that has samples of training, and no other."""

import json
import shutil
from types import SimpleNamespace

import numpy as np
import PIL.Image
import pytest
from typer.testing import CliRunner

import pipemode as pm
from pipemode.cli.app import app
from pipemode.inference.evaluation.caveats import recordings_trained_on
from pipemode.job.file.load import load_job
from pipemode.job.saved import bundle
from pipemode.launch.local import LocalLaunch
from pipemode.listings.tracks import Timeline, Track
from pipemode.prepare.recordings.channels import ChannelRecordings
from pipemode.prepare.recordings.digests import FileDigests
from pipemode.prepare.recordings.marks import ALL, Recordings, StoredSample, read_marks, written
from pipemode.storage.locations import locate
from tests.support.jobs import edit, rows_job
from tests.support.launching import KEYS, write_job
from tests.support.videos import write_numbered

CHANNELS = {name: {"manifest": f"{name}.manifest"} for name in ("train", "validation")}


def launch(job, *settings):
    with LocalLaunch(load_job(job, settings), job.parent).request() as request:
        return request


def save(folder, **manifests):
    for name, rows in manifests.items():
        (folder / f"{name}.manifest").write_text("".join(json.dumps(r) + "\n" for r in rows))


def clip(folder, name, seeds):
    """A seed of None is a black frame."""
    (folder / name).mkdir()
    for number, seed in enumerate(seeds):
        pixels = np.random.default_rng(seed).integers(256, size=(16, 16), dtype="uint8")
        PIL.Image.fromarray(pixels * (seed is not None)).save(folder / f"{name}/{number}.png")
    paths = (f"{name}/{number}.png" for number in range(len(seeds)))
    return [{"image-ref": path, "label": [0, 1, 2], "clip": name} for path in paths]


@pytest.fixture
def job(tmp_path):
    return write_job(tmp_path, channels=CHANNELS)


@pytest.mark.parametrize("channel", ["validation", "test"])
def test_the_training_manifest_is_refused(tmp_path, channel):
    with pytest.raises(pm.ConfigError, match=f"channel '{channel}' has .*'clip-0', 'clip-1'"):
        launch(write_job(tmp_path), f"channels.{channel}.manifest=data/train.manifest")


def test_a_copy_under_other_names_is_refused_and_named(job, tmp_path):
    train = clip(tmp_path, "a", range(8)) + clip(tmp_path, "b", range(10, 18))
    new, copy = clip(tmp_path, "new", range(20, 28)), clip(tmp_path, "copy", range(11, 17))
    save(tmp_path, train=train, validation=new + copy)
    with pytest.raises(pm.ConfigError, match=r"has too \('copy'\)"):
        launch(job)
    save(tmp_path, validation=new)
    launch(job)


def test_one_line_of_training_among_many_is_refused(job, tmp_path):
    train = clip(tmp_path, "a", range(8))
    new = clip(tmp_path, "new", range(100, 300))
    save(tmp_path, train=train, validation=[*new, train[0] | {"clip": "new"}])
    with pytest.raises(pm.ConfigError, match="'new'"):
        launch(job)


def test_black_frames_and_a_frame_held_across_a_cut_are_no_copy(job, tmp_path):
    whole = clip(tmp_path, "a", [None, 1, None, 2, None, 3, 4, 4, 5, None, 6, 7])
    save(tmp_path, train=whole[:7], validation=whole[7:])
    launch(job)


def test_a_copy_in_s3_or_in_a_pack_is_refused(job, tmp_path, s3, bucket):
    save(tmp_path, train=(rows := clip(tmp_path, "a", range(8))))
    for row in rows:
        s3.upload_file(str(tmp_path / row["image-ref"]), bucket, row["image-ref"])
    save(tmp_path, validation=[r | {"image-ref": f"s3://{bucket}/{r['image-ref']}"} for r in rows])
    with pytest.raises(pm.ConfigError, match="has too"):
        launch(job)
    assert CliRunner().invoke(app, ["pack", str(job), "--out", f"{tmp_path}/p"]).exit_code == 0
    with pytest.raises(pm.ConfigError, match="has too"):
        launch(job, "channels.validation={packed: p}")


def test_rows_of_numbers_count_unless_they_could_be_equal_by_chance(tmp_path):
    job = rows_job(tmp_path)
    lines = (tmp_path / "train.manifest").read_text().splitlines(keepends=True)
    with (tmp_path / "validation.manifest").open("a") as file:
        file.write(lines[7])
    with pytest.raises(pm.ConfigError, match=r"\('line 5'\)"):
        launch(job)
    rows = [{"x": [n % 7, n % 3], "y": 0} for n in range(20)]
    save(tmp_path, train=rows, validation=rows[:5])
    launch(job)
    save(tmp_path, validation=rows[::-1])
    with pytest.raises(pm.ConfigError, match="all of them"):
        launch(job)


@pytest.mark.parametrize(
    ("stretch", "known", "refused"),
    [((20, 30), 30, False), ((19, 30), 30, True), ((0, 30), 10, False), ((0, 30), 11, True)],
)
def test_a_video_may_be_divided_but_not_shared(job, tmp_path, stretch, known, refused):
    write_numbered(tmp_path / "a.mp4", 30)
    shutil.copy(tmp_path / "a.mp4", tmp_path / "copy.mp4")

    def line(name, stretch, known):
        labels = [None] * (30 - known) + [[0, 1, 2]] * known
        track = Track.of(labels, Timeline(frames=30, stretches=[stretch]))
        return [{"video-ref": name, "label": track.to_json(), "clip": name}]

    save(tmp_path, train=line("a.mp4", (0, 20), 30), validation=line("copy.mp4", stretch, known))
    fields = {"image-ref": None, "video-ref": {"type": "video", "size": [16, 16]}}
    edit(
        job,
        fields=fields | {"label": KEYS["fields"]["label"] | {"missing": True, "dtype": "float32"}},
        inputs="video-ref",
    )
    if refused:
        with pytest.raises(pm.ConfigError, match=r"copy\.mp4"):
            launch(job)
    else:
        launch(job)


def test_filters_may_divide_one_manifest(tmp_path):
    job, same = rows_job(tmp_path), "channels.validation.manifest=train.manifest"
    (tmp_path / "sides.py").write_text(
        "train = lambda s: s['y'] > 0\nvalidation = lambda s: s['y'] <= 0"
    )
    steps = [{"filter": f"sides.py:{name}", "channels": name} for name in CHANNELS]
    launch(edit(job, transforms=steps), same)
    with pytest.raises(pm.ConfigError, match="has too"):
        launch(edit(job, transforms=steps[:1]), same)


def test_marks_give_way_to_the_code_in_the_hyperparameters(tmp_path):
    draw = np.random.default_rng(0)
    marks = {draw.bytes(6).hex(): ALL for _ in range(9000)}
    job = rows_job(tmp_path)
    with (tmp_path / "model.py").open("a") as file:
        file.write(f"TABLE = '{draw.bytes(100_000).hex()}'\n")
    packed = bundle.pack(load_job(job), tmp_path, {"recordings": {"marks": written(marks)}})
    kept = read_marks(bundle.read_fingerprints(packed)["recordings"]["marks"])
    assert 0 < len(kept) < 3000 and list(kept) == list(marks)[: len(kept)]


def test_written_frames_and_their_video_are_one_recording(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, frames in (("a", 8), ("b", 9)):
        (tmp_path / name).mkdir()
        write_numbered(tmp_path / name / "clip.mp4", frames)
    build = ["manifest", "build", "a", "--frames", "frames", "--out", "train.manifest"]
    assert CliRunner().invoke(app, build).exit_code == 0
    job, here = load_job(write_job(tmp_path, channels=CHANNELS)), locate(tmp_path)
    marks = ChannelRecordings(job, here, FileDigests()).trained

    def known(name):
        video = StoredSample(name, None, [here / name], is_recording=True)
        return Recordings([video], FileDigests(), windows=True).known_to(marks)

    assert (known("a/clip.mp4"), known("b/clip.mp4")) == (["a/clip.mp4"], None)

    videos = {"video-ref": {"type": "video"}, "image-ref": None}
    job = load_job(edit(tmp_path / "job.yaml", fields=videos, inputs="video-ref"))
    save(tmp_path, videos=[{"video-ref": "a/clip.mp4"}])
    marks = ChannelRecordings(
        load_job(tmp_path / "job.yaml", ["channels.train.manifest=videos.manifest"]),
        here,
        FileDigests(),
    ).trained
    model = SimpleNamespace(job=job, description=SimpleNamespace(recordings=written(marks)))
    assert len(recordings_trained_on(model, "train.manifest")) == 1
