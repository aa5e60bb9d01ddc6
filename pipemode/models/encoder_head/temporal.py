"""Layers over time. What each gives for a frame depends only on that frame and earlier ones."""

from collections.abc import Callable
from typing import Any

from keras import layers, ops

_KERNEL = 3


def _tcn(x: Any) -> Any:
    """Dilated convolutions: as many as it takes for the last frame to see the first."""
    _, length, width = x.shape
    dilation = 1
    while dilation < length:
        convolution = layers.Conv1D(
            width, _KERNEL, padding="causal", dilation_rate=dilation, activation="relu"
        )
        x = layers.Add()([x, convolution(x)])
        dilation *= _KERNEL
    return x


def _gru(x: Any) -> Any:
    # No CPU runs cuDNN's operation, and XLA refuses it.
    return layers.Add()([x, layers.GRU(x.shape[-1], return_sequences=True, use_cudnn=False)(x)])


def _mean(x: Any) -> Any:
    """The mean of the frames so far."""
    x = ops.cast(x, "float32")
    return ops.cumsum(x, axis=1) / ops.cumsum(ops.ones_like(x), axis=1)


TEMPORAL: dict[str, Callable[[Any], Any]] = {"tcn": _tcn, "gru": _gru, "mean": _mean}
