import json
import os
import re
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import httpx
import jsonschema
import psutil
from prometheus_client.parser import text_string_to_metric_families

import faultbook_errors

from . import official

PATIENCE = 120


def raw_post(body, length=None):
    """The bytes of a request for a completion, whose header may promise more."""
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    head = (
        f"POST /v1/completions HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length or len(body)}"
    )
    return head.encode() + b"\r\n\r\n" + body


def read_to_end(client):
    received = bytearray()
    with client, suppress(ConnectionResetError):
        while piece := client.recv(1 << 20):
            received += piece
    return bytes(received)


def eventually(condition, seconds=PATIENCE):
    """The condition's first true value. The deadline only keeps a failure from hanging."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"{condition} never held")
        time.sleep(0.005)
    return value


def events(response):
    """The JSON events of a streamed answer, which must end as its protocol's do."""
    path, last = response.request.url.path, {}
    for line in response.iter_lines():
        if line == "data: [DONE]":
            return
        if line.startswith("data: "):
            last = json.loads(line.removeprefix("data: "))
            if _is_test():
                official.check_event(path, last)
            yield last
    if path != "/v1/messages" or last.get("type") not in ("message_stop", "error"):
        raise EOFError("the stream broke off")


def _is_test():
    """Benchmarks use this module too, and must not time its checks."""
    return "PYTEST_CURRENT_TEST" in os.environ


def worker_of(model):
    return psutil.Process(model._engine._worker.pid)


class Server:
    def __init__(self, process, url, http, log=None):
        self.process, self.url, self.http, self._log = process, url, http, log

    @property
    def workers(self):
        children = psutil.Process(self.process.pid).children()
        return [c for c in children if "faultbook_llm.engine.matcher" not in c.cmdline()]

    @property
    def worker(self):
        (child,) = self.workers
        return child

    def openai(self, key="none"):
        import openai

        return self._client(openai, openai.OpenAI, f"{self.url}/v1", key)

    def anthropic(self, key="none"):
        import anthropic

        return self._client(anthropic, anthropic.Anthropic, self.url, key)

    def _client(self, package, kind, url, key):
        """It holds each answer and event to its own types, which by default it does not."""
        http = package.DefaultHttpxClient(trust_env=False, event_hooks=self.http.event_hooks)
        options = {"max_retries": 0, "timeout": PATIENCE, "_strict_response_validation": True}
        return kind(base_url=url, api_key=key, http_client=http, **options)

    def log(self):
        return self._log.read_text()

    def complete(self, **body):
        return self.http.post("/v1/completions", json=body)

    def stream(self, **body):
        return self.http.stream("POST", "/v1/completions", json=body | {"stream": True})

    def connect(self, data=b""):
        """A bare connection that has sent this much, and whose system buffers little for it."""
        client, url = socket.socket(), httpx.URL(self.url)
        client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        client.settimeout(PATIENCE)
        client.connect((url.host, url.port))
        # The server may refuse it before it has all been sent.
        with suppress(ConnectionError):
            client.sendall(data)
        return client

    def metric(self, name, /, **labels):
        families = text_string_to_metric_families(self.http.get("/metrics").text)
        samples = [s for f in families for s in f.samples if s.name == f"faultbook_{name}"]
        return sum(s.value for s in samples if labels.items() <= s.labels.items())

    def is_idle(self):
        gauges = "kv_pages_held", "sequences_running", "sequences_waiting"
        return not any(map(self.metric, gauges))


def check_documented(paths, response):
    """Each answer and failure that any test meets must be in the OpenAPI document."""
    request, status = response.request, response.status_code
    if response.headers.get("content-type") != "application/json" or not _is_test():
        return
    for path, methods in paths.items():
        route = methods.get(request.method.lower())
        if route and re.fullmatch(re.sub("{.*}", "[^/]+", path), request.url.path):
            listed, body = route["responses"][str(status)], json.loads(response.read())
            schema = listed["content"]["application/json"]["schema"]
            jsonschema.Draft202012Validator(schema).validate(body)
            official.check_answer(request.url.path, status, body)


@contextmanager
def serving(folder, *options, device="cpu", simulate=None, key=None):
    """The real command, on a free loopback port."""
    wrapper = [] if simulate is None else [sys.executable, "-m", "faultbook_sim", *simulate, "--"]
    command = [*wrapper, sys.executable, "-m", "faultbook_llm", "serve", str(folder), *options]
    command += ["--port", "0", "--device", device, "--threads", "1"]
    command += ["--api-key", key] if key else []
    with tempfile.NamedTemporaryFile() as log, subprocess.Popen(command, stderr=log) as process:

        def address():
            text = Path(log.name).read_text()
            if process.poll() is not None:
                raise ChildProcessError(text)
            return re.search(r" at (http://\S+)/v1\n", text)

        try:
            url = eventually(address)[1]
            headers = {"authorization": f"Bearer {key}"} if key else {}
            document = httpx.get(f"{url}/openapi.json", timeout=PATIENCE, trust_env=False).json()
            hooks = {"response": [partial(check_documented, document["paths"])]}
            with httpx.Client(
                base_url=url, headers=headers, timeout=PATIENCE, trust_env=False, event_hooks=hooks
            ) as http:
                yield Server(process, url, http, Path(log.name))
        finally:
            process.terminate()
            process.wait()
            sys.stderr.write(Path(log.name).read_text())


def error_class(response):
    return faultbook_errors.by_code(response.json()["error"]["code"])
