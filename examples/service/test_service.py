"""The running service keeps to its OpenAPI document, and both clients understand it."""

import json
import os
import subprocess
import sys
from pathlib import Path

import httpx
import jsonschema
import openapi_spec_validator
import pytest
import shop_errors

HERE = Path(__file__).parent
ORDERS = [
    ("rice", "count=1", 200, "ordered"),
    ("tea", "count=3", 409, "only 2 boxes are left; come back in 4 days"),
    ("tea", "count=101", 400, "order at most 100"),
    ("tea", "count=0", 400, "SHOP3: the order is refused: it asks for nothing"),
    ("tea", "count=1&street=&postcode=B7", 400, "mend street, postcode"),
    ("salt", "count=1", 404, "SHOP1: there is no 'salt'; try rice or tea"),
    ("coffee", "count=1", 503, "we cannot reach our supplier; try again"),
]


def test_lint_finds_an_error_that_the_route_forgets(tmp_path):
    source = (HERE / "service.py").read_text()
    (tmp_path / "service.py").write_text(source.replace("BadOrder, BadAddress", "BadAddress"))
    command = [sys.executable, "-m", "faultbook", "lint", tmp_path]
    found = subprocess.run(command, cwd=HERE, capture_output=True, text=True)
    assert "`order` may raise `BadOrder`, missing from its `responses`" in found.stdout
    assert found.returncode == 1


def test_both_documents_are_valid(address):
    openapi_spec_validator.validate(httpx.get(f"{address}/openapi.json").json())
    openapi_spec_validator.validate(json.loads((HERE / "generated/api/openapi.json").read_text()))


@pytest.mark.parametrize(("item", "query", "status"), [each[:3] for each in ORDERS])
def test_each_response_is_as_documented(address, item, query, status):
    document = httpx.get(f"{address}/openapi.json").json()
    route = document["paths"]["/orders/{item}"]["post"]
    response = httpx.post(f"{address}/orders/{item}?{query}")
    assert response.status_code == status
    documented = route["responses"][str(status)]
    schema = documented["content"][response.headers["content-type"]]["schema"]
    jsonschema.validate(response.json(), schema | {"components": document["components"]})
    assert ("Retry-After" in documented.get("headers", ())) == ("Retry-After" in response.headers)
    assert "B7" not in response.text and "supplier-7" not in response.text


@pytest.mark.parametrize("client", [[sys.executable, "client.py"], ["node", "build/client.js"]])
def test_a_client_acts_on_each_error(address, client):
    environment = os.environ | {"PYTHONPATH": "generated"}
    for item, query, _, advice in ORDERS:
        command = [*client, address, item, query]
        assert (
            subprocess.check_output(command, cwd=HERE, env=environment, text=True) == f"{advice}\n"
        )


def test_an_error_from_rust_is_answered_as_any_other():
    command = ["rustc", "--edition", "2021", "-D", "warnings", "--out-dir", "build", "warehouse.rs"]
    subprocess.run(command, cwd=HERE, check=True)
    error = shop_errors.from_dict(json.loads(subprocess.check_output(HERE / "build/warehouse")))
    assert str(error) == "shelf B7 has 1 box of tea"
    assert shop_errors.to_problem(error)["detail"] == "only 1 box is left"
