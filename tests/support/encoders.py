"""Pretrained encoders for tests: made-up weights in real layouts, and the smallest real ones."""

import json
import zlib
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

RECORDED = Path(__file__).resolve().parents[1] / "models" / "pretrained" / "recorded.json.gz"
"""Layouts, and the features that timm and transformers gave. `record.py` beside it writes it."""


def recorded():
    return json.loads(zlib.decompress(RECORDED.read_bytes(), wbits=31))


def real(name="timm/resnet18.a1_in1k"):
    """Its `hf://` name, once it has been downloaded."""
    from huggingface_hub import hf_hub_download

    from tests.support.needs import require

    try:
        hf_hub_download(name, "model.safetensors")
    except OSError as error:
        require(False, f"a network, to download {name} ({type(error).__name__})")
    return f"hf://{name}"


def frame(height, width):
    return np.random.RandomState(0).randint(256, size=(1, height, width, 3)).astype("uint8")


def sampled(features):
    """At each place in the map, 8 random mixtures of all its channels."""
    width = features.shape[-1]
    return np.asarray(features)[0] @ np.random.RandomState(0).normal(size=(width, 8)) / width**0.5


def made_up(shapes, seed=0):
    """The same on any machine, and large enough for each tensor to show in the features."""
    tensors = {}
    for name, shape in shapes.items():
        values = np.random.RandomState(zlib.crc32(name.encode()) ^ seed).uniform(-1, 1, shape)
        if len(shape) in (2, 4):
            values *= np.sqrt(4 / np.prod(shape[1:]))
        elif len(shape) == 1 and not name.endswith(("bias", "mean")):
            values = 1 + values / 2
        tensors[name] = np.asarray(values, "float32")
    return tensors


def write_encoder(folder, name="resnet", seed=0, config=(), tensors=()):
    """`config` and `tensors` replace some entries, and a tensor of None removes one."""
    model = recorded()[name]
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(model["config"] | dict(config)))
    if model["preprocessor"]:
        (folder / "preprocessor_config.json").write_text(json.dumps(model["preprocessor"]))
    found = made_up(model["shapes"], seed) | dict(tensors)
    save_file({k: v for k, v in found.items() if v is not None}, folder / "model.safetensors")
    return str(folder)
