"""What agents and evaluation harnesses ask of the server, through OpenAI's own client."""

import json

import jsonschema
import pytest

from support.agents import ASKING, CITY, ENDS_SOON, MARKUP, TOOLS
from support.server import events, serving

CALLING = {
    "model": "agent",
    "messages": ASKING,
    "tools": TOOLS,
    "tool_choice": "required",
    "seed": 3,
}
FLAT_TOOLS = [{"type": "function", **tool["function"]} for tool in TOOLS]


@pytest.fixture
def server(shared_server):
    return shared_server


@pytest.fixture
def client(server):
    with server.openai() as opened:
        yield opened


def test_calls_are_the_same_whole_and_streamed_and_can_be_answered(client):
    request = CALLING | {"logit_bias": {2: -100}, "max_tokens": 200}
    whole = client.chat.completions.create(**request).choices[0].message
    with client.chat.completions.stream(**request) as stream:
        pieces = [
            c
            for e in stream
            if e.type == "chunk"
            for c in e.chunk.choices[0].delta.tool_calls or []
        ]
    assert len(pieces) > 1 and [piece.index for piece in pieces] == list(range(len(pieces)))
    assert [c.function.model_dump() for c in whole.tool_calls] == [
        c.function.model_dump() for c in pieces
    ]
    assert len({call.id for call in whole.tool_calls}) == len(pieces)
    results = [{"role": "tool", "tool_call_id": c.id, "content": "dry"} for c in whole.tool_calls]
    named = {"type": "function", "function": {"name": "weather"}}
    again = CALLING | {"messages": [*ASKING, whole, *results], "tool_choice": named}
    (choice,) = client.chat.completions.create(**again).choices
    assert (choice.finish_reason, choice.message.content) == ("tool_calls", None)
    jsonschema.validate(json.loads(choice.message.tool_calls[0].function.arguments), CITY)


def test_reasoning_comes_apart_and_before_the_schema(client):
    form = {"type": "json_schema", "json_schema": {"name": "city", "schema": CITY}}
    request = {
        "model": "agent",
        "messages": ASKING,
        "reasoning_effort": "low",
        "response_format": form,
    }
    request |= {
        "temperature": 0,
        "frequency_penalty": 2,
        "logit_bias": {100: 60, MARKUP["</think>"]: 55},
    }
    whole = client.chat.completions.create(**request).choices[0].message
    deltas = [c.choices[0].delta for c in client.chat.completions.create(**request, stream=True)]
    assert set(whole.reasoning_content) == {"a"}
    jsonschema.validate(json.loads(whole.content), CITY)
    assert "".join(getattr(d, "reasoning_content", "") for d in deltas) == whole.reasoning_content
    assert "".join(d.content for d in deltas) == whole.content


def test_reasoning_ends_at_its_limit_and_the_closing_mark_has_a_logprob_that_json_holds(client):
    request = {"model": "agent", "messages": ASKING, "reasoning_effort": "low", "max_tokens": 8}
    request |= {"temperature": 0, "logit_bias": {100: 100}, "logprobs": True}
    limit = {"max_reasoning_tokens": 3}
    (choice,) = client.chat.completions.create(**request, extra_body=limit).choices
    assert (choice.message.reasoning_content, choice.message.content) == ("aaa", "aa")
    assert [token.logprob for token in choice.logprobs.content[3:6]] == [-9999] * 3


def test_responses_whole_and_streamed(client):
    calling = {"model": "agent", "input": "Rain?", "temperature": 0, "tools": FLAT_TOOLS}
    named = {"tool_choice": {"type": "function", "name": "weather"}}
    first = client.responses.create(**calling, **named)
    (call,) = first.output
    jsonschema.validate(json.loads(call.arguments), CITY)
    with client.responses.stream(**calling, **named) as stream:
        assert stream.get_final_response().output[0].arguments == call.arguments
    result = {"type": "function_call_output", "call_id": call.call_id, "output": "dry"}
    form = {"format": {"type": "json_schema", "name": "city", "schema": CITY}}
    request = {"model": "agent", "input": [*ASKING, call, result], "text": form, "temperature": 0}
    whole = client.responses.create(**request, instructions="Be brief.")
    jsonschema.validate(json.loads(whole.output_text), CITY)
    assert whole.status == "completed" and whole.usage.output_tokens > 0
    events = list(client.responses.create(**request, instructions="Be brief.", stream=True))
    assert [event.sequence_number for event in events] == list(range(len(events)))
    assert (
        "".join(e.delta for e in events if e.type == "response.output_text.delta")
        == whole.output_text
    )
    assert events[-1].response.output_text == whole.output_text
    cut = client.responses.create(
        model="agent", input="Hi", max_output_tokens=5, temperature=0, reasoning={"effort": "high"}
    )
    assert (cut.status, [item.type for item in cut.output]) == ("incomplete", ["reasoning"])


@pytest.mark.parametrize(
    ("route", "body", "named"),
    [
        ("responses", {"input": [{"type": "computer_call", "id": "r"}]}, "input.0.type"),
        ("responses", {"input": [{"role": "user", "content": [{}]}]}, "input.0.content.0.type"),
        ("responses", {"input": "a", "tools": [{"type": "shell"}]}, "tools.0.type"),
        ("responses", {"input": "a", "max_output_tokens": 0}, "max_output_tokens"),
        ("chat/completions", CALLING | {"tools": []}, "required"),
        ("chat/completions", CALLING | {"tools": TOOLS * 2}, "tool 2"),
        (
            "chat/completions",
            {"messages": ASKING, "add_generation_prompt": False},
            "add_generation",
        ),
        ("completions", {"prompt": "a", "regex": "a", "grammar": "b"}, "one of"),
        ("completions", {"prompt": "a", "grammar": "b" * 300_000}, "262,144"),
        (
            "completions",
            {
                "prompt": "a",
                "response_format": {"type": "json_schema", "json_schema": {"schema": {"if": {}}}},
            },
            "if",
        ),
    ],
    ids=lambda value: str(value)[:30],
)
def test_what_cannot_be_honoured_is_refused_by_name(server, route, body, named):
    response = server.http.post(f"/v1/{route}", json=body)
    assert response.status_code == 400
    assert named in response.json()["error"]["message"]


def test_fields_that_change_nothing_are_ignored(server):
    part = {"type": "text", "text": "a", "cache_control": {"type": "ephemeral"}}
    body = {
        "messages": [{"role": "user", "content": [part]}],
        "logit_bias": ENDS_SOON,
        "keep_alive": "5m",
    }
    body |= {"prompt_cache_key": "k", "safety_identifier": "s", "cache_prompt": True}
    body |= {"store": True, "client_metadata": {}, "service_tier": "flex", "min_tokens": 0}
    body |= {"prediction": {"type": "content", "content": "a"}, "stop": list("abcdefghijklmnopq")}
    past = {"provider_specific_fields": {"refusal": None}, "reasoning_details": [{}]}
    body["messages"] += [{"role": "assistant", "content": None, **past}, *ASKING]
    assert server.http.post("/v1/chat/completions", json=body).status_code == 200


@pytest.mark.parametrize("more", [0, 2])
def test_echo_scores_the_prompt(server, more):
    request = {
        "model": "agent",
        "prompt": "a é",
        "logprobs": 1,
        "temperature": 0,
        "logit_bias": {100: 100},
    }
    answer = server.complete(**request, echo=True, max_tokens=more).json()
    usage, (choice,) = answer["usage"], answer["choices"]
    assert (usage["completion_tokens"], usage["total_tokens"]) == (more, 4 + more)
    scores, offsets = choice["logprobs"]["token_logprobs"], choice["logprobs"]["text_offset"]
    assert (choice["text"], offsets) == ("a é" + "a" * more, [0, 1, 2, 2, 3, 4][: 4 + more])
    assert scores[0] is choice["logprobs"]["top_logprobs"][0] is None
    spaced = request | {"prompt": "a", "logit_bias": {35: 100}}
    (alone,) = server.complete(**spaced, max_tokens=1).json()["choices"]
    assert scores[1] == alone["logprobs"]["token_logprobs"][0]
    with server.stream(**request, echo=True, max_tokens=more) as response:
        assert "".join(e["choices"][0]["text"] for e in events(response)) == choice["text"]


def test_tokenize_and_detokenize(server):
    found = server.http.post("/tokenize", json={"prompt": "a</s>"}).json()
    assert found == {"count": 2, "max_model_len": 2048, "tokens": [100, 2]}
    tokens = server.http.post("/tokenize", json={"messages": ASKING}).json()["tokens"]
    text = server.http.post("/detokenize", json={"tokens": tokens}).json()["prompt"]
    assert text == "<s>user\nRain?</s><s>assistant\n<think></think>"
    assert server.http.post("/detokenize", json={"tokens": [320]}).status_code == 400


@pytest.mark.parametrize("arguments", ['{"text": "ab', "null", '"x"', "[1]"])
def test_a_past_call_with_broken_arguments_can_be_followed_up(client, arguments):
    function = {"name": "clock", "arguments": arguments}
    messages = [
        {"role": "assistant", "tool_calls": [{"id": "1", "function": function}]},
        {"role": "tool", "tool_call_id": "1", "content": "No."},
    ]
    items = [
        {"type": "function_call", "call_id": "1", **function},
        {"type": "function_call_output", "call_id": "1", "output": "No."},
    ]
    chat = client.chat.completions.create(model="agent", messages=ASKING + messages, max_tokens=1)
    response = client.responses.create(model="agent", input=ASKING + items, max_output_tokens=1)
    assert chat.usage.prompt_tokens == response.usage.input_tokens


@pytest.mark.slow
def test_instructions_and_a_developer_message_both_reach_the_model(checkpoint):
    first_only = "{% for m in messages if m.role != 'system' or m == messages[0] %}"
    folder = checkpoint().with_tokenizer(chat_template=first_only + "{{ m.content }}{% endfor %}")
    with (
        serving(folder.folder) as server,
        server.openai() as client,
    ):
        items = [{"role": "developer", "content": "Second"}, *ASKING]
        response = client.responses.create(input=items, instructions="First", max_output_tokens=1)
    assert response.usage.input_tokens == len("First\n\nSecondRain?")


@pytest.mark.parametrize(
    ("constraint", "texts"),
    [
        ({"choice": ["a.b (c)", "d|e"]}, ["a.b (c)", "d|e"]),
        ({"regex": "x{3}"}, ["xxx"]),
        ({"json": {"const": [1]}}, ["[1]"]),
    ],
)
def test_vllms_spelling_of_constraints(server, constraint, texts):
    answer = server.complete(prompt="a", structured_outputs=constraint, max_tokens=30).json()
    assert answer["choices"][0]["text"] in texts


def test_a_prompt_counts_once_however_many_choices_share_it(server):
    request = {"prompt": list(range(3, 43)), "max_tokens": 1}
    server.complete(**request)
    usage = server.complete(**request, n=3).json()["usage"]
    assert (usage["prompt_tokens"], usage["prompt_tokens_details"]["cached_tokens"]) == (40, 32)
