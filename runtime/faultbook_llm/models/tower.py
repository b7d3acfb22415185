"""A vision tower on a device. It turns one square tile into embeddings for the decoder."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from faultbook_errors import InvalidVisionKernel

from ..device import Buffer
from ..kernels.arguments import PAGE, Epilogue
from ..ops.attention import attention
from ..ops.kv_cache import KvCache, Tokens
from ..ops.library import ceil_div
from ..ops.linear import Output, linear
from ..ops.matrix import Matrix
from ..ops.ranges import PROBES, cache_scales, probes
from ..ops.rotary import rotate_and_store
from ..ops.rows import gather
from ..ops.vision import cut_patches, layer_norm, shuffle_order
from .upload import Placeholders
from .vision import CHANNELS, NormWeights, Vision, VisionSpec


@dataclass(frozen=True)
class Tile:
    """Pixels as [channel, y, x]. They stay bytes until needed, which is a quarter of the memory."""

    pixels: NDArray[np.uint8] | NDArray[np.float32]
    # For each channel: value = pixel * scale + shift.
    scale: tuple[float, ...]
    shift: tuple[float, ...]
    digest: bytes

    def values(self) -> NDArray[np.float32]:
        scale, shift = (np.array(v, np.float32)[:, None, None] for v in (self.scale, self.shift))
        return (self.pixels * scale + shift).astype(np.float32, copy=False)


@dataclass(frozen=True)
class _Layer:
    norms: list[list[Buffer]]
    qkv: Matrix
    output: Matrix
    up: Matrix
    down: Matrix


def workspace_shapes(spec: VisionSpec) -> dict[str, tuple[int, int]]:
    widest = max(spec.inner, 3 * spec.hidden, CHANNELS * spec.patch**2)
    widths = {"hidden": spec.hidden, "narrow": spec.hidden, "wide": widest}
    return {name: (spec.patches, width) for name, width in widths.items()}


class Tower:
    def __init__(self, vision: Vision, source: Placeholders) -> None:
        self.spec = spec = vision.spec
        self._library = library = source.library
        device, count = library.device, spec.patches

        def norm(tensors: NormWeights) -> list[Buffer]:
            return [source.vector([tensor]) for tensor in tensors]

        self._patches, self._positions, self._projector = map(
            source.matrix, (vision.patches, vision.positions, vision.projector)
        )
        self._layers = [
            _Layer(list(map(norm, x.norms)), *map(source.matrix, (x.qkv, x.output, x.up, x.down)))
            for x in vision.layers
        ]
        self._norm = norm(vision.norm)
        self._work = {name: device.buffer(shape) for name, shape in workspace_shapes(spec).items()}
        self._image = device.buffer((CHANNELS, spec.side, spec.side))
        self._out = device.buffer((spec.tile_tokens, self._projector.rows))
        self._encoded: bytes | None = None
        self._shuffle = device.upload(shuffle_order(spec.side // spec.patch, spec.shuffle))

        # The decoder's attention serves here too. Keys are stored at their own positions, with no
        # rotation, and every query is given the last position, so that it sees them all.
        pages = ceil_div(count, PAGE)
        cache = KvCache(library, [spec.heads], pages, 1, count)
        cache.assign(0, list(range(pages)), count)
        self._caches = [cache.layer(0)] * len(self._layers)
        self._counting = device.upload(np.arange(count, dtype=np.int32))
        sequence = device.upload(np.zeros(count, np.int32))
        self._keys = Tokens(count, self._counting, sequence)
        self._queries = Tokens(count, device.upload(np.full(count, count - 1, np.int32)), sequence)

    def measure(self) -> None:
        """Find the range of each layer's keys and values."""
        library, spec = self._library, self.spec
        x, normed = (library.device.upload(probes(spec.hidden)) for _ in range(2))
        qkv = library.device.buffer((PROBES, spec.heads.qkv_width))
        for index, layer in enumerate(self._layers):
            weight, bias = layer.norms[0]
            layer_norm(library, weight, bias, spec.epsilon, x, normed)
            linear(layer.qkv, normed, Output(qkv), PROBES)
            scales = cache_scales(spec.heads, qkv.read(), spec.hidden, None, False)
            self._caches[index] = replace(self._caches[index], scales=scales)

    def show(self, tile: Tile) -> None:
        """Encode a tile, unless it is the last one again, as when it straddles two steps."""
        if tile.pixels.shape != self._image.shape:
            raise InvalidVisionKernel.TileShape(tile.pixels.shape, self._image.shape)
        if tile.digest != self._encoded:
            self._encoded = None
            self._image.write(tile.values())
            self.encode()
            self._encoded = tile.digest

    def splice(self, first: int, count: int, into: Buffer) -> None:
        """Write `count` of the tile's embeddings, from `first` on, over the rows of `into`."""
        gather(self._library, self._out, self._counting.view(first, count), into, count)

    def encode(self) -> None:
        spec, library, count = self.spec, self._library, self.spec.patches
        hidden, narrow, wide = self._work.values()
        add_back = Output(hidden, Epilogue.ADD)

        def normalized(weights: list[Buffer]) -> Buffer:
            library.begin("vision norm", "F32", spec.hidden)
            layer_norm(library, weights[0], weights[1], spec.epsilon, hidden, narrow)
            return narrow

        def project(role: str, w: Matrix, x: Buffer, out: Output, rows: int = count) -> None:
            library.begin(f"vision {role}", w.layout, w.geometry)
            linear(w, x, out, rows)

        library.begin("vision tiles", "F32", f"{spec.side} x {spec.side}")
        cut_patches(library, self._image, wide, spec.patch)
        self._positions.embed(self._counting, hidden, count)
        project("patches", self._patches, wide, add_back)
        for layer, cache in zip(self._layers, self._caches, strict=True):
            project("qkv", layer.qkv, normalized(layer.norms[0]), Output(wide))
            library.begin("vision attention", "F16 pages", spec.heads)
            rotate_and_store(cache, self._keys, wide)
            attention(cache, self._queries, wide, narrow, spec.heads.size**-0.5)
            project("output", layer.output, narrow, add_back)
            activated = Output(wide, Epilogue.ACTIVATE, spec.activation)
            project("up", layer.up, normalized(layer.norms[1]), activated)
            project("down", layer.down, wide, add_back)
        gather(library, normalized(self._norm), self._shuffle, wide, count)
        project("projector", self._projector, wide, Output(self._out), spec.tile_tokens)
