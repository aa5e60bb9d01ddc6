"""Prediction with ResNet-18 and windows of 16: against the dense export, and its memory.

    python -m benchmarks.predict MANIFEST [MODEL]

MANIFEST lists a drive's frames as training/driving does. Without MODEL, one is first trained on
the start of that drive. The dense export is timed on a few batches of windows that are decoded
beforehand, and the rate of its better batch size stands for the whole drive.
"""

import json
import multiprocessing
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from itertools import cycle, islice
from pathlib import Path

import av
import numpy as np

import pipemode as pm
from benchmarks.compare import Ratio, Report, rate

JOB = Path(__file__).resolve().parents[1] / "training/driving/job.yaml"
FIELDS = {"image-ref": pm.Image((120, 160, 3))}
FRAMES, LIVE_STEPS, DENSE_CALLS, SHORT = 400, 48, 3, 200


def first_frames(manifest, count, out):
    with manifest.open() as lines, out.open("w") as file:
        for line in map(json.loads, islice(lines, count)):
            line["image-ref"] = str(manifest.absolute().parent / line["image-ref"])
            print(json.dumps(line), file=file)
    return out


def trained(manifest, scratch):
    few = first_frames(manifest, 48, scratch / "few.manifest")
    settings = [f"channels.train.manifest={few}", "channels.validation="]
    command = [Path(sys.executable).with_name("pipemode"), "run", JOB, "--out", scratch / "out"]
    command += [f"--set={setting}" for setting in (*settings, "train.epochs=1")]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return scratch / "out"


def video(frames, count, path):
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", rate=20, options={"preset": "ultrafast"})
        stream.height, stream.width = frames[0].shape[:2]
        for frame in islice(cycle(frames), count):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        container.mux(stream.encode(None))
    return path


def peaks(model, videos):
    """The largest resident size so far, in MB, after each video's rows are written."""
    from pipemode.inference.output.table import write_rows
    from pipemode.storage.locations import locate

    predictor, found = pm.Predictor(model), []
    for path in videos:
        write_rows(predictor.predict(path), locate(path.with_suffix(".jsonl")))
        status = Path("/proc/self/status").read_text()
        found.append(int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6)
    return found


def speeds(report, model, drive, frames):
    predictor = pm.Predictor(model)
    dense, live = predictor._pipeline.model.dense, predictor.live()
    windows = np.stack([frames[at : at + 16] for at in range(2 * DENSE_CALLS)])

    def densely(size):
        batches = np.split(windows[: size * DENSE_CALLS], DENSE_CALLS)
        return rate(lambda: sum(len(dense({"image-ref": b})["steering"]) for b in batches))

    report.compare(
        f"Every window of {FRAMES} frames",
        {
            "predict": lambda: rate(lambda: sum(1 for _ in predictor.predict(drive))),
            "dense": lambda: max(densely(1), densely(2)),
        },
        unit="windows/s",
        ratios=[Ratio("predict", "dense", at_least=10)],
        rounds=3,
    )
    steps = [{"image-ref": frame} for frame in frames[:LIVE_STEPS]]
    report.compare(
        "One window at a time",
        {"live": lambda: rate(lambda: len([*map(live.step, steps)])), "dense": lambda: densely(1)},
        unit="windows/s",
        ratios=[Ratio("live", "dense", at_least=8)],
        warmup=1,
    )


def main(manifest, model=None):
    with tempfile.TemporaryDirectory() as folder, Report("predict") as report:
        scratch = Path(folder)
        model = model or trained(manifest, scratch)
        drive = first_frames(manifest, FRAMES, scratch / "drive.manifest")
        frames = [sample["image-ref"] for sample in pm.Manifest(drive, FIELDS)]
        speeds(report, model, drive, frames)
        videos = [video(frames, n, scratch / f"{n}.mp4") for n in (SHORT, 10 * SHORT)]
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            short, long = process.submit(peaks, model, videos).result()
        runs = {f"{SHORT:,} frames": [short], f"{10 * SHORT:,} frames": [long]}
        ratios = [Ratio(*reversed(runs), at_most=1.1)]
        report.record("Peak memory over a video", runs, unit="MB", ratios=ratios)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
