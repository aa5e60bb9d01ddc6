"""All of Fashion-MNIST as PNG files, through an augmented manifest and a FIFO.

The data is by Han Xiao, Kashif Rasul and Roland Vollgraf of Zalando Research (MIT licence).
"""

import gzip
import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import PIL.Image

from benchmarks.compare import Report
from tests.support.running import run_local

JOB = """
name: fashion-mnist
channels:
  train: {manifest: train.manifest}
  validation: {manifest: t10k.manifest}
fields:
  image-ref: {type: image, shape: [28, 28, 1]}
  label: {type: array, shape: [], dtype: int64}
inputs: image-ref
target: label
model: encoder_head
model_args: {classes: 10}
train:
  epochs: 4
  batch_size: 64
  loss: sparse_categorical_crossentropy
  metrics: [accuracy]
  learning_rate: 0.002
  learning_rate_decay: 0.6
"""


def write_split(source, split, folder):
    def read(kind, header):
        data = gzip.decompress((source / f"{split}-{kind}-ubyte.gz").read_bytes())
        return np.frombuffer(data, np.uint8, offset=header)

    (folder / split).mkdir()
    images, labels = read("images-idx3", 16).reshape(-1, 28, 28), read("labels-idx1", 8)
    with (folder / f"{split}.manifest").open("w") as manifest:
        for number, (image, label) in enumerate(zip(images, labels, strict=True)):
            PIL.Image.fromarray(image).save(folder / split / f"{number}.png")
            line = {"image-ref": f"{split}/{number}.png", "label": int(label)}
            print(json.dumps(line), file=manifest)


def main(source):
    with tempfile.TemporaryDirectory() as name, Report("fashion_mnist") as report:
        folder = Path(name)
        for split in ("train", "t10k"):
            write_split(source, split, folder)
        (folder / "job.yaml").write_text(JOB)
        result = run_local(folder / "job.yaml", folder / "out")
        if result.status != "Completed":
            sys.exit(result.failure_reason)
        accuracy = result.metrics["val_accuracy"][-1]
        report.figure("Test accuracy after the last epoch", accuracy, "", at_least=0.9)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
