"""Vision transformers: ViT as timm and transformers save it, and DINOv2. A stage is one block."""

import math
import re
from typing import Any, NamedTuple

import numpy as np
from keras import layers
from PIL import Image

from pipemode.errors import ConfigError
from pipemode.models.pretrained.tensors import Design, Part, Tensors, in_turn, loaded, require_usual

_TIMM_NAME = re.compile(r"(?:vit|deit)_(tiny|small|base|large)_patch(?:8|16|32)_(?:224|384)")
_TIMM_SIZES = {"tiny": (12, 3), "small": (12, 6), "base": (12, 12), "large": (24, 16)}
"""Blocks and heads."""


class _TransformerNames(NamedTuple):
    token: str = "embeddings.cls_token"
    positions: str = "embeddings.position_embeddings"
    patches: str = "embeddings.patch_embeddings.projection"
    last_norm: str = "layernorm"
    block: str = "encoder.layer"
    norms: tuple[str, str] = ("layernorm_before", "layernorm_after")
    attention: tuple[str, ...] = (
        "attention.attention.query",
        "attention.attention.key",
        "attention.attention.value",
    )
    """One name, if the three are saved as one tensor."""
    attention_output: str = "attention.output.dense"
    mlp: tuple[str, str] = ("intermediate.dense", "output.dense")
    scales: tuple[str, ...] = ()


_VIT = _TransformerNames()
_DINOV2 = _TransformerNames(
    norms=("norm1", "norm2"),
    mlp=("mlp.fc1", "mlp.fc2"),
    scales=("layer_scale1.lambda1", "layer_scale2.lambda1"),
)
_TIMM = _TransformerNames(
    token="cls_token",
    positions="pos_embed",
    patches="patch_embed.proj",
    last_norm="norm",
    block="blocks",
    norms=("norm1", "norm2"),
    attention=("attn.qkv",),
    attention_output="attn.proj",
    mlp=("mlp.fc1", "mlp.fc2"),
)


def design(config: dict[str, Any], tensors: Tensors) -> Design | None:
    """None for another family."""
    if timm := _TIMM_NAME.fullmatch(config.get("architecture", "")):
        require_usual(config, model_args={})
        depth, heads = _TIMM_SIZES[timm[1]]
        return _Transformer(tensors, _TIMM, heads, 1e-6).design(depth)
    if config.get("model_type") not in ("vit", "dinov2"):
        return None
    require_usual(config, hidden_act="gelu", qkv_bias=True, use_swiglu_ffn=False)
    if isinstance(size := config.get("image_size"), list):
        require_usual(config, image_size=[size[0], size[0]])
    names = _VIT if config["model_type"] == "vit" else _DINOV2
    heads, epsilon = config["num_attention_heads"], config["layer_norm_eps"]
    return _Transformer(tensors, names, heads, epsilon).design(config["num_hidden_layers"])


class _Transformer:
    def __init__(
        self, tensors: Tensors, names: _TransformerNames, heads: int, epsilon: float
    ) -> None:
        self._take, self._names, self._heads, self._epsilon = tensors.take, names, heads, epsilon
        self._token = tensors.take(names.token, 1, 1, None)[0]
        self._width = self._token.shape[1]
        self._grid = (0, 0)
        """Rows and columns of patches, known once the first stage has seen the frames' size."""

    def design(self, depth: int) -> Design:
        first, *others = map(self._block, range(depth))
        norm = self._norm(self._names.last_norm, "last_norm")

        def finish(x: Any) -> Any:
            patches = layers.Cropping1D((1, 0))(norm(x))
            return layers.Reshape((*self._grid, self._width))(patches)

        return Design([in_turn(self._embedding(), first), *others], finish)

    def _embedding(self) -> Part:
        """One dense layer, whose bias holds the class token and each patch's position."""
        names, width = self._names, self._width
        kernel = self._take(f"{names.patches}.weight", width, 3, None, None).transpose(2, 3, 1, 0)
        bias = self._take(f"{names.patches}.bias", width)
        positions = self._take(names.positions, 1, None, width)[0]
        side = math.isqrt(len(positions) - 1)
        if side * side != len(positions) - 1:
            raise ConfigError("its patches were not a square in training", "choose another model")
        resize = _resized_as_timm if names is _TIMM else _resized_as_transformers

        def embed(x: Any) -> Any:
            x, self._grid = _patches(x, *kernel.shape[:2])
            places = resize(positions[1:].reshape(side, side, width), *self._grid)
            table = np.concatenate([self._token + positions[:1], places.reshape(-1, width) + bias])
            return loaded(
                layers.EinsumDense,
                [kernel.reshape(-1, width), table],
                "abc,cd->abd",
                table.shape,
                bias_axes="bd",
                kernel_initializer="zeros",
                name="patches",
            )(layers.ZeroPadding1D((1, 0))(x))

        return embed

    def _block(self, number: int) -> Part:
        names, width = self._names, self._width
        prefix, name = f"{names.block}.{number}.", f"stage{number + 1}"
        norms = [
            self._norm(prefix + key, f"{name}_norm{n}") for n, key in enumerate(names.norms, 1)
        ]
        up = self._linear(prefix + names.mlp[0], width, None)
        down = self._linear(prefix + names.mlp[1], len(up[1]), width)
        mlp = in_turn(_dense(up, "gelu", f"{name}_dense1"), _dense(down, None, f"{name}_dense2"))
        branches = [in_turn(norms[0], self._attention(prefix, name)), in_turn(norms[1], mlp)]
        for n, key in enumerate(names.scales):
            scale = _scale(self._take(prefix + key, width), f"{name}_scale{n + 1}")
            branches[n] = in_turn(branches[n], scale)

        def block(x: Any) -> Any:
            for branch in branches:
                x = layers.Add()([x, branch(x)])
            return x

        return block

    def _attention(self, prefix: str, name: str) -> Part:
        names, width, heads = self._names, self._width, self._heads
        out = 3 * width // len(names.attention)
        saved = [self._linear(prefix + key, width, out) for key in names.attention]
        kernel = np.concatenate([k for k, _ in saved], axis=1).reshape(width, 3, heads, -1)
        bias = np.concatenate([b for _, b in saved]).reshape(3, heads, -1)
        weights = [part for n in range(3) for part in (kernel[:, n], bias[n])]
        kernel, bias = self._linear(prefix + names.attention_output, width, width)
        attend = loaded(
            layers.MultiHeadAttention,
            [*weights, kernel.reshape(heads, -1, width), bias],
            heads,
            width // heads,
            kernel_initializer="zeros",
            name=f"{name}_attention",
        )
        return lambda x: attend(x, x)

    def _linear(self, key: str, width: int, out: int | None) -> list[Any]:
        kernel = self._take(f"{key}.weight", out, width)
        return [kernel.T, self._take(f"{key}.bias", len(kernel))]

    def _norm(self, key: str, name: str) -> Part:
        weights = [self._take(f"{key}.{part}", self._width) for part in ("weight", "bias")]
        return loaded(layers.LayerNormalization, weights, epsilon=self._epsilon, name=name)


def _dense(weights: list[Any], activation: str | None, name: str) -> Part:
    units = len(weights[1])
    return loaded(layers.Dense, weights, units, activation, kernel_initializer="zeros", name=name)


def _scale(factors: Any, name: str) -> Part:
    """Not folded into the layer before it: many factors are tiny, and they damp its training."""
    return loaded(layers.EinsumDense, [factors], "abc,c->abc", (None, len(factors)), name=name)


def _patches(x: Any, high: int, wide: int) -> tuple[Any, tuple[int, int]]:
    """Each patch's pixels, and the grid. As in the references, only whole patches count."""
    height, width = x.shape[1:3]
    if height < high or width < wide:
        x = layers.ZeroPadding2D(((0, max(high - height, 0)), (0, max(wide - width, 0))))(x)
    (rows, below), (columns, beside) = divmod(x.shape[1], high), divmod(x.shape[2], wide)
    x = layers.Cropping2D(((0, below), (0, beside)))(x)
    x = layers.Permute((1, 3, 2, 4))(layers.Reshape((rows, high, columns, wide * 3))(x))
    return layers.Reshape((rows * columns, high * wide * 3))(x), (rows, columns)


def _resized_as_timm(grid: Any, rows: int, columns: int) -> Any:
    """timm asks PyTorch for antialiasing, which is Pillow's."""
    planes = [Image.fromarray(np.ascontiguousarray(plane)) for plane in grid.transpose(2, 0, 1)]
    resized = [np.asarray(p.resize((columns, rows), Image.Resampling.BICUBIC)) for p in planes]
    return np.stack(resized, axis=-1)


def _resized_as_transformers(grid: Any, rows: int, columns: int) -> Any:
    """PyTorch's plain bicubic, which neither Pillow nor Keras has: a = -0.75, edges repeated."""
    for size in (rows, columns):
        centres = (np.arange(size) + 0.5) * len(grid) / size - 0.5
        resized = np.zeros((size, *grid.shape[1:]))
        for tap in range(-1, 3):
            index = np.floor(centres).astype(int) + tap
            far = np.abs(centres - index)
            near_share = (1.25 * far - 2.25) * far * far + 1
            far_share = -0.75 * (((far - 5) * far + 8) * far - 4)
            share = np.where(far <= 1, near_share, far_share)
            resized += share[:, None, None] * grid[index.clip(0, len(grid) - 1)]
        grid = resized.swapaxes(0, 1)
    return grid
