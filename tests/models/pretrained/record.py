"""Record the features that timm and transformers give, so that the tests need neither.

Run it from the repository's root, in an environment with PyTorch, timm and transformers:

    python -m tests.models.pretrained.record
"""

import gzip
import json
from pathlib import Path
from tempfile import TemporaryDirectory

import timm
import torch
import transformers as hf
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file, save_file

from tests.support.encoders import RECORDED, frame, made_up, sampled

MEAN, STD = [0.4, 0.5, 0.6], [0.2, 0.3, 0.25]
STAGES = {"embedding_size": 4, "hidden_sizes": [8, 16, 32], "depths": [2, 1, 2]}
BLOCKS = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "patch_size": 8}
MADE_UP = {
    "resnet": hf.ResNetForImageClassification(hf.ResNetConfig(**STAGES)),
    "basic resnet": hf.ResNetModel(hf.ResNetConfig(**STAGES, layer_type="basic")),
    "vit": hf.ViTForImageClassification(
        hf.ViTConfig(**BLOCKS, image_size=32, intermediate_size=24)
    ),
    "dinov2": hf.Dinov2Model(hf.Dinov2Config(**BLOCKS, image_size=32)),
}
TIMM_VIT = "vit_tiny_patch16_224"
REAL = [
    *("timm/resnet18.a1_in1k", "timm/resnet50.a1_in1k", "microsoft/resnet-50"),
    *("google/vit-base-patch16-224", "facebook/dinov2-small"),
]


def features(model, mean, std, size):
    x = torch.tensor((frame(*size) / 255 - mean) / std, dtype=torch.float32).permute(0, 3, 1, 2)
    model.eval()
    if not isinstance(model, hf.PreTrainedModel):
        y, patch = model.forward_features(x), 16
    else:
        options = {"interpolate_pos_encoding": True} if model.config.model_type == "vit" else {}
        y = model.base_model(x, **options).last_hidden_state
        patch = getattr(model.config, "patch_size", None)
    if y.ndim == 3:
        y = y[:, 1:].reshape(1, size[0] // patch, size[1] // patch, -1)
    else:
        y = y.permute(0, 2, 3, 1)
    return {"size": size, "features": sampled(y.numpy()).astype(float).round(5).tolist()}


def from_transformers(model, folder):
    """Through its files, whose names for the tensors may differ from those in memory."""
    model.save_pretrained(folder)
    shapes = {k: v.shape for k, v in load_file(f"{folder}/model.safetensors").items()}
    save_file(made_up(shapes), f"{folder}/model.safetensors", {"format": "pt"})
    return {
        "config": json.loads(Path(folder, "config.json").read_text()),
        "preprocessor": {"image_mean": MEAN, "image_std": STD},
        "shapes": shapes,
        **features(type(model).from_pretrained(folder), MEAN, STD, (27, 50)),
    }


def from_timm(name):
    model = timm.create_model(name, dynamic_img_size=True, num_classes=2)
    shapes = {key: tuple(value.shape) for key, value in model.state_dict().items()}
    model.load_state_dict({key: torch.tensor(value) for key, value in made_up(shapes).items()})
    return {
        "config": {"architecture": name, "pretrained_cfg": {"mean": MEAN, "std": STD}},
        "preprocessor": None,
        "shapes": shapes,
        **features(model, MEAN, STD, (48, 256)),
    }


def from_the_hub(name):
    if name.startswith("timm/"):
        model = timm.create_model(f"hf-hub:{name}", pretrained=True)
        mean, std = model.pretrained_cfg["mean"], model.pretrained_cfg["std"]
    else:
        model = hf.AutoModel.from_pretrained(name)
        given = json.loads(Path(hf_hub_download(name, "preprocessor_config.json")).read_text())
        mean, std = given["image_mean"], given["image_std"]
    return features(model, mean, std, (75, 100))


with torch.no_grad(), TemporaryDirectory() as scratch:
    found = {name: from_transformers(model, f"{scratch}/{name}") for name, model in MADE_UP.items()}
    found |= {"timm vit": from_timm(TIMM_VIT)} | {name: from_the_hub(name) for name in REAL}
found["versions"] = {module.__name__: str(module.__version__) for module in (torch, timm, hf)}
RECORDED.write_bytes(gzip.compress(json.dumps(found).encode(), mtime=0))
