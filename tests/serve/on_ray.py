"""The deployment on a local Ray. `make test-ray` runs this on a simulated GPU that fails once."""

import socket

import httpx
import pytest

import faultbook_errors as errors
from faultbook_llm.serve.protocols import ROUTES
from support.checkpoints import LLAMA
from support.manual import blocks
from support.server import Server, error_class, events, eventually


@pytest.fixture
def url(monkeypatch, closing):
    # Ray asks cloud metadata services where it is, even with usage reporting off. It does so
    # through `requests`, so a proxy of our own that refuses everything keeps that on loopback.
    refuser = closing(socket.socket())
    refuser.bind(("127.0.0.1", 0))
    proxy = f"http://127.0.0.1:{refuser.getsockname()[1]}"
    settings = {
        "http_proxy": proxy,
        "https_proxy": proxy,
        "no_proxy": "127.0.0.1,localhost",
        "RAY_USAGE_STATS_ENABLED": "0",
        # Despite its name, this works everywhere: Ray binds loopback and seeks no other address.
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    }
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    import ray
    from ray import serve

    from faultbook_llm.serve.ray import application

    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    ray.init("local", num_cpus=1, num_gpus=1, include_dashboard=False, object_store_memory=80 << 20)
    try:
        assert [node["NodeManagerAddress"] for node in ray.nodes()] == ["127.0.0.1"]
        serve.start(http_options={"host": "127.0.0.1", "port": port})
        serve.run(application(LLAMA, "cuda"))
        yield f"http://127.0.0.1:{port}"
    finally:
        ray.shutdown()


def running_replicas():
    from ray.serve.context import _get_global_client

    deployment = _get_global_client().get_serve_details()["applications"]["default"]["deployments"]
    return {r["replica_id"] for r in deployment["faultbook"]["replicas"] if r["state"] == "RUNNING"}


def test_ray_replaces_a_poisoned_replica_and_no_token_is_lost(url, closing):
    server = Server(None, url, closing(httpx.Client(base_url=url, timeout=120, trust_env=False)))
    assert server.http.get("/v1/models").json()["data"][0]["id"] == "llama"
    assert error_class(server.complete(prompt=[320])) is errors.InvalidToken
    paths = server.http.get("/openapi.json").json()["paths"]
    assert paths.keys() >= {route.path for route in ROUTES}
    refused = server.http.post("/v1/messages", json={"messages": []})
    assert (refused.json()["type"], error_class(refused)) == ("error", errors.InvalidRequest)
    for foreign in {"origin": "https://page.example"}, {"host": "page.example"}:
        assert error_class(server.http.get("/v1/models", headers=foreign)) is errors.ForeignRequest
    first = running_replicas()
    request = {"prompt": [5, 6, 7], "temperature": 0, "max_tokens": 12, "ignore_eos": True}
    with server.stream(**request) as response:
        poisoned = [event["choices"][0]["token_ids"][0] for event in events(response)]
    eventually(lambda: running_replicas() - first)
    assert server.complete(**request).json()["choices"][0]["token_ids"] == poisoned
    assert server.metric("worker_restarts_total") == 0


def test_the_manuals_example_makes_an_application(monkeypatch):
    """It asks for four GPUs, so it is taken as far as Ray's door."""
    from ray import serve

    given = []
    monkeypatch.setattr(serve, "run", lambda application, blocking: given.append(application))
    exec(blocks("docs/runtime/serving.md", "python")[-1], {})
    assert [type(each) for each in given] == [serve.Application]
