"""Windows that free their pages, recurrent state, and long RoPE, through real models."""

from dataclasses import replace

import numpy as np
import pytest

import faultbook_errors as errors
from faultbook_llm import Sampling, load
from support.checkpoints import FIXTURES, expected, greedy
from support.server import worker_of

# The first three have one kind of recurrent block each.
RECURRENT = [
    *("qwen3.5", "granite-hybrid", "lfm2"),
    *(
        pytest.param(x, marks=pytest.mark.slow)
        for x in ("nemotron-h", "nemotron-h-latent", "qwen3-next")
    ),
]
LONG = np.random.default_rng(0).integers(3, 320, 700).tolist()
SAMPLED = Sampling(temperature=1, seed=3, max_tokens=40, ignore_eos=True, logprobs=0)


@pytest.fixture(params=RECURRENT)
def recurrent(request):
    return FIXTURES / request.param


def test_a_window_needs_few_pages_however_long_the_sequence(cpu):
    with load(FIXTURES / "mistral-window", cpu) as model:
        wanted = model.generate(LONG, SAMPLED)
    with load(FIXTURES / "mistral-window", cpu, kv_memory=3 * 9216) as model:
        assert (model.max_context, model._engine.limits.pages) == (2048, 3)
        assert model.generate(LONG, SAMPLED) == wanted


@pytest.mark.parametrize(
    "name", ["mistral-window", "gemma4", "qwen3.5", "gpt-oss", "granite-hybrid", "lfm2"]
)
def test_a_prefix_is_reused_and_changes_nothing(cpu, name):
    with load(FIXTURES / name, cpu) as model:
        first = model.generate(LONG[:300], SAMPLED)
        again = model.generate(LONG[:300], SAMPLED)
        turn = [*LONG[:300], *first.token_ids, 5, 6]
        second = model.generate(turn, SAMPLED)
    assert (again.cached_tokens, second.cached_tokens) == (288, 336)
    assert (again.token_ids, again.logprobs) == (first.token_ids, first.logprobs)
    with load(FIXTURES / name, cpu) as model:
        assert model.generate(turn, SAMPLED).logprobs == second.logprobs


@pytest.mark.parametrize("tokens", [1, 2, 7])
def test_recurrent_state_is_the_same_however_a_prompt_is_cut(cpu, recurrent, tokens):
    with load(recurrent, cpu) as model:
        wanted = model.generate(LONG[:90], SAMPLED)
    with load(recurrent, cpu) as model:
        model._engine._scheduler.max_tokens = tokens
        assert model.generate(LONG[:90], SAMPLED).logprobs == wanted.logprobs


def test_recurrent_state_is_the_same_in_a_batch_and_after_preemption(cpu, recurrent):
    prompts, policy = [LONG[:9], LONG[:40], LONG[5:6]], replace(SAMPLED, max_tokens=700)
    with load(recurrent, cpu) as model:
        alone = [model.generate(prompt, policy) for prompt in prompts]
        tight = model._engine._runner._decoder.spec.state.nbytes({None: 50}, slots=12)
    with load(recurrent, cpu, max_context=800, kv_memory=tight) as model:
        assert model.generate_batch(prompts, policy) == alone
        assert model._engine.occupancy().preemptions


def test_a_batch_of_recurrent_sequences_on_cuda(cuda, recurrent):
    prompt, answer, _ = expected(recurrent)
    with load(recurrent, cuda) as model:
        outs = model.generate_batch([prompt, [1], prompt[:19], prompt], greedy())
        again = model.generate(prompt, greedy())
    assert outs[0].token_ids == outs[-1].token_ids == again.token_ids == answer
    assert again.cached_tokens == 32


def test_a_recurrent_step_that_fails_is_run_again(simulator):
    gpu, (prompt, answer, _) = simulator(), expected(FIXTURES / "qwen3.5")
    with load(FIXTURES / "qwen3.5", "cuda") as model:
        stream = model.stream(prompt, greedy())
        for _ in range(4):
            model._engine.step()
        # By then the kernels have run, and written the next state.
        gpu.fail("cuEventSynchronize:1:2")
        with pytest.raises((errors.ExecutionFailed, errors.CopyFailed)):
            model._engine.step()
        assert stream.result().token_ids == answer


def test_a_recurrent_model_goes_on_after_its_worker_is_killed(cpu, recurrent):
    policy = Sampling(temperature=1, seed=3, max_tokens=1500, ignore_eos=True)
    with load(recurrent, cpu) as model:
        wanted = model.generate(LONG[:50], policy).token_ids
    with load(recurrent, "cpu", supervised=True) as model:
        stream = model.stream(LONG[:50], policy)
        stream._take()
        worker_of(model).kill()
        assert stream.result().token_ids == wanted
        assert model._engine.restarts == 1


def test_long_rope_does_not_mix_the_keys_of_short_and_long_sequences(cpu):
    with load(FIXTURES / "phi3", cpu) as model:
        model.generate(LONG[:40], greedy(1))
        after_short = model.generate(LONG[:60], SAMPLED)
        assert after_short.cached_tokens == 0
        assert model.generate(LONG[:70], greedy(1)).cached_tokens == 48
