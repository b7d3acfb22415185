"""Who runs when, as a caller sees it."""

import weakref

import pytest

import faultbook_errors as errors
from faultbook_llm import Stream, load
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


def steps_until_ready(model, stream):
    return next(count for count in range(1, 1000) if model._engine.step() and stream.ready)


@pytest.mark.parametrize("others", [1, 20])
def test_a_short_request_is_answered_at_once_behind_long_prompts(cpu, others):
    with load(LLAMA, cpu) as model:
        long = [model.stream([3 + i, *PREFIX * 20], greedy(1)) for i in range(others)]
        model._engine.step()
        assert steps_until_ready(model, model.stream([1, 5, 9] * 10, greedy(1))) == 1
        assert not any(stream.ready for stream in long)


def test_a_long_prompt_moves_on_however_many_short_ones_come(cpu):
    with load(LLAMA, cpu) as model:
        long = model.stream(PREFIX * 4, greedy(1))
        short = [model.stream([3 + i] * 30, greedy(1)) for i in range(200)]
        assert steps_until_ready(model, long) <= 6
        assert not short[-1].ready


def test_one_requests_choices_do_not_hold_up_another(cpu):
    with load(LLAMA, cpu) as model:
        choices = [model.stream(PREFIX, greedy(12)) for _ in range(40)]
        for _ in range(4):
            model._engine.step()
        assert model._engine.occupancy().running == 32
        assert steps_until_ready(model, model.stream([1, 5], greedy(1))) == 1
        answers = [stream.result() for stream in choices]
    assert len({tuple(answer.token_ids) for answer in answers}) == 1
    # The prompt was computed once.
    assert sorted(answer.cached_tokens for answer in answers)[:2] == [0, len(PREFIX) - 16]


def test_conversations_that_take_turns_keep_their_prefixes_while_the_pool_holds_them(cpu):
    with load(LLAMA, cpu, kv_memory=12 * PAGE_BYTES) as model:
        prompts = [[3 + i] * 49 for i in range(5)]
        spared = [model.generate(p, greedy(1)).cached_tokens for p in prompts[:3] * 2 + prompts]
    assert spared == [0, 0, 0, 48, 48, 48, 48, 48, 48, 0, 0]


def test_a_batch_looks_at_each_stream_a_bounded_number_of_times(cpu, monkeypatch):
    looks, catch_up = [], Stream._catch_up
    monkeypatch.setattr(Stream, "_catch_up", lambda stream: looks.append(1) or catch_up(stream))
    with load(LLAMA, cpu) as model:
        outs = model.generate_batch([[3 + i % 300, i // 300] for i in range(3000)], greedy(1))
    assert len(outs) == 3000
    assert len(looks) < 20 * 3000


def test_a_batch_has_a_bounded_number_of_streams_at_once(cpu, monkeypatch):
    alive, most, make = weakref.WeakSet(), [], Stream.__init__

    def counted(stream, *arguments):
        make(stream, *arguments)
        alive.add(stream)
        most.append(len(alive))

    monkeypatch.setattr(Stream, "__init__", counted)
    prompts = [[3 + i % 300, i // 300] for i in range(2000)]
    with load(LLAMA, cpu) as model:
        outs = model.generate_batch(prompts, [greedy(1 + i % 3) for i in range(2000)])
        assert max(most) == 512
        for i in (0, 511, 512, 1300, 1999):
            assert outs[i] == model.generate(prompts[i], greedy(1 + i % 3))


@pytest.mark.parametrize(
    ("prompt", "sampling", "error"),
    [
        ([], greedy(1), errors.InvalidPrompt),
        ([10**6], greedy(1), errors.InvalidToken),
        ([1], greedy(10**6), errors.ContextOverflow),
        ([1], greedy(1, stop=["a"]), errors.MissingTokenizer),
    ],
)
def test_a_batch_is_refused_for_its_last_prompt_before_any_step(
    cpu, monkeypatch, prompt, sampling, error
):
    with load(LLAMA, cpu) as model, pytest.raises(error) as caught:
        monkeypatch.setattr(model._engine, "step", pytest.fail)
        model.generate_batch([[1]] * 600 + [prompt], [greedy(1)] * 600 + [sampling])
    assert "prompt 600 of the batch" in caught.value.__notes__[-1]


def test_the_oldest_prompt_loses_its_share_of_a_step_when_it_is_preempted(cpu, monkeypatch):
    with load(LLAMA, cpu) as model:
        scheduler = model._engine._scheduler
        streams = [model.stream([3 + i] * n, greedy(1)) for i, n in enumerate([900, 5, 800])]
        reserve = scheduler._reserve

        def preempting(sequence, end):
            if sequence is streams[1]._sequence:
                scheduler._requeue(streams[0]._sequence)
            return reserve(sequence, end)

        monkeypatch.setattr(scheduler, "_reserve", preempting)
        assert [len(chunk.ids) for chunk in scheduler.schedule()] == [5, scheduler.max_tokens - 5]


def test_a_preempted_request_does_not_count_its_own_pages_as_cached(cpu):
    with load(LLAMA, cpu, kv_memory=10 * PAGE_BYTES) as model:
        streams = [model.stream([3 + i] * 40, greedy(50)) for i in range(2)]
        # A stream takes the count with its first token, so neither is read before both end.
        while model._engine.step():
            pass
        assert [stream.result().cached_tokens for stream in streams] == [0, 0]
        assert model._engine.occupancy().preemptions
