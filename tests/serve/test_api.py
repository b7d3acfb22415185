"""The real server, as clients see it."""

import base64
import io
import json
import socket

import httpx
import openai
import openapi_spec_validator
import pytest
from jsonschema import Draft202012Validator
from PIL import Image

import faultbook_errors as errors
from faultbook_llm import Sampling, load
from faultbook_llm.serve import failures
from faultbook_llm.serve.failures import as_catalog_error, describe
from support.checkpoints import LLAMA, Checkpoint, expected, greedy
from support.server import error_class, events, eventually, read_to_end, serving

# The client calls /v1/completions deprecated.
pytestmark = pytest.mark.filterwarnings("ignore:deprecated:DeprecationWarning")

KEY = "test-key"
HELLO = [{"role": "user", "content": "Hello"}]
GREEDY = {"model": "tiny", "temperature": 0, "max_tokens": 12, "extra_body": {"ignore_eos": True}}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return Checkpoint.copy("idefics3", tmp_path_factory.mktemp("secret") / "tiny").with_eyes()


@pytest.fixture(scope="module")
def server(folder):
    with serving(folder, "--max-body", "2MB", "--max-queue", "4", key=KEY) as server:
        yield server


@pytest.fixture(scope="module")
def local(folder):
    with load(folder, "cpu", threads=1) as model:
        yield model


@pytest.fixture(scope="module")
def client(server):
    with server.openai(KEY) as client:
        yield client


def picture(colour):
    file = io.BytesIO()
    Image.new("RGB", (40, 40), colour).save(file, "PNG")
    return file.getvalue()


def showing(url):
    return [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": url}}]}]


def test_models(client):
    assert [model.id for model in client.models.list()] == ["tiny"]
    assert client.models.retrieve("tiny").id == "tiny"
    with pytest.raises(openai.NotFoundError) as caught:
        client.chat.completions.create(model="other", messages=HELLO)
    assert caught.value.code == errors.UnknownModel.code


def test_chat_whole_and_streamed(client, local):
    wanted = local.chat(HELLO, greedy(logprobs=2))
    answer = client.chat.completions.create(messages=HELLO, logprobs=True, top_logprobs=2, **GREEDY)
    (choice,) = answer.choices
    assert (choice.message.content, choice.finish_reason) == (wanted.text, "length")
    assert [t.logprob for t in choice.logprobs.content] == [t.chosen for t in wanted.logprobs]
    assert {len(t.top_logprobs) for t in choice.logprobs.content} == {2}
    assert answer.usage.total_tokens == wanted.prompt_tokens + 12

    options = {"stream": True, "stream_options": {"include_usage": True}}
    *chunks, last = client.chat.completions.create(messages=HELLO, **options, **GREEDY)
    assert chunks[0].choices[0].delta.role == "assistant"
    assert "".join(chunk.choices[0].delta.content for chunk in chunks) == wanted.text
    assert [chunk.choices[0].finish_reason for chunk in chunks] == [None] * 12 + ["length"]
    assert last.usage.completion_tokens == 12


def test_a_second_turn_reuses_the_first(client):
    messages = [{"role": "user", "content": "a long question " * 8}]
    first = client.chat.completions.create(messages=messages, **GREEDY)
    messages += [first.choices[0].message.model_dump(), *HELLO]
    second = client.chat.completions.create(messages=messages, **GREEDY)
    assert second.usage.prompt_tokens_details.cached_tokens >= first.usage.prompt_tokens - 16


def test_completions_of_several_prompts_and_choices(client, local):
    answer = client.completions.create(prompt=["one", "two"], n=2, logprobs=1, **GREEDY)
    texts = [local.generate(prompt, greedy()).text for prompt in ("one", "one", "two", "two")]
    assert [(c.index, c.text) for c in answer.choices] == list(enumerate(texts))
    assert (answer.usage.prompt_tokens, len(answer.choices[0].logprobs.tokens)) == (6, 12)

    def sampled():
        request = GREEDY | {"temperature": 2}
        return [
            c.text for c in client.completions.create(prompt="a", n=2, seed=5, **request).choices
        ]

    assert sampled() == sampled() != sampled()[::-1]


def test_stop_strings_and_bias(client, server):
    request = GREEDY | {"prompt": "a", "logit_bias": {str(3 + ord("x")): 100}}
    assert client.completions.create(**request).choices[0].text == "x" * 12
    with server.stream(prompt="a", logit_bias=request["logit_bias"], stop="xxx") as response:
        chunks = [event["choices"][0] for event in events(response)]
    assert ([c["text"] for c in chunks], chunks[-1]["finish_reason"]) == ([""] * 3, "stop")


def test_pictures_come_as_data_urls(client, local):
    seen = []
    for data in picture("red"), picture("blue"):
        url = f"data:image/png;base64,{base64.b64encode(data).decode()}"
        answer = client.chat.completions.create(messages=showing(url), logprobs=True, **GREEDY)
        message = {"role": "user", "content": [{"type": "image", "image": data}]}
        seen.append([token.logprob for token in answer.choices[0].logprobs.content])
        assert seen[-1] == [t.chosen for t in local.chat([message], greedy(logprobs=0)).logprobs]
    assert seen[0] != seen[1]


def test_a_picture_reaches_the_model_in_each_protocol(client, server, local):
    data = picture("red")
    message = {"role": "user", "content": [{"type": "image", "image": data}]}
    wanted = local.chat([message], Sampling(temperature=0, max_tokens=4))
    source = {"type": "base64", "media_type": "image/png", "data": base64.b64encode(data).decode()}
    url = f"data:image/png;base64,{source['data']}"
    part = {"type": "input_image", "image_url": url, "detail": "high"}
    response = client.responses.create(
        input=[message | {"content": [part]}], temperature=0, max_output_tokens=4
    )
    assert (response.output_text, response.usage.input_tokens) == (
        wanted.text,
        wanted.prompt_tokens,
    )
    request = {"messages": [message | {"content": [{"type": "image", "source": source}]}]}
    with server.anthropic(KEY) as other:
        count = other.messages.count_tokens(model="tiny", **request).input_tokens
        answer = other.messages.create(
            model="tiny", max_tokens=4, extra_body={"temperature": 0}, **request
        )
    assert ("".join(b.text for b in answer.content), count) == (wanted.text, wanted.prompt_tokens)


def test_no_url_is_fetched_and_no_path_is_read(server, tmp_path):
    path = tmp_path / "red.png"
    path.write_bytes(picture("red"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        for url in f"http://127.0.0.1:{listener.getsockname()[1]}/", str(path), path.as_uri():
            response = server.http.post("/v1/chat/completions", json={"messages": showing(url)})
            assert response.json()["error"]["param"] == "messages.0.content.0.image_url.url"
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


@pytest.mark.parametrize(
    ("body", "error"),
    [
        ({"prompt": [1, 320]}, errors.InvalidToken),
        ({"prompt": [-1]}, errors.InvalidToken),
        ({"prompt": [10**30]}, errors.InvalidToken),
        ({"prompt": [[1], [320]]}, errors.InvalidToken),
        ({"prompt": "a", "logit_bias": {"320": 1}}, errors.InvalidToken),
        ({"prompt": "a", "logit_bias": {"a": 1}}, errors.InvalidRequest),
        ({"prompt": "a" * 9000}, errors.ContextOverflow),
        ({"prompt": "a" * 1_100_000}, errors.InvalidRequest),
        ({"prompt": "a", "max_tokens": 0}, errors.InvalidSampling),
        ({"prompt": "a", "temperature": float("nan")}, errors.InvalidSampling),
        ({"prompt": "a", "temperature": "1"}, errors.InvalidRequest),
        ({"prompt": "a", "stop": 5}, errors.InvalidSampling),
        ({"prompt": "a", "suffix": "b"}, errors.InvalidRequest),
        ({"prompt": "a", "n": 5}, errors.InvalidRequest),
        ({"prompt": "a", "\ud800": 1}, errors.InvalidRequest),
        ({"prompt": "\ud800"}, errors.InvalidPrompt),
        ({"prompt": []}, errors.InvalidPrompt),
        ({"prompt": [True]}, errors.InvalidRequest),
        ({"prompt": {"a": 1}}, errors.InvalidRequest),
        ({}, errors.InvalidRequest),
        ([], errors.InvalidRequest),
        ({"messages": []}, errors.InvalidRequest),
        ({"messages": [5]}, errors.InvalidRequest),
        ({"messages": [{"role": "tool", "content": "a"}]}, errors.InvalidRequest),
        ({"messages": HELLO, "tools": [{"type": "function"}]}, errors.InvalidRequest),
        ({"messages": HELLO, "response_format": {"type": "json_schema"}}, errors.InvalidRequest),
        ({"messages": HELLO, "top_logprobs": 2}, errors.InvalidRequest),
        ({"messages": HELLO, "max_tokens": 1, "max_completion_tokens": 2}, errors.InvalidRequest),
        ({"messages": showing("data:image/png;base64,é")}, errors.InvalidRequest),
        ({"messages": showing("data:image/png;base64,AAAA")}, errors.InvalidImage),
    ],
)
def test_bad_requests_are_refused_and_counted(server, body, error):
    before = server.metric("errors_total", code=error.code)
    route = "/v1/chat/completions" if "messages" in body else "/v1/completions"
    response = server.http.post(route, content=json.dumps(body))
    assert (response.status_code, error_class(response)) == (400, error)
    assert response.json()["error"]["help"]
    assert server.metric("errors_total", code=error.code) == before + 1


def test_the_cases_of_an_error_are_counted_in_one_series(server):
    server.complete(prompt=[1], audio=True)
    server.complete(prompt=[1], logit_bias={"yes": 1})
    lines = server.http.get("/metrics").text.splitlines()
    assert sum('name="InvalidRequest"' in line for line in lines) == 1


def test_bodies_that_are_too_large_or_not_json(server):
    for content in b"", b"{", b"\xff", b"[" * 100_000:
        response = server.http.post("/v1/completions", content=content)
        assert (response.status_code, response.json()["error"]["param"]) == (400, "body")
    response = server.complete(prompt=[[]] * 300_000)
    assert "the limit is 262,144" in response.json()["error"]["message"]
    for content in b" " * 2_000_001, iter([b" " * 1_000_001] * 2):
        response = server.http.post("/v1/completions", content=content)
        assert (response.status_code, error_class(response)) == (413, errors.RequestTooLarge)


def test_the_key_guards_all_but_health_and_the_reference(server):
    routes = {"/v1/models": 401, "/metrics": 401, "/health": 200, "/errors": 200, "/nothing": 404}
    for headers in {}, {"authorization": "Bearer wrong"}, {"authorization": b"Bearer \xe9"}:
        with httpx.Client(base_url=server.url, headers=headers, trust_env=False) as stranger:
            assert {route: stranger.get(route).status_code for route in routes} == routes
            assert error_class(stranger.post("/v1/completions")) is errors.InvalidApiKey
    assert server.http.get("/v1/completions").status_code == 405


@pytest.mark.parametrize(
    ("method", "route", "allowed"),
    [("PUT", "/v1/chat/completions", "POST"), ("POST", "/v1/models", "GET")],
)
def test_a_wrong_method_is_told_the_right_one(server, method, route, allowed):
    response = server.http.request(method, route)
    # Whether a GET route also takes HEAD depends on FastAPI's version.
    named = response.headers["allow"].split(", ")
    assert response.status_code == 405 and allowed in named
    for name in named:
        assert server.http.request(name, route).status_code != 405


def test_what_is_not_http_gets_the_apis_error(server):
    head, body = read_to_end(server.connect(b"\x16\x03\x01 hello\r\n\r\n")).split(b"\r\n\r\n")
    assert head.startswith(b"HTTP/1.1 400")
    assert json.loads(body)["error"]["name"] == "InvalidRequest"


def test_the_error_reference(server):
    assert server.http.get("/errors/FB0602").json()["name"] == "ContextOverflow"
    assert server.http.get("/errors/devicepoison").json()["code"] == "FB0003"
    assert error_class(server.http.get("/errors/FB9999")) is errors.UnknownRoute
    page = server.http.get("/errors", headers={"accept": "text/html"}).text
    assert all(error["name"] in page for error in server.http.get("/errors").json()["errors"])


@pytest.mark.parametrize("stream", [False, True])
def test_a_full_queue_refuses_until_a_client_leaves(server, stream):
    body = json.dumps({"prompt": "a", "n": 4, "max_tokens": 1000, "stream": stream})
    head = f"POST /v1/completions HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {KEY}\r\n"
    left, url = server.metric("disconnects_total"), httpx.URL(server.url)
    server.worker.suspend()
    try:
        with socket.create_connection((url.host, url.port)) as client:
            client.sendall(f"{head}Content-Length: {len(body)}\r\n\r\n{body}".encode())
            eventually(lambda: server.metric("sequences_waiting") == 4)
            response = server.complete(prompt="a")
            assert (response.status_code, response.headers["retry-after"]) == (429, "1")
        eventually(lambda: server.metric("disconnects_total") == left + 1)
    finally:
        server.worker.resume()
    assert server.complete(prompt="a").status_code == 200
    eventually(server.is_idle)


def test_a_folder_without_a_tokenizer_and_a_failure_in_mid_stream(checkpoint):
    prompt, answer, _ = expected(LLAMA)
    folder = checkpoint(tie_word_embeddings=False)
    table = folder.tensors()["model.embed_tokens.weight"]
    spoilt = table.copy()
    spoilt[bad := next(token for token in answer if token not in prompt)] = float("nan")
    folder.replace({"lm_head.weight": table, "model.embed_tokens.weight": spoilt})
    with serving(folder) as server:
        response = server.complete(prompt="text")
        assert (response.status_code, error_class(response)) == (400, errors.MissingTokenizer)
        assert str(folder.folder.parent) not in response.text
        http = openai.DefaultHttpxClient(trust_env=False)
        client = openai.OpenAI(base_url=f"{server.url}/v1", api_key="none", http_client=http)
        request, tokens = GREEDY | {"model": "llama", "max_tokens": 99}, []
        with client, pytest.raises(openai.APIError) as caught:
            for chunk in client.completions.create(prompt=prompt, stream=True, **request):
                tokens += chunk.choices[0].token_ids
        assert tokens == answer[: answer.index(bad) + 1]
        assert (caught.value.code, caught.value.body["status"]) == (
            errors.NonFiniteLogits.code,
            500,
        )
        told = caught.value.body
        assert (told["case"], sorted(told["fields"])) == ("InEmbedding", ["origin", "position"])
        worker = server.worker
    assert (server.process.returncode, worker.is_running()) == (0, False)


@pytest.mark.parametrize(
    "raised",
    [
        errors.CompilationFailed("/secret/kernel.cu(3): error"),
        errors.ModelError(ValueError("/secret"), path="/secret/config.json"),
        errors.MissingChatTemplate("/secret"),
        KeyError("/secret"),
    ],
)
def test_failures_tell_nothing_of_the_servers_files(raised):
    error = as_catalog_error(raised)
    told = describe(error, errors.http_status(error))
    assert told["code"] == error.code
    assert "secret" not in str(told) and ".py" not in str(told)


def test_the_openapi_document_lists_each_routes_errors(server):
    paths = server.http.get("/openapi.json", headers={"authorization": ""}).json()["paths"]

    def names(path, method, status):
        schema = paths[path][method]["responses"][status]["content"]["application/json"]["schema"]
        return schema["properties"]["error"]["properties"]["name"]["enum"]

    assert names("/v1/completions", "post", "429") == ["QueueFull", "ServerBusy"]
    assert "RequestAbandoned" in names("/v1/responses", "post", "500")
    assert "UnknownTool" in names("/v1/chat/completions", "post", "400")
    assert "UnknownTool" not in names("/v1/completions", "post", "400")
    assert names("/v1/models/{name}", "get", "404") == ["UnknownModel"]
    assert "401" not in paths["/health"]["get"]["responses"]


def test_the_openapi_document_is_valid_and_describes_the_bodies(server):
    document = server.http.get("/openapi.json").json()
    openapi_spec_validator.validate(document)
    for path, methods in document["paths"].items():
        assert ("post" in methods) == ("requestBody" in methods.get("post", {})), path

    def faults(path, **body):
        schema = document["paths"][path]["post"]["requestBody"]["content"]["application/json"]
        root = schema["schema"] | {"components": document["components"]}
        return [fault.json_path for fault in Draft202012Validator(root).iter_errors(body)]

    blocks = [{"role": "user", "content": [{"type": "text", "text": "a"}]}]
    for path in "/v1/chat/completions", "/v1/messages":
        assert faults(path, messages=blocks, store=True) == []
        assert faults(path, messages=[{"role": "nobody", "content": "a"}]) == ["$.messages[0].role"]
    assert faults("/v1/responses", input=[*HELLO, {"type": "item_reference", "id": "a"}]) == []


@pytest.mark.parametrize(
    ("error", "status", "fields"),
    [
        (errors.NonFiniteLogits(7), 500, {"position": 7}),
        (errors.InvalidMatrixIndex(8, 8), 500, None),
        (errors.InvalidPrompt("some text"), 400, None),
    ],
)
def test_a_client_gets_only_the_numbers_of_errors_that_are_told_in_full(error, status, fields):
    assert failures.describe(error, status).get("fields") == fields
