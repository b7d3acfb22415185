"""Attention in float64, and the launches that should equal it."""

import numpy as np

from faultbook_llm.ops.attention import attention
from faultbook_llm.ops.kv_cache import KvCache, Tokens
from faultbook_llm.ops.rotary import Angles, rotate_and_store
from faultbook_llm.ops.rows import Norm
from support.matrices import rms_normalized

SCALE, LAYER = 0.2, 1


def frequencies(size):
    return 10_000.0 ** -(np.arange(0, size, 2) / size)


def rotated(x, positions, magnitude):
    angles = positions[:, None, None] * frequencies(x.shape[-1])
    low, high = np.split(x.astype(np.float64), 2, axis=-1)
    cos, sin = magnitude * np.cos(angles), magnitude * np.sin(angles)
    return np.concatenate([low * cos - high * sin, high * cos + low * sin], axis=-1)


def horizons(positions, span):
    return np.where(np.isin(positions, span), np.int32(span.stop - 1), positions)


def reference(qkv, heads, window=None, norms=None, queries=slice(None), span=range(0)):
    """Attention over one whole sequence, with keys and values rounded as the cache holds them."""
    positions = np.arange(len(qkv))
    split = [heads.queries, heads.queries + heads.keys]
    q, k, v = np.split(qkv.reshape(len(qkv), -1, heads.size), split, axis=1)
    if norms is not None:
        q, k = rms_normalized(q, norms[0], 1e-3), rms_normalized(k, norms[1], 1e-3)
    q, k = rotated(q, positions, 1.1), rotated(k, positions, 1.1)
    group = heads.queries // heads.keys
    k, v = (np.repeat(x.astype(np.float16).astype(np.float64), group, axis=1) for x in (k, v))
    q, behind = q[queries], positions[queries, None] - positions
    seen = (positions <= horizons(positions[queries, None], span)) & (behind < (window or len(qkv)))
    scores = np.where(seen, q.transpose(1, 0, 2) @ k.transpose(1, 2, 0) * SCALE, -np.inf)
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    out = weights / weights.sum(-1, keepdims=True) @ v.transpose(1, 0, 2)
    return out.transpose(1, 0, 2).reshape(len(q), -1)


def attend(library, heads, sequences, steps, window=None, norms=None, context=320, span=range(0)):
    """Each step lists how many tokens it takes from each sequence. A `span` attends both ways."""
    device, pages = library.device, [len(qkv) // 16 + 2 for qkv in sequences]
    cache = KvCache(library, [heads] * 2, sum(pages), len(sequences), context, window)
    # Stale pages may hold anything.
    cache.data.write(np.full(cache.data.shape, np.nan, np.float16))
    shuffled = np.random.default_rng(5).permutation(cache.pages)
    tables = [part.tolist() for part in np.split(shuffled, np.cumsum(pages)[:-1])]
    angles = Angles(library, frequencies(heads.size), 1.1, max(map(sum, steps)))
    weights = [] if norms is None else [Norm(device.upload(n), 1e-3) for n in norms]
    done, results = [0] * len(sequences), [[] for _ in sequences]
    for step in steps:
        owners = np.repeat(np.arange(len(step), dtype=np.int32), step)
        positions = np.concatenate([done[s] + np.arange(n, dtype="i4") for s, n in enumerate(step)])
        for s, count in enumerate(step):
            done[s] += count
            cache.assign(s, tables[s], max(done[s], 1))
        tokens = Tokens(
            len(owners),
            device.upload(positions),
            device.upload(owners),
            len(step) if set(step) == {1} else int(step[0] == 1),
            horizons=device.upload(horizons(positions, span)) if span else None,
        )
        qkv = device.upload(
            np.stack([sequences[s][p] for s, p in zip(owners, positions, strict=True)])
        )
        out = device.buffer((len(owners), heads.queries * heads.size))
        angles.compute(tokens)
        rotate_and_store(cache.layer(LAYER), tokens, qkv, angles, *weights)
        attention(cache.layer(LAYER), tokens, qkv, out, SCALE)
        for s, row in zip(owners, out.read(), strict=True):
            results[s].append(row)
    # The other layer, each page's padding and each sequence's spare page are guard zones.
    untouched, share = np.isnan(cache.data.read()), 2 * heads.keys * 16 * heads.padded
    untouched[[page for table in tables for page in table[:-1]], share : 2 * share] = True
    assert untouched.all()
    return [np.stack(rows) for rows in results]
