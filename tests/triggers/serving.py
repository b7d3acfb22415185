"""Scenarios for the errors of supervised workers and of the server."""

import asyncio
import os
import signal
import socket

import pytest
from starlette.requests import Request

from faultbook_llm import load
from faultbook_llm.engine import supervisor
from faultbook_llm.engine.process import WorkerProcess
from faultbook_llm.engine.startup import Recipe
from faultbook_llm.models.memory import Budget
from faultbook_llm.serve.app import check_key, unknown_route
from faultbook_llm.serve.listening import bind
from faultbook_llm.serve.schema import ChatRequest, parse
from faultbook_llm.serve.service import Service
from faultbook_llm.serve.settings import Settings
from support.checkpoints import LLAMA, greedy
from support.server import eventually


def tiny_service(closing, **settings):
    return Service(closing(load(LLAMA, "cpu", supervised=True)), Settings("tiny", **settings))


def post(path, **headers):
    pairs = [(name.replace("_", "-").encode(), value.encode()) for name, value in headers.items()]
    return Request({"type": "http", "method": "POST", "path": path, "headers": pairs})


def trigger_worker_died():
    worker = WorkerProcess(Recipe(LLAMA, "cpu", None, Budget(), progress=False))
    os.kill(worker.pid, signal.SIGKILL)
    try:
        worker.receive()
    finally:
        worker.close()


def trigger_worker_unavailable(checkpoint, monkeypatch):
    monkeypatch.setattr(supervisor, "_STARTS", 1)
    with load(folder := checkpoint(), "cpu", supervised=True) as model:
        (folder / "model.safetensors").unlink()
        os.kill(model._engine._worker.pid, signal.SIGKILL)
        model.generate([1, 2, 3])


def trigger_request_abandoned(monkeypatch):
    send = WorkerProcess.send

    def die_of_any_request(worker, order):
        if hasattr(order, "prompt"):
            worker.kill()
            eventually(lambda: worker._process.poll())
        send(worker, order)

    monkeypatch.setattr(WorkerProcess, "send", die_of_any_request)
    with load(LLAMA, "cpu", supervised=True) as model:
        model.generate([1, 2, 3], greedy())


def trigger_invalid_request():
    parse(ChatRequest, b'{"messages": [{"role": "user", "content": "Hi"}], "tools": [{}]}')


def trigger_invalid_api_key():
    check_key(post("/v1/completions", authorization="Bearer wrong"), "right")


def trigger_unknown_model(closing):
    tiny_service(closing).check_name("gpt-4o")


def trigger_unknown_route():
    unknown_route(post("/v1/embeddings"))


def trigger_request_too_large(closing):
    service = tiny_service(closing, max_body=1000)
    asyncio.run(service._body(post("/v1/completions", content_length="1001")))


def trigger_queue_full(closing):
    service = tiny_service(closing, max_queue=1)
    with service._places(1), service._places(1):
        pytest.fail("there was room for two")


def trigger_cannot_listen():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        bind(*taken.getsockname())
