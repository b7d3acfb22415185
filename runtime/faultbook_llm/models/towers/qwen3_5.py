"""Qwen3.5's tower, which takes a picture at about its own size, and its decoder's three axes."""

import math
from dataclasses import dataclass, replace

import numpy as np

from faultbook_errors import InvalidValue, UnsupportedVisionContract

from ...checkpoint.config import Config
from ...device import Buffer
from ...kernels.arguments import AXES, Activation, Epilogue
from ...ops.linear import Output
from ..blocks.block import LayerNorm
from ..blocks.layer import Branch
from ..blocks.mlp import Mlp
from ..stack import LoadedStack
from ..vision import COLUMN, MAX_PATCHES, ROW, TIME, Indices, PatchStack, Tap, Vision, VisionSpec
from .source import Source, lacking

_EPSILON = 1e-6
# transformers refuses a picture that is more slender than this.
_SLENDER = 200


@dataclass(frozen=True)
class QwenTower(PatchStack):
    # The side of the square table of positions.
    grid: int

    def taps(self, y: Indices, x: Indices) -> list[Tap]:
        """The table is stretched over the picture, corner to corner, and read bilinearly."""

        def along(index: Indices) -> list[Tap]:
            exact = index * (self.grid - 1) / max(index.max(), 1)
            share, low = np.modf(exact)[0], exact.astype(np.int32)
            return [Tap(low, 1 - share), Tap(np.minimum(low + 1, self.grid - 1), share)]

        return [Tap(r * self.grid + c, u * v) for r, u in along(y) for c, v in along(x)]

    def head(self, stack: LoadedStack, hidden: Buffer, out: Buffer) -> None:
        tokens, inner = out.shape[0], stack.library.work("inner", hidden.size)
        stack.project("merger", hidden, Output(inner, Epilogue.ACTIVATE, Activation.GELU), tokens)
        stack.project("projector", inner, Output(out), tokens)


def qwen3_5(source: Source) -> Vision:
    config, outer = source.config, source.outer
    if config.get("deepstack_visual_indexes"):
        raise lacking(config, "deepstack_visual_indexes")
    hidden, patch = config.integer("hidden_size", 1152), config.integer("patch_size", 16)
    merge, frames = (
        config.integer("spatial_merge_size", 2),
        config.integer("temporal_patch_size", 2),
    )
    attention = source.attention(hidden, config.integer("num_heads", 16), ("attn.qkv", "attn.proj"))
    size = attention.heads.size
    inner, activation = config.integer("intermediate_size", 4304), source.activation("hidden_act")
    mlp = Mlp(hidden, inner, activation, "mlp.linear_fc1", "mlp.linear_fc2")
    layer = (
        Branch(
            LayerNorm("norm1", hidden, _EPSILON), replace(attention, rope=source.rope(size, 1e4))
        ),
        Branch(LayerNorm("norm2", hidden, _EPSILON), mlp),
    )

    prefix = source.prefix("patch_embed.proj", "model.visual.")
    kernel = hidden, frames, patch, patch
    channels_last = source.convolution(f"{prefix}patch_embed.proj", "in_channels", *kernel)
    positions, merged = config.integer("num_position_embeddings", 2304), hidden * merge**2
    outer.projection("embedding", {f"{prefix}pos_embed": positions}, hidden)
    outer.projection("merger", {f"{prefix}merger.linear_fc1": merged}, merged, biased=True)
    last = {f"{prefix}merger.linear_fc2": source.text.hidden}
    outer.projection("projector", last, merged, biased=True)

    layers, norm = (
        (layer,) * source.layers("depth", 27),
        LayerNorm(f"{prefix}merger.norm", hidden, _EPSILON),
    )
    axes = (ROW,) * (size // 4) + (COLUMN,) * (size // 4)
    stack = QwenTower(hidden, layers, norm, channels_last, math.isqrt(positions), axes=axes)
    return source.finish(_spec(source, patch, merge), stack, f"{prefix}blocks")


def pixel_limits(processor: Config) -> tuple[int, int]:
    """The least and the most pixels that a picture is given. Their keys speak of edges."""
    size = processor.section("size")
    return (
        processor.integer("min_pixels", size.integer("shortest_edge", 56 * 56)),
        processor.integer("max_pixels", size.integer("longest_edge", 28 * 28 * 1280)),
    )


def _spec(source: Source, patch: int, merge: int) -> VisionSpec:
    # transformers' defaults are those of an older model, so they would be wrong in silence.
    if not source.processor.values:
        raise UnsupportedVisionContract.NoProcessor()
    # Sides are rounded to whole tokens, which can add a row and a column.
    tokens = max(pixel_limits(source.processor)) // (patch * merge) ** 2 + 1
    tokens += math.isqrt(_SLENDER * tokens) + math.isqrt(tokens) + 1
    tokens = min(tokens, max(MAX_PATCHES // merge**2, 1))
    token = source.token("image_token_id", 248056)
    return VisionSpec("qwen3_5", patch, merge, tokens, tokens, token, axes=_axes(source))


def _axes(source: Source) -> tuple[int, ...]:
    """The decoder's pairs take the axes in turn, until the row and the column have their shares."""
    text = source.whole.section("text_config")
    settings = text.section("rope_scaling" if text.get("rope_scaling") else "rope_parameters")
    if not settings.flag("mrope_interleaved", True):
        raise lacking(settings, "mrope_interleaved")
    shares = settings.items("mrope_section", int) or [11, 11, 10]
    if len(shares) != AXES:
        raise settings.invalid("mrope_section", InvalidValue.Length, AXES)
    pairs = max((len(rope.frequencies[0]) for rope in source.text.ropes), default=0)
    return tuple(i % AXES if i < AXES * shares[i % AXES] else TIME for i in range(pairs))
