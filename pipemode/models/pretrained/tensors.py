"""A model's saved tensors, and what a family of encoders makes of them."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import ml_dtypes  # noqa: F401  (It teaches NumPy bfloat16.)
from safetensors import SafetensorError, safe_open

from pipemode.errors import ConfigError
from pipemode.listings.weights import CONFIG, TENSORS, Weights

Part = Callable[[Any], Any]
"""Adds its layers to a Keras tensor."""

_ANOTHER = "this variant is not supported, so choose another model"
_CLASSIFIERS = ("fc.", "head.", "classifier.", "pooler.")
_FOR_TRAINING = (".num_batches_tracked", ".mask_token")


class Design(NamedTuple):
    """An encoder whose tensors have been read, and whose layers have yet to be made."""

    stages: Sequence[Part]
    finish: Part = lambda x: x
    """From the last stage that is kept, to a map."""


class Tensors:
    """Keeps count of what is taken, since a tensor left over means another architecture."""

    def __init__(self, weights: Weights) -> None:
        try:
            file: Any = safe_open(weights.folder / TENSORS, "numpy")
        except (SafetensorError, OSError) as error:
            raise ConfigError(
                f"cannot read {TENSORS} ({error})",
                "download it again; a clone made without Git LFS holds only a pointer to it",
            ) from None
        self._file = file
        # With a classifier, transformers puts the encoder under its family's name.
        self._unused = {
            name.removeprefix("resnet.").removeprefix("vit.").removeprefix("dinov2."): name
            for name in file.keys()  # noqa: SIM118
        }

    def take(self, name: str, *shape: int | None) -> Any:
        """As float32. None in `shape` stands for any size."""
        if name not in self._unused:
            raise ConfigError(f"{TENSORS} has no tensor {name!r}", _ANOTHER)
        tensor = self._file.get_tensor(self._unused.pop(name))
        sizes = zip(shape, tensor.shape, strict=False)
        if len(shape) != tensor.ndim or any(size not in (None, found) for size, found in sizes):
            wanted = ", ".join(str(size or "any") for size in shape)
            raise ConfigError(f"tensor {name!r} has shape {tensor.shape}, not ({wanted})", _ANOTHER)
        if tensor.dtype.kind in "iub":
            raise ConfigError(f"tensor {name!r} is quantised to {tensor.dtype}", _ANOTHER)
        return tensor.astype("float32", copy=False)

    def require_all_used(self) -> None:
        for name in self._unused:
            if not (name.startswith(_CLASSIFIERS) or name.endswith(_FOR_TRAINING)):
                raise ConfigError(f"the encoder has no place for tensor {name!r}", _ANOTHER)


def require_usual(config: Mapping[str, Any], **usual: Any) -> None:
    """For the settings that change what a model computes, and leave its tensors as they are."""
    for key, value in usual.items():
        if config.get(key, value) != value:
            raise ConfigError(f"{CONFIG} sets {key} to {config[key]!r}", _ANOTHER)


def loaded(kind: Any, weights: Sequence[Any], *args: Any, **settings: Any) -> Callable[..., Any]:
    """A call of a new layer of this kind, which then holds these weights."""

    def call(*inputs: Any) -> Any:
        layer = kind(*args, **settings)
        output = layer(*inputs)
        layer.set_weights(weights)
        return output

    return call


def in_turn(*parts: Part) -> Part:
    def call(x: Any) -> Any:
        for part in parts:
            x = part(x)
        return x

    return call
