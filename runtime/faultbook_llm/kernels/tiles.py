"""How a GPU cuts a matrix product into blocks."""

from dataclasses import dataclass, replace
from functools import cache, lru_cache
from typing import NamedTuple

from ..formats.layouts import Layout
from .arguments import MAX_SPLITS
from .variants import Defines, KernelName, step_cols, units


class Gpu(NamedTuple):
    capability: int
    multiprocessors: int
    # The most bytes of shared memory that one block can have.
    shared_memory: int


@dataclass(frozen=True)
class Tile:
    """What one block takes. See cuda/gemm.cu."""

    tokens: int
    lines: int
    warps: int
    # The teams that the warps form, and the steps in each team's ring. Plain tiles have none.
    parts: int
    stages: int = 4
    # The blocks whose registers should fit one multiprocessor together.
    resident: int = 1
    # Whether it is only for packed weights, or only for dense ones.
    packed: bool | None = None
    # Whether its warps multiply in groups of four, which only Hopper can.
    warpgroups: bool = False

    @property
    def threads(self) -> int:
        return 32 * self.warps

    def kernel(self, layout: Defines) -> KernelName:
        name = "gemm" if self.stages else "plain_gemm"
        sizes = "tokens", "lines", "threads", "parts", "stages", "resident", "warpgroups"
        defines = tuple((size.upper(), int(getattr(self, size))) for size in sizes)
        return KernelName(name, name, layout + defines)

    @property
    def ahead(self) -> int:
        """The steps that are on their way while one is multiplied."""
        return self.stages - 1 - self.warpgroups

    def stage_bytes(self, layout: Layout) -> int:
        step = step_cols(layout, True)
        size = 2 * self.tokens * step + self.lines * layout.row_bytes(step)
        align = 1024 if self.warpgroups else 128
        return -(-size // align) * align

    def shared_bytes(self, layout: Layout) -> int:
        """For the rings, or for the sums that take their place at the end."""
        sums = 4 * self.tokens * (self.lines + 4)
        return self.stages and self.parts * max(self.stages * self.stage_bytes(layout), sums)

    def fits(self, gpu: Gpu, layout: Layout, blocks: int) -> bool:
        """Whether so many blocks have room in a multiprocessor's shared memory."""
        factors = -(-(12 * self.lines + 12 * self.tokens + 4 * self.threads + 256) // 1024) * 1024
        # The driver keeps 1 KB for each block.
        return blocks * (self.shared_bytes(layout) + factors + 1024) <= gpu.shared_memory + 1024


class Cut(NamedTuple):
    tile: Tile
    # The blocks that share the columns of each tile.
    splits: int = 1


PLAIN = Tile(1, 16, 8, 8, stages=0), Tile(8, 32, 4, 4, stages=0)
FEW_TOKENS = (
    Tile(1, 32, 8, 8, resident=2, packed=False),
    Tile(8, 32, 8, 8, resident=2, packed=False),
    # Packed weights need more lines to a warp, to spread the cost of a step over enough bytes.
    Tile(1, 64, 4, 4, resident=2, packed=True),
    Tile(8, 64, 4, 4, resident=2, packed=True),
    Tile(16, 32, 4, 4, resident=2, packed=False),
    Tile(16, 64, 8, 4, packed=True),
)
BY_WARPS = (
    Tile(32, 128, 8, 2, packed=False),
    Tile(32, 128, 8, 4, packed=True),
    Tile(64, 128, 4, 1, resident=2),
    Tile(64, 256, 8, 1, packed=True),
    Tile(128, 128, 4, 1, resident=2, packed=False),
    Tile(128, 256, 8, 1, packed=False),
)
BY_WARPGROUPS = (
    Tile(32, 128, 8, 2, warpgroups=True),
    Tile(64, 128, 8, 1, stages=8, warpgroups=True),
    Tile(128, 128, 8, 1, stages=6, warpgroups=True),
    Tile(256, 128, 8, 1, warpgroups=True),
)


def _fitted(tile: Tile, gpu: Gpu, layout: Layout) -> Tile | None:
    """To fit the shared memory, a tile gives up stages, then its neighbour, and then teams."""
    for blocks, least_ahead in (tile.resident, 2), (1, 1):
        for stages in range(tile.stages, 0, -1):
            smaller = replace(tile, stages=stages, resident=blocks)
            if smaller.ahead >= least_ahead and smaller.fits(gpu, layout, blocks):
                return smaller
    if tile.parts == 1:
        return None
    return _fitted(replace(tile, warps=tile.warps // 2, parts=tile.parts // 2), gpu, layout)


@cache
def tiles(gpu: Gpu, layout: Layout) -> list[Tile]:
    if units(gpu.capability, layout) == "plain":
        return list(PLAIN)
    offered = FEW_TOKENS + (BY_WARPGROUPS if gpu.capability == 90 else BY_WARPS)
    suited = (tile for tile in offered if tile.packed in (None, layout.packed))
    return [fitted for tile in suited if (fitted := _fitted(tile, gpu, layout))]


@lru_cache(4096)
def cut(gpu: Gpu, layout: Layout, rows: int, cols: int, tokens: int, segments: int) -> Cut:
    """The cut whose busiest multiprocessor should finish first."""
    some, steps = tiles(gpu, layout), -(-cols // step_cols(layout, True))
    fewest = next((tile for tile in some if tile.tokens >= tokens), some[-1])
    if fewest in PLAIN:
        return Cut(fewest)

    def waves(tile: Tile, splits: int) -> int:
        blocks = -(-rows // tile.lines) * -(-tokens // tile.tokens) * segments * splits
        return -(-blocks // (gpu.multiprocessors * tile.resident))

    def cycles(tile: Tile, splits: int) -> float:
        # In a cycle, a multiprocessor does about so many multiply-adds, or gets 32 bytes.
        sums, rate = tile.tokens * tile.lines, 2048 if tile.warpgroups else 1024
        step = sums * step_cols(layout, True) / rate + tile.stage_bytes(layout) / 32
        # Split blocks meet in memory, which takes several trips there.
        finishing = sums / 8 + (2000 + splits * sums / 4 if splits > 1 else 0)
        return waves(tile, splits) * (-(-steps // splits) * step * tile.resident + finishing)

    # Up to 64 tokens, the weights set the pace. One block then takes all, and reads them once.
    least = fewest.tokens if fewest.tokens <= 64 else fewest.tokens // 2
    choices = [
        Cut(tile, splits)
        for tile in some
        if least <= tile.tokens <= fewest.tokens
        for splits in range(1, min(MAX_SPLITS, steps) + 1)
        if splits == 1 or waves(tile, splits) == 1
    ]
    return min(choices, key=lambda choice: cycles(*choice))
