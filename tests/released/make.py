"""Write `made/` with the release, commit 3109a3d. Never run it to make a failing test pass.

git worktree add ../release 3109a3d
PYTHONPATH=../release .venv/bin/python tests/released/make.py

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

import boto3
import keras
import numpy as np
import recipes
import tensorflow as tf
from loopback_aws import start_moto
from PIL import Image
from recipes import JOBS, MADE
from surface import surface

import local_pipe_emulator as emulator
import pipemode as pm
from pipemode.job.load import load_job

RELEASE = "3109a3d"
CHECKOUT = Path(pm.__file__).resolve().parents[1]


def output(*command):
    environment = os.environ | {"PYTHONPATH": str(CHECKOUT)}
    return subprocess.check_output(list(map(str, command)), cwd=CHECKOUT, env=environment)


def pipemode(*words):
    return output(sys.executable, "-c", "from pipemode.cli.app import main; main()", *words)


def store(name, value):
    (MADE / name).write_text(json.dumps(value, indent=1) + "\n")


def make_job_values():
    job = load_job(JOBS / "everything" / "job.yaml")
    store("everything.json", job.model_dump(mode="json", by_alias=True))


def make_hyperparameters():
    for name in ("everything", "rows"):
        request = json.loads(pipemode("run", JOBS / name / "job.yaml", "--dry-run"))
        store(f"{name}-hyperparameters.json", request["HyperParameters"])


def make_pack(scratch):
    with (scratch / "frames.manifest").open("w") as manifest:
        for number in range(recipes.CLIPS * recipes.FRAMES):
            frame = recipes.frame(number)
            Image.fromarray(frame["image-ref"][..., 0]).save(scratch / f"{number}.png")
            print(json.dumps(frame | {"image-ref": f"{number}.png"}), file=manifest)
    options = ["--shards", 2, "--sequence", "clip", "--window", 4]
    pipemode("pack", manifest.name, "--out", MADE / "pack", *options)


def make_stream_states(scratch):
    """Each is saved two elements into the second epoch."""
    for name, build in recipes.STREAMS.items():
        with build(scratch / name) as stream:
            list(stream)
            elements = iter(stream)
            list(islice(elements, 2))
            state = stream.state_dict()
            rest, next_epoch = recipes.labels(elements), recipes.labels(stream)
        store(f"{name}-stream.json", {"state": state, "rest": rest, "next_epoch": next_epoch})


def make_run(name, scratch):
    """Keep a checkpoint from the middle of an epoch, and the weights that the run ended with."""
    out = scratch / name
    pipemode("run", JOBS / name / "job.yaml", "--out", out)
    (MADE / f"{name}-checkpoint").mkdir()
    shutil.copy(out / "checkpoints" / recipes.CHECKPOINT, MADE / f"{name}-checkpoint")
    emulator.unpack(out / "model.tar.gz", out / "model")
    model = keras.saving.load_model(out / "model" / "model.keras")
    np.savez_compressed(MADE / f"{name}-weights.npz", *model.get_weights())
    return out / "model.tar.gz", model


def make_embedding_model():
    keras.utils.set_random_seed(0)
    embedding = pm.PretrainedEmbedding(recipes.WORDS[:3], np.arange(6).reshape(3, 2), default=-1.0)
    word = keras.Input((), dtype="string", name="word")
    model = keras.Model(word, keras.layers.Dense(2)(embedding(word)))
    model.save(MADE / "embedding.keras")
    store("embedding-predictions.json", model.predict(tf.constant(recipes.WORDS)).tolist())


def make_receipt(scratch):
    boto3.client("s3").create_bucket(Bucket="footage")
    pipemode(
        *("run", JOBS / "rows" / "job.yaml", "--on", "sagemaker", "--detach"),
        *("--role", "arn:aws:iam::123456789012:role/trainer", "--s3-prefix", "s3://footage/runs"),
        *("--image", "123456789012.dkr.ecr.us-east-1.amazonaws.com/pipemode:gpu"),
        *("--out", scratch / "submitted"),
    )
    shutil.copy(scratch / "submitted" / "sagemaker.json", MADE)


def main(scratch):
    if not output("git", "rev-parse", "HEAD").decode().startswith(RELEASE):
        sys.exit(f"{CHECKOUT} is not the release; set PYTHONPATH to a checkout of {RELEASE}")
    start_moto()
    shutil.rmtree(MADE, ignore_errors=True)
    MADE.mkdir()
    (MADE / "surface.txt").write_text("\n".join(sorted(surface())) + "\n")
    make_job_values()
    make_hyperparameters()
    make_pack(scratch)
    make_stream_states(scratch)
    make_receipt(scratch)
    make_embedding_model()
    make_run("rows", scratch)
    archive, model = make_run("windows", scratch)
    shutil.copy(archive, MADE)
    store("model-predictions.json", model.predict(recipes.windows()).tolist())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
