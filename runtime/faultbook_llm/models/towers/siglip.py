"""SigLIP's tower over square tiles, under the projectors of Idefics3 and Gemma 3."""

import math
from dataclasses import dataclass, replace

from faultbook_errors import InvalidVisionKernel, UnsupportedVisionContract

from ...device import Buffer
from ...formats.views import Transposed
from ...ops.linear import Output
from ..blocks.block import LayerNorm, RmsNorm
from ..blocks.layer import Branch
from ..blocks.mlp import Mlp
from ..stack import LoadedStack
from ..vision import Indices, PatchStack, Tap, Vision, VisionSpec, averaged
from .source import Source, as_matrix

_ATTENTION = tuple(f"self_attn.{x}_proj" for x in ("q", "k", "v", "out"))


@dataclass(frozen=True)
class Siglip(PatchStack):
    prefix: str
    patch: int
    # The patches along a side.
    grid: int
    epsilon: float
    # With this, a token's patches are averaged and go through it. Without, they lie side by side.
    pooled_norm: RmsNorm | None = None

    def taps(self, y: Indices, x: Indices) -> list[Tap]:
        return [Tap(y * self.grid + x)]

    def head(self, stack: LoadedStack, hidden: Buffer, out: Buffer) -> None:
        tokens = out.shape[0]
        if self.pooled_norm:
            hidden = averaged(stack, hidden, tokens)
            self.pooled_norm.apply(stack.library, stack.outer, hidden, hidden, tokens)
        stack.project("projector", hidden, Output(out), tokens)

    def spec(self, family: str, merge: int, image_token: int) -> VisionSpec:
        if self.grid % merge:
            raise InvalidVisionKernel.UnevenShuffle(self.grid, merge)
        side = self.grid // merge
        return VisionSpec(family, self.patch, merge, side**2, side, image_token)


def idefics3(source: Source) -> Vision:
    stack = _siglip(source, "model.vision_model.", hidden=1152, heads=16, patch=32)
    merge = source.whole.integer("scale_factor", 2)
    spec = stack.spec("idefics3", merge, source.token("image_token_id", 128257))
    module = source.prefix("modality_projection", "model.connector.") + "modality_projection.proj"
    source.outer.projection("projector", {module: source.text.hidden}, stack.hidden * merge**2)
    return source.finish(spec, stack, f"{stack.prefix}encoder.layers")


def gemma3(source: Source) -> Vision:
    stack = _siglip(source, "vision_tower.vision_model.", hidden=768, heads=12, patch=16)
    # SigLIP's own head, if it was saved, has no part in this model.
    source.outer.discard(f"{stack.prefix}head.")
    tokens = source.whole.integer("mm_tokens_per_image", 256)
    merge = max(stack.grid // math.isqrt(tokens), 1)
    spec = stack.spec("gemma3", merge, source.token("image_token_id", 262144))
    if spec.tile_tokens != tokens:
        raise UnsupportedVisionContract.Setting("mm_tokens_per_image", str(tokens))
    marks = source.token("boi_token_id", 255999), source.token("eoi_token_id", 256000)

    prefix = source.prefix("mm_soft_emb_norm", "multi_modal_projector.")
    norm = RmsNorm(f"{prefix}mm_soft_emb_norm.weight", stack.hidden, stack.epsilon, offset=1.0)
    norm.find(source.outer)
    name = f"{prefix}mm_input_projection_weight"
    stored = source.finder.vector(name, stack.hidden, source.text.hidden)
    source.put("projector", Transposed.of(as_matrix(stored, stack.hidden)))
    spec, stack = replace(spec, marks=marks, both_ways=True), replace(stack, pooled_norm=norm)
    return source.finish(spec, stack, f"{stack.prefix}encoder.layers")


def _siglip(source: Source, prefix: str, hidden: int, heads: int, patch: int) -> Siglip:
    """The arguments are the family's defaults."""
    config, prefix = source.config, source.prefix("embeddings.patch_embedding", prefix)
    hidden, patch = config.integer("hidden_size", hidden), config.integer("patch_size", patch)
    if (side := config.integer("image_size", 224)) % patch:
        raise InvalidVisionKernel.UnevenPatches(side, patch)
    attention = source.attention(hidden, config.integer("num_attention_heads", heads), _ATTENTION)
    inner, activation = config.integer("intermediate_size", 3072), source.activation("hidden_act")
    mlp = Mlp(hidden, inner, activation, "mlp.fc1", "mlp.fc2")
    epsilon, grid = config.number("layer_norm_eps", 1e-6), side // patch
    first, second, last = (
        LayerNorm(module, hidden, epsilon)
        for module in ("layer_norm1", "layer_norm2", f"{prefix}post_layernorm")
    )
    layer = Branch(first, attention), Branch(second, mlp)
    layers = (layer,) * source.layers("num_hidden_layers", 12)
    patches, table = (f"{prefix}embeddings.{x}_embedding" for x in ("patch", "position"))
    channels_last = source.convolution(patches, "num_channels", hidden, patch, patch)
    source.outer.projection("embedding", {table: grid**2}, hidden)
    return Siglip(hidden, layers, last, channels_last, prefix, patch, grid, epsilon)
