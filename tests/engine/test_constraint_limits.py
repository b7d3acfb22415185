"""Neither a crash nor a slow mask of one grammar reaches another request."""

import json
from contextlib import ExitStack

import psutil
import pytest

import faultbook_errors as errors
from faultbook_llm import Sampling, load
from support.agents import CITY, as_agent
from support.checkpoints import LLAMA, byte_tokenizer, expected, greedy

PROMPT, ANSWER, _ = expected(LLAMA)
REFERENCES = {f"d{i}": {"$ref": f"#/$defs/d{i + 1}"} for i in range(5000)} | {"d5000": CITY}
RULES = "start: r0\n" + "".join(f'r{i}: "a" r{i + 1}\n' for i in range(4000)) + 'r4000: "b"'


@pytest.fixture
def model(checkpoint, cpu, closing):
    return closing(load(as_agent(checkpoint()), cpu))


def matchers():
    """The processes that hold a grammar, which are children of the one that forks them."""
    ours = psutil.Process().children()
    return [m for p in ours if "faultbook_llm.engine.matcher" in p.cmdline() for m in p.children()]


@pytest.mark.parametrize(
    "form",
    [
        {"json_schema": {"$defs": REFERENCES, "$ref": "#/$defs/d0"}},
        {"grammar": RULES},
        {"regex": "a?" * 12_000},
    ],
    ids=["references", "rules", "memory"],
)
def test_a_grammar_past_the_limits_is_refused_alone(model, form):
    other = model.stream([1], Sampling(regex="a{9}"))
    other.take()
    with pytest.raises(errors.ConstraintTooComplex):
        model.stream([1], Sampling(**form))
    assert other.result().text == "a" * 9


@pytest.mark.parametrize("draft", [None, "ngram"])
def test_others_go_on_while_a_mask_is_late_and_no_token_changes(checkpoint, cpu, draft):
    policy = Sampling(temperature=2, seed=1, regex="([ab]{3},){9}")
    with load(as_agent(checkpoint()), cpu, draft=draft) as model:
        wanted, stream = model.generate([1], policy), model.stream([1], policy)
        for _ in range(12):
            stream.take()
        with ExitStack() as stopped:
            for process in matchers():
                process.suspend()
                stopped.callback(process.resume)
            assert model.generate(PROMPT, greedy()).token_ids == ANSWER
            assert model.generate([1], Sampling(regex="other")).text == "other"
        assert stream.result() == wanted


def test_sequences_that_wait_for_their_masks_do_not_fill_the_batch(model):
    streams = [model.stream([1], Sampling(regex="a{20}")) for _ in range(40)]
    for stream in streams[:32]:
        stream.take()
    with ExitStack() as stopped:
        for process in matchers():
            process.suspend()
            stopped.callback(process.resume)
        assert model.generate(PROMPT, greedy()).token_ids == ANSWER
    assert {stream.result().text for stream in streams} == {"a" * 20}


@pytest.mark.parametrize("keyword", ["const", "minimum", "exclusiveMinimum", "multipleOf"])
def test_no_number_is_rounded(keyword):
    number = {"type": "integer", keyword: 1234567890123456789}
    with pytest.raises(errors.InvalidConstraint.LargeNumber):
        Sampling(json_schema={"properties": {"format": {"items": number}}})


def test_a_process_that_dies_fails_its_own_request(model):
    doomed = model.stream([1], Sampling(regex="a{40}"))
    doomed.take()
    for process in matchers():
        process.kill()
    with pytest.raises(errors.ConstraintTooComplex):
        doomed.result()
    assert model.generate([1], Sampling(regex="a{40}")).text == "a" * 40
    left = matchers()
    assert left
    model.close()
    assert all(p.status() == psutil.STATUS_ZOMBIE for p in psutil.wait_procs(left, 5)[1])


@pytest.mark.parametrize("text", ["ends with </tool_call>", "<think>a", "</s> and <s>"])
def test_a_constraint_can_spell_any_token(model, text):
    assert json.loads(model.generate([1], Sampling(json_schema={"const": text})).text) == text


def test_a_tokenizer_may_have_more_tokens_than_the_model(checkpoint, cpu):
    tokenizer = byte_tokenizer()
    tokenizer["added_tokens"].append(tokenizer["added_tokens"][0] | {"id": 320, "content": "<x>"})
    with load(checkpoint().with_tokenizer().write("tokenizer.json", tokenizer), cpu) as model:
        assert model.generate([1], Sampling(regex="yes|no")).text in ("yes", "no")
