"""The built-in model on the best device at hand: shared frames against dense windows.

    python -m benchmarks.gpu
    KERAS_BACKEND=jax python -m benchmarks.gpu

Frames come from a real FIFO as NumPy batches, and go to `train_on_batch`. So this checks the model
and the input path on any backend, and not pipemode's trainer. On JAX it needs no TensorFlow.
"""

import argparse
import sys
import time
from collections import defaultdict
from contextlib import closing
from functools import partial

import keras

import pipemode as pm
from benchmarks import frames
from benchmarks.compare import Ratio, Report
from benchmarks.fifos import served
from pipemode.job.keys.train import TrainConfig
from pipemode.models import encoder_head
from pipemode.models.network import Network, keras_inputs
from pipemode.stream.consumer import Consumer
from pipemode.stream.stages.batch import WINDOW_INDEX
from pipemode.stream.stages.split import padded

BATCH, LENGTH, SHUFFLE, WARM_UP = 32, 16, 256, 2
IMAGE = "image-ref"


def device():
    if keras.backend.backend() == "jax":
        import jax

        return jax.devices()[0].device_kind
    import tensorflow as tf

    for gpu in tf.config.list_physical_devices("GPU"):
        return tf.config.experimental.get_device_details(gpu)["device_name"]
    return "cpu"


def compiled(shared):
    inputs = {IMAGE: pm.Spec((LENGTH, 512, 512, 1), "uint8")}
    network = Network(encoder_head.build(inputs, pm.Spec((3,), "int64")), inputs, {IMAGE})
    if shared:
        x = keras_inputs({IMAGE: network.frame_spec(IMAGE)})
        x[WINDOW_INDEX] = keras.Input((LENGTH,), dtype="int32", name=WINDOW_INDEX)
        model = keras.Model(x, network(x))
    else:
        model = network.model()
    model.compile("adam", "mse")
    return model


def prepare(batch, shared, pad):
    values = padded(batch.values(), {IMAGE}) if shared and pad else batch.values()
    label = values.pop("label").astype("float32")
    return values if shared else values[IMAGE], label


def measure(model, shared, seconds, compiled_for):
    """Steps that compile for a new shape are left out."""
    run, pad = TrainConfig().run_length if shared else 1, model.jit_compile or _is_jax()
    steps = elapsed = waited = sent = 0
    with served(frames.stream(), repeat=10**9) as root:
        windows = pm.Channel("train", frames.FIELDS, root=root).window(LENGTH, last=["label"])
        stream = windows.shuffle(SHUFFLE, 0, run).batch(BATCH, share_frames=shared)
        with closing(Consumer(stream, partial(prepare, shared=shared, pad=pad))) as batches:
            for number in range(10**9):
                started = time.perf_counter()
                while not batches.wait(1):
                    pass
                arrived, (x, y) = time.perf_counter(), batches.current
                _train(model, x, y)
                batches.commit()
                arrays = keras.tree.flatten([x, y])
                shapes = tuple(array.shape for array in arrays)
                if shapes in compiled_for and number >= WARM_UP:
                    steps, elapsed = steps + 1, elapsed + time.perf_counter() - started
                    waited, sent = waited + arrived - started, sent + sum(a.nbytes for a in arrays)
                compiled_for.add(shapes)
                if elapsed > seconds:
                    break
    return BATCH * steps / elapsed, 100 * waited / elapsed, sent / steps / 1e6


def _is_jax():
    return keras.backend.backend() == "jax"


def _train(model, x, y):
    loss = float(model.train_on_batch(x, y))
    if loss != loss:
        sys.exit("the loss is NaN")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seconds", type=float, default=4, help="of each side, in each round")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    where = f"{keras.backend.backend()} on {device()}"
    models = {"shared frames": compiled(True), "dense": compiled(False)}
    runs, shapes = defaultdict(list), set()
    for _ in range(arguments.rounds):
        for name, model in models.items():
            runs[name].append(measure(model, name != "dense", arguments.seconds, shapes))
    with Report(f"gpu-{keras.backend.backend()}") as report:
        titles = {"Training": "windows/s", "Input wait": "%", "Host to device": "MB a step"}
        for column, (title, unit) in enumerate(titles.items()):
            values = {name: [run[column] for run in runs[name]] for name in runs}
            ratios = [] if unit == "%" else [Ratio("shared frames", "dense")]
            report.record(f"{title}, {where}", values, unit=unit, ratios=ratios)
    print(f"TensorFlow was {'' if 'tensorflow' in sys.modules else 'not '}loaded")


if __name__ == "__main__":
    main()
