"""Causal grouped-query attention over the paged cache."""

from ..device import Buffer, Device
from .kv_cache import Heads, KvCache, Tokens
from .library import ARRIVALS, KernelName, ceil_div, has_tensor_cores, need

# The fewest keys in one part of a split sequence, on both devices.
_PART = 128
# Prompt tokens go to tensor cores if there are enough to fill one warp's tile.
_TILE_TOKENS, _FEWEST_TILED = 64, 16


def _heads_per_block(heads: Heads) -> int:
    return next(n for n in (4, 3, 2, 1) if heads.queries // heads.keys % n == 0)


def kernels(device: Device, heads: Heads) -> list[KernelName]:
    """The kernel that takes tokens one by one, then the one for tensor cores if there are any."""
    if device.kind == "cpu":
        return [KernelName("attention", "attention")]
    team = 1 << (heads.padded // 8 - 1).bit_length()
    defines = ("HEADS", _heads_per_block(heads)), ("TEAM", team)
    tiled = KernelName("tensor_attention", "tensor_attention", (("WIDTH", heads.padded),))
    return [KernelName("attention", "attention", defines), *[tiled] * has_tensor_cores(device)]


def attention(
    cache: KvCache,
    layer: int,
    tokens: Tokens,
    qkv: Buffer,
    out: Buffer,
    scale: float,
    window: int | None = None,
) -> None:
    """Each token attends to the last `window` cached positions of its sequence, up to its own."""
    library, heads, count = cache.library, cache.heads, tokens.count
    window = min(window or cache.context, cache.context)
    plain, *tiled = kernels(library.device, heads)
    operands = (
        cache.argument(layer, tokens),
        need(qkv, count * heads.qkv_width),
        need(out, count * heads.queries * heads.size).allocate(),
    )
    if tiled and count - tokens.singles >= _FEWEST_TILED:
        keys = 64 if heads.padded <= 128 else 32
        library.launch(
            tiled[0],
            (*operands, None, None, tokens.singles, count, window, 1, 0, 0, scale),
            (ceil_div(count - tokens.singles, _TILE_TOKENS), heads.queries),
            shared=(_TILE_TOKENS + 4 * keys) * (heads.padded + 8) * 2,
        )
        if not (count := tokens.singles):
            return

    workers = library.device.parallelism
    units = heads.queries // _heads_per_block(heads) if library.cuda else heads.keys
    # A few tokens cannot occupy the device, so their keys are split. The lengths are known only
    # on the device, where parts that a short sequence does not need return at once.
    parts = ceil_div(window, _PART) + 1
    splits = min(ceil_div(2 * workers, count * units), parts)
    if count * heads.queries > ARRIVALS or workers == 1:
        splits = 1
    partials = None
    if splits > 1:
        parts = splits if library.cuda else parts
        partials = library.scratch("partials", count * heads.queries * parts * (2 + heads.padded))
    # Six tokens fill the CPU's tile of six queries whatever the group size.
    task_tokens = 1 if library.cuda or splits > 1 else min(6, ceil_div(count * units, 4 * workers))
    library.launch(
        plain,
        (
            *operands,
            partials,
            library.arrivals,
            0,
            count,
            window,
            splits,
            parts,
            task_tokens,
            scale,
        ),
        (ceil_div(count, task_tokens), units, splits),
    )
