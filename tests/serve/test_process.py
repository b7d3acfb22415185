"""The server's own process, when its log or its files fail it."""

import re
import subprocess
import sys
from contextlib import contextmanager

import httpx
import psutil
import pytest

import faultbook_errors as errors
from support.server import PATIENCE

pytestmark = pytest.mark.slow


@contextmanager
def started(folder):
    command = [sys.executable, "-m", "faultbook_llm", "serve", folder, "--port=0", "--device=cpu"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            found = next(filter(None, (re.search(r"http://\S+", line) for line in process.stderr)))
            (worker,) = psutil.Process(process.pid).children()
            yield process, worker, found[0]
        finally:
            process.terminate()


def test_a_log_that_cannot_be_written_stops_nothing(checkpoint):
    with started(checkpoint()) as (process, worker, url):
        process.stderr.close()
        worker.kill()
        body = {"prompt": [1], "max_tokens": 2}
        assert httpx.post(
            f"{url}/completions", json=body, timeout=PATIENCE, trust_env=False
        ).is_success


def test_a_log_that_nobody_reads_stops_nothing(checkpoint):
    with started(checkpoint()) as (_, _, url), httpx.Client(trust_env=False) as http:
        # These lines are more than a pipe holds.
        for _ in range(400):
            assert http.get(f"{url}/{'%20' * 90}", timeout=PATIENCE).status_code == 404


def test_a_server_that_cannot_recover_exits(checkpoint):
    folder = checkpoint()
    with started(folder) as (process, worker, _):
        folder.configure(rope_theta=5)
        worker.kill()
        assert process.wait(PATIENCE) == errors.exit_code(errors.CheckpointChanged(""))
        assert "error[FB0219]" in process.stderr.read()
