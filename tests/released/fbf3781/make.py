"""Write `made/` with the release, commit fbf3781. Never run it to make a failing test pass.

git worktree add ../release fbf3781
PYTHONPATH=../release:. .venv/bin/python tests/released/fbf3781/make.py

For that run, surface.py must import `Job` from `pipemode.job.schema`, where the release has it.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from itertools import islice
from pathlib import Path

import av
import boto3
import h5py
import keras
from PIL import Image

import local_pipe_emulator as emulator
import pipemode as pm
from pipemode.job.load import load_job
from pipemode.launch.local import LocalLaunch
from tests.released import recipes as earlier
from tests.released.fbf3781 import recipes
from tests.released.fbf3781.recipes import BUCKET, FOOTAGE, JOBS, MADE, MANIFEST
from tests.released.loopback_aws import start_moto
from tests.released.surface import surface
from tests.support.encoders import write_encoder

RELEASE = "fbf3781"
CHECKOUT = Path(pm.__file__).resolve().parents[1]


def pipemode(*words):
    """From `made/`, so that no file records where that is."""
    command = [sys.executable, "-c", "from pipemode.cli.app import main; main()", *map(str, words)]
    return subprocess.check_output(command, cwd=MADE)


def store(name, value):
    (MADE / name).parent.mkdir(exist_ok=True)
    (MADE / name).write_text(json.dumps(value) + "\n")


def keep(run, name, *files):
    for file in files:
        (MADE / name / file).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(run / file, MADE / name / file)


def make_surface():
    known = (earlier.MADE / "surface.txt").read_text().splitlines()
    (MADE / "surface.txt").write_text("\n".join(sorted(surface() - set(known))) + "\n")


def make_data():
    lines = []
    for number in range(recipes.CLIPS * recipes.FRAMES):
        labels = recipes.labels(number)
        name = f"frames/{labels['clip']}/{number % recipes.FRAMES}.png"
        (FOOTAGE / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(recipes.pixels(number)).save(FOOTAGE / name)
        lines.append(json.dumps({"image-ref": name, **labels}) + "\n")
    MANIFEST.write_text("".join(lines))
    (FOOTAGE / "damaged.manifest").write_text("".join(lines).replace("clip-1/3.png", "gone.png"))
    make_video()
    write_encoder(MADE / "encoder")
    pipemode("pack", "../jobs/drive.yaml", "--out", "pack", "--shards", 2)
    (MADE / "hdf5").mkdir()
    for number, name in enumerate(["a2", "a10", "B1"]):
        with h5py.File(MADE / "hdf5" / f"{name}.h5", "w") as file:
            file["label"] = [[10 * number, row] for row in range(3)]


def make_video():
    """Lossless and in RGB, so that every decoder gives the same pixels."""
    with av.open(FOOTAGE / "clip.mkv", "w") as container:
        stream = container.add_stream("ffv1", rate=25, width=16, height=16, pix_fmt="bgr0")
        for number in range(6):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(recipes.pixels(number))))
        container.mux(stream.encode(None))


def make_stream_states():
    """Each is saved two elements into the second epoch."""
    for name, build in recipes.STREAMS.items():
        stream = build()
        list(stream)
        elements = iter(stream)
        list(islice(elements, 2))
        state = stream.state_dict()
        rest, next_epoch = recipes.sums(elements), recipes.sums(stream)
        store(f"streams/{name}.json", {"state": state, "rest": rest, "next_epoch": next_epoch})


def make_job_values():
    job = load_job(JOBS / "everything.yaml")
    store("everything.json", job.model_dump(mode="json", by_alias=True))


def make_run(name, scratch):
    out = scratch / name
    pipemode("run", f"../jobs/{name}.yaml", "--out", out)
    if name in recipes.RESUMED:
        keep(out, name, recipes.CHECKPOINT)
        folder = emulator.unpack(out / "model.tar.gz", scratch / f"{name}-model")
        weights = keras.saving.load_model(folder / "model.keras").get_weights()
        store(f"{name}/weights.json", recipes.summary(weights))
    if name == "drive":
        keep(out, name, "encoder.json", "history.csv", "job-as-run.yaml")
    if name in recipes.EXPORTED:
        keep(out, name, "model.tar.gz")
        store(f"{name}/answers.json", recipes.answers(MADE / name, name))
        pipemode("evaluate", name, "footage/frames.manifest", "--out", out / "scores")
        keep(out / "scores", name, "metrics.json", "predictions.jsonl")


def make_launch(scratch):
    """What the container of `drive` was given, apart from copies of the footage and the encoder."""
    with (
        LocalLaunch(load_job(JOBS / "drive.yaml"), JOBS).request() as request,
        emulator.serve(request, scratch / "ml") as served,
    ):
        store("launch/hyperparameters.json", request["HyperParameters"])
        data = served.root / "input/data"
        shutil.copytree(data / "train-manifest", MADE / "launch/train-manifest")
        keep(data / "weights/encoder", "launch", "encoder.json")


def make_prediction_job(scratch):
    s3 = boto3.client("s3")
    s3.create_bucket(Bucket=BUCKET)
    s3.upload_file(str(MADE / "own/model.tar.gz"), BUCKET, "model.tar.gz")
    s3.upload_file(str(FOOTAGE / "frames/clip-0/0.png"), BUCKET, "frames/clip-0/0.png")
    words = [
        f"s3://{BUCKET}/model.tar.gz",
        f"s3://{BUCKET}/frames",
        "--out",
        scratch / "rows.jsonl",
    ]
    request = json.loads(pipemode("predict", *words, "--on", "sagemaker", "--dry-run"))
    entrypoint = request["AlgorithmSpecification"]["ContainerEntrypoint"]
    task = {"entrypoint": entrypoint, "hyperparameters": request["HyperParameters"]}
    store("prediction/task.json", task)
    archive = recipes.predict_on_hosts(s3, task, 2, scratch / "prediction")
    emulator.unpack(archive, MADE / "prediction/rows")


def main(scratch):
    if not subprocess.check_output(
        ["git", "rev-parse", "HEAD"], cwd=CHECKOUT, text=True
    ).startswith(RELEASE):
        sys.exit(f"{CHECKOUT} is not the release; set PYTHONPATH to a checkout of {RELEASE}")
    os.environ["PYTHONPATH"] = str(CHECKOUT)
    start_moto()
    shutil.rmtree(MADE, ignore_errors=True)
    MADE.mkdir()
    make_surface()
    make_data()
    make_stream_states()
    make_job_values()
    make_launch(scratch)
    for name in sorted({*recipes.EXPORTED, *recipes.RESUMED}):
        make_run(name, scratch)
    make_prediction_job(scratch)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
