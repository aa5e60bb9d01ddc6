"""Run train.py in the image, on made-up TFRecords: `make image`, then `python run.py [OUT]`."""

import sys
from pathlib import Path

import numpy as np
import tensorflow as tf

import local_pipe_emulator as emulator

HERE = Path(__file__).parent


def write_records(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    with tf.io.TFRecordWriter(str(path)) as writer:
        for features in np.random.default_rng(0).normal(size=(1024, 4)):
            example = tf.train.Example()
            example.features.feature["features"].float_list.value.extend(features)
            example.features.feature["label"].int64_list.value.append(int(features.sum() > 0))
            writer.write(example.SerializeToString())


def main(out):
    write_records(out / "records" / "part-0.tfrecord")
    request = emulator.request(
        emulator.channel("train", out / "records"),
        # The first two are what Estimator(entry_point="train.py", source_dir=...) sends.
        hyperparameters={
            "sagemaker_program": "train.py",
            "sagemaker_submit_directory": f"file://{HERE.absolute()}",
            "epochs": 3,
        },
        metrics={"accuracy": r"accuracy: ([0-9.]+)"},
        EnableNetworkIsolation=True,
    )
    result = emulator.run_job(request, emulator.DockerRunner("pipemode:cpu"), out=out)
    if result.status != "Completed":
        sys.exit(result.failure_reason or result.status)
    print(f"model: {result.model}")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else HERE / "out")
