import random
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from support.checkpoints import LLAMA
from support.server import events, eventually, serving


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


@pytest.mark.slow
def test_a_thousand_mixed_requests_leave_memory_flat_and_no_page_held():
    with serving(LLAMA, "--kv-memory", "1MiB") as server, ThreadPoolExecutor(8) as pool:
        processes = psutil.Process(server.process.pid), server.worker

        def memory_after(seeds):
            list(pool.map(lambda seed: mixed_request(server, seed), seeds))
            eventually(server.is_idle)
            return sum(process.memory_info().rss for process in processes)

        warm = memory_after(range(300))
        grown = memory_after(range(300, 1300)) - warm
        print(f"{warm:,} bytes grew by {grown:,}")
        assert grown < 3 << 20
        assert server.metric("errors_total") == 1300 // 4
        assert server.metric("disconnects_total") > 300
        assert server.metric("worker_restarts_total") == 0
