"""Discovers a vision tower from the config and the tensor names. Only Idefics3's is supported."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from faultbook_errors import (
    FaultbookError,
    InvalidVisionKernel,
    UnsupportedVisionContract,
)

from ..checkpoint.config import Config
from ..checkpoint.tensor import Tensor
from ..formats.layouts import Dense
from ..formats.stored import StoredMatrix
from ..kernels.arguments import Activation
from ..ops.kv_cache import Heads
from ..ops.vision import check_grid
from .config import ACTIVATIONS, MAX_LAYERS
from .finder import Finder
from .weights import Projection

CHANNELS = 3
_TOWER, _CONNECTOR = "model.vision_model.", "model.connector."

# A LayerNorm's weight and bias.
NormWeights = tuple[Tensor, Tensor]


@dataclass(frozen=True)
class VisionSpec:
    side: int
    patch: int
    shuffle: int
    hidden: int
    inner: int
    heads: Heads
    activation: Activation
    epsilon: float
    image_token: int

    @property
    def patches(self) -> int:
        return (self.side // self.patch) ** 2

    @property
    def tile_tokens(self) -> int:
        return self.patches // self.shuffle**2


@dataclass(frozen=True)
class EncoderLayer:
    norms: tuple[NormWeights, NormWeights]
    qkv: Projection
    output: Projection
    up: Projection
    down: Projection


@dataclass(frozen=True)
class Vision:
    spec: VisionSpec
    patches: Projection
    positions: Projection
    layers: list[EncoderLayer]
    norm: NormWeights
    projector: Projection

    def projections(self) -> Iterator[tuple[str, Projection]]:
        yield from (("patches", self.patches), ("embedding", self.positions))
        for layer in self.layers:
            yield from ((role, getattr(layer, role)) for role in ("qkv", "output", "up", "down"))
        yield "projector", self.projector


def find_vision(config: Config, finder: Finder, text_width: int) -> Vision | FaultbookError:
    """The tower, or the error that a picture will get. Text runs either way."""
    if "vision_config" not in config:
        return UnsupportedVisionContract.NoTower()
    if config.get("model_type") != "idefics3":
        return UnsupportedVisionContract.Family(repr(config.get("model_type")))
    try:
        return _find_weights(_describe(config), config, finder, text_width)
    except (InvalidVisionKernel, UnsupportedVisionContract) as error:
        return error
    except FaultbookError as error:
        unsupported = UnsupportedVisionContract(str(error))
        unsupported.__cause__ = error
        return unsupported


def _describe(whole: Config) -> VisionSpec:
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
        hidden=hidden,
        inner=config.integer("intermediate_size", 3072),
        heads=Heads(count, count, hidden // count),
        activation=ACTIVATIONS[activation],
        epsilon=config.number("layer_norm_eps", 1e-6),
        image_token=whole.integer("image_token_id", 128257, least=0),
    )
    check_grid(spec.side, spec.patch, spec.shuffle)
    spec.heads.check()
    return spec


def _find_weights(spec: VisionSpec, config: Config, finder: Finder, text_width: int) -> Vision:
    hidden = spec.hidden

    def norm(module: str) -> NormWeights:
        return finder.vector(f"{module}.weight", hidden), finder.vector(f"{module}.bias", hidden)

    def linear(rows: int, cols: int, *modules: str, biased: bool = True) -> Projection:
        first, *others = finder.fused(dict.fromkeys(modules, rows), cols, biased=biased)
        if others:
            raise UnsupportedVisionContract.MixedStorage(", ".join(modules))
        return first

    def layer(at: str) -> EncoderLayer:
        return EncoderLayer(
            (norm(f"{at}layer_norm1"), norm(f"{at}layer_norm2")),
            linear(hidden, hidden, *(f"{at}self_attn.{name}_proj" for name in "qkv")),
            linear(hidden, hidden, f"{at}self_attn.out_proj"),
            linear(spec.inner, hidden, f"{at}mlp.fc1"),
            linear(hidden, spec.inner, f"{at}mlp.fc2"),
        )

    # A convolution whose stride is its size is a matrix over flattened patches.
    module, cols = f"{_TOWER}embeddings.patch_embedding", CHANNELS * spec.patch**2
    kernel = finder.vector(f"{module}.weight", hidden, CHANNELS, spec.patch, spec.patch)
    flat = replace(kernel, shape=(hidden, cols))
    patches = StoredMatrix(module, Dense(kernel.dtype), hidden, cols, flat)
    layers = min(config.section("vision_config").integer("num_hidden_layers", 12), MAX_LAYERS)
    projector = f"{_CONNECTOR}modality_projection.proj"
    vision = Vision(
        spec,
        Projection((patches,), (finder.vector(f"{module}.bias", hidden),)),
        linear(spec.patches, hidden, f"{_TOWER}embeddings.position_embedding", biased=False),
        [layer(f"{_TOWER}encoder.layers.{i}.") for i in range(layers)],
        norm(f"{_TOWER}post_layernorm"),
        linear(text_width, hidden * spec.shuffle**2, projector, biased=False),
    )
    for tensor in finder.tensors.left():
        if tensor.name.startswith((_TOWER, _CONNECTOR)):
            raise UnsupportedVisionContract.SpareTensor(tensor.name)
    return vision
