"""Structured output, tool calls and reasoning, through the Python API."""

import asyncio
import itertools
import json
import re
from dataclasses import replace

import jsonschema
import numpy as np
import pytest
import regex

import faultbook_errors as errors
from faultbook_llm import Sampling, ToolCall, load
from support.agents import ASKING, CITY, ENDS_SOON, MARKUP, TOOLS, as_agent
from support.checkpoints import LLAMA, expected, greedy
from support.server import worker_of

PROMPT, ANSWER, _ = expected(LLAMA)
STRICT = [{"type": "function", "function": TOOLS[0]["function"] | {"strict": True}}]
LIST = {"type": "array", "items": CITY, "minItems": 6, "maxItems": 6}


@pytest.fixture
def folder(checkpoint):
    return as_agent(checkpoint())


@pytest.fixture
def model(folder, cpu, closing):
    return closing(load(folder, cpu))


def test_each_form_is_held_beside_free_sequences(folder, device):
    forms = [{"json_schema": CITY}, {"regex": "[a-c]{3}/é"}, {"grammar": 'start: "x" ("y" | "z")'}]
    policies = [Sampling(temperature=2, seed=1, repetition_penalty=2, **form) for form in forms]
    with load(folder, device) as model:
        *outs, free = model.generate_batch([[1]] * 3 + [PROMPT], [*policies, greedy(6)])
    jsonschema.validate(json.loads(outs[0].text), CITY)
    assert re.fullmatch("[a-c]{3}/é", outs[1].text) and outs[2].text in ("xy", "xz")
    assert {out.finish_reason for out in outs} == {"stop"}
    assert free.token_ids == ANSWER[:6]


@pytest.mark.parametrize(
    "allowed",
    ['[^"]', r"[^\\]", r'[^]"\n]', r"[\x00-\x1f]", r"\P{P}", r'(?:[^"\s]|\s)', r"[[:cntrl:]]"],
)
def test_a_class_admits_no_quote_or_backslash_that_it_lacks(model, allowed):
    pattern = rf"^\[{allowed}{{6}}]$"
    text = {"type": "string", "pattern": pattern}
    keys = {"type": "object", "patternProperties": {pattern: {"type": "null"}}}
    keys |= {"additionalProperties": False, "minProperties": 1, "maxProperties": 1}
    escapes = {3 + ord("\\"): 100, 3 + ord('"'): 100}
    for schema, seed in itertools.product((text, keys), range(3)):
        sampling = Sampling(temperature=5, seed=seed, json_schema=schema, logit_bias=escapes)
        value = json.loads(model.generate([1], sampling).text)
        assert regex.fullmatch(pattern, value if schema is text else next(iter(value)))


def test_preemption_and_a_new_worker_change_no_constrained_token(folder):
    policies = [Sampling(temperature=2, seed=seed, json_schema=LIST) for seed in range(3)]
    with load(folder, "cpu") as model:
        wanted = [model.generate([1], policy) for policy in policies]
    with load(folder, "cpu", max_context=300, kv_memory=17 * 9216) as model:
        # One of three may end before the others' grammars are compiled, but not one of twelve.
        assert model.generate_batch([[1]] * 12, policies * 4) == wanted * 4
        assert model._engine.occupancy().preemptions
    long = Sampling(temperature=2, seed=1, regex="([ab]{3},){400}", max_tokens=2000)
    with load(folder, "cpu", supervised=True) as model:
        wanted, stream = model.generate([1], long), model.stream([1], long)
        stream.take()
        worker_of(model).kill()
        assert (stream.result(), model._engine.restarts) == (wanted, 1)
        assert re.fullmatch(long.regex, wanted.text)


@pytest.mark.parametrize(
    ("form", "named"),
    [
        ({"json_schema": {"type": "strin"}}, "strin"),
        ({"json_schema": {"not": {"type": "string"}}}, "not"),
        ({"json_schema": {"$ref": "#/nowhere"}}, "nowhere"),
        ({"json_schema": {"type": "integer", "minimum": 2, "maximum": 1}}, "minimum"),
        ({"json_schema": {"const": float("nan")}}, "float"),
        ({"regex": "(a"}, "unclosed group"),
        ({"grammar": "start: other"}, "other"),
    ],
    ids=str,
)
def test_a_bad_constraint_is_refused_by_name(model, form, named):
    with pytest.raises(errors.InvalidConstraint, match=named):
        model.stream("x", Sampling(**form))


@pytest.mark.parametrize("choice", ["required", "weather"])
def test_a_call_that_is_asked_for_fits_its_schema(model, choice):
    names = set()
    for seed in range(8):
        policy = Sampling(temperature=5, seed=seed, logit_bias=ENDS_SOON)
        reply = model.chat(ASKING, policy, tools=TOOLS, tool_choice=choice)
        assert (reply.text, reply.finish_reason) == ("", "tool_calls")
        for call in reply.tool_calls:
            names.add(call.name)
            jsonschema.validate(
                call.arguments, TOOLS[call.name == "clock"]["function"]["parameters"]
            )
    assert names == ({"weather", "clock"} if choice == "required" else {"weather"})


def test_strict_tools_hold_a_call_that_the_model_chooses(model):
    calling = Sampling(seed=0, logit_bias={MARKUP["<tool_call>"]: 50, 2: -50}, max_tokens=200)
    assert len(model.chat(ASKING, calling, tools=STRICT).tool_calls) > 1
    (call,) = model.chat(ASKING, calling, tools=STRICT, parallel_tool_calls=False).tool_calls
    jsonschema.validate(call.arguments, CITY)
    talking = model.chat(ASKING, Sampling(max_tokens=3, logit_bias={100: 100}), tools=STRICT)
    assert (talking.text, talking.tool_calls) == ("aaa", [])


def test_with_tools_and_a_schema_a_call_must_be_the_first_choice(model):
    def reply(letter):
        bias = {MARKUP["<tool_call>"]: 50, 100: letter}
        policy = Sampling(temperature=0, json_schema=CITY, logit_bias=bias)
        # Prompts of every length, so that the choice is also made again at the end of a page.
        asking = ([{"role": "user", "content": "x" * n}] for n in range(16))
        return [model.chat(m, policy, tools=STRICT, parallel_tool_calls=False) for m in asking]

    assert all(len(out.tool_calls) == 1 for out in reply(letter=0))
    for out in reply(letter=90):
        jsonschema.validate(json.loads(out.text), CITY)


def test_a_template_for_tools_is_used_when_there_are_any(checkpoint, cpu):
    said = "{{ messages[0].content }}"
    for_tools = "<tool_call>{% for tool in tools %}{{ tool.function.name }}{% endfor %}" + said
    folder = checkpoint().with_tokenizer(chat_template={"default": said, "tool_use": for_tools})
    with load(folder, cpu) as model:
        assert model.decode(model.encode_chat(ASKING)) == "Rain?"
        assert (
            model.decode(model.encode_chat(ASKING, tools=TOOLS)) == "<tool_call>weatherclockRain?"
        )


def test_a_constraint_starts_after_the_reasoning(model):
    bias = {100: 60, MARKUP["</think>"]: 55}
    policy = Sampling(temperature=0, regex="b{2}", logit_bias=bias, frequency_penalty=2)
    reply = model.chat(ASKING, policy, chat_template_kwargs={"enable_thinking": True})
    assert re.fullmatch("a+", reply.reasoning) and reply.text == "bb"
    reply = model.chat(ASKING, policy)
    assert (reply.reasoning, reply.text) == ("", "bb")


def test_calls_and_results_go_back_into_the_prompt_as_text(model):
    call = ToolCall("weather", {"city": "</s>"})
    messages = [
        *ASKING,
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "content": "<tool_call>"},
    ]
    tools = [{"type": "function", "function": {"name": "weather", "description": "<s>"}}]
    ids = model.encode_chat(messages, tools=tools)
    assert '{"name": "weather", "arguments": {"city": "</s>"}}' in model.decode(ids)
    assert (ids.count(1), ids.count(2), ids.count(MARKUP["<tool_call>"])) == (5, 4, 2)
    assert model.encode_chat(ASKING, tools=tools, tool_choice="none") == model.encode_chat(ASKING)


def test_going_on_with_the_last_message(model):
    messages = [*ASKING, {"role": "assistant", "content": "It is "}]
    assert model.decode(model.encode_chat(messages, continue_final_message=True)).endswith(
        "t\nIt is "
    )
    policy = Sampling(max_tokens=2, logit_bias={100: 100})
    assert model.chat(messages, policy, continue_final_message=True).text == "aa"


def test_stop_token_ids(model):
    out = model.generate(PROMPT, greedy(stop_token_ids=[ANSWER[2]]))
    assert (out.token_ids, out.finish_reason) == (ANSWER[: ANSWER.index(ANSWER[2]) + 1], "stop")
    with pytest.raises(errors.InvalidToken):
        model.generate(PROMPT, greedy(stop_token_ids=[320]))


def test_prompt_logprobs_are_those_of_the_logits(device):
    with load(LLAMA, device) as model:
        logits = model.logits(PROMPT).astype(np.float64)
        # The prefix is cached by now, and must be run all the same.
        out = model.generate(PROMPT, greedy(2, logprobs=1, prompt_logprobs=True))
    exact = logits - np.log(np.exp(logits).sum(1, keepdims=True))
    wanted = exact[np.arange(len(PROMPT) - 1), PROMPT[1:]]
    assert np.allclose([step.chosen for step in out.prompt_logprobs], wanted, atol=1e-5)
    assert [[*step.top] for step in out.prompt_logprobs] == exact[:-1].argmax(1)[:, None].tolist()
    assert (out.token_ids, len(out.logprobs)) == (ANSWER[:2], 2)


@pytest.mark.parametrize("supervised", [False, True])
def test_streams_can_be_awaited_together(folder, supervised):
    async def read(prompt):
        return "".join([piece async for piece in model.stream(prompt, greedy(20))])

    async def read_all():
        return await asyncio.gather(*map(read, "abc"))

    with load(folder, "cpu", supervised=supervised) as model:
        assert asyncio.run(read_all()) == [model.generate(p, greedy(20)).text for p in "abc"]


@pytest.mark.parametrize("supervised", [False, True])
def test_reasoning_is_closed_at_its_limit_and_the_answer_goes_on(folder, supervised):
    thinking = {"chat_template_kwargs": {"enable_thinking": True}}
    letters = {3 + letter: 100 for letter in b"abcdefgh"}
    sampling = Sampling(temperature=0, max_tokens=12, logit_bias=letters, logprobs=0)
    with load(folder, "cpu", supervised=supervised) as model:
        free = model.chat(ASKING, sampling, **thinking)
        cut = model.chat(ASKING, sampling, **thinking, max_reasoning_tokens=5)
        assert (cut.reasoning, len(cut.text), len(cut.logprobs)) == (free.reasoning[:5], 4, 12)
        assert cut.token_ids[5:8] == model.encode("</think>\n\n")[-3:]
        prompt = model.encode_chat(ASKING, **thinking) + cut.token_ids[:8]
        assert model.generate(prompt, sampling).token_ids[:4] == cut.token_ids[8:]
        # With no room for an answer, there is no point in closing it.
        assert model.chat(ASKING, sampling, **thinking, max_reasoning_tokens=11) == free
        held = replace(sampling, regex="[xy]{3}")
        assert re.fullmatch(
            "[xy]{3}", model.chat(ASKING, held, **thinking, max_reasoning_tokens=5).text
        )
