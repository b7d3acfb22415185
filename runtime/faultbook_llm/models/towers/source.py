"""What the families of towers read, and the parts of the reading that they share."""

import math
from dataclasses import replace

from faultbook_errors import InvalidVisionKernel, UnsupportedVisionContract

from ...checkpoint.config import Config
from ...checkpoint.container import Container
from ...checkpoint.tensor import Tensor
from ...formats.layouts import Dense
from ...formats.stored import StoredMatrix
from ...kernels.arguments import Activation
from ..blocks.attention import Attention
from ..blocks.rope import Rope
from ..config import ACTIVATIONS, MAX_LAYERS
from ..decoder import Decoder
from ..finder import Finder, Scope
from ..forward import LONGEST_SPAN
from ..leftovers import is_suspect
from ..problems import Problems
from ..vision import CHANNELS, MAX_PATCHES, PatchStack, Vision, VisionSpec, picture_settings
from ..weights import Projection, Stored, Weights


def lacking(config: Config, key: str) -> UnsupportedVisionContract:
    return UnsupportedVisionContract.Setting(config.name(key), repr(config.get(key)))


def as_matrix(tensor: Tensor, rows: int) -> StoredMatrix:
    cols = math.prod(tensor.shape) // rows
    flat = replace(tensor, shape=(rows, cols))
    return StoredMatrix(tensor.name.removesuffix(".weight"), Dense(tensor.dtype), rows, cols, flat)


class Source:
    def __init__(self, container: Container, whole: Config, finder: Finder, text: Decoder) -> None:
        self.whole, self.config, self.text = whole, whole.section("vision_config"), text
        self.processor = picture_settings(container)
        self.finder = finder
        # The weights outside the layers go by their whole names.
        self.outer = Scope(finder, Stored(""), Problems())
        self._prefixes: list[str] = []

    def prefix(self, module: str, usual: str) -> str:
        """What comes before this module, which differs among the libraries that save models."""
        names = (tensor.name.partition(f"{module}.") for tensor in self.finder.tensors)
        found = min((before for before, found, _ in names if found), key=len, default=usual)
        self._prefixes.append(found)
        return found

    def layers(self, key: str, default: int) -> int:
        return min(self.config.integer(key, default), MAX_LAYERS)

    def token(self, key: str, default: int) -> int:
        """Gemma 3's configs call it an index."""
        key = index if (index := key.removesuffix("id") + "index") in self.whole else key
        if (token := self.whole.integer(key, default, least=0)) >= self.text.vocab:
            raise UnsupportedVisionContract.Setting(key, str(token))
        return token

    def activation(self, key: str) -> Activation:
        if (name := self.config.text(key, "gelu_pytorch_tanh")) not in ACTIVATIONS:
            raise UnsupportedVisionContract.Activation(name)
        return ACTIVATIONS[name]

    def attention(self, hidden: int, count: int, modules: tuple[str, ...]) -> Attention:
        if hidden % count:
            raise InvalidVisionKernel.UnevenHeads(hidden, count)
        return Attention.plain(hidden, count, modules)

    def rope(self, head_size: int, theta: float, halves: bool = False) -> Rope:
        settings = self.config.section("rope_parameters")
        theta = settings.number("rope_theta", self.config.number("rope_theta", theta))
        # The published configs call it by the first name.
        if settings.text("rope_type", "axial") not in ("default", "axial"):
            raise lacking(settings, "rope_type")
        for key in settings.unread():
            raise lacking(settings, key)
        if head_size % 4:
            raise UnsupportedVisionContract.Setting(self.config.name("head_dim"), str(head_size))
        return Rope.axial(theta, head_size, halves)

    def convolution(self, module: str, channels: str, hidden: int, *kernel: int) -> bool:
        """Its stride is its size, so it is a matrix over patches. Says if channels come last."""
        if (count := self.config.integer(channels, CHANNELS)) != CHANNELS:
            raise UnsupportedVisionContract.Channels(count)
        name, finder, mlx = f"{module}.weight", self.finder, (hidden, *kernel, CHANNELS)
        usual = hidden, CHANNELS, *kernel
        last = mlx != usual and any((t.name, t.shape) == (name, mlx) for t in finder.tensors)
        matrix = as_matrix(finder.vector(name, *(mlx if last else usual)), hidden)
        self.put("patches", matrix, finder.vector(f"{module}.bias", hidden))
        return last

    def put(self, role: str, matrix: StoredMatrix, *bias: Tensor) -> None:
        self.outer.found.projections[role] = [Projection((matrix,), bias)]

    def finish(self, spec: VisionSpec, stack: PatchStack, layers: str) -> Vision:
        """Find the layers in their module, and refuse whatever nothing has read."""
        if spec.tile_tokens * spec.merge**2 > MAX_PATCHES:
            raise UnsupportedVisionContract.LargeTile(
                spec.tile_tokens, MAX_PATCHES // spec.merge**2
            )
        if spec.both_ways and spec.tile_tokens > LONGEST_SPAN:
            raise UnsupportedVisionContract.LargeTile(spec.tile_tokens, LONGEST_SPAN)
        for key, value in self.config.unread().items():
            if value and is_suspect(key):
                raise lacking(self.config, key)
        found = stack.find_layers(self.outer, layers)
        self.outer.problems.stop()
        for qkv in (layer.projections.get("qkv", []) for layer in found):
            if len(qkv) > 1:
                raise UnsupportedVisionContract.MixedStorage(", ".join(part.name for part in qkv))
        own, discarded = (*filter(None, self._prefixes),), (*self.finder.discarded,)
        for tensor in self.finder.tensors.left():
            if tensor.name.startswith(own) and not tensor.name.startswith(discarded):
                raise UnsupportedVisionContract.SpareTensor(tensor.name)
        return Vision(spec, stack, Weights(self.outer.found, found))
