"""ResNets, as timm and transformers save them.

Each batch normalisation is folded into the convolution before it. So its statistics cannot change,
it costs no time, and an encoder has the same layers whether it is frozen or not.
"""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from keras import layers

from pipemode.models.pretrained.tensors import Design, Part, Tensors, in_turn, loaded, require_usual

_EPSILON = 1e-5
_TIMM_NAME = re.compile(r"(?:wide_|tv_)?resnet(\d+)(?:_2)?")
_TIMM_DEPTHS = {
    "18": (2, 2, 2, 2),
    "26": (2, 2, 2, 2),
    "34": (3, 4, 6, 3),
    "50": (3, 4, 6, 3),
    "101": (3, 4, 23, 3),
    "152": (3, 8, 36, 3),
    "200": (3, 24, 36, 3),
}

Pair = tuple[str, str]
"""The names of a convolution and of its normalisation."""


class _ResNetNames(NamedTuple):
    stem: Pair
    block: Callable[[int, int], str]
    """By stage and block, both from 0."""
    step: Callable[[int], Pair]
    shortcut: Pair


_TIMM = _ResNetNames(
    ("conv1", "bn1"),
    lambda stage, block: f"layer{stage + 1}.{block}.",
    lambda step: (f"conv{step + 1}", f"bn{step + 1}"),
    ("downsample.0", "downsample.1"),
)
_TRANSFORMERS = _ResNetNames(
    ("embedder.embedder.convolution", "embedder.embedder.normalization"),
    lambda stage, block: f"encoder.stages.{stage}.layers.{block}.",
    lambda step: (f"layer.{step}.convolution", f"layer.{step}.normalization"),
    ("shortcut.convolution", "shortcut.normalization"),
)


def design(config: dict[str, Any], tensors: Tensors) -> Design | None:
    """None for another family."""
    timm = _TIMM_NAME.fullmatch(config.get("architecture", ""))
    if timm and timm[1] in _TIMM_DEPTHS:
        require_usual(config, model_args={})
        names, depths, bottleneck = _TIMM, _TIMM_DEPTHS[timm[1]], timm[1] not in ("18", "34")
    elif config.get("model_type") == "resnet":
        require_usual(
            config,
            hidden_act="relu",
            downsample_in_first_stage=False,
            downsample_in_bottleneck=False,
        )
        names, depths, bottleneck = _TRANSFORMERS, config["depths"], config["layer_type"] != "basic"
    else:
        return None

    stem, width = _convolution(tensors, "", names.stem, "stem", 3, size=7, stride=2, relu=True)
    # Zeros do for padding here, as no value is below them.
    parts = [stem, _padding(1), layers.MaxPooling2D(3, 2, name="stem_pool")]
    stages = []
    for stage, depth in enumerate(depths):
        for number in range(depth):
            block, width = _block(tensors, names, stage, number, width, bottleneck)
            parts.append(block)
        stages.append(in_turn(*parts))
        parts = []
    return Design(stages)


def _block(
    tensors: Tensors, names: _ResNetNames, stage: int, number: int, width: int, bottleneck: bool
) -> tuple[Part, int]:
    """With the number of channels that it gives."""
    prefix, name = names.block(stage, number), f"stage{stage + 1}_block{number + 1}"
    stride = 2 if stage and not number else 1
    plan = [(1, 1), (3, stride), (1, 1)] if bottleneck else [(3, stride), (3, 1)]
    steps, out = [], width
    for n, (size, step) in enumerate(plan):
        relu = n + 1 < len(plan)
        part, out = _convolution(
            tensors, prefix, names.step(n), f"{name}_conv{n + 1}", out, size, step, relu
        )
        steps.append(part)
    shortcut = in_turn()
    if stride > 1 or out != width:
        shortcut, _ = _convolution(
            tensors, prefix, names.shortcut, f"{name}_shortcut", width, 1, stride, relu=False
        )

    def block(x: Any) -> Any:
        x = layers.Add(name=f"{name}_sum")([in_turn(*steps)(x), shortcut(x)])
        return layers.Activation("relu", name=name)(x)

    return block, out


def _convolution(
    tensors: Tensors,
    prefix: str,
    pair: Pair,
    name: str,
    width: int,
    size: int,
    stride: int,
    relu: bool,
) -> tuple[Part, int]:
    """With the number of channels that it gives."""
    kernel = tensors.take(f"{prefix}{pair[0]}.weight", None, width, size, size)
    gain, shift, mean, variance = (
        tensors.take(f"{prefix}{pair[1]}.{key}", len(kernel))
        for key in ("weight", "bias", "running_mean", "running_var")
    )
    scale = gain / np.sqrt(variance + _EPSILON)
    # With a stride, Keras' "same" pads one side more than the other, and PyTorch pads both alike.
    padded = stride > 1 and size > 1
    convolution = loaded(
        layers.Conv2D,
        [kernel.transpose(2, 3, 1, 0) * scale, shift - mean * scale],
        len(kernel),
        size,
        stride,
        padding="valid" if padded else "same",
        activation="relu" if relu else None,
        kernel_initializer="zeros",
        name=name,
    )
    return in_turn(_padding(size // 2), convolution) if padded else convolution, len(kernel)


def _padding(size: int) -> Part:
    return lambda x: layers.ZeroPadding2D(size)(x)
