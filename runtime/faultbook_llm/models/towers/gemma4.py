"""Gemma 4's tower: Gemma's own layers over a picture of any proportions, with RoPE on two axes."""

from dataclasses import dataclass

import numpy as np

from faultbook_errors import UnsupportedVisionContract

from ...device import Buffer
from ...kernels.arguments import Activation
from ...ops.kv_cache import Heads
from ...ops.linear import Output
from ...ops.rows import Norm, rms_norm
from ...ops.vision import standardize
from ..blocks.block import RmsNorm
from ..blocks.clipped import ClippedAttention, ClippedMlp
from ..blocks.layer import Branch, Layer
from ..stack import LoadedStack
from ..vision import CHANNELS, COLUMN, ROW, Indices, PatchStack, Tap, Vision, VisionSpec, averaged
from .source import Source, as_matrix


@dataclass(frozen=True)
class Gemma4Tower(PatchStack):
    # The table has so many rows for the columns of patches, and then as many for their rows.
    positions: int
    epsilon: float
    # The names of a bias and a scale for the pooled rows, if it has them.
    standard: tuple[str, ...]

    def taps(self, y: Indices, x: Indices) -> list[Tap]:
        return [Tap(x), Tap(y + self.positions)]

    def head(self, stack: LoadedStack, hidden: Buffer, out: Buffer) -> None:
        library, tokens = stack.library, out.shape[0]
        pooled = averaged(stack, hidden, tokens)
        ones, zeros = (library.device.upload(np.full(self.hidden, x, np.float32)) for x in (1, 0))
        bias, scale = [stack.outer.vectors[name] for name in self.standard] or (zeros, ones)
        standardize(library, pooled, self.hidden**0.5, bias, scale)
        rms_norm(library, Norm(ones, self.epsilon), pooled, pooled, tokens)
        stack.project("projector", pooled, Output(out), tokens)


def gemma4(source: Source) -> Vision:
    config, outer = source.config, source.outer
    hidden, patch = config.integer("hidden_size", 768), config.integer("patch_size", 16)
    epsilon, size = config.number("rms_norm_eps", 1e-6), config.integer("head_dim", 64)
    merge = config.integer("pooling_kernel_size", 3)
    positions = config.integer("position_embedding_size", 10240, least=merge)
    layers = (_layer(source, hidden, size, epsilon),) * source.layers("num_hidden_layers", 16)

    prefix = source.prefix("patch_embedder", "model.vision_tower.")
    outer.projection("patches", {f"{prefix}patch_embedder.input_proj": hidden}, CHANNELS * patch**2)
    name = f"{prefix}patch_embedder.position_embedding_table"
    table = source.finder.vector(name, 2, positions, hidden)
    source.put("embedding", as_matrix(table, 2 * positions))
    standard = (f"{prefix}std_bias", f"{prefix}std_scale") if config.flag("standardize") else ()
    for name in standard:
        outer.vector(name, hidden)
    projector = f"{prefix.removesuffix('vision_tower.')}embed_vision.embedding_projection"
    outer.projection("projector", {projector: source.text.hidden}, hidden)

    axes = (COLUMN,) * (size // 4) + (ROW,) * (size // 4)
    stack = Gemma4Tower(hidden, layers, None, True, positions, epsilon, standard, axes=axes)
    return source.finish(_spec(source, patch, merge, positions), stack, f"{prefix}encoder.layers")


def _spec(source: Source, patch: int, merge: int, positions: int) -> VisionSpec:
    tokens, text = (
        source.processor.integer("max_soft_tokens", 280),
        source.whole.section("text_config"),
    )
    if (filler := text.integer("pad_token_id", 0, least=0)) >= source.text.vocab:
        raise UnsupportedVisionContract.Setting(text.name("pad_token_id"), str(filler))
    return VisionSpec(
        "gemma4",
        patch,
        merge,
        tokens,
        min(tokens, positions // merge),
        source.token("image_token_id", 258880),
        (source.token("boi_token_id", 255999), source.token("eoi_token_id", 258882)),
        both_ways=text.get("use_bidirectional_attention") == "vision",
        filler=filler,
    )


def _layer(source: Source, hidden: int, size: int, epsilon: float) -> Layer:
    def norm(module: str, width: int = hidden) -> RmsNorm:
        return RmsNorm(f"{module}.weight", width, epsilon, offset=0.0)

    config = source.config
    if source.activation("hidden_activation") != Activation.GELU_TANH:
        raise UnsupportedVisionContract.Activation(config.text("hidden_activation"))
    queries, keys = (config.integer(f"num_{x}_heads", 12) for x in ("attention", "key_value"))
    heads, clipped = Heads(queries, keys, size), config.flag("use_clipped_linears")
    heads.check()
    attention = ClippedAttention(
        hidden,
        heads,
        source.rope(size, 100.0, halves=True),
        window=None,
        scale=1.0,
        qkv_bias=False,
        output_bias=False,
        q_norm=norm("self_attn.q_norm", size),
        k_norm=norm("self_attn.k_norm", size),
        v_norm=True,
        clipped=clipped,
    )
    mlp = ClippedMlp(hidden, config.integer("intermediate_size", 3072), clipped)
    return (
        Branch(norm("input_layernorm"), attention, norm("post_attention_layernorm")),
        Branch(norm("pre_feedforward_layernorm"), mlp, norm("post_feedforward_layernorm")),
    )
