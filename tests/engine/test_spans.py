"""However steps fall around pictures, the CPU gives the same bits."""

from dataclasses import replace
from unittest import mock

import pytest

from faultbook_llm import Sampling, load
from faultbook_llm.api.chat import Request
from faultbook_llm.models import tower
from faultbook_llm.models.tower import Tower
from support.checkpoints import expected, greedy
from support.pictures import PICTURED, PICTURES, Pictured, asking, noise, text_of
from support.server import eventually, worker_of

SAMPLED = Sampling(temperature=1, seed=3, max_tokens=30, ignore_eos=True, logprobs=0)
CHATS = [asking(noise(90, 40, i), noise(30, 70, 9 + i), text="And? " * i) for i in range(4)]

each_family = pytest.mark.parametrize("name", ["gemma3", "gemma4-both-ways", "qwen3.5"])


@pytest.fixture
def encode():
    with mock.patch.object(Tower, "encode", autospec=True, side_effect=Tower.encode) as counted:
        yield counted


def alone(cpu, folder, sampling=SAMPLED, chats=CHATS):
    with load(folder, cpu) as model:
        return [model.chat(chat, sampling) for chat in chats]


def together(model, sampling=SAMPLED, chats=CHATS):
    return [stream.result() for stream in [model.stream_chat(chat, sampling) for chat in chats]]


@each_family
def test_in_company_and_in_short_steps(cpu, monkeypatch, encode, name):
    wanted = alone(cpu, PICTURED / name)
    monkeypatch.setattr(tower, "_KEPT_BYTES", 0)
    with load(PICTURED / name, cpu) as model:
        model._engine._scheduler.max_tokens = 13 + (
            model._engine._runner._decoder.spec.longest_span
        )
        encode.reset_mock()
        assert together(model) == wanted
    # Though the sequences take turns, no picture goes through the tower twice.
    assert encode.call_count == 2 * len(CHATS)


@each_family
def test_after_preemption(cpu, name):
    sampling = replace(SAMPLED, max_tokens=400)
    with load(PICTURED / name, cpu) as model:
        layout = model._engine._runner._decoder.spec.state
    tight = layout.nbytes(dict.fromkeys(layout.paged, 38), slots=7)
    with load(PICTURED / name, cpu, max_context=600, kv_memory=tight) as model:
        assert together(model, sampling) == alone(cpu, PICTURED / name, sampling)
        assert model._engine.occupancy().preemptions


def test_the_least_memory_holds_a_span_beside_its_window(cpu):
    with load(PICTURED / "gemma3", cpu) as model:
        least = model._engine._runner._decoder.spec.state.nbytes({None: 12, 16: 6}, slots=0)
    with load(PICTURED / "gemma3", cpu, max_context=192, kv_memory=least) as model:
        assert together(model) == alone(cpu, PICTURED / "gemma3")


@each_family
def test_a_session_reuses_its_pictures(cpu, name):
    with load(PICTURED / name, cpu) as model, model.session() as session:
        first = session.send(CHATS[3][0]["content"], SAMPLED)
        second = session.send(asking(noise(50, 50))[0]["content"], SAMPLED)
        assert second.cached_tokens > first.prompt_tokens - 17
        assert [second] == alone(cpu, PICTURED / name, chats=[session.messages[:-1]])


@each_family
def test_another_question_resumes_inside_the_span_and_skips_the_tower(cpu, encode, name):
    first, second = (asking(noise(40, 45), text=text * 9) for text in ("One?", "Two?"))
    with load(PICTURED / name, cpu) as model:
        model.chat(first, SAMPLED), model.chat(CHATS[0], SAMPLED)
        encode.reset_mock()
        prompt, result = model._processor.encode_chat(second), model.chat(second, SAMPLED)
        assert prompt.spans[0].end - 16 < result.cached_tokens < prompt.spans[0].end
        assert encode.call_count == 0
        # Whether a picture has been seen must not show in another scope.
        model._frontend.start(Request(replace(prompt, scope=b"other"), SAMPLED)).result()
        assert encode.call_count == 1
    assert [result] == alone(cpu, PICTURED / name, chats=[second])


@pytest.mark.parametrize("name", ["gemma3", "qwen3.5"])
def test_with_a_draft_model(cpu, name):
    with load(PICTURED / name, cpu, draft=PICTURED / name) as model:
        # The draft is the model itself without the pictures, which would not be worth its cost.
        model._engine._speculation.drafter.cost = 0.01
        assert together(model) == alone(cpu, PICTURED / name)
        assert model._engine.occupancy().drafted


def test_accepted_guesses_take_the_places_after_a_picture(cpu):
    (wanted,) = alone(cpu, PICTURED / "qwen3.5", chats=CHATS[:1])

    def two_right_and_one_wrong(lengths):
        return {s: [*wanted.token_ids[len(s.tokens) - s.prompt_length :][:2], 7] for s in lengths}

    with load(PICTURED / "qwen3.5", cpu, draft="ngram") as model:
        model._engine._speculation.drafter.propose = two_right_and_one_wrong
        assert model.chat(CHATS[0], SAMPLED) == wanted
        assert 10 < model._engine.occupancy().accepted < model._engine.occupancy().drafted


def test_a_span_with_more_logits_than_a_step_has_room_for(cpu):
    text, (ids, _, _) = text_of("gemma3"), expected(PICTURED / "gemma3")
    sampling, results = greedy(2, logprobs=1, prompt_logprobs=True), []
    for sequences in 1, 256:
        with load(PICTURED / "gemma3", cpu, max_sequences=sequences) as model:
            results.append(model.generate(text, sampling, images=PICTURES).prompt_logprobs)
    assert results[0] == results[1]
    assert len(results[0]) >= len(ids) - 1


def test_a_span_that_is_longer_than_a_usual_step(cpu, tmp_path):
    folder = Pictured.of("gemma4-both-ways", tmp_path).processor(max_soft_tokens=280)
    with load(folder, cpu) as model:
        assert model.encode_chat(CHATS[0]).count(319) > 2 * 256
        assert together(model, chats=CHATS[:2]) == alone(cpu, folder, chats=CHATS[:2])


@pytest.mark.slow
@each_family
def test_through_a_killed_worker(cpu, name):
    sampling = replace(SAMPLED, max_tokens=1500)
    with load(PICTURED / name, "cpu", threads=1, supervised=True) as model:
        stream = model.stream_chat(CHATS[1], sampling)
        stream._take()
        worker_of(model).kill()
        eventually(lambda: model._engine.restarts == 1)
        assert [stream.result()] == alone(cpu, PICTURED / name, sampling, CHATS[1:2])


@pytest.mark.sweep
@pytest.mark.parametrize("name", ["gemma3", "qwen3.5"])
def test_in_company_and_with_drafts_on_cuda(cuda, name):
    answer = expected(PICTURED / name)[1]
    with load(PICTURED / name, cuda, draft="ngram") as model:
        others = [model.stream([5] * 21, greedy()), model.stream_chat(CHATS[1], greedy(3))]
        for _ in range(2):
            assert model.generate(text_of(name), greedy(), images=PICTURES).token_ids == answer
        assert [len(other.result().token_ids) for other in others] == [12, 3]
