"""What fbf3781 was given. It uses only the public API, so both sides can run it."""

import json
import sys
from pathlib import Path

import numpy as np

import local_pipe_emulator as emulator
import pipemode as pm

JOBS = Path(__file__).with_name("jobs")
MADE = Path(__file__).with_name("made")
FOOTAGE = MADE / "footage"
MANIFEST = FOOTAGE / "frames.manifest"
CLIPS, FRAMES = 3, 8
CHECKPOINT = "checkpoints/step-000000007-epoch-0001.npz"
EXPORTED = ("drive", "stills", "own")
RESUMED = ("drive", "scratch", "own", "superseded")
FIELDS = {"image-ref": pm.Image((16, 16, 3)), "label": pm.Array((2,), "int64"), "clip": pm.Text()}
BUCKET = "released"
ROLE = "arn:aws:iam::123456789012:role/trainer"


def pixels(number):
    rows, columns = np.mgrid[:16, :16]
    return np.stack([rows * 9 + number, columns * number, rows * 0 + number * 10], -1).astype("u1")


def labels(number):
    return {
        "speed": "NaN" if number == 5 else 20 + number % 7,
        "steering": (number % 5 - 2) / 10,
        "surface": "NaN" if number == 10 else ["road", "road", "kerb", "grass"][number // 3 % 4],
        "signs": [[], [0], [0, 1]][number % 3],
        "label": [number, number % 3],
        "clip": f"clip-{number // FRAMES}",
    }


def _batches(frames):
    windows = frames.window(4, sequence="clip", offset=-1, pad=True)
    return windows.shuffle(6, seed=1, run=2).batch(3)


STREAMS = {
    "manifest": lambda: _batches(pm.Manifest(MANIFEST, FIELDS, shuffle=True, seed=2)),
    "records": lambda: _batches(pm.Records(MADE / "pack", FIELDS, shuffle=True, seed=2)),
    "shard": lambda: _batches(pm.Manifest(MANIFEST, FIELDS).shard(0, 2)),
    "files": lambda: pm.Files(FOOTAGE / "frames", {"label": pm.Image((16, 16, 3))}, shuffle=True),
    "hdf5": lambda: pm.Hdf5Files(MADE / "hdf5", {"label": pm.Array((2,), "int64")}, shuffle=True),
}


def sums(elements):
    """Enough to tell which frames or files they came from."""
    return [np.sum(element["label"], axis=-1).ravel()[:12].tolist() for element in elements]


def answers(model, name):
    """What `predict` and `live` give, on each kind of data that the model takes."""
    predictor = pm.Predictor(model)
    data = ["footage/damaged.manifest", "pack"]
    if name != "drive":  # Bare files cannot give its second input.
        data += ["footage/frames", "footage/clip.mkv"]
    found = {each: list(predictor.predict(MADE / each, max_bad=1)) for each in data}
    live, others = predictor.live(), {"speed": 22} if name == "drive" else {}
    found["live"] = [live.step({"image-ref": pixels(n), **others}) for n in range(6)]
    text = json.dumps(found, default=lambda array: array.tolist())
    return json.loads(text.replace(f"{MADE}/", ""))


def summary(weights):
    """Two random mixtures of each array, which take far less room than it does."""
    draw = np.random.RandomState(0).uniform
    return [
        (np.ravel(each) @ draw(-1, 1, (each.size, 2)) / each.size**0.5).tolist() for each in weights
    ]


def predict_on_hosts(s3, task, hosts, out):
    """The archive that a prediction job leaves."""
    s3.create_bucket(Bucket=BUCKET)
    s3.upload_file(str(MADE / "own/model.tar.gz"), BUCKET, "model.tar.gz")
    for path in FOOTAGE.rglob("*.png"):
        s3.upload_file(str(path), BUCKET, path.relative_to(FOOTAGE).as_posix())
    runner = emulator.ProcessRunner([sys.executable, *task["entrypoint"][1:]])
    request = emulator.request(hyperparameters=task["hyperparameters"], hosts=hosts)
    result = emulator.run_job(request, runner, out=out)
    assert result.status == "Completed", result.failure_reason
    return result.model


def stored(name):
    return json.loads((MADE / name).read_bytes())


def rows(path):
    return [json.loads(line) for line in path.read_text().splitlines()]
