"""How long `pipemode --help` takes, and how long `pipemode run` takes to finish its first step."""

import compileall
import json
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from benchmarks.compare import Ratio, Report, seconds
from pipemode.demo.data import write_job
from tests.support.data import rows_of
from tests.support.needs import REPOSITORY

PIPEMODE = Path(sys.executable).with_name("pipemode")
LINES = 1_000_000
BARE, DEMO, LONG = "import, build and trace", "run, the demo's job", "run, a million lines"

# The demo's model and step in plain Keras, traced without AutoGraph, which is the quicker way.
TRACE = """
import keras
import tensorflow as tf
from pipemode import Spec
from pipemode.models.encoder_head import build

encoder, head = build({"x": Spec((16, 512, 512, 1), "uint8")}, Spec((3,), "int64"))
weights, optimizer = encoder.trainable_weights + head.trainable_weights, keras.optimizers.Adam()
optimizer.build(weights)

def step(frames, index, labels):
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean((head(tf.gather(encoder(frames), index)) - labels) ** 2)
    optimizer.apply(tape.gradient(loss, weights), weights)

shapes = ((None, 512, 512, 1), tf.uint8), ((None, 16), tf.int32), ((None, 3), tf.float32)
tf.function(step, [tf.TensorSpec(*s) for s in shapes], autograph=False).get_concrete_function()
print("ready", flush=True)
"""
CALLBACK = """
import keras

def say(batch, logs):
    print("ready", flush=True)

def ready():
    return keras.callbacks.LambdaCallback(on_train_batch_end=say)
"""


def timed(*command):
    return partial(seconds, partial(subprocess.run, command, check=True, capture_output=True))


def until_ready(*command):
    """The seconds until the command prints "ready". It is then killed."""
    started, said = time.perf_counter(), []
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        for line in process.stdout:
            if line.strip() == b"ready":
                taken = time.perf_counter() - started
                process.kill()
                time.sleep(0.5)  # For the emulator's janitor to end the trainer.
                return taken
            said.append(line.decode())
    sys.exit("".join(said))


def first_step(job, manifest):
    settings = "train.callbacks=ready.py:ready", f"channels.train.manifest=data/{manifest}"
    out = tempfile.mkdtemp(dir=job.parent)
    return until_ready(PIPEMODE, "run", job, "--out", out, *(f"--set={s}" for s in settings))


def write_long_manifest(data):
    """The demo's lines over and over, each time as other clips."""
    rows = rows_of(data / "train.manifest")
    with (data / "long.manifest").open("w") as file:
        for number in range(LINES):
            turn, at = divmod(number, len(rows))
            print(json.dumps({**rows[at], "clip": f"{rows[at]['clip']}-{turn}"}), file=file)


def main():
    # An install has bytecode, as TensorFlow has here, but a checkout may never be given any.
    for package in ("pipemode", "local_pipe_emulator"):
        compileall.compile_dir(REPOSITORY / package, quiet=1)
    with tempfile.TemporaryDirectory() as folder, Report("startup") as report:
        sides = {
            "pipemode --help": timed(PIPEMODE, "--help"),
            "python -c pass": timed(sys.executable, "-c", "pass"),
        }
        medians = report.compare("Start-up", sides, unit="s", rounds=11, warmup=1)
        report.figure("pipemode --help", medians["pipemode --help"], "s", at_most=0.3)

        job = write_job(Path(folder))
        (job.parent / "ready.py").write_text(CALLBACK)
        write_long_manifest(job.parent / "data")
        sides = {
            BARE: partial(until_ready, sys.executable, "-c", TRACE),
            DEMO: partial(first_step, job, "train.manifest"),
            LONG: partial(first_step, job, "long.manifest"),
        }
        ratios = [Ratio(DEMO, BARE, at_most=1.5), Ratio(LONG, BARE)]
        report.compare("To the end of the first step", sides, unit="s", ratios=ratios, rounds=5)


if __name__ == "__main__":
    main()
