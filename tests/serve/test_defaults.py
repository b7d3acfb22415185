"""Who may use the server, what clients learn of each other, and what it logs."""

import re

import pytest

import faultbook_errors as errors
from support.agents import as_agent
from support.checkpoints import Checkpoint
from support.protocols import ROUTES, asking
from support.server import error_class, events, eventually, serving

ORIGIN = "https://example.com"


@pytest.fixture(scope="module")
def keyed(tmp_path_factory):
    folder = as_agent(Checkpoint.copy("llama", tmp_path_factory.mktemp("keyed") / "agent"))
    with serving(folder.folder, "--api-key", "second", key="first") as server:
        yield server


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"content-type": "application/x-www-form-urlencoded"}, 200),
        ({"origin": ORIGIN}, 200),
        ({"host": "localhost:1", "origin": "http://localhost:1"}, 200),
        ({"host": "[::1]:1"}, 200),
        ({"origin": "https://page.example", "content-type": "text/plain"}, 403),
        ({"origin": "http://localhost:1"}, 403),
        ({"origin": "null"}, 403),
        ({"host": "page.example:8000"}, 403),
        ({"host": "localhost.page.example", "origin": "http://localhost.page.example"}, 403),
        ({"host": "[bad"}, 403),
    ],
    ids=str,
)
def test_with_no_key_foreign_pages_and_hosts_are_refused(shared_server, headers, status):
    http = shared_server.http
    assert http.post("/tokenize", content='{"prompt": "a"}', headers=headers).status_code == status
    assert http.get("/v1/models", headers=headers).status_code == status


def test_only_the_named_origin_may_read_answers(shared_server):
    def allowed(origin):
        asking = {"origin": origin, "access-control-request-method": "POST"}
        headers = shared_server.http.options("/v1/completions", headers=asking).headers
        return headers.get("access-control-allow-origin")

    assert (allowed(ORIGIN), allowed("https://example.org")) == (ORIGIN, None)
    answer = shared_server.http.post("/tokenize", json={}, headers={"origin": ORIGIN})
    assert answer.headers["access-control-allow-origin"] == ORIGIN


def test_the_guards_can_be_opened(server):
    body = {"prompt": [1], "max_tokens": 1}
    server(allowed_hosts=("LLM",)).post("/v1/completions", body, headers={"host": "llm:8000"})
    server(no_api_key=True).post("http://192.0.2.1/v1/completions", body)
    headers = {"host": "page.example", "origin": "https://other.example", "x-api-key": "key"}
    server(api_keys=("key",)).post("/v1/completions", body, headers=headers)


def test_prefixes_are_shared_only_within_a_key_a_salt_and_a_user(keyed):
    messages = [{"role": "user", "content": "The PIN is 42. " * 9}]

    def cached(key="first", **labels):
        body, headers = {"messages": messages, "max_tokens": 1}, {"authorization": f"Bearer {key}"}
        answer = keyed.http.post("/v1/chat/completions", json=body | labels, headers=headers)
        return answer.json()["usage"]["prompt_tokens_details"]["cached_tokens"]

    owners = [{}, {"key": "second"}, {"cache_salt": "a"}, {"cache_salt": "b"}, {"user": "a"}]
    assert [cached(**owner) for owner in owners] == [0] * len(owners)
    assert all(cached(**owner) for owner in owners)
    with keyed.anthropic("first") as client:
        request = {"model": "agent", "messages": messages, "max_tokens": 1}
        usages = [client.messages.create(**request, metadata={"user_id": u}).usage for u in "ab"]
    assert [bool(usage.cache_read_input_tokens) for usage in usages] == [True, False]


def test_stored_responses_belong_to_their_key(keyed):
    first = keyed.http.post("/v1/responses", json={"input": "a", "max_output_tokens": 1}).json()
    other, path = {"authorization": "Bearer second"}, f"/v1/responses/{first['id']}"
    reference = {"type": "item_reference", "id": first["output"][0]["id"]}
    for refused in (
        keyed.http.get(path, headers=other),
        keyed.http.delete(path, headers=other),
        keyed.http.post("/v1/responses", json={"input": [reference]}, headers=other),
        keyed.http.post("/v1/responses", json={"previous_response_id": first["id"]}, headers=other),
    ):
        assert error_class(refused) is errors.UnknownResponse
    assert keyed.http.get(path).json() == first


def test_each_request_logs_one_line_without_its_text(keyed):
    keyed.http.get("/before")
    keyed.complete(prompt="secret", max_tokens=3, ignore_eos=True)
    keyed.http.post("/v1/messages?secret", json={"messages": "secret"})
    keyed.http.get("/after%0A")
    log = eventually(lambda: re.search(r"/before.*?\n(.*)GET /after%0A ", keyed.log(), re.S))[1]
    assert re.sub(r"\d+\.\d+s", "T", log).splitlines() == [
        "POST /v1/completions status=200 model=agent prompt_tokens=6 cached_tokens=0"
        " generated_tokens=3 first_token=T total=T",
        "POST /v1/messages status=400 model=agent total=T ended=InvalidRequest",
    ]


def test_the_prompt_of_a_stream_that_is_stopped_is_counted(keyed):
    before = keyed.metric("prompt_tokens_total")
    with keyed.stream(prompt="seven!!", max_tokens=2000, ignore_eos=True) as response:
        next(events(response))
    eventually(keyed.is_idle)
    assert keyed.metric("prompt_tokens_total") == before + 7


@pytest.mark.slow
@pytest.mark.parametrize("route", ROUTES)
def test_a_stream_that_waits_is_kept_alive(keyed, route):
    keyed.worker.suspend()
    try:
        with keyed.http.stream("POST", route, json=asking(route, "a", 9, stream=True)) as response:
            wanted = "event: ping" if route == "/v1/messages" else ": waiting"
            assert wanted in response.iter_lines()
    finally:
        keyed.worker.resume()


@pytest.mark.parametrize("route", ROUTES)
def test_a_salt_keeps_prefixes_apart_on_every_route(keyed, route):
    def cached(salt):
        body = asking(route, f"The PIN for {route} is 42. " * 3, 1, cache_salt=salt)
        usage = keyed.http.post(route, json=body).text
        return int(re.search(r'"(?:cached|cache_read_input)_tokens": ?(\d+)', usage)[1])

    assert [cached(f"{route} {salt}") > 0 for salt in "abab"] == [False, False, True, True]
