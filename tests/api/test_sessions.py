import signal

import pytest

import faultbook_errors as errors
from faultbook_llm import Registry, load
from faultbook_llm.engine.pages import PagePool
from support.checkpoints import greedy
from support.devices import command


@pytest.fixture
def model(cpu, checkpoint, closing):
    return closing(load(checkpoint().with_tokenizer(), cpu))


def test_a_turn_reuses_the_earlier_ones(model):
    session = model.session([{"role": "system", "content": "Be brief. " * 10}])
    first, second = session.send("one", greedy()), session.send("two", greedy())
    assert first.cached_tokens == 0 < first.prompt_tokens - 16 < second.cached_tokens
    assert second == model.chat(session.messages[:-1], greedy())
    assert [m["content"] for m in session.messages[1:]] == ["one", first.text, "two", second.text]


def test_one_turn_at_a_time_and_only_answered_ones_are_kept(model):
    session = model.session()
    with pytest.raises(errors.ContextOverflow):
        session.send("a" * 3000)
    with session.stream("one", greedy(99)) as stream:
        piece = next(stream)
        with pytest.raises(errors.InvalidState, match="still answering"):
            session.send("two")
    session.stream("never read")
    assert [message["content"] for message in session.messages] == ["one", piece]
    assert model._engine.occupancy().pages_held == 0


def test_a_registry_owns_its_models_and_their_sessions(model):
    with Registry() as registry:
        registry.add_model("tiny", model)
        session = registry.open_session("tiny")
        assert registry.session(session.id).send("one", greedy(2)).finish_reason == "length"
        with pytest.raises(errors.InvalidState, match="already"):
            registry.add_model("tiny", model)
    assert registry.names == []
    for use in (registry.model, registry.session, session.send, model.generate):
        with pytest.raises(errors.InvalidState):
            use(session.id)


@pytest.mark.parametrize("method", ["take", "publish", "release"])
def test_ctrl_c_amid_the_bookkeeping_stops_only_the_current_answer(model, monkeypatch, method):
    wanted = model.generate("other", greedy(60))
    original = getattr(PagePool, method)

    def interrupted(*arguments):
        monkeypatch.undo()
        result = original(*arguments)
        signal.raise_signal(signal.SIGINT)
        return result

    monkeypatch.setattr(PagePool, method, interrupted)
    other = model.stream("other", greedy(60))
    with pytest.raises(KeyboardInterrupt):
        model.generate("a" * 40, greedy(90))
    assert other.result() == wanted
    assert model._engine.occupancy().pages_held == 0


def test_the_chat_command(model):
    session = model.session()
    first, second = (session.send(text, greedy(4)).text for text in ("one\nmore", "two"))
    script = "one\\\nmore\nwrong\n/undo\ntwo\n/clear\none\\\nmore\n/exit\nunread\n"
    options = "--device", "cpu", "--temperature", "0", "--max-tokens", "4"
    done = command("chat", model._processor._container.path, *options, stdin=script)
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith(f"{first}\n") and done.stdout.endswith(f"{second}\n{first}\n")
