from concurrent.futures import ThreadPoolExecutor

import pytest

from support.checkpoints import LLAMA
from support.server import eventually, serving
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
