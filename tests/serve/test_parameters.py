"""What clients of other servers send and expect, on a SentencePiece-style tokenizer."""

import json

import pytest

import faultbook_errors as errors
from faultbook_llm import Sampling, load
from faultbook_llm.checkpoint.container import Folder
from faultbook_llm.text.tokenizer import Tokenizer
from support.checkpoints import Checkpoint
from support.prompts import METASPACE, byte_level, sentencepiece
from support.server import events, serving

TOKENIZER = sentencepiece(pre_tokenizer=METASPACE)
VOCAB = TOKENIZER["model"]["vocab"]
TEMPLATE = "{% for m in messages %}{{ m.reasoning_content }}{{ m.content }}</s>{% endfor %}"
HELLO = [{"role": "user", "content": "ab"}]
ROUTES = {"/v1/completions": {"prompt": "ab"}, "/v1/chat/completions": {"messages": HELLO}}
CONTEXT = 64


def folder_in(tmp_path_factory):
    folder = Checkpoint.copy("llama", tmp_path_factory.mktemp("served") / "llama")
    folder.with_tokenizer(chat_template=TEMPLATE).write("tokenizer.json", TOKENIZER)
    return folder.write(
        "generation_config.json", {"do_sample": True, "temperature": 0.6, "top_k": 20}
    )


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with serving(folder_in(tmp_path_factory), "--max-context", str(CONTEXT)) as server:
        yield server


def answer(server, route="/v1/chat/completions", **body):
    usual = {"max_tokens": 24, "ignore_eos": True, "return_token_ids": True}
    response = server.http.post(route, json=ROUTES[route] | usual | body)
    assert response.status_code == 200, response.text
    return response.json()


def ids(server, **body):
    return answer(server, **body)["choices"][0]["token_ids"]


def test_the_checkpoints_sampling_defaults(server, tmp_path_factory):
    folder = folder_in(tmp_path_factory)
    with load(folder, "cpu") as model, serving(folder, "--generation-config", "none") as plain:

        def wanted(**policy):
            return model.chat(
                HELLO, Sampling(seed=1, max_tokens=24, ignore_eos=True, **policy)
            ).token_ids

        assert ids(server, seed=1) == wanted(temperature=0.6, top_k=20) != wanted()
        assert ids(server, seed=1, temperature=9) == wanted(temperature=9, top_k=20)
        assert ids(server, seed=1, top_k=-1, temperature=None) == wanted(temperature=0.6)
        assert ids(plain, seed=1) == wanted()


def test_defaults_that_are_greedy_or_out_of_range(cpu, checkpoint):
    from faultbook_llm.serve.served import checkpoint_defaults

    def defaults(**config):
        with load(folder.write("generation_config.json", config), cpu) as model:
            return checkpoint_defaults(model)

    folder = checkpoint()
    assert defaults(do_sample=False, temperature=0.6) == {"temperature": 0}
    with pytest.raises(errors.InvalidSampling, match=r"generation_config\.json"):
        defaults(top_p=2)


def test_a_top_p_of_zero_takes_the_likeliest_token(server):
    assert ids(server, top_p=0, temperature=0.9) == ids(server, temperature=0)


def test_a_seed_of_minus_one_is_random(server):
    assert ids(server, seed=-1, temperature=9) != ids(server, seed=-1, temperature=9)


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("limit", [-1, CONTEXT - 1, 32_000])
def test_max_tokens_of_minus_one_or_past_the_room_fills_the_context(server, route, limit):
    found = answer(server, route, max_tokens=limit)
    assert found["usage"]["total_tokens"] == CONTEXT
    assert found["choices"][0]["finish_reason"] == "length"


@pytest.mark.parametrize("repeats", [CONTEXT, 600_000])
def test_an_overflow_has_the_words_that_clients_look_for(server, repeats):
    messages = [{"role": "user", "content": "ab " * repeats}]
    for route, body in {
        "/v1/chat/completions": {"messages": messages},
        "/v1/responses": {"input": messages},
        "/v1/messages": {"messages": messages},
    }.items():
        error = server.http.post(route, json=body).json()["error"]
        assert error["message"].startswith("prompt is too long (context_length_exceeded)")
        assert repeats > CONTEXT or error["code"] == "FB0602"


def test_other_servers_spellings(server):
    ours = ids(server, temperature=0, max_tokens=9, repetition_penalty=50)
    assert ours == ids(server, temperature=0, max_tokens=None, n_predict=9, repeat_penalty=50)
    assert ours != ids(server, temperature=0, max_tokens=9)


def test_the_chosen_token_is_among_the_top_logprobs(server):
    forced = {"logit_bias": {VOCAB["▁t"]: 100}, "max_tokens": 1, "logprobs": 0}
    scores = answer(server, "/v1/completions", **forced)["choices"][0]["logprobs"]
    assert scores["top_logprobs"] == [{" t": scores["token_logprobs"][0]}]


@pytest.mark.parametrize("echo", [False, True])
def test_offsets_count_text_that_a_stop_string_holds_back(server, echo):
    body = {"logit_bias": {VOCAB["▁t"]: 100}, "max_tokens": 3, "logprobs": 0, "echo": echo}
    (choice,) = answer(server, "/v1/completions", stop=" t t t!", **body)["choices"]
    start = choice["text"].index(" t t t")
    assert choice["logprobs"]["text_offset"][-3:] == [start, start + 2, start + 4]


@pytest.mark.parametrize("stop", ["", [""]])
def test_an_empty_stop_string_stops_nothing(server, stop):
    assert ids(server, stop=stop, temperature=0) == ids(server, temperature=0)


def test_reasoning_on_a_past_turn_reaches_the_template(server):
    def length(**more):
        messages = [*HELLO, {"role": "assistant", "content": "t", **more}, *HELLO]
        return answer(server, messages=messages)["usage"]["prompt_tokens"]

    assert length(reasoning_content="bbb") == length() + 3


def test_a_tokens_leading_space_is_kept(server):
    forced = {"logit_bias": {VOCAB["▁t"]: 100}, "max_tokens": 1}
    (entry,) = answer(server, logprobs=True, **forced)["choices"][0]["logprobs"]["content"]
    assert (entry["token"], entry["bytes"]) == (" t", [32, 116])
    (choice,) = answer(server, "/v1/completions", logprobs=0, **forced)["choices"]
    assert choice["logprobs"]["tokens"] == [" t"]


def test_part_of_a_character_has_its_bytes(server):
    forced = {"logit_bias": {VOCAB["<0xF0>"]: 100}, "max_tokens": 1}
    (entry,) = answer(server, logprobs=True, **forced)["choices"][0]["logprobs"]["content"]
    assert entry["bytes"] == [0xF0]


def test_the_bytes_of_a_byte_level_vocabulary_join_to_the_text(tmp_path):
    (tmp_path / "tokenizer.json").write_text(json.dumps(byte_level()))
    tokenizer, text = Tokenizer(Folder(tmp_path).tokenizer(), Folder(tmp_path)), "🌞 ab\n\né<s>"
    pieces = [tokenizer.token_bytes(token) for token in tokenizer.encode(text)]
    assert (pieces[0], b"".join(pieces)) == (b"\xf0\x9f", text.encode())
    assert [tokenizer.token_bytes(token) for token in (326, 999)] == [None, None]


@pytest.mark.parametrize("route", ROUTES)
def test_usage_is_null_until_the_last_chunk(server, route):
    body = ROUTES[route] | {"max_tokens": 3, "ignore_eos": True, "stream": True}
    asked = body | {"stream_options": {"include_usage": True}}
    *chunks, last = events(server.http.post(route, json=asked))
    assert [chunk["usage"] for chunk in chunks] == [None] * len(chunks)
    assert last["usage"]["completion_tokens"] == 3
    assert not any("usage" in chunk for chunk in events(server.http.post(route, json=body)))


@pytest.mark.parametrize(
    ("route", "logprobs"),
    list(zip(ROUTES, [{"logprobs": 20}, {"logprobs": True, "top_logprobs": 20}], strict=True)),
)
def test_a_whole_answer_is_its_stream_joined(server, route, logprobs):
    body = logprobs | {"n": 12, "seed": 1, "max_tokens": 50, "ignore_eos": True}
    joined = [{} for _ in range(12)]
    for chunk in events(server.http.post(route, json=ROUTES[route] | body | {"stream": True})):
        for key, items in (chunk["choices"][0].get("logprobs") or {}).items():
            if items is None:
                joined[chunk["choices"][0]["index"]][key] = None
                continue
            joined[chunk["choices"][0]["index"]].setdefault(key, []).extend(items)
    assert [choice["logprobs"] for choice in answer(server, route, **body)["choices"]] == joined
