"""200 epochs and 20 GB through the pipes: do memory, threads and descriptors stay flat?"""

import io
import json
import tempfile
from pathlib import Path

import numpy as np
import PIL.Image
from ruamel.yaml import YAML

from benchmarks.compare import Ratio, Report
from pipemode.demo.footage import clip
from tests.support.running import run_local

EPOCHS, FRAMES = 200, 384
CODE = """
import json, os
import keras

def build(inputs, target):
    frame = keras.Input((512, 512, 1), dtype="uint8")
    x = keras.layers.Rescaling(1 / 255)(keras.layers.Cropping2D(248)(frame))
    encoder = keras.Model(frame, keras.layers.Dense(8)(keras.layers.Flatten()(x)))
    return encoder, keras.Sequential([keras.layers.Flatten(), keras.layers.Dense(3)])

def measure(pid):
    status = dict(line.split(":", 1) for line in open(f"/proc/{pid}/status"))
    megabytes = int(status["VmRSS"].split()[0]) / 1000
    return [megabytes, int(status["Threads"]), len(os.listdir(f"/proc/{pid}/fd"))]

def callbacks():
    def note(*_, **__):
        print("soak", json.dumps(measure("self") + measure(EMULATOR)), flush=True)

    return [keras.callbacks.LambdaCallback(on_epoch_end=note)]
"""
MEASURES = [
    (f"{process} {what}", unit)
    for process in ("Trainer", "Emulator")
    for what, unit in (("memory", "MB"), ("threads", ""), ("descriptors", ""))
]


def write_job(folder):
    """Returns the job file, and the bytes of an epoch."""
    views, labels = clip(0, 48)
    for number, view in enumerate([*views, *clip(1, 20)[0]]):
        PIL.Image.fromarray(view[..., 0]).save(png := io.BytesIO(), "png", compress_level=0)
        (folder / f"{number}.png").write_bytes(png.getvalue())
    lines = [
        json.dumps(
            {"image-ref": f"{n % 48}.png", "label": labels[n % 48].tolist(), "clip": n // 48}
        )
        for n in range(FRAMES)
    ]
    (folder / "train.manifest").write_text("\n".join(lines) + "\n")
    held_out = (json.loads(lines[n]) | {"image-ref": f"{48 + n}.png"} for n in range(20))
    (folder / "validation.manifest").write_text("".join(json.dumps(r) + "\n" for r in held_out))
    (folder / "code_.py").write_text(CODE.replace("EMULATOR", Path("/proc/self").resolve().name))
    job = YAML(typ="safe", pure=True).load(Path("pipemode/demo/job.yaml").read_text())
    job["channels"] = {name: {"manifest": f"{name}.manifest"} for name in job["channels"]}
    job["model"] = "code_.py:build"
    job["train"] = {"epochs": EPOCHS, "shuffle": 128, "callbacks": "code_.py:callbacks"}
    YAML().dump(job, folder / "job.yaml")
    return folder / "job.yaml", (FRAMES + 20) * len(png.getvalue())


def main():
    with tempfile.TemporaryDirectory() as name, Report("soak") as report:
        path, size = write_job(Path(name))
        lines = []
        result = run_local(path, Path(name, "out"), log=lines.append)
        if result.status != "Completed":
            raise SystemExit(result.failure_reason)
        report.figure(
            "Through the pipes", size * result.fifos_opened["train"] / 1e9, "GB", at_least=20
        )
        rows = np.array([json.loads(line[5:]) for line in lines if line.startswith("soak ")])
        print("Trainer memory in MB, every tenth epoch:", *rows[9::10, 0].round().astype(int))
        for (title, unit), values in zip(MEASURES, rows.T.tolist(), strict=True):
            spans = {"epochs 21 to 40": values[20:40], "epochs 181 to 200": values[-20:]}
            report.record(title, spans, unit=unit, ratios=[Ratio(*reversed(spans), at_most=1.05)])


if __name__ == "__main__":
    main()
