"""Every wait has a limit, and every held byte is counted."""

import asyncio
import base64
import io
import json
import signal
import sys
import time
from collections import Counter
from contextlib import suppress

import psutil
import pytest
from PIL import Image

import faultbook_errors as errors
from faultbook_llm import load
from faultbook_llm.serve.settings import Settings
from support.checkpoints import LLAMA
from support.in_process import InProcessServer
from support.server import events, eventually, raw_post, read_to_end, serving

pytestmark = pytest.mark.slow

QUEUE = 4
LONG = {"prompt": [1], "n": QUEUE, "max_tokens": 400, "ignore_eos": True, "logprobs": 20}
STREAM = LONG | {"stream": True}


@pytest.fixture(scope="module")
def impatient():
    with serving(LLAMA, "--max-queue", str(QUEUE), "--client-timeout", "1") as server:
        yield server


@pytest.fixture(scope="module")
def patient():
    """Nothing times out while a test runs, so what happens is for want of room."""
    limits = "--max-queue", str(QUEUE), "--max-body", "4MiB", "--max-connections", "60"
    with serving(LLAMA, *limits, "--client-timeout", "600") as server:
        yield server


def is_connected(server, client):
    connections = psutil.Process(server.process.pid).net_connections()
    return any(connection.raddr == client.getsockname() for connection in connections)


def error_name(received):
    return json.loads(received.partition(b"\r\n\r\n")[2])["error"]["name"]


def test_connections_that_stall_are_closed(impatient):
    whole = raw_post({"prompt": [1]})
    silent, *begun = (impatient.connect(whole[:end]) for end in (0, 30, -3))
    assert read_to_end(silent) == b""
    for received in map(read_to_end, begun):
        assert (received[:12], error_name(received)) == (b"HTTP/1.1 408", "RequestTimeout")


@pytest.mark.parametrize(
    "start", [b"GET /health HTTP/1.1\r\nA: ", raw_post(b"", 10**6)], ids=["headers", "body"]
)
def test_a_trickle_does_not_prolong_the_wait(impatient, start):
    with impatient.connect(start) as client:

        def closed():
            with suppress(ConnectionError):
                client.send(b"a")
            time.sleep(0.05)
            return not is_connected(impatient, client)

        eventually(closed)


@pytest.mark.parametrize(
    "body", [STREAM, pytest.param(LONG, marks=pytest.mark.slow)], ids=["stream", "whole"]
)
def test_a_client_that_stops_reading_is_dropped(impatient, body):
    with impatient.connect(raw_post(body | {"max_tokens": 1500})) as client:
        assert client.recv(12) == b"HTTP/1.1 200"
        eventually(lambda: impatient.complete(prompt=[1]).status_code == 200)
        eventually(lambda: not is_connected(impatient, client))
    eventually(lambda: impatient.is_idle() and not impatient.metric("buffer_bytes"))


def test_a_slow_reader_holds_no_place_and_loses_nothing(patient):
    with patient.connect(raw_post(STREAM).replace(b"Host", b"Connection: close\r\nHost")) as client:
        assert client.recv(12) == b"HTTP/1.1 200"
        eventually(lambda: patient.complete(prompt=[1], n=QUEUE).status_code == 200)
        assert patient.metric("buffer_bytes") > 500_000
        received = read_to_end(client)
    assert (received.count(b'"text_offset"'), received.count(b"[DONE]")) == (QUEUE * 400, 1)


def test_unfinished_uploads_share_a_budget_and_give_way(patient, closing):
    process, size = psutil.Process(patient.process.pid), 4 << 20
    before = process.memory_info().rss
    clients = [closing(patient.connect(raw_post(bytes(size - 1), size))) for _ in range(40)]
    sound = json.dumps({"prompt": [1]}).ljust(size // 2)
    assert patient.http.post("/v1/completions", content=sound).status_code == 200
    assert process.memory_info().rss - before < 20 * size
    assert 0 < patient.metric("upload_bytes") <= QUEUE * size
    assert clients[0].recv(12) == b"HTTP/1.1 429"


def test_idle_connections_give_way_to_new_ones(patient, closing):
    clients = [closing(patient.connect()) for _ in range(70)]
    assert error_name(read_to_end(clients[0])) == "ServerBusy"
    eventually(lambda: is_connected(patient, clients[-1]))
    assert patient.complete(prompt=[1]).status_code == 200


def test_a_pictures_tiles_count_once(checkpoint):
    Image.new("RGB", (9, 9)).save(file := io.BytesIO(), "PNG")
    url = f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"

    def asking(pictures, n):
        parts = [{"type": "image_url", "image_url": {"url": url}}] * pictures
        return {"messages": [{"role": "user", "content": parts}], "n": n, "max_tokens": 1}

    # A picture makes five tiles of 12 KiB.
    with load(checkpoint("idefics3").with_eyes(), "cpu", threads=1, supervised=True) as model:
        server = InProcessServer(model, max_buffer=100_000)
        server.post("/v1/chat/completions", asking(1, n=4))
        with pytest.raises(errors.RequestTooCostly):
            server.post("/v1/chat/completions", asking(2, n=1))


def test_a_whole_answer_counts_as_it_grows(server):
    small = server(max_buffer=100_000)
    with pytest.raises(errors.RequestTooCostly):
        small.post("/v1/completions", LONG)
    assert small.service.buffer.total == small.service.places.total == 0


@pytest.mark.parametrize("stream", [False, True])
def test_the_event_loop_does_little_at_a_time(server, stream):
    """It counts calls, since times depend on what else the machine is doing."""
    app, turns, modules = server(), [0], Counter()

    def count(frame, event, _):
        if event == "call":
            if frame.f_code is asyncio.Handle._run.__code__:
                turns.append(0)
            turns[-1] += 1
            modules[frame.f_globals.get("__name__")] += 1

    app.post("/v1/completions", {"prompt": [1]})
    sys.setprofile(count)
    try:
        app.post("/v1/completions", LONG | {"n": 128, "max_tokens": 16, "stream": stream})
    finally:
        sys.setprofile(None)
    assert 0 < max(turns[1:]) < 2000
    assert not modules.keys() & {f"faultbook_llm.{m}" for m in ("serve.bodies", "engine.limits")}
    # The client's own request is the only thing that is serialized here.
    assert modules["json"] == 1


@pytest.mark.parametrize(
    "signals", [[signal.SIGTERM], pytest.param([signal.SIGINT] * 2, marks=pytest.mark.slow)]
)
def test_shutdown_ends_each_request_with_the_apis_error(signals, capfd):
    grace = "0.2" if len(signals) == 1 else "600"
    with serving(LLAMA, "--shutdown-timeout", grace) as server:
        stalled = server.connect(raw_post(STREAM))
        eventually(lambda: server.metric("generated_tokens_total") == QUEUE * 400)
        server.worker.suspend()
        waiting, uploading = (server.connect(data) for data in (raw_post(LONG), raw_post(b"{", 9)))
        with stalled, server.stream(**LONG) as response:
            eventually(lambda: server.metric("sequences_waiting") == 2 * QUEUE)
            idle = server.connect()
            eventually(lambda: is_connected(server, idle))
            for number in signals:
                server.process.send_signal(number)
                eventually(lambda: not is_connected(server, idle))
            (last,) = events(response)
            assert last["error"]["name"] == "ShuttingDown"
            for received in map(read_to_end, (waiting, uploading)):
                assert (received[:12], error_name(received)) == (b"HTTP/1.1 503", "ShuttingDown")
            assert (read_to_end(idle), server.process.wait(60)) == (
                b"",
                0 if len(signals) == 1 else 130,
            )
    assert "Traceback" not in capfd.readouterr().err


@pytest.mark.parametrize(
    "setting",
    [
        {"max_buffer": 0},
        {"max_connections": 0},
        {"client_timeout": float("nan")},
        {"generation_config": "vllm"},
    ],
)
def test_limits_that_mean_nothing(setting):
    with pytest.raises(errors.InvalidSetting, match=next(iter(setting))):
        Settings(**setting)
