"""Sound and stalled clients together, for the soak test and the soak benchmark."""

import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial

import psutil

from support.checkpoints import LLAMA
from support.server import events, eventually, raw_post, serving

QUEUE, BODY, BUFFER = 8, 1 << 20, 4 << 20
STALLED = 10 * QUEUE
# Its events are more than the sockets' buffers hold.
UNREAD = {
    "prompt": [1],
    "n": 2,
    "max_tokens": 250,
    "ignore_eos": True,
    "logprobs": 20,
    "stream": True,
}


def soak_server():
    limits = "--max-queue", QUEUE, "--max-body", BODY, "--max-buffer", BUFFER
    return serving(LLAMA, "--kv-memory", "1MiB", *map(str, limits), "--client-timeout", "600")


def mixed_request(server, seed):
    """Valid, streamed, invalid or cancelled."""
    dice = random.Random(seed)
    prompt = dice.choices(range(320), k=dice.randint(1, 120))
    body = {"prompt": prompt, "max_tokens": dice.randint(1, 24), "seed": seed, "ignore_eos": True}
    if seed % 4 == 0:
        assert server.complete(**body).json()["usage"]["completion_tokens"] == body["max_tokens"]
    elif seed % 4 == 1:
        with server.stream(**body, logprobs=3, presence_penalty=1) as response:
            assert len(list(events(response))) == body["max_tokens"]
    elif seed % 4 == 2:
        flaw = dice.choice([{"prompt": [320]}, {"prompt": [1] * 3000}, {"top_p": 2}, {"echo": 1}])
        assert server.complete(**body | flaw).status_code == 400
    else:
        with server.stream(**body | {"max_tokens": 800}) as response:
            assert next(events(response))["choices"]


def memory(server):
    return sum(p.memory_info().rss for p in (psutil.Process(server.process.pid), *server.workers))


def wave(server):
    """Gives the server's memory once STALLED clients of each kind are connected at once.

    The kinds are idle connections, unfinished uploads and stalled readers. Each three are followed
    by four sound requests.
    """
    with ExitStack() as connections, ThreadPoolExecutor(4) as pool:
        for first in range(0, 4 * STALLED, 4):
            for data in b"", raw_post(bytes(BODY - 1), BODY), raw_post(UNREAD):
                client = connections.enter_context(server.connect(data))
            assert client.recv(12) == b"HTTP/1.1 200"
            list(pool.map(partial(mixed_request, server), range(first, first + 4)))
            assert server.http.get("/health").status_code == 200
            eventually(server.is_idle)
        peak = memory(server)
    eventually(lambda: not server.metric("upload_bytes") + server.metric("buffer_bytes"))
    return peak
