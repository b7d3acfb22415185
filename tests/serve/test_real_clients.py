"""Published models behind the official clients."""

import json
import os
import subprocess
import sys

import pytest

from support.manual import ROOT
from support.server import serving

pytestmark = pytest.mark.hub

GRANITE = "ibm-granite/granite-4.0-350m"
QUESTION = "What is the weather in Oslo, and what time is it in Lima?"
CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
TOOLS = {"get_weather": "Gives the weather in a city.", "get_time": "Gives the time in a city."}
RESULTS = {("get_weather", "Oslo"): "Snow, 7 degrees", ("get_time", "Lima"): "It is 14:35"}


def test_smollm2_answers_a_question_about_a_folder(tmp_path):
    files = {
        "boats.txt": "The ferry to Holm leaves from pier 9.\n\nLife jackets are under the seats.",
        "garden.md": "Tomatoes need sun.\n\nThe shed's key hangs behind the blue door.",
        "soup.txt": "Boil the lentils for twenty minutes, and add salt at the end.",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    script = ROOT / "examples/ask/ask.py"
    assert len(script.read_text().splitlines()) < 60
    models = script.read_text().partition(" serve ")[2].partition("python")[0].replace("\\", "")
    with serving(*models.split()) as server:
        command = [sys.executable, script, tmp_path, "Which pier does the ferry leave from?"]
        settings = os.environ | {"OPENAI_BASE_URL": f"{server.url}/v1", "no_proxy": "127.0.0.1"}
        answer, _, sources = subprocess.check_output(command, env=settings, text=True).partition(
            "Sources: "
        )
    assert "pier 9" in answer.lower() and sources.startswith("boats.txt")


@pytest.fixture(scope="module")
def server():
    with serving(GRANITE) as running:
        yield running


def with_chat(server, run, stream):
    functions = [{"name": n, "description": d, "parameters": CITY} for n, d in TOOLS.items()]
    messages = [{"role": "user", "content": QUESTION}]
    request = {"model": GRANITE, "messages": messages, "temperature": 0, "max_tokens": 200}
    request["tools"] = [{"type": "function", "function": f | {"strict": stream}} for f in functions]
    with server.openai() as client:
        while True:
            if stream:
                with client.chat.completions.stream(**request) as opened:
                    message = opened.get_final_completion().choices[0].message
            else:
                message = client.chat.completions.create(**request).choices[0].message
            if not message.tool_calls:
                return message.content
            messages.append(message)
            for call in message.tool_calls:
                result = run(call.function.name, json.loads(call.function.arguments))
                messages.append({"role": "tool", "tool_call_id": call.id, "content": result})


def with_responses(server, run, stream):
    tools = [{"name": n, "description": d, "parameters": CITY} for n, d in TOOLS.items()]
    request = {"model": GRANITE, "input": QUESTION, "temperature": 0, "max_output_tokens": 200}
    request["tools"] = [tool | {"type": "function"} for tool in tools]
    with server.openai() as client:
        while True:
            if stream:
                with client.responses.stream(**request) as opened:
                    response = opened.get_final_response()
            else:
                response = client.responses.create(**request)
            results = [
                {"type": "function_call_output", "call_id": item.call_id}
                | {"output": run(item.name, json.loads(item.arguments))}
                for item in response.output
                if item.type == "function_call"
            ]
            if not results:
                return response.output_text
            request |= {"input": results, "previous_response_id": response.id}


def with_messages(server, run, stream):
    messages = [{"role": "user", "content": QUESTION}]
    request = {"model": GRANITE, "messages": messages, "max_tokens": 200}
    request["tools"] = [
        {"name": n, "description": d, "input_schema": CITY} for n, d in TOOLS.items()
    ]
    request["extra_body"] = {"temperature": 0}
    with server.anthropic() as client:
        while True:
            if stream:
                with client.messages.stream(**request) as opened:
                    message = opened.get_final_message()
            else:
                message = client.messages.create(**request)
            if message.stop_reason != "tool_use":
                return message.content[0].text
            results = [
                {"type": "tool_result", "tool_use_id": use.id, "content": run(use.name, use.input)}
                for use in message.content
                if use.type == "tool_use"
            ]
            messages.append({"role": "assistant", "content": message.content})
            messages.append({"role": "user", "content": results})


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("loop", [with_chat, with_responses, with_messages])
def test_granite_finishes_a_loop_of_two_tools(server, loop, stream):
    # Each result is given once, so a model that went round in circles would fail.
    unused = dict(RESULTS)
    answer = loop(server, lambda name, arguments: unused.pop((name, arguments["city"])), stream)
    assert not unused and "snow" in answer.lower() and "35" in answer
