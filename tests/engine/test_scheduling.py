"""Who runs when, as a caller sees it."""

import pytest

from faultbook_llm import load
from support.checkpoints import LLAMA, greedy

PAGE_BYTES = 9216
PREFIX = list(range(3, 3 + 96))


def test_requests_that_share_a_prefix_run_together_where_two_copies_would_not_fit(cpu):
    with load(LLAMA, cpu, kv_memory=10 * PAGE_BYTES) as model:
        first = model.stream([*PREFIX, 5], greedy(14))
        first._take()
        assert model.generate([*PREFIX, 6], greedy(2)).cached_tokens == len(PREFIX)
        assert model._engine.occupancy().running == 1


@pytest.mark.parametrize(("most", "running"), [(None, 32), (1, 1), (3, 3), (70, 70), (256, 80)])
def test_max_sequences_run_at_once_and_change_no_token(cpu, most, running):
    prompts = [[3 + i, 4] for i in range(80)]
    with load(LLAMA, cpu, max_sequences=most) as model:
        streams = [model.stream(prompt, greedy(3)) for prompt in prompts]
        assert len(model._engine.step()) == running
        together = [stream.result().token_ids for stream in streams]
        assert together == [model.generate(prompt, greedy(3)).token_ids for prompt in prompts]


def test_a_gpu_runs_128_sequences_at_once(cuda):
    with load(LLAMA, cuda) as model:
        streams = [model.stream([3 + i % 2], greedy(1)) for i in range(130)]
        assert len(model._engine.step()) == 128
        tokens = [stream.result().token_ids for stream in streams]
    assert tokens == tokens[-2:] * 65


def test_the_prefix_cache_spares_every_full_page_before_the_last_token(cpu):
    with load(LLAMA, cpu) as model:
        model.generate(PREFIX, greedy(1))
        spared = [model.generate(PREFIX[:n], greedy(1)).cached_tokens for n in (16, 17, 32, 33)]
    assert spared == [0, 16, 16, 32]


def test_a_long_prompt_does_not_stall_an_answer_under_way(cpu):
    with load(LLAMA, cpu) as model:
        answering = model.stream([1], greedy(3))
        answering._take()
        with model.stream(PREFIX * 20, greedy(1)):
            answering.result()
            assert model._engine.occupancy().running == 1
