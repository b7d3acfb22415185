"""Causal grouped-query attention over the paged cache."""

from ..device import Buffer
from .kv_cache import Heads, KvCache, Tokens
from .library import KernelName, ceil_div, need

# The fewest keys in one part of a split sequence, on both devices.
_PART = 128


def _heads_per_block(heads: Heads) -> int:
    return next(n for n in (4, 3, 2, 1) if heads.queries // heads.keys % n == 0)


def kernel(cuda: bool, heads: Heads) -> KernelName:
    if not cuda:
        return KernelName("attention", "attention")
    team = 1 << (heads.padded // 8 - 1).bit_length()
    defines = ("HEADS", _heads_per_block(heads)), ("TEAM", team)
    return KernelName("attention", "attention", defines)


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
    units = heads.queries // _heads_per_block(heads) if library.cuda else heads.keys
    # A few tokens cannot occupy the device, so their keys are split. The lengths are known only
    # on the device, where parts that a short sequence does not need return at once.
    parts = ceil_div(window, _PART) + 1
    splits = min(ceil_div(2 * library.device.parallelism, count * units), parts)
    if count > cache.arrivals.shape[0] or library.device.parallelism == 1:
        splits = 1
    partials = None
    if splits > 1:
        parts = splits if library.cuda else parts
        partials = library.scratch("partials", count * heads.queries * parts * (2 + heads.padded))
    # Six tokens fill the CPU's tile of six queries whatever the group size.
    task_tokens = min(6, ceil_div(count * units, 4 * library.device.parallelism))
    if library.cuda or splits > 1:
        task_tokens = 1
    arguments = (
        cache.argument(layer, tokens),
        need(qkv, count * heads.qkv_width),
        need(out, count * heads.queries * heads.size).allocate(),
        *(partials, cache.arrivals, count, window, splits, parts, task_tokens, scale),
    )
    grid = ceil_div(count, task_tokens), units, splits
    library.launch(kernel(library.cuda, heads), arguments, grid)
