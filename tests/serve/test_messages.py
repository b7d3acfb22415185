"""Anthropic's protocol, through Anthropic's own client."""

import anthropic
import jsonschema
import pytest

from support.agents import ASKING, CITY, TOOLS

ITS_TOOLS = [
    {"name": tool["function"]["name"], "input_schema": tool["function"]["parameters"]}
    for tool in TOOLS
]
GREEDY = {"model": "agent", "max_tokens": 200, "extra_body": {"temperature": 0}}


@pytest.fixture
def client(shared_server):
    with shared_server.anthropic() as opened:
        yield opened


def whole_and_streamed(client, **request):
    """The answer, which must be the same both ways."""
    whole = client.messages.create(**GREEDY | request)
    with client.messages.stream(**GREEDY | request) as stream:
        joined = stream.get_final_message()

    def essence(message):
        usage, fields = message.usage, {"type", "text", "thinking", "signature", "name", "input"}
        blocks = [block.model_dump(include=fields) for block in message.content]
        prompt = usage.input_tokens + usage.cache_read_input_tokens
        return blocks, message.stop_reason, message.stop_sequence, prompt, usage.output_tokens

    assert essence(whole) == essence(joined)
    return whole


def test_an_answer_is_held_to_its_format_and_a_stop_sequence_is_named(client):
    only = {"type": "json_schema", "schema": {"const": "one, two"}}
    request = {"messages": ASKING, "output_config": {"format": only}}
    answer = whole_and_streamed(client, **request)
    assert (answer.content[0].text, answer.stop_reason) == ('"one, two"', "end_turn")
    cut = whole_and_streamed(client, **request, stop_sequences=["wo", ", "])
    assert (cut.content[0].text, cut.stop_reason, cut.stop_sequence) == (
        '"one',
        "stop_sequence",
        ", ",
    )


def test_a_call_is_made_and_its_result_reaches_the_model_as_in_chat(client, shared_server):
    named = {"type": "tool", "name": "weather"}
    first = whole_and_streamed(client, messages=ASKING, tools=ITS_TOOLS, tool_choice=named)
    (call,) = first.content
    assert first.stop_reason == "tool_use"
    jsonschema.validate(call.input, CITY)

    result = {"type": "tool_result", "tool_use_id": call.id, "content": "dry"}
    turns = [
        {"role": "assistant", "content": first.content},
        {"role": "user", "content": [result, {"type": "text", "text": "And?"}]},
    ]
    hosted = {"type": "web_search_20250305", "name": "web_search"}
    request = {"model": "agent", "system": [{"type": "text", "text": "Be brief."}]}
    request |= {"messages": ASKING + turns, "tools": [*ITS_TOOLS, hosted]}
    function = {"name": "weather", "arguments": call.input}
    chat = [
        {"role": "system", "content": "Be brief."},
        *ASKING,
        {"role": "assistant", "tool_calls": [{"id": call.id, "function": function}]},
        {"role": "tool", "tool_call_id": call.id, "content": "dry"},
        {"role": "user", "content": "And?"},
    ]
    count = shared_server.http.post("/tokenize", json={"messages": chat, "tools": TOOLS}).json()
    assert client.messages.count_tokens(**request).input_tokens == count["count"]
    usage = client.messages.create(**request, max_tokens=1).usage
    assert usage.input_tokens + usage.cache_read_input_tokens == count["count"]


def test_thinking_is_a_block_of_its_own_and_can_be_sent_back(client):
    thinking = {"type": "enabled", "budget_tokens": 1024}
    answer = whole_and_streamed(client, messages=ASKING, thinking=thinking, max_tokens=9)
    assert ([b.type for b in answer.content], answer.stop_reason) == (["thinking"], "max_tokens")
    turns = [*ASKING, {"role": "assistant", "content": answer.content}, *ASKING]
    assert client.messages.create(**GREEDY | {"max_tokens": 1}, messages=turns).usage.output_tokens


def test_a_model_is_listed_with_its_context(client):
    model = client.models.retrieve("agent")
    assert model.max_input_tokens == model.max_model_len > 0


def test_thinking_ends_at_its_budget(client):
    thinking = {"type": "enabled", "budget_tokens": 3}
    answer = whole_and_streamed(client, messages=ASKING, thinking=thinking, max_tokens=20)
    assert [block.type for block in answer.content] == ["thinking", "text"]


def test_a_last_turn_of_the_assistants_is_continued(client):
    def count(*turns):
        return client.messages.count_tokens(model="agent", messages=[*ASKING, *turns]).input_tokens

    # The template's empty reasoning is two tokens, and only begins a new answer.
    assert count({"role": "assistant", "content": "It is"}) == count() - 2 + len("It is")


@pytest.mark.parametrize(
    ("block", "param"),
    [
        ({"type": "document"}, "type"),
        ({"type": "tool_use", "id": "1", "name": "clock", "input": {}}, "type"),
        ({"type": "tool_result"}, "tool_use_id"),
        ({"type": "image", "source": {"type": "url", "url": "photo.png"}}, "source.type"),
        ({"type": "image", "source": {"type": "base64", "data": "?"}}, "source.data"),
    ],
)
def test_errors_name_the_requests_own_places(client, block, param):
    with pytest.raises(anthropic.BadRequestError) as caught:
        client.messages.create(**GREEDY, messages=[{"role": "user", "content": [block]}])
    assert caught.value.body["error"]["param"] == f"messages.0.content.0.{param}"


def test_an_unknown_model(client):
    with pytest.raises(anthropic.NotFoundError) as caught:
        client.messages.create(**GREEDY | {"model": "other"}, messages=ASKING)
    assert caught.value.body["error"]["type"] == "not_found_error"


def test_parallel_calls_can_be_turned_off(client):
    def calls(**choice):
        request = {"messages": ASKING, "tools": ITS_TOOLS, "tool_choice": {"type": "any", **choice}}
        return len(client.messages.create(**GREEDY, **request).content)

    assert calls() > calls(disable_parallel_tool_use=True) == 1
