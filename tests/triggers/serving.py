"""Scenarios for the errors of supervised workers and of the server."""

import asyncio
import socket
import sys

from faultbook_errors import WorkerDied
from faultbook_llm import load
from faultbook_llm.cli.serve import serve
from faultbook_llm.worker import process
from support.checkpoints import ENCODERS, LLAMA, greedy
from support.devices import script
from support.in_process import InProcessServer
from support.server import worker_of


def complete(server, **body):
    server().post("/v1/completions", {"prompt": [1, 2, 3]} | body)


def chat(server, message=None, **body):
    messages = [message or {"role": "user", "content": "Hello"}]
    server().post("/v1/chat/completions", {"messages": messages} | body)


def showing(url):
    return {"role": "user", "content": [{"type": "image_url", "image_url": {"url": url}}]}


def trigger_worker_died__signal(monkeypatch):
    # Every worker is killed as it loads, as one is when the system runs out of memory.
    monkeypatch.setenv("CC", "sh -c 'kill -9 $PPID'")
    load(LLAMA, "cpu", supervised=True)


def trigger_worker_died__exited(monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "executable", script(tmp_path, "exit 3"))
    load(LLAMA, "cpu", supervised=True)


def trigger_worker_died__disconnected(monkeypatch, tmp_path):
    # The last argument is the connection's descriptor.
    lingering = script(tmp_path, 'eval "exec ${!#}>&-"; exec sleep 60', shell="/bin/bash")
    monkeypatch.setattr(sys, "executable", lingering)
    monkeypatch.setattr(process, "_EXIT_WAIT", 0.1)
    load(LLAMA, "cpu", supervised=True)


def trigger_worker_died__hung(caplog):
    with load(LLAMA, "cpu", threads=1, supervised=True, step_timeout=2) as model:
        worker_of(model).suspend()
        model.generate([1, 2, 3], greedy(1))
    # The request goes on with a new worker, so only the log has the error.
    raise next(a for record in caplog.records for a in record.args if isinstance(a, WorkerDied))


def trigger_worker_unavailable(checkpoint):
    with load(folder := checkpoint(), "cpu", supervised=True) as model:
        (folder / "model.safetensors").unlink()
        worker_of(model).kill()
        model.generate([1, 2, 3])


def trigger_request_abandoned(simulator):
    # Every decode step poisons the GPU.
    simulator(fail=["cuGraphLaunch:700:1+"], children=True)
    with load(LLAMA, "cuda", supervised=True) as model:
        model.generate([1, 2, 3], greedy())


def trigger_invalid_request(server):
    server().post("/v1/completions", {"prompt": [1], "suffix": "the end"})


def trigger_invalid_request__unsupported(server):
    complete(server, audio=True)


def trigger_invalid_request__required(server):
    chat(server, {"role": "tool", "content": "Sunny"})


def trigger_invalid_request__not_http(server):
    server().send(b"not HTTP\r\n\r\n")


def trigger_invalid_request__body_not_json(server):
    async def body():
        yield b"prompt=Hello"

    server().post("/v1/completions", body)


def trigger_invalid_request__body_not_an_object(server):
    server().post("/v1/completions", [1, 2, 3])


def trigger_invalid_request__not_json(server):
    call = {"id": "1", "type": "function", "function": {"name": "weather", "arguments": 7}}
    chat(server, {"role": "assistant", "tool_calls": [call]})


def trigger_invalid_request__not_an_object(server):
    complete(server, response_format="json")


def trigger_invalid_request__not_content(server):
    chat(server, {"role": "user", "content": 7})


def trigger_invalid_request__not_prompt(server):
    complete(server, prompt=[1, "two"])


def trigger_invalid_request__not_texts(server):
    server().post("/v1/embeddings", {"input": [[9906, 1917]]})


def trigger_invalid_request__dimensions(closing):
    model = closing(load(ENCODERS / "bert", "cpu", threads=1, supervised=True))
    InProcessServer(model).post("/v1/embeddings", {"input": "Hello", "dimensions": 8})


def trigger_invalid_request__not_token_ids(server):
    complete(server, logit_bias={"yes": 1})


def trigger_invalid_request__mixed_part(server):
    chat(server, {"role": "user", "content": [{"type": "image_url", "text": "Hello"}]})


def trigger_invalid_request__not_data_url(server):
    chat(server, showing("photo.png"))


def trigger_invalid_request__not_base64(server):
    chat(server, showing("data:image/png;base64,?"))


def trigger_invalid_request__schema_and_type(server):
    complete(server, response_format={"type": "json_schema"})


def trigger_invalid_request__disagrees(server):
    chat(server, max_tokens=1, max_completion_tokens=2)


def trigger_invalid_request__needs_flag(server):
    chat(server, top_logprobs=2)


def trigger_invalid_request__not_opposite(server):
    chat(server, add_generation_prompt=True, continue_final_message=True)


def trigger_invalid_request__too_many_choices(server):
    server(max_queue=2).post("/v1/completions", {"prompt": [1], "n": 3})


def trigger_invalid_request__too_many_items(server):
    server().post("/v1/responses", {"input": [{"role": "user", "content": "a"}] * 5000})


def trigger_invalid_request__too_intricate(server):
    complete(server, prompt=[[]] * 1_000_000)


def trigger_invalid_request__too_long(server):
    complete(server, prompt="a" * 4_000_000)


def trigger_invalid_api_key(server):
    wrong = {"Authorization": "Bearer wrong"}
    server(api_keys=("right",)).post("/v1/completions", {"prompt": [1, 2, 3]}, headers=wrong)


def trigger_foreign_request__origin(server):
    server().post("/v1/completions", {"prompt": [1]}, headers={"Origin": "https://page.example"})


def trigger_foreign_request__host(server):
    server().post("/v1/completions", {"prompt": [1]}, headers={"Host": "page.example:8000"})


def trigger_foreign_request__address(server):
    # The application is called in this process, and told that this is its address.
    server().post("http://192.0.2.1/v1/completions", {"prompt": [1]})


def trigger_unknown_response(server):
    server().post("/v1/responses", {"input": "And then?", "previous_response_id": "resp_1"})


def trigger_unknown_model(server):
    server().post("/v1/completions", {"model": "gpt-4o", "prompt": [1, 2, 3]})


def trigger_unknown_route(server):
    server().post("/v1/audio/speech", {"input": "Hello"})


def trigger_request_too_large(server):
    server(max_body=1000).post("/v1/completions", {"prompt": [1] * 1000})


def trigger_queue_full(server):
    server(max_queue=1).post("/v1/completions", {"prompt": [1, 2, 3]}, at_once=2)


async def unfinished_body():
    yield b" " * 900
    await asyncio.Event().wait()


def trigger_request_timeout(server):
    server(client_timeout=0.1).post("/v1/completions", unfinished_body)


def trigger_server_busy(server):
    small = server(max_body=1000, max_uploads=1000, client_timeout=0.5)
    small.post("/v1/completions", unfinished_body, at_once=2)


def trigger_request_too_costly(server):
    server(max_buffer=10_000).post("/v1/completions", {"prompt": [1] * 500, "n": 8})


def trigger_shutting_down(server):
    stopping = server()

    async def body():
        stopping.service.stop()
        yield b'{"prompt": [1, 2, 3]}'

    stopping.post("/v1/completions", body)


def trigger_cannot_listen():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        serve([str(LLAMA)], port=taken.getsockname()[1])
