"""Embeddings and reranking, beside a language model on one port."""

import base64
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import faultbook_errors as errors
from faultbook_llm import load
from faultbook_llm.models.memory import Budget
from faultbook_llm.worker import sharing
from support.checkpoints import ENCODERS, LLAMA
from support.in_process import InProcessServer
from support.server import error_class, eventually, serving

BERT, RERANKER = ENCODERS / "bert", ENCODERS / "bert-reranker"
# More than a model is given at once.
TEXTS = ["", "Ünïcödé, 漢字", *(f"the cat {'a ' * (n % 9)}{n}" for n in range(300))]
LONG = "the rain " * 200


@pytest.fixture
def server(shared_server):
    return shared_server


@pytest.fixture(scope="module")
def vectors():
    with load(BERT, "cpu", threads=1) as model:
        return model.embed([*TEXTS, LONG], truncate=True)


def test_each_model_is_listed_under_its_id(server):
    with server.openai() as openai, server.anthropic() as anthropic:
        for client in openai, anthropic:
            assert [model.id for model in client.models.list()] == ["agent", "bert", RERANKER.name]


def test_vectors_are_those_of_the_python_api_in_both_encodings(server, vectors):
    with server.openai() as client:
        answer = client.embeddings.create(model="bert", input=TEXTS, encoding_format="float")
    assert [item.index for item in answer.data] == list(range(len(TEXTS)))
    assert np.array_equal([item.embedding for item in answer.data], vectors[:-1])
    body = {"input": LONG, "encoding_format": "base64", "truncate": True}
    answer = server.http.post("/v1/embeddings", json=body).json()
    assert base64.b64decode(answer["data"][0]["embedding"]) == vectors[-1].tobytes()
    limit = server.http.get("/v1/models/bert").json()["max_model_len"]
    assert (answer["model"], answer["usage"]["prompt_tokens"]) == ("bert", limit)


def test_documents_come_best_first(server):
    with load(RERANKER, "cpu", threads=1) as model:
        scores = model.rerank("a cat", TEXTS[:9]).tolist()
    body = {"query": "a cat", "documents": [{"text": TEXTS[0]}, *TEXTS[1:9]]}
    wanted = [{"index": i, "relevance_score": s} for i, s in enumerate(scores)]
    wanted.sort(key=lambda result: -result["relevance_score"])
    assert server.http.post("/v1/rerank", json=body).json()["results"] == wanted
    top = server.http.post("/v1/rerank", json=body | {"top_n": 1, "return_documents": True})
    assert top.json()["results"] == [wanted[0] | {"document": {"text": TEXTS[wanted[0]["index"]]}}]
    assert server.http.post("/v1/rerank", json=body | {"documents": []}).json()["results"] == []


@pytest.mark.parametrize(
    ("route", "body", "error"),
    [
        ("embeddings", {"input": ["a", LONG]}, errors.ContextOverflow),
        ("embeddings", {"input": []}, errors.InvalidRequest),
        ("embeddings", {"input": [1, 2]}, errors.InvalidRequest),
        ("embeddings", {"input": ["a"] * 5000}, errors.InvalidRequest),
        ("embeddings", {"input": "\ud800"}, errors.InvalidPrompt),
        ("embeddings", {"input": "a", "prompt_name": "none"}, errors.InvalidPrompt),
        ("embeddings", {"input": "a", "model": "agent"}, errors.WrongKindOfModel),
        ("embeddings", {"input": "a", "model": "other"}, errors.UnknownModel),
        ("rerank", {"query": "a", "documents": [LONG]}, errors.ContextOverflow),
        ("rerank", {"query": "a", "documents": [], "model": "bert"}, errors.WrongKindOfModel),
        ("completions", {"prompt": "a", "model": "bert"}, errors.WrongKindOfModel),
    ],
    ids=lambda value: str(value)[:30].encode("ascii", "replace").decode(),
)
def test_refusals(server, route, body, error):
    assert error_class(server.http.post(f"/v1/{route}", content=json.dumps(body))) is error


def test_vectors_count_against_the_buffer(closing):
    small = InProcessServer(closing(load(BERT, "cpu", threads=1, supervised=True)), max_buffer=9000)
    small.post("/v1/embeddings", {"input": "a"})
    with pytest.raises(errors.RequestTooCostly):
        small.post("/v1/embeddings", {"input": ["a"] * 100})
    assert small.service.buffer.total == small.service.places.total == 0


def test_models_that_fit_only_one_at_a_time_are_refused(cpu, monkeypatch):
    monkeypatch.setattr(type(cpu), "memory", lambda _: (free, free))
    free, budget = 1 << 40, Budget(kv_memory=2 << 30)
    shares = sharing.share([LLAMA, BERT, LLAMA], cpu, budget, progress=False)
    assert [round((share.kv_memory or 0) / 2**30, 2) for share in shares] == [1, 0, 1]
    free = 3 << 29
    sharing.share([LLAMA], cpu, Budget(kv_memory=1 << 30), progress=False)
    with pytest.raises(errors.OutOfMemory, match="planned together"):
        sharing.share([LLAMA, BERT, LLAMA], cpu, budget, progress=False)


@pytest.mark.slow
def test_a_worker_that_dies_or_is_stuck_costs_no_vector_and_stops_no_other_model(vectors):
    with serving(LLAMA, str(BERT)) as server, ThreadPoolExecutor(1) as pool:
        _, embedder = sorted(server.workers, key=lambda worker: worker.create_time())
        embedder.suspend()
        answer = pool.submit(server.http.post, "/v1/embeddings", json={"input": TEXTS})
        eventually(lambda: server.metric("sequences_waiting"))
        assert server.complete(prompt=[1]).status_code == 200
        embedder.kill()
        found = [item["embedding"] for item in answer.result().json()["data"]]
        assert np.array_equal(found, vectors[:-1])
        assert server.metric("worker_restarts_total") == 1


@pytest.mark.slow
def test_a_worker_waits_for_its_turn_but_only_once_for_one_that_is_stuck(tmp_path):
    program = """if True:
        import signal, sys
        from faultbook_llm.worker.sharing import Turns

        stuck, other = Turns(sys.argv[1]), Turns(sys.argv[1])
        signal.signal(signal.SIGALRM, lambda *_: (print("waited"), other._give_up()))
        for _ in range(2):
            with stuck:
                for _ in range(2):
                    with other:
                        print("ran")
            with other:
                print("alone")
    """
    printed = subprocess.check_output([sys.executable, "-c", program, tmp_path], text=True)
    assert printed.split() == ["waited", "ran", "ran", "alone"] * 2
