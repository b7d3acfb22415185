"""The running service keeps to its OpenAPI document, and both clients understand it."""

import json
import os
import shutil
import socket
import subprocess
import sys
import threading
from pathlib import Path

import httpx
import jsonschema
import openapi_spec_validator
import pytest
import uvicorn
from service import app

HERE = Path(__file__).parent
ORDERS = [
    ("rice", 1, 200, "ordered"),
    ("tea", 3, 409, "take 2, or come back on 2030-01-02"),
    ("tea", 101, 400, "order at most 100"),
    ("tea", 0, 400, "SHOP3: the order is refused: it asks for nothing"),
    ("salt", 1, 404, "SHOP1: there is no 'salt'"),
    ("coffee", 1, 503, "SHOP4: cannot reach the supplier: <redacted>"),
]


@pytest.fixture(scope="module")
def address():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = uvicorn.Server(uvicorn.Config(app, log_level="critical"))
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        server.should_exit = True
        thread.join()


def test_lint_finds_an_error_that_the_route_forgets(tmp_path):
    source = (HERE / "service.py").read_text()
    (tmp_path / "service.py").write_text(source.replace("responses(BadOrder, ", "responses("))
    command = [sys.executable, "-m", "faultbook", "lint", tmp_path]
    found = subprocess.run(command, cwd=HERE, capture_output=True, text=True)
    assert "`order` may raise `BadOrder`, missing from its `responses`" in found.stdout
    assert found.returncode == 1


def test_both_documents_are_valid(address):
    openapi_spec_validator.validate(httpx.get(f"{address}/openapi.json").json())
    openapi_spec_validator.validate(json.loads((HERE / "generated/api/openapi.json").read_text()))


@pytest.mark.parametrize(("item", "count", "status"), [each[:3] for each in ORDERS])
def test_each_response_is_as_documented(address, item, count, status):
    document = httpx.get(f"{address}/openapi.json").json()
    route = document["paths"]["/orders/{item}"]["post"]
    response = httpx.post(f"{address}/orders/{item}", params={"count": count})
    assert response.status_code == status
    documented = route["responses"][str(status)]
    schema = documented["content"][response.headers["content-type"]]["schema"]
    jsonschema.validate(response.json(), schema | {"components": document["components"]})
    assert ("Retry-After" in documented.get("headers", ())) == ("Retry-After" in response.headers)
    assert "B7" not in response.text and "supplier-7" not in response.text


@pytest.mark.parametrize("client", [[sys.executable, "client.py"], ["node", "build/client.js"]])
def test_a_client_acts_on_each_error(address, client):
    if shutil.which(client[0]) is None:
        pytest.skip("Node is not installed")
    environment = os.environ | {"PYTHONPATH": "generated"}
    for item, count, _, advice in ORDERS:
        command = [*client, address, item, str(count)]
        assert (
            subprocess.check_output(command, cwd=HERE, env=environment, text=True) == f"{advice}\n"
        )
