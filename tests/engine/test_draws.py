"""Each request's policy and noise, as they show in the tokens that it draws."""

import numpy as np
import pytest

from faultbook_llm import Sampling, load
from support.checkpoints import LLAMA, greedy

VOCAB = 320


@pytest.fixture(scope="module")
def model():
    with load(LLAMA, "cpu", threads=1) as model:
        yield model


def draw(model, count, **policy):
    return model.generate([1], Sampling(max_tokens=count, ignore_eos=True, **policy))


def test_the_noise_of_each_seed_and_position_is_its_own(model):
    # At this temperature the noise alone decides.
    tokens = np.array([draw(model, 200, temperature=1e9, seed=s).token_ids for s in range(8)])
    counts, mean = np.bincount(tokens.ravel(), minlength=VOCAB), tokens.size / VOCAB
    # Chi-squared has a mean of 319 and a deviation of 25.
    assert 220 < ((counts - mean) ** 2 / mean).sum() < 420
    for seeds, positions in (0, 1), (1, 0), (1, 1), (1, -1):
        # Five are expected.
        assert (tokens == np.roll(tokens, (seeds, positions), (0, 1))).sum() < 20


@pytest.mark.parametrize(
    ("policy", "kept"),
    [
        ({"top_k": 3}, lambda p: 3),
        ({"top_p": 0.3}, lambda p: np.searchsorted(p.cumsum(), 0.3) + 1),
        ({"min_p": 0.5}, lambda p: (p >= 0.5 * p[0]).sum()),
    ],
    ids=["top_k", "top_p", "min_p"],
)
def test_first_tokens_are_just_those_that_the_policy_keeps(model, policy, kept):
    weights = np.exp(model.logits([1])[0].astype(np.float64) / 2)
    order = np.argsort(-weights)
    policies = [Sampling(temperature=2, seed=seed, max_tokens=1, **policy) for seed in range(300)]
    drawn = {out.token_ids[0] for out in model.generate_batch([[1]] * 300, policies)}
    assert drawn == set(order[: kept(weights[order] / weights.sum())])


def test_each_request_in_a_batch_gets_its_own_number_of_logprobs(model):
    outs = model.generate_batch([[1]] * 4, [greedy(1, logprobs=n) for n in (None, 0, 2, 5)])
    assert [[len(entry.top) for entry in out.logprobs] for out in outs] == [[], [0], [2], [5]]
