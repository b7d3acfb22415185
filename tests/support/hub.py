"""A stand-in for the Hugging Face hub on loopback, serving folders as repositories."""

import hashlib
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

COMMIT = "c" * 40


def commit_of(name):
    return hashlib.sha1(name.encode()).hexdigest()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        parts = self.path.partition("?")[0].removeprefix("/api/models").strip("/").split("/")
        name, action, file = "/".join(parts[:2]), parts[2:3], "/".join(parts[4:])
        folder = self.server.repositories.get(name)
        revision = unquote(parts[3]) if len(parts) > 3 else "main"
        self.commit = COMMIT
        # Another revision is served from `repositories["owner/name@revision"]`.
        if folder and revision not in ("main", COMMIT):
            others = {commit_of(key): key for key in self.server.repositories}
            self.commit = revision if revision in others else commit_of(f"{name}@{revision}")
            if self.commit not in others:
                return self.answer(404, b"", **{"X-Error-Code": "RevisionNotFound"})
            folder = self.server.repositories[others[self.commit]]
        if folder is None:
            self.answer(404, b"", **{"X-Error-Code": "RepoNotFound"})
        elif action == ["tree"]:
            files = [
                {"type": "file", "path": str(path.relative_to(folder)), "size": 1, "oid": "0"}
                for path in folder.rglob("*")
                if path.is_file()
            ]
            self.answer(200, json.dumps(files).encode())
        elif "gated" in name:
            self.answer(403, b"", **{"X-Error-Code": "GatedRepo"})
        elif "forbidden" in name:
            self.answer(403, b"")
        elif self.headers["Range"] and self.server.outages:
            self.answer(self.server.outages.pop(), b"")
        elif action == ["resolve"] and (folder / file).is_file():
            body = (folder / file).read_bytes()
            if span := self.headers["Range"]:
                first, last = map(int, span.removeprefix("bytes=").split("-"))
                return self.answer(206 if first < len(body) else 416, body[first : last + 1])
            self.server.fetched.add(file)
            self.answer(200, body, ETag=f'"{hashlib.sha256(body).hexdigest()}"')
        else:
            # As a mirror answers, without the hub's own header that says what is missing.
            self.answer(404, b"")
        return None

    do_HEAD = do_GET

    def answer(self, status, body, **headers):
        self.server.requests += 1
        self.send_response(status)
        for key, value in (
            headers | {"Content-Length": len(body), "X-Repo-Commit": self.commit}
        ).items():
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
        # The statuses with which it answers the next requests for a range.
        server.outages = []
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
