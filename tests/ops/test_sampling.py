import numpy as np
import pytest

from faultbook_llm.ops import sampling
from faultbook_llm.ops.kv_cache import Tokens
from faultbook_llm.ops.library import Library
from support.matrices import assert_close, normal


def draw(library, logits, rows=None, temperature=1.0, top_k=0, top_p=1.0, min_p=0.0):
    """One token for each row, each with noise of its own."""
    logits = np.float32(logits if rows is None else np.tile(logits, (rows, 1)))
    halves = np.random.default_rng(0).integers(1 << 32, size=(len(logits), 2)).tolist()
    policies = b"".join(
        sampling.POLICY.pack(temperature, top_p, min_p, top_k, low | high << 32)
        for low, high in halves
    )
    device, tokens = library.device, library.device.buffer(len(logits), np.int32)
    words = device.upload(np.frombuffer(policies, np.int32))
    sampling.sample(library, device.upload(logits), words, tokens, len(logits))
    return tokens.read()


def probabilities(logits, temperature=1.0, top_k=0, top_p=1.0, min_p=0.0):
    """The filters one after another, by sorting."""
    logits = logits.astype(np.float64)
    weights = np.exp((logits - logits.max()) / temperature)
    if top_k:
        weights[logits < np.sort(logits)[-top_k]] = 0
    above = np.array([weights[logits > logit].sum() for logit in logits])
    weights[above >= top_p * weights.sum()] = 0
    weights[weights < min_p] = 0
    return weights / weights.sum()


POLICIES = [
    {},
    {"temperature": 0.5},
    {"temperature": 3.0, "top_k": 5},
    {"top_p": 0.7},
    {"temperature": 1.5, "min_p": 0.2},
    {"temperature": 2.0, "top_k": 12, "top_p": 0.8, "min_p": 0.1},
]


@pytest.mark.slow
@pytest.mark.parametrize("policy", POLICIES, ids=str)
def test_the_distribution(library, policy):
    logits, draws = 1.5 * normal(np.random.default_rng(1), 37), 1500 if library.cuda else 60_000
    wanted = draws * probabilities(logits, **policy)
    counts = np.bincount(draw(library, logits, draws, **policy), minlength=37)
    assert not counts[wanted == 0].any()
    common = wanted > 5
    assert counts[wanted > 15].all()
    chi_square, freedom = ((counts - wanted)[common] ** 2 / wanted[common]).sum(), common.sum()
    assert chi_square < freedom + 4 * (2 * freedom) ** 0.5


@pytest.mark.parametrize("policy", [*POLICIES, {"temperature": 4.0, "top_k": 300}], ids=str)
@pytest.mark.parametrize("vocab", [9000, 9001])
def test_a_seed_means_the_same_on_both_devices(cpu, cuda, vocab, policy):
    logits = 3 * normal(np.random.default_rng(1), 6, vocab)
    assert np.array_equal(*(draw(Library(device), logits, **policy) for device in (cpu, cuda)))


@pytest.mark.parametrize("vocab", [1, 7, 65, 9001])
@pytest.mark.parametrize(
    "policy",
    [
        {"temperature": 0},
        {"temperature": 1e-4},
        {"temperature": 1e-44},
        {"top_k": 1},
        {"top_p": 1e-9},
    ],
    ids=str,
)
def test_policies_that_leave_one_token(library, vocab, policy):
    logits = 20 * normal(np.random.default_rng(vocab), 3, vocab) - 100
    assert np.array_equal(draw(library, logits, **policy), logits.argmax(1))


def test_ties(library):
    logits = np.float32([-1, 0.0, -3, -0.0, 0.0, -1])
    assert draw(library, logits, 1, temperature=0) == 1
    assert set(draw(library, logits, 100, top_k=1)) == {1, 3, 4}
    assert set(draw(library, logits, 100, temperature=1e30, top_k=4)) == {0, 1, 3, 4, 5}


@pytest.mark.parametrize("temperature", [0, 1])
def test_logits_that_are_not_finite_give_no_token(library, temperature):
    logits = np.zeros((4, 301), np.float32)
    logits[0, 300], logits[1, 0], logits[2, 150], logits[3, 9] = np.nan, np.inf, -np.inf, 99
    assert draw(library, logits, temperature=temperature).tolist() == [-1, -1, -1, 9]


def test_penalties_biases_and_masks(library):
    """Sequence 1 has a prompt of 4 and a draft. Sequence 0 has only biases, and a mask."""
    rng, upload, vocab = np.random.default_rng(0), library.device.upload, 9001
    logits, biases = normal(rng, 3, vocab), normal(rng, 2, vocab)
    history = np.int32([[-7] * 9, [5, 9000, 5, 4096, 4095, 5, -7, -7, -7]])
    penalties = sampling.PENALTIES.pack(1, 0, 0, 2, True) + sampling.PENALTIES.pack(2, 0.5, 1, 4, 0)
    kept = sampling.Adjustments(*map(upload, (history, biases, np.frombuffer(penalties, "i4"))))
    tokens = Tokens(3, upload(np.int32([6, 7, 2])), upload(np.int32([1, 1, 0])))
    kept.remember(library, tokens, upload(np.int32([4095, 77, 3])))
    masks = np.full((3, 282), 0xFFFFFFFF, np.uint32)
    masks[2, 281] ^= 1 << 8
    got = kept.apply(library, upload(logits), tokens, None, 3, upload(masks)).read()
    generated = {5: 1, 4095: 2}
    for row, counts in enumerate([generated, generated | {77: 1}]):
        for token in {9000, 4096, *counts}:
            logits[row, token] *= 0.5 if logits[row, token] > 0 else 2
            logits[row, token] -= counts[token] + 0.5 if token in counts else 0
    logits[2] += biases[0]
    logits[2, 9000] = -1e38
    assert np.array_equal(got, logits)


@pytest.mark.parametrize(("vocab", "top"), [(301, 0), (301, 20), (3, 20), (9001, 20), (9000, 1)])
def test_log_probabilities(library, vocab, top):
    logits, upload = normal(np.random.default_rng(0), 2, vocab).round(1) + 50, library.device.upload
    chosen = np.int32([2, 0])
    out, top = upload(np.zeros((2, 21), sampling.RANKED)), min(top, vocab)
    tops = upload(np.int32([top, top]))
    sampling.log_probabilities(
        library, upload(logits), upload(np.int32([2, 1])), upload(np.int32([-1, 0])), tops, out, 2
    )
    got = out.read()[:, : 1 + top]
    exact = logits - np.log(np.exp(logits.astype(np.float64)).sum(1, keepdims=True))
    tokens = np.column_stack([chosen, np.argsort(-logits, kind="stable")[:, :top]])
    assert np.array_equal(got["token"], tokens)
    assert_close(got["log_probability"], np.take_along_axis(exact, tokens, 1), 1e-6)
