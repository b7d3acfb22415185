from concurrent.futures import ThreadPoolExecutor
from statistics import median

import pytest

from support.agents import as_agent
from support.checkpoints import ENCODERS, LLAMA
from support.protocols import ROUTES, asking
from support.server import events, eventually, serving
from support.soak import BODY, BUFFER, QUEUE, STALLED, memory, mixed_request, soak_server, wave


@pytest.mark.slow
def test_a_thousand_mixed_requests_leave_memory_flat_and_no_page_held():
    with serving(LLAMA, "--kv-memory", "1MiB") as server, ThreadPoolExecutor(8) as pool:

        def memory_after(seeds):
            list(pool.map(lambda seed: mixed_request(server, seed), seeds))
            eventually(server.is_idle)
            return memory(server)

        warm = memory_after(range(300))
        grown = memory_after(range(300, 1300)) - warm
        print(f"{warm:,} bytes grew by {grown:,}")
        assert grown < 3 << 20
        assert server.metric("errors_total") == 1300 // 4
        assert server.metric("disconnects_total") > 300
        assert server.metric("worker_restarts_total") == 0


@pytest.mark.slow
def test_sound_clients_are_served_in_level_memory_among_stalled_ones():
    with soak_server() as server:
        mixed_request(server, 1)
        before, first, second = memory(server), wave(server), wave(server)
        print(f"{before:,} bytes, then {first:,} and {second:,}")
        # A stalled reader's connection keeps a chunk or two, and the rest is within the budgets.
        assert first - before < QUEUE * BODY + BUFFER + STALLED * (256 << 10) + (8 << 20)
        assert second - first < 8 << 20
        assert server.metric("errors_total", name="ServerBusy") > STALLED
        assert server.metric("worker_restarts_total") == 0


def in_any_protocol(server, seed):
    """Whole, streamed, refused or cancelled; or else a request to an encoder."""
    route, kind, text = ROUTES[1 + seed % 3], seed // 3 % 5, f"{seed} " * (1 + seed % 9)
    if kind == 0:
        assert server.http.post(route, json=asking(route, text, 9)).status_code == 200
    elif kind == 1:
        assert server.http.post(route, json=asking(route, text * 2000, 9)).status_code == 400
    elif kind == 2:
        body = {"input": [text] * 9} if seed % 2 else {"query": "a", "documents": [text] * 9}
        route = "/v1/embeddings" if seed % 2 else "/v1/rerank"
        assert server.http.post(route, json=body | {"truncate": True}).status_code == 200
    else:
        body = asking(route, text, 9 if kind == 3 else 800, stream=True)
        with server.http.stream("POST", route, json=body) as response:
            assert list(events(response)) if kind == 3 else next(events(response))


@pytest.mark.slow
def test_every_protocol_leaves_memory_flat_and_the_store_within_its_limit(checkpoint, monkeypatch):
    # By default, malloc keeps what each thread has freed, which would pass for growth.
    monkeypatch.setenv("MALLOC_ARENA_MAX", "1")
    monkeypatch.setenv("MALLOC_MMAP_THRESHOLD_", "32768")
    models = as_agent(checkpoint()), str(ENCODERS / "bert"), str(ENCODERS / "bert-reranker")
    limits = "--kv-memory", "1MiB", "--max-store", "50000"
    with serving(*models, *limits) as server, ThreadPoolExecutor(8) as pool:

        def memory_after(seeds):
            list(pool.map(lambda seed: in_any_protocol(server, seed), seeds))
            eventually(lambda: server.is_idle() and not server.metric("buffer_bytes"))
            return memory(server)

        # Four processes take 1,800 requests to reach their size, and then vary by a megabyte.
        sizes = [memory_after(range(first, first + 120)) for first in range(0, 3000, 120)]
        warm = median(sizes[15:20])
        grown = median(sizes[20:]) - warm
        print(f"{warm:,} bytes grew by {grown:,}")
        assert grown < 3 << 20
        assert 40_000 < server.metric("stored_bytes") <= 50_000
        assert server.metric("errors_total") == 3000 // 5
        assert server.metric("worker_restarts_total") == 0
