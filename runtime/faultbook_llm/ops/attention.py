"""Grouped-query attention over the paged cache."""

from dataclasses import replace

from ..device import Buffer
from ..kernels import variants
from ..kernels.arguments import PAGE, Attention, Operand
from ..kernels.variants import KernelName, Variant
from .kv_cache import CachedLayer, Heads, Tokens
from .library import ARRIVALS, Library, ceil_div, need

# The fewest keys in one part of a split sequence.
_PART = {"cpu": 128, "cuda": 64}
# A GPU merges the parts with one lane for each.
_MOST_SPLITS = 32


def _heads_per_block(variant: Variant, heads: Heads) -> int:
    """As many of those that share a K/V head as an MMA has columns, or as fit the registers."""
    if variant.units == "tensor":
        most = 8 if heads.padded <= 256 else 4
    else:
        most = 4 if heads.padded <= 128 else 1
    return next(n for n in range(most, 0, -1) if heads.queries // heads.keys % n == 0)


def kernel(variant: Variant, heads: Heads) -> KernelName:
    width = ("WIDTH", heads.padded)
    if variant.units == "cpu":
        return variant.kernel((width,))
    shared = (
        ("HEADS", _heads_per_block(variant, heads)),
        ("TENSOR_CORES", variant.units == "tensor"),
    )
    return variant.kernel((width, *shared) if variant.tokens == 1 else (width,))


def attention(
    layer: CachedLayer,
    tokens: Tokens,
    qkv: Buffer,
    out: Buffer,
    scale: float,
    sinks: Buffer | None = None,
    next: Operand | None = None,
) -> None:
    """Each token attends to the cached positions in its window, up to its own or its horizon.

    With `next`, the result may go there alone.
    """
    library, heads, count = layer.cache.library, layer.heads, tokens.count
    whole = Attention(
        cache=layer.argument(tokens),
        qkv=heads.qkv(qkv, count),
        sinks=sinks and need(sinks, heads.queries),
        out=None if library.passes_on(next) else need(out, count * heads.queries * heads.size),
        next=next,
        tokens=count,
        window=layer.cache.window,
        horizons=need(tokens.horizons or tokens.positions, count),
        scale=scale / layer.scales[0],
    )
    capability = library.device.capability
    prefill = variants.attention(capability, heads.padded, count - tokens.decoding)
    if prefill.tokens > 1:
        grid = ceil_div(count - tokens.decoding, prefill.tokens), heads.queries
        # Two stages of keys and values, or the results, which take their place at the end.
        stages = (
            2
            * (4 if heads.padded <= 128 else 2 if heads.padded <= 256 else 1)
            * PAGE
            * heads.padded
            * 4
        )
        shared = max(stages, prefill.tokens * (heads.padded + 4) * 4)
        later = replace(whole, first_token=tokens.decoding)
        library.launch(later, grid, kernel(prefill, heads), prefill.threads, shared)
        whole.tokens = tokens.decoding
    if whole.tokens:
        # A horizon lies within the step.
        keys = whole.window + (count if tokens.horizons else 0)
        _token_by_token(library, heads, whole, keys)


def _token_by_token(library: Library, heads: Heads, arguments: Attention, keys: int) -> None:
    variant = variants.attention(library.device.capability, heads.padded, 1)
    count, workers = arguments.tokens, library.device.parallelism
    groups = heads.queries // _heads_per_block(variant, heads) if library.cuda else heads.keys
    # A few tokens cannot occupy the device, so their keys are split. The lengths are known only
    # on the device, where parts that a short sequence does not need return at once.
    parts = ceil_div(keys, _PART[library.device.kind]) + 1
    splits = min(ceil_div(2 * workers, count * groups), parts)
    if library.cuda:
        splits = parts = min(splits, _MOST_SPLITS)
    if splits > 1 and workers > 1 and count * heads.queries <= ARRIVALS:
        size = count * heads.queries * parts * (4 + heads.padded)
        arguments.partials, arguments.arrivals = library.scratch("partials", size), library.arrivals
        arguments.splits, arguments.max_parts = splits, parts
    elif not library.cuda:
        # Runs of six tokens fill the CPU's tiles of six queries, whatever the group size.
        share = ceil_div(count * groups, 4 * workers)
        arguments.task_tokens = min(share // 6 * 6 or share, 48)
    grid = ceil_div(count, arguments.task_tokens), groups, arguments.splits
    library.launch(arguments, grid, kernel(variant, heads), variant.threads)
