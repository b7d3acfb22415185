"""Stored responses, and the tools that Codex sends."""

import json

import openai
import pytest

from faultbook_llm.serve.store import Store, Stored
from support.agents import ASKING, CITY, MARKUP, NOTHING, as_agent
from support.server import serving

WEATHER = {"type": "function", "name": "weather", "parameters": CITY}
CALLING = {"tools": [WEATHER], "tool_choice": {"type": "function", "name": "weather"}}


@pytest.fixture
def client(shared_server):
    with shared_server.openai() as opened:
        yield opened


def prompt_tokens(client, **request):
    return client.responses.create(**request, max_output_tokens=1).usage.input_tokens


@pytest.mark.parametrize("stream", [False, True])
def test_a_stored_response_stands_for_its_conversation(client, stream):
    first = client.responses.create(input="Rain?", instructions="Once", **CALLING, stream=stream)
    first = list(first)[-1].response if stream else first
    (call,) = first.output
    result = {"type": "function_call_output", "call_id": call.call_id, "output": "dry"}
    spelt = prompt_tokens(client, input=[*ASKING, call, result])
    reference = {"type": "item_reference", "id": call.id}
    assert prompt_tokens(client, input=[*ASKING, reference, result]) == spelt
    second = client.responses.create(input=[result], previous_response_id=first.id, **CALLING)
    assert prompt_tokens(client, input=[result], previous_response_id=first.id) == spelt
    assert client.responses.retrieve(first.id).output == first.output

    client.responses.delete(first.id)
    for request in {"input": [reference]}, {"input": "a", "previous_response_id": first.id}:
        with pytest.raises(openai.NotFoundError):
            client.responses.create(**request)
    answered = [result | {"call_id": second.output[0].call_id}]
    whole = prompt_tokens(client, input=[*ASKING, call, result, *second.output, *answered])
    assert prompt_tokens(client, input=answered, previous_response_id=second.id) == whole


def test_nothing_is_kept_if_that_is_asked(client, shared_server):
    before = shared_server.metric("stored_bytes")
    response = client.responses.create(input="a", store=False, max_output_tokens=1)
    assert shared_server.metric("stored_bytes") == before
    with pytest.raises(openai.NotFoundError):
        client.responses.retrieve(response.id)


def test_a_full_store_forgets_what_was_used_least_recently():
    def stored(name, size=1000):
        return Stored(b"", bytes(size), {f"{name}1": b"item"})

    store = Store(2 * stored("a").nbytes)
    assert store.put("a", stored("a")) and store.put("b", stored("b")) and store.item("a1")
    assert store.put("c", stored("c")) and not store.put("d", stored("d", 9000))
    assert [bool(store.item(f"{name}1")) for name in "abcd"] == [True, False, True, False]
    assert store.total == 2 * stored("a").nbytes


def test_a_namespaces_function_is_called_even_if_its_name_is_taken(client):
    clock = {"type": "function", "name": "weather", "parameters": NOTHING}
    tools = [{"type": "namespace", "name": "files", "tools": [clock]}, {"type": "web_search"}]
    request = {"input": "Rain?", "tool_choice": "required", "parallel_tool_calls": False}
    (call,) = client.responses.create(**request, tools=tools).output
    assert (call.namespace, call.name, call.arguments) == ("files", "weather", "{}")
    named = {"type": "function", "name": "weather", "namespace": "files"}
    (call,) = client.responses.create(input="a", tools=[WEATHER, *tools], tool_choice=named).output
    assert (call.namespace, call.name, call.arguments) == ("files", "weather", "{}")


def test_a_custom_tools_input_is_text(client, checkpoint):
    tool = {"type": "custom", "name": "patch", "description": "Edits a file"}
    call = {"type": "custom_tool_call", "call_id": "1", "name": "patch", "input": "+a"}
    result = {"type": "custom_tool_call_output", "call_id": "1", "output": "done"}
    as_function = {"type": "function_call", "arguments": json.dumps({"input": "+a"})}
    assert prompt_tokens(client, input=[*ASKING, call, result]) == prompt_tokens(
        client, input=[*ASKING, call | as_function, result | {"type": "function_call_output"}]
    )
    choice = {"type": "custom", "name": "patch"}
    # With few tokens to choose from, the random model soon comes to the string's closing quote.
    needed = {
        2,
        *MARKUP.values(),
        *(3 + byte for byte in b'{"name": "patch", "arguments" input}\n'),
    }
    suppressed = {"suppress_tokens": sorted({*range(320)} - needed)}
    folder = as_agent(checkpoint()).write("generation_config.json", suppressed)
    with serving(folder) as server, server.openai() as own:
        request = {"input": "a", "tools": [tool], "tool_choice": choice, "temperature": 2}
        *_, last = own.responses.create(**request, stream=True)
    (made,) = last.response.output
    assert (made.type, made.name, type(made.input)) == ("custom_tool_call", "patch", str)


@pytest.mark.parametrize(
    ("syntax", "definition"), [("regex", r"^[ab]{2}\n$"), ("lark", 'start: ("a" | "b")~2 "\\n"')]
)
def test_a_custom_tools_grammar_is_enforced(client, syntax, definition):
    held_to = {"type": "grammar", "syntax": syntax, "definition": definition}
    tool = {"type": "custom", "name": "patch"}
    answer = client.responses.create(
        input="a", tools=[tool | {"format": held_to}], tool_choice=tool
    )
    assert answer.output[0].input in ("aa\n", "ab\n", "ba\n", "bb\n")


def test_custom_tools_share_one_limit_on_their_patterns(client):
    rules = "".join(f"r{n}: r{n + 1} r{n + 1}\n" for n in range(10))
    held_to = {"type": "grammar", "syntax": "lark", "definition": f'start: r0\n{rules}r10: "a"'}
    tools = [{"type": "custom", "name": f"t{n}", "format": held_to} for n in range(100)]
    with pytest.raises(openai.BadRequestError, match="the limit is 262,144"):
        client.responses.create(input="a", tools=tools, tool_choice="none")


def test_what_codex_sends_besides(client):
    thought = {"type": "reasoning", "id": "1", "summary": [{"type": "summary_text", "text": "Hm"}]}
    more = {"text": {"verbosity": "low"}, "reasoning": {"summary": "detailed"}, "store": True}
    more |= {"include": ["reasoning.encrypted_content"], "extra_body": {"client_metadata": {}}}
    wanted = prompt_tokens(client, input=ASKING * 2)
    assert prompt_tokens(client, input=[*ASKING, thought, *ASKING], **more) == wanted


def test_a_message_that_is_cut_off_says_so(client):
    form = {"format": {"type": "json_schema", "name": "city", "schema": CITY}}
    cut = client.responses.create(input="a", text=form, max_output_tokens=3)
    assert [(item.type, item.status) for item in cut.output] == [("message", "incomplete")]
