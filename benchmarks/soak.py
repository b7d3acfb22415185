"""How quickly /health answers among stalled clients, and while a very large answer is written.

Usage: python benchmarks/soak.py
"""

import http.client
import multiprocessing
import statistics
import sys
import time
from contextlib import contextmanager
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.checkpoints import LLAMA
from support.server import serving
from support.soak import QUEUE, STALLED, soak_server, wave

LARGE = {"prompt": [1], "n": 128, "max_tokens": 400, "ignore_eos": True, "logprobs": 20}


def probe(address, parent):
    """In a process of its own, with a new connection each time, as a load balancer asks."""
    times = []
    while not parent.poll(0.01):
        start, connection = time.perf_counter(), http.client.HTTPConnection(address, timeout=60)
        connection.request("GET", "/health")
        connection.getresponse().read()
        connection.close()
        times.append(1000 * (time.perf_counter() - start))
    parent.send(times)


@contextmanager
def probed(server, label):
    ours, theirs = multiprocessing.Pipe()
    address = server.url.removeprefix("http://")
    multiprocessing.Process(target=probe, args=(address, theirs), daemon=True).start()
    theirs.close()
    yield
    ours.send("stop")
    times = ours.recv()
    median, worst = statistics.median(times), max(times)
    print(f"/health {label}: median {median:.1f} ms, worst {worst:.0f} ms of {len(times)}")


def main():
    with soak_server() as server:
        with probed(server, f"among {STALLED} stalled clients of each kind, queue of {QUEUE}"):
            peaks = [wave(server) / 2**20 for _ in range(3)]
        print("MiB at the peak of each wave:", ", ".join(f"{peak:.1f}" for peak in peaks))
    with serving(LLAMA) as server:
        for stream in False, True:
            with probed(server, f"during 128 x 400 tokens with 20 logprobs, {stream=}"):
                server.complete(**LARGE, stream=stream).raise_for_status()


if __name__ == "__main__":
    main()
