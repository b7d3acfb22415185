"""The short convolution and Mamba-2's scan against float64, over steps that carry their state."""

import numpy as np
import pytest

from faultbook_llm.ops.kv_cache import Tokens
from faultbook_llm.ops.mamba import MambaHeads, mamba
from faultbook_llm.ops.recurrent import Recurrence, RecurrentLayer, convolve
from faultbook_llm.ops.rows import Norm
from support.matrices import assert_close, normal

# For each step and each of two sequences: its tokens, and how many more follow them as a draft.
STEPS = [(1, 0), (35, 2)], [(1, 3), (1, 0)], [(17, 0), (2, 0)]
LENGTHS = 19, 38


def silu(x):
    return x / (1 + np.exp(-x))


def convolved(x, weight):
    taps = weight.shape[1]
    padded = np.pad(x.astype(np.float64), ((taps - 1, 0), (0, 0)))
    return sum(padded[tap : tap + len(x)] * weight[:, tap] for tap in range(taps))


def check_in_steps(library, rng, state, width, run, reference):
    """Drafts are noise, of which no later step may see a trace."""
    upload, done = library.device.upload, [0, 0]
    whole = [normal(rng, length, width) for length in LENGTHS]
    layer = RecurrentLayer(upload(np.full((4, state.size), np.nan, np.float32)), 0, state)
    for number, step in enumerate(STEPS):
        rows, wanted, positions, sequences, inputs = [], [], [], [], []
        for i, (count, drafts) in enumerate(step):
            seen = np.concatenate([whole[i][: done[i] + count], normal(rng, drafts, width)])
            rows.append(seen[done[i] :])
            wanted.append(reference(seen)[done[i] :])
            positions += range(done[i], len(seen))
            sequences += [i] * (count + drafts)
            done[i] += count
            inputs += done[i], 2 * i + (number + 1) % 2 if number else -1, 2 * i + number % 2
        positions, sequences, inputs = (upload(np.int32(x)) for x in (positions, sequences, inputs))
        tokens = Tokens(positions.size, positions, sequences, inputs=inputs)
        out = run(layer, tokens, upload(np.concatenate(rows)))
        assert_close(out.read(), np.concatenate(wanted), 1e-5)


@pytest.mark.parametrize(("channels", "taps"), [(5, 2), (531, 5)])
def test_a_convolution_between_gates(library, rng, channels, taps):
    weight, bias = normal(rng, channels, taps), normal(rng, channels)
    loaded = [*map(library.device.upload, (weight, bias))]

    def run(layer, tokens, x):
        return convolve(
            library, layer, tokens, x, *loaded, column=2 * channels, gates=(0, channels)
        )

    def reference(rows):
        by, gate, x = np.split(rows, 3, axis=1)
        return (convolved(x * by, weight) + bias) * gate

    check_in_steps(library, rng, Recurrence(channels, taps), 3 * channels, run, reference)


@pytest.mark.parametrize(
    "heads",
    [
        MambaHeads(3, 6, 10, 21, 3),
        *(
            pytest.param(MambaHeads(*sizes, 4), marks=pytest.mark.slow)
            for sizes in [(1, 2, 128, 64), (2, 2, 256, 80)]
        ),
    ],
    ids=str,
)
def test_mamba(library, rng, heads):
    width, count, device = heads.width, heads.values, library.device
    shapes = {"convolution": (heads.channels, heads.taps), "bias": (heads.channels,)}
    shapes |= dict.fromkeys(("a_log", "dt_bias", "skip"), (count,))
    w, weight = {name: normal(rng, *shape) for name, shape in shapes.items()}, normal(rng, width)
    w["a_log"] -= 2
    loaded = {name: device.upload(array) for name, array in w.items()}
    loaded |= {"norm": Norm(device.upload(weight), 1e-5), "step_limits": (0.2, 1.5)}

    def run(layer, tokens, x):
        out = device.buffer((tokens.count, width))
        mamba(library, heads, layer, tokens, x, out, **loaded)
        return out

    def reference(rows):
        gates, x, steps = np.split(rows.astype(np.float64), [width, -count], axis=1)
        x = silu(convolved(x, w["convolution"]) + w["bias"])
        steps = np.logaddexp(0, steps + w["dt_bias"]).clip(0.2, 1.5)
        state, results = np.zeros((count, heads.value_size, heads.key_size)), []
        for row, step in zip(x, steps, strict=True):
            values = row[:width].reshape(count, -1)
            keys, queries = row[width:].reshape(2, heads.keys, -1).repeat(count // heads.keys, 1)
            state *= np.exp(-np.exp(w["a_log"]) * step)[:, None, None]
            state += np.einsum("h,hv,hk->hvk", step, values, keys)
            results.append(np.einsum("hvk,hk->hv", state, queries) + w["skip"][:, None] * values)
        y = (np.reshape(results, gates.shape) * silu(gates)).reshape(len(rows), heads.keys, -1)
        return (y / np.sqrt((y**2).mean(2, keepdims=True) + 1e-5)).reshape(gates.shape) * weight

    check_in_steps(library, rng, heads.state, width + heads.channels + count, run, reference)
