"""Starts a server on this machine for a benchmark, and sends it requests."""

import json
import re
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from http.client import HTTPResponse
from pathlib import Path


@contextmanager
def running(*command: object, ready: str = r"http://[\d.:]+") -> Iterator[str]:
    """Gives the server's address, once its output matches `ready`, which ends with that address."""
    with tempfile.NamedTemporaryFile("w") as log:
        server = subprocess.Popen(list(map(str, command)), stdout=log, stderr=log)
        try:
            while not (line := re.search(ready, printed := Path(log.name).read_text())):
                if server.poll() is not None:
                    sys.exit(printed)
                time.sleep(0.02)
            yield line[0].split()[-1]
        finally:
            server.terminate()
            server.wait()


def post(url: str, **body: object) -> HTTPResponse:
    headers = {"Content-Type": "application/json"}
    return urllib.request.urlopen(urllib.request.Request(url, json.dumps(body).encode(), headers))
