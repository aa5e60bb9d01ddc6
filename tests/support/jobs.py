"""Small jobs for the trainer's tests, and ways to run them."""

import json
import threading
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import numpy as np
from ruamel.yaml import YAML

from pipemode.demo.data import write_job
from pipemode.job.classes import with_class_names
from pipemode.job.file.load import load_job
from pipemode.launch.local import serve_job
from pipemode.storage.locations import locate

LINEAR = """
import keras

def build(inputs, target):
    x = keras.Input(inputs["x"].shape)
    return keras.Model(x, keras.layers.Dense(1)(x))
"""


def edit(path, **changes):
    """Change a job file. A dict is merged into its section, and None removes a key."""
    job = YAML(typ="safe", pure=True).load(path.read_text())
    for key, value in changes.items():
        job[key] = _set({**job.get(key, {}), **value}) if isinstance(value, dict) else value
    YAML().dump(_set(job), path)
    return path


def _set(section):
    return {key: value for key, value in section.items() if value is not None}


def windows_job(folder, clips=3, frames=14, **train):
    """The demo's job, on 16-pixel frames in windows of 4."""
    path = write_job(folder, size=16, train_clips=clips, validation_clips=1, frames=frames)
    train = {"epochs": 2, "batch_size": 8, "run_length": 2, **train}
    # A linear output is not standardised, so that plain Keras can follow the training.
    arguments = {"activation": "linear", "width": 8}
    return edit(path, window={"length": 4}, model_args=arguments, train=train)


def rows_job(folder, rows=20, model=LINEAR, validation=4, **train):
    """A regression of y on two numbers x, with the user's own model."""
    folder.mkdir(parents=True, exist_ok=True)
    channels = {}
    for name, count in {"train": rows, "validation": validation}.items():
        if count is not None:
            xs = np.random.default_rng(count).normal(size=(count, 2))
            lines = [json.dumps({"x": list(x), "y": x[0] - 2 * x[1]}) + "\n" for x in xs]
            (folder / f"{name}.manifest").write_text("".join(lines))
            channels[name] = {"manifest": f"{name}.manifest"}
    (folder / "model.py").write_text(model)
    job = {
        "name": "rows",
        "channels": channels,
        "fields": {
            "x": {"type": "array", "shape": [2], "dtype": "float32"},
            "y": {"type": "array", "shape": [], "dtype": "float32"},
        },
        "inputs": "x",
        "target": "y",
        "model": "model.py:build",
        "train": {"epochs": 2, "batch_size": 4, "learning_rate": 0.05, **train},
    }
    YAML().dump(job, folder / "job.yaml")
    return folder / "job.yaml"


def change_rows(path, channel, change):
    """Rewrite a channel of `rows_job`: `change(number, row)` gives the keys to replace."""
    manifest = path.parent / f"{channel}.manifest"
    rows = [json.loads(line) for line in manifest.read_text().splitlines()]
    rows = [row | (change(number, row) or {}) for number, row in enumerate(rows)]
    manifest.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return rows


@dataclass
class Trained:
    finished: bool
    root: Path
    fifos_opened: dict
    network: object
    """What would have been exported, had the test asked for that."""

    def weights(self):
        import keras

        if self.network:
            return self.network.model().get_weights()
        return keras.saving.load_model(self.root / "model/model.keras").get_weights()


def train_here(path, out, stop=None, faults=(), export=False):
    """Train in this process, from the emulator's FIFOs. Checkpoints stay in `out` between runs.

    An export takes longer than most tests' training, so there is none unless it is asked for.
    """
    import keras

    from pipemode.trainer.run import train

    job = with_class_names(load_job(path), locate(path.parent))
    root = out / f"ml-{len(list(out.glob('ml-*')))}"
    keras.utils.clear_session(free_memory=False)
    exporting = nullcontext() if export else mock.patch("pipemode.trainer.run.export")
    with serve_job(job, path.parent, root, faults=faults) as served, exporting as instead:
        finished = train(
            job,
            root=root,
            folder=path.parent,
            stop=stop or threading.Event(),
            checkpoints=out / "checkpoints",
        )
    network = instead.call_args.args[0] if instead and instead.called else None
    return Trained(finished, root, served.fifos_opened, network)


def last_checkpoint(out):
    from pipemode.trainer.checkpoints import Checkpoints

    store = Checkpoints(out / "checkpoints")
    return store.read(store.names()[0])
