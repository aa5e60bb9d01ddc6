"""The frames of OpenCV's vtest.avi, people crossing a square, trained as windows.

The video has no labels, so they are computed: how much the left, middle and right thirds of a
frame differ from the frame before. No single frame shows that. The last fifth is held out.
"""

import json
import sys
import tempfile
from pathlib import Path

import av
import numpy as np
import PIL.Image

from benchmarks.compare import Report
from tests.support.running import run_local

LENGTH = 16
JOB = f"""
name: vtest
channels:
  train: {{manifest: train.manifest}}
  validation: {{manifest: validation.manifest}}
fields:
  image-ref: {{type: image, shape: [576, 768, 1]}}
  label: {{type: array, shape: [3], dtype: float32}}
window: {{length: {LENGTH}}}
inputs: image-ref
target: label
model: encoder_head
train: {{epochs: 6, run_length: 8, learning_rate: 0.003, learning_rate_decay: 0.8}}
"""


def main(video):
    with tempfile.TemporaryDirectory() as name, Report("vtest") as report, av.open(video) as file:
        folder, labels, before = Path(name), [], None
        for number, frame in enumerate(file.decode(video=0)):
            grey = frame.to_ndarray(format="gray")
            PIL.Image.fromarray(grey).save(folder / f"{number}.png", compress_level=1)
            change = np.abs(grey.astype(int) - (grey if before is None else before))
            labels.append([float(third.mean()) for third in np.hsplit(change, 3)])
            before = grey
        lines = [
            json.dumps({"image-ref": f"{number}.png", "label": label}) + "\n"
            for number, label in enumerate(labels)
        ]
        cut = len(lines) * 4 // 5
        (folder / "train.manifest").write_text("".join(lines[:cut]))
        (folder / "validation.manifest").write_text("".join(lines[cut:]))
        (folder / "job.yaml").write_text(JOB)
        result = run_local(folder / "job.yaml", folder / "out")
        if result.status != "Completed":
            sys.exit(result.failure_reason)
        report.figure("Frames", len(lines), "")
        report.figure("Training error, first epoch", result.metrics["loss"][0], "")
        report.figure("Training error, last epoch", result.metrics["loss"][-1], "")
        report.figure("Held-out error", result.metrics["val_loss"][-1], "")
        constant = np.var(labels[cut + LENGTH - 1 :], axis=0).mean()
        report.figure("Held-out error of the best constant answer", float(constant), "")


if __name__ == "__main__":
    main(sys.argv[1])
