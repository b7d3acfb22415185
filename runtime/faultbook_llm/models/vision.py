"""Discovers a vision tower from the config and the tensor names. Only Idefics3's is supported."""

from dataclasses import dataclass, replace

from faultbook_errors import (
    FaultbookError,
    InvalidVisionKernel,
    UnsupportedVisionContract,
)

from ..checkpoint.config import Config
from ..formats.layouts import Dense
from ..formats.stored import StoredMatrix
from ..ops.vision import check_grid
from .blocks.attention import Attention
from .blocks.block import LayerNorm
from .blocks.layer import Branch
from .blocks.mlp import Mlp
from .config import ACTIVATIONS, MAX_LAYERS
from .finder import Finder, Scope
from .problems import Problems
from .stack import Stack
from .weights import Projection, Stored, Weights

CHANNELS = 3
_TOWER, _CONNECTOR = "model.vision_model.", "model.connector."
_ATTENTION = tuple(f"self_attn.{x}_proj" for x in ("q", "k", "v", "out"))


@dataclass(frozen=True)
class VisionSpec:
    side: int
    patch: int
    shuffle: int
    image_token: int

    @property
    def patches(self) -> int:
        return (self.side // self.patch) ** 2

    @property
    def tile_tokens(self) -> int:
        return self.patches // self.shuffle**2


@dataclass(frozen=True)
class Vision:
    spec: VisionSpec
    stack: Stack
    weights: Weights


def find_vision(config: Config, finder: Finder, text_width: int) -> Vision | FaultbookError:
    """The tower, or the error that a picture will get. Text runs either way."""
    if "vision_config" not in config:
        return UnsupportedVisionContract.NoTower()
    if config.get("model_type") != "idefics3":
        return UnsupportedVisionContract.Family(repr(config.get("model_type")))
    try:
        return _find_weights(*_describe(config), finder, text_width)
    except (InvalidVisionKernel, UnsupportedVisionContract) as error:
        return error
    except FaultbookError as error:
        unsupported = UnsupportedVisionContract(str(error))
        unsupported.__cause__ = error
        return unsupported


def _describe(whole: Config) -> tuple[VisionSpec, Stack]:
    config = whole.section("vision_config")
    hidden, count = config.integer("hidden_size", 1152), config.integer("num_attention_heads", 16)
    if hidden % count:
        raise InvalidVisionKernel.UnevenHeads(hidden, count)
    if (channels := config.integer("num_channels", CHANNELS)) != CHANNELS:
        raise UnsupportedVisionContract.Channels(channels)
    if (activation := config.text("hidden_act", "gelu_pytorch_tanh")) not in ACTIVATIONS:
        raise UnsupportedVisionContract.Activation(activation)
    spec = VisionSpec(
        side=config.integer("image_size", 224),
        patch=config.integer("patch_size", 32),
        shuffle=whole.integer("scale_factor", 2),
        image_token=whole.integer("image_token_id", 128257, least=0),
    )
    check_grid(spec.side, spec.patch, spec.shuffle)
    epsilon, inner = (
        config.number("layer_norm_eps", 1e-6),
        config.integer("intermediate_size", 3072),
    )
    mlp = Mlp(hidden, inner, ACTIVATIONS[activation], "mlp.fc1", "mlp.fc2")
    layer = (
        Branch(
            LayerNorm("layer_norm1", hidden, epsilon), Attention.plain(hidden, count, _ATTENTION)
        ),
        Branch(LayerNorm("layer_norm2", hidden, epsilon), mlp),
    )
    layers = min(config.integer("num_hidden_layers", 12), MAX_LAYERS)
    return spec, Stack(hidden, (layer,) * layers, LayerNorm("post_layernorm", hidden, epsilon))


def _find_weights(spec: VisionSpec, stack: Stack, finder: Finder, text_width: int) -> Vision:
    hidden, outer = stack.hidden, Scope(finder, Stored(_TOWER), Problems())
    # A convolution whose stride is its size is a matrix over flattened patches.
    module, cols = outer.name("embeddings.patch_embedding"), CHANNELS * spec.patch**2
    kernel = finder.vector(f"{module}.weight", hidden, CHANNELS, spec.patch, spec.patch)
    flat = StoredMatrix(
        module, Dense(kernel.dtype), hidden, cols, replace(kernel, shape=(hidden, cols))
    )
    found = outer.found.projections
    found["patches"] = [Projection((flat,), (finder.vector(f"{module}.bias", hidden),))]
    outer.projection("embedding", {"embeddings.position_embedding": spec.patches}, hidden)
    layers = stack.find_layers(outer, "encoder.layers")
    outer.problems.stop()
    for qkv in (layer.projections["qkv"] for layer in layers):
        if len(qkv) > 1:
            raise UnsupportedVisionContract.MixedStorage(", ".join(part.name for part in qkv))
    projector = f"{_CONNECTOR}modality_projection.proj"
    found["projector"] = finder.fused({projector: text_width}, hidden * spec.shuffle**2)
    for tensor in finder.tensors.left():
        if tensor.name.startswith((_TOWER, _CONNECTOR)):
            raise UnsupportedVisionContract.SpareTensor(tensor.name)
    return Vision(spec, stack, Weights(outer.found, layers))
