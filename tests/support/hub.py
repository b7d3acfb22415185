"""A stand-in for the Hugging Face hub on loopback, serving folders as repositories."""

import hashlib
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

COMMIT = "c" * 40


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        parts = self.path.partition("?")[0].removeprefix("/api/models").strip("/").split("/")
        name, action, file = "/".join(parts[:2]), parts[2:3], "/".join(parts[4:])
        folder = self.server.repositories.get(name)
        if folder is None:
            self.answer(404, b"", **{"X-Error-Code": "RepoNotFound"})
        elif action == ["tree"]:
            files = [
                {"type": "file", "path": path.name, "size": path.stat().st_size, "oid": "0"}
                for path in folder.iterdir()
            ]
            self.answer(200, json.dumps(files).encode())
        elif "gated" in name:
            self.answer(403, b"", **{"X-Error-Code": "GatedRepo"})
        elif action == ["resolve"] and (folder / file).is_file():
            self.server.fetched.add(file)
            body = (folder / file).read_bytes()
            self.answer(200, body, ETag=f'"{hashlib.sha256(body).hexdigest()}"')
        else:
            self.answer(404, b"", **{"X-Error-Code": "EntryNotFound"})

    do_HEAD = do_GET

    def answer(self, status, body, **headers):
        self.server.requests += 1
        self.send_response(status)
        for key, value in {"Content-Length": len(body), "X-Repo-Commit": COMMIT, **headers}.items():
            self.send_header(key, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *arguments):
        pass


@contextmanager
def fake_hub(cache):
    """Gives the server. Its `environment` points a new process at it."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.repositories, server.fetched, server.requests = {}, set(), 0
        server.environment = {
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HOME": str(cache),
            "HF_HUB_CACHE": str(cache / "hub"),
            "HF_HUB_OFFLINE": "0",
            "HF_HUB_DISABLE_TELEMETRY": "1",
            "HF_TOKEN": "",
            "NO_PROXY": "127.0.0.1",
        }
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
