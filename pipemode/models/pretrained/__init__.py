"""Pretrained image encoders, built from stock Keras layers."""

import logging
from typing import Any

import keras
import numpy as np

from pipemode.errors import ConfigError, is_whole
from pipemode.fields.base import Spec
from pipemode.listings.weights import CONFIG, PREPROCESSOR, TIMM_SETTINGS, Weights, find
from pipemode.models.pretrained import resnet, vit
from pipemode.models.pretrained.tensors import Design, Tensors

__all__ = ["backbone"]

log = logging.getLogger("pipemode")

_WHITE = {"uint8": 255, "uint16": 65535, "bool": 1, "float16": 1, "float32": 1, "float64": 1}


def backbone(
    source: str, frame: Spec, *, frozen: bool | int, stages: int | None = None
) -> keras.Model:
    """A model from raw frames to a map of features: (batch, rows, columns, channels).

    `source` is `hf://NAME`, `hf://NAME@REVISION` or a folder. `frozen` is True, False or how many
    stages stay fixed. `stages` cuts the encoder after that many. Floats are taken to run from 0
    to 1.
    """
    try:
        _check_frame(frame)
        weights = find(source)
        model = _build(weights, frame, frozen, stages)
    except ConfigError as error:
        raise error.at(f"encoder {source}") from error.__cause__
    log.info(
        "encoder %s%s gives %s features for a frame",
        source,
        f" (revision {weights.revision})" if weights.revision else "",
        "×".join(map(str, model.output_shape[1:])),
    )
    return model


def _build(weights: Weights, frame: Spec, frozen: bool | int, stages: int | None) -> keras.Model:
    config, tensors = weights.settings(CONFIG), Tensors(weights)
    try:
        design = _design(config, tensors)
        with np.errstate(all="raise"):
            scale, offset = _normalisation(config, weights)
    except ConfigError:
        raise
    except (KeyError, TypeError, ValueError, ArithmeticError) as error:
        cause = f"its settings are incomplete or wrong ({type(error).__name__}: {error})"
        raise ConfigError(cause, "copy its JSON files from the model again") from None
    tensors.require_all_used()
    kept, fixed = _counts(len(design.stages), frozen, stages)

    x = frames = keras.Input(frame.shape, dtype=frame.dtype, name="frames")
    x = _normalised(x, frame, scale, offset)
    ends = []
    for stage in design.stages[:kept]:
        ends.append(x := stage(x))
    model = keras.Model(frames, design.finish(x), name="backbone")
    if fixed:
        (model if fixed == kept else keras.Model(frames, ends[fixed - 1])).trainable = False
    for variable in model.non_trainable_weights:
        variable.pretrained = True  # Checkpoints leave it out, for as long as it keeps this value.
    return model


def _design(config: dict[str, Any], tensors: Tensors) -> Design:
    if design := resnet.design(config, tensors) or vit.design(config, tensors):
        return design
    name = config.get("architecture") or config.get("model_type")
    raise ConfigError(
        f"the architecture {name!r} is not supported",
        "choose a plain ResNet or ViT from timm or transformers, or DINOv2 from transformers",
    )


def _counts(total: int, frozen: bool | int, stages: int | None) -> tuple[int, int]:
    """How many stages are kept, and how many of those stay fixed."""
    kept = total if stages is None else stages
    if not is_whole(kept) or kept > total:
        raise ConfigError(f"stages is {stages!r}", f"give a number from 1 to {total}")
    if isinstance(frozen, bool):
        return kept, kept * frozen
    if not is_whole(frozen, 0) or frozen > kept:
        raise ConfigError(f"frozen is {frozen!r}", f"give true, false or a number from 0 to {kept}")
    return kept, frozen


def _check_frame(frame: Spec) -> None:
    shape = frame.shape
    if len(shape) < 2 or shape[2:] not in ((), (1,), (3,)) or not all(shape):
        raise ConfigError(
            f"it takes grey or RGB frames of a fixed size, not shape {shape}",
            "declare the field with shape [height, width, 3] or [height, width, 1]",
        )
    if frame.dtype not in _WHITE:
        raise ConfigError(
            f"it takes pixels as uint8, uint16 or floats from 0 to 1, not {frame.dtype}",
            "convert them in a transform",
        )


def _normalisation(config: dict[str, Any], weights: Weights) -> tuple[Any, Any]:
    """The scale and offset that the encoder expects of RGB values between 0 and 1."""
    if timm := config.get(TIMM_SETTINGS):
        white, mean, spread = 1, timm["mean"], timm["std"]
    else:
        given = weights.settings(PREPROCESSOR)
        white = 255 * (given.get("rescale_factor", 1 / 255) if given.get("do_rescale", True) else 1)
        normalises = given.get("do_normalize", True)
        mean, spread = (given["image_mean"], given["image_std"]) if normalises else (0, 1)
    mean, spread = np.broadcast_to(mean, 3), np.broadcast_to(spread, 3)
    return white / spread, -mean / spread


def _normalised(x: Any, frame: Spec, scale: Any, offset: Any) -> Any:
    """In float32 under mixed precision too, which has no room for 16-bit values."""
    x = keras.ops.cast(x, "float32")
    if len(frame.shape) == 2:
        x = keras.ops.expand_dims(x, -1)
    if x.shape[-1] == 1:
        x = keras.ops.repeat(x, 3, axis=-1)
    scale = scale / _WHITE[frame.dtype]
    return keras.layers.Rescaling(scale.tolist(), offset.tolist(), dtype="float32", name="pixels")(
        x
    )
