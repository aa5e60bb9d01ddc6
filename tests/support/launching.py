"""A small windows job with its data, for tests of launching."""

import json

import numpy as np
from PIL import Image
from ruamel.yaml import YAML

ROLE = "arn:aws:iam::123456789012:role/trainer"  # moto's account
KEYS = {
    "name": "turbine",
    "channels": {"train": {"manifest": "data/train.manifest"}},
    "fields": {
        "image-ref": {"type": "image", "shape": [16, 16, 1]},
        "label": {"type": "array", "shape": [3], "dtype": "int64"},
        "clip": {"type": "text"},
    },
    "window": {"length": 4, "sequence": "clip"},
    "inputs": "image-ref",
    "target": "label",
    "model": "encoder_head",
    "train": {"batch_size": 4, "tensorboard": False},
}
EVERYTHING = {
    "instance_type": "ml.p4d.24xlarge",
    "instance_count": 2,
    "spot": True,
    "max_run_seconds": 600,
    "volume_gb": 100,
    "subnets": ["subnet-1"],
    "security_groups": ["sg-1"],
    "network_isolation": True,
    "encrypt_traffic": True,
    "kms_key": "alias/results",
    "volume_kms_key": "alias/disks",
    "tags": {"team": "wind"},
    "environment": {"THREADS": 4},
    "metrics": {"speed": "speed=([0-9.]+)"},
}
"""A `sagemaker` section that sets every option."""


def write_job(folder, **keys):
    """Write job.yaml, with `keys` replacing those of KEYS, and two clips of six frames."""
    if not (folder / "data").exists():
        _write_frames(folder / "data")
    path = folder / "job.yaml"
    YAML().dump(KEYS | keys, path)
    return path


def copy_to_s3(folder, s3, bucket):
    """Put the data of `write_job` in the bucket, and return the manifest's URI."""
    lines = []
    for line in (folder / "data" / "train.manifest").read_text().splitlines():
        sample = json.loads(line)
        name = sample["image-ref"]
        s3.put_object(Bucket=bucket, Key=name, Body=(folder / "data" / name).read_bytes())
        lines.append(json.dumps(sample | {"image-ref": f"s3://{bucket}/{name}"}) + "\n")
    s3.put_object(Bucket=bucket, Key="train.manifest", Body="".join(lines).encode())
    return f"s3://{bucket}/train.manifest"


def held_out(folder):
    """A channel like that of `write_job`, with other frames."""
    if not (folder / "held-out").exists():
        _write_frames(folder / "held-out", brighter=5)
    return {"manifest": "held-out/train.manifest"}


def _write_frames(data, brighter=0):
    data.mkdir(parents=True)
    lines = []
    for number in range(12):
        name = f"frame {number}+é#%41.png"
        Image.fromarray(np.full((16, 16), number * 10 + brighter, np.uint8)).save(data / name)
        sample = {"image-ref": name, "label": [number, 1, 2], "clip": f"clip-{number // 6}"}
        lines.append(json.dumps(sample) + "\n")
    (data / "train.manifest").write_text("".join(lines))
