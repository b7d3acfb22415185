"""Embedders and cross-encoders, against what sentence-transformers gives for the same folders."""

import json
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import faultbook_errors as errors
from faultbook_llm import load
from faultbook_llm.cli.embed import embed
from faultbook_llm.cli.inspect import inspect
from faultbook_llm.cli.quantize import quantize
from support.checkpoints import ENCODERS, LLAMA
from support.devices import command

BERT, RERANKER = ENCODERS / "bert", ENCODERS / "bert-reranker"
# Keys and values are float16, and on a GPU so are the queries.
TOLERANCE = 2e-3


def expected(folder):
    stored = json.loads((folder / "expected.json").read_text())
    return stored["texts"], stored["results"]


def assert_near(got, wanted):
    assert (got.dtype, got.shape) == (np.float32, np.shape(wanted))
    assert np.abs(got - wanted).max() <= TOLERANCE * np.abs(wanted).max()


def edited(checkpoint, folder, file, **changes):
    path = checkpoint(folder).folder / file
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))
    return path.parents[file.count("/")]


def random_texts(count):
    rng = random.Random(0)
    return [
        " ".join(rng.choices(["the", "cat", "in", "x"], k=rng.randrange(40))) for _ in range(count)
    ]


@pytest.mark.parametrize("name", ["bert", "roberta", "xlm-roberta", "qwen3"])
def test_vectors(device, name):
    texts, results = expected(ENCODERS / name)
    with load(ENCODERS / name, device) as model:
        for prompt, wanted in results.items():
            assert_near(model.embed(texts, prompt=prompt or None, truncate=True), wanted)


@pytest.mark.parametrize("name", ["bert-reranker", "xlm-roberta-reranker"])
def test_scores(device, name):
    texts, results = expected(ENCODERS / name)
    with load(ENCODERS / name, device) as model:
        for query, wanted in results.items():
            assert_near(model.rerank(query, texts, truncate=True), wanted)


@pytest.mark.parametrize("name", ["bert", "qwen3"])
def test_a_vector_has_the_same_bits_in_any_batch_on_any_threads(name):
    texts = random_texts(700)
    with load(ENCODERS / name, "cpu", threads=3) as model, ThreadPoolExecutor(4) as pool:
        together = model.embed(iter(texts), truncate=True)
        parts = pool.map(lambda i: model.embed(texts[i : i + 70], truncate=True), range(0, 700, 70))
        assert np.concatenate(list(parts)).tobytes() == together.tobytes()
        assert model.embed([]).shape == (0, 64)
    with load(ENCODERS / name, "cpu", threads=1) as model:
        for i in range(0, 700, 23):
            assert model.embed([texts[i]], truncate=True).tobytes() == together[i].tobytes()


def test_a_text_at_the_limit_fits_and_one_more_token_does_not(cpu):
    with load(BERT, cpu) as model:
        fits = model.embed(["the " * 46])
        with pytest.raises(errors.ContextOverflow) as caught:
            model.embed(["a", "the " * 47])
        assert (caught.value.index, caught.value.tokens, caught.value.limit) == (1, 49, 48)
        for long in "the " * 47, "the " * 2_000_000, " " * 100_000 + "the " * 47:
            assert np.array_equal(model.embed([long], truncate=True), fits)
    with load(BERT, cpu, max_context=66) as model:
        assert model.embed(["the " * 64]).shape == (1, 64)
    with pytest.raises(errors.InvalidExecutionPlan):
        load(BERT, cpu, max_context=67)
    with load(RERANKER, cpu) as model, pytest.raises(errors.ContextOverflow, match="49 tokens"):
        model.rerank("the " * 20, ["cat " * 26])


def test_a_text_that_is_longer_than_a_step_has_one_to_itself(cpu, checkpoint):
    folder = checkpoint(ENCODERS / "qwen3", max_position_embeddings=4096).folder
    texts = ["x" * 300, "y" * 700, "z" * 100, "w" * 300]
    with load(folder, cpu, max_context=4096) as model:
        alone = [model.embed([text])[0] for text in texts]
        engine = model._engine
        queued = [engine.submit_for_logits(p) for p in model._frontend.texts(texts, None, False)]
        steps = [[len(chunk.ids) for chunk in engine.step()] for _ in range(3)]
    assert steps == [[301, 101], [701], [301]]
    assert np.array_equal([sequence.logits[0] for sequence in queued], alone)


def test_a_model_says_what_it_is_for(cpu):
    uses = {
        "generates text": lambda model: model.logits([3, 4]),
        "into vectors": lambda model: model.embed(["a"]),
        "scores documents": lambda model: model.rerank("a", ["b"]),
    }
    for folder, purpose in zip((LLAMA, BERT, RERANKER), uses, strict=True):
        with load(folder, cpu) as model:
            refused = [use for other, use in uses.items() if other != purpose]
            chats = [lambda m: m.chat([{"role": "user", "content": "a"}]), lambda m: m.session()]
            for use in refused + chats * (folder != LLAMA):
                with pytest.raises(errors.WrongKindOfModel, match=purpose):
                    use(model)
    for model, draft in (LLAMA, BERT), (BERT, "ngram"):
        with pytest.raises(errors.WrongKindOfModel):
            load(model, cpu, draft=draft)


@pytest.mark.parametrize(
    ("folder", "file", "changes", "words"),
    [
        (BERT, "1_Pooling/config.json", {"pooling_mode": ["cls", "mean"]}, "cls and mean"),
        (
            BERT,
            "1_Pooling/config.json",
            {"pooling_mode": None, "pooling_mode_max_tokens": True},
            "max",
        ),
        (BERT, "sentence_bert_config.json", {"query_length": 8}, "query_length"),
        (BERT, "config.json", {"position_embedding_type": "relative_key"}, "relative_key"),
        (BERT, "config.json", {"is_decoder": True}, "is_decoder"),
        (BERT, "config.json", {"model_type": "mpnet"}, "mpnet"),
        (BERT, "config.json", {"model_type": "llama"}, "llama"),
        (RERANKER, "config.json", {"id2label": {"0": "no", "1": "yes"}}, "labels"),
        (RERANKER, "config_sentence_transformers.json", {"activation_fn": "torch.nn.Tanh"}, "Tanh"),
    ],
)
def test_what_we_lack_is_refused_by_name(cpu, checkpoint, folder, file, changes, words):
    with pytest.raises(errors.PlanningError, match=words):
        load(edited(checkpoint, folder, file, **changes), cpu)


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("1_Pooling/config.json", None),
        ("modules.json", None),
        ("modules.json", ""),
        ("modules.json", "[]"),
    ],
)
def test_a_folder_that_was_copied_in_part_is_refused(cpu, checkpoint, file, text):
    folder = checkpoint(BERT).folder
    (folder / file).unlink() if text is None else (folder / file).write_text(text)
    with pytest.raises(errors.CheckpointNotFound.Module) as caught:
        load(folder, cpu)
    assert caught.value.path == folder / file


def test_a_bad_text_is_named_by_its_place(cpu):
    with load(BERT, cpu) as model:
        for bad in None, "caf\udce9":
            with pytest.raises(errors.InvalidPrompt, match="text 300, counted from 0"):
                model.embed(["a"] * 300 + [bad])


def test_only_texts_in_one_row_are_taken(cpu):
    class Table(list):
        """Iterating over a pandas DataFrame gives the names of its columns."""

        ndim = 2

    with load(BERT, cpu) as model:
        assert (model.embed(np.array(["a", "b"])) == model.embed({"a": 1, "b": 2}.keys())).all()
        for texts in Table(["text"]), np.array("a"), {"a", "b"}:
            with pytest.raises(errors.InvalidPrompt.NotTexts):
                model.embed(texts)


@pytest.mark.parametrize(
    ("folder", "task"), [(BERT, "embed"), (RERANKER, "rerank"), (LLAMA, "generate")]
)
def test_inspect_says_what_a_model_is_for(capsys, folder, task):
    inspect(str(folder), "cpu")
    shown = capsys.readouterr().out
    assert f"Task       {task}\n" in shown
    assert ("K/V cache" in shown) == (task == "generate")


def test_the_command_names_a_missing_folder(tmp_path):
    with pytest.raises(OSError, match=r"absent'$"):
        embed(str(BERT), output=tmp_path / "absent/vectors.npy")


def test_older_spellings_and_a_narrower_vector(cpu, checkpoint):
    texts, results = expected(ENCODERS / "roberta")
    copy = checkpoint(ENCODERS / "roberta")
    renamed = {
        "roberta."
        + name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): tensor
        for name, tensor in copy.tensors().items()
    }
    copy.store(renamed | {"lm_head.bias": np.zeros(3, np.float32)})
    flags = {"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}
    (copy.folder / "1_Pooling/config.json").write_text(json.dumps(flags))
    (copy.folder / "config_sentence_transformers.json").write_text('{"truncate_dim": 5}')
    with load(copy.folder, cpu) as model:
        assert_near(model.embed(texts, truncate=True), np.array(results[""])[:, :5])


def test_lower_case_as_the_folder_asks(cpu, checkpoint):
    folder = edited(
        checkpoint, ENCODERS / "roberta", "sentence_bert_config.json", do_lower_case=True
    )
    with load(folder, cpu) as model:
        upper, lower = model.embed(["The CAT", "the cat"])
    assert np.array_equal(upper, lower)


@pytest.mark.parametrize("name", ["bert", "qwen3", "bert-reranker"])
def test_a_quantized_copy_does_the_same_job(cpu, tmp_path, capsys, name):
    texts, results = expected(ENCODERS / name)
    quantize(str(ENCODERS / name), tmp_path / "out", bits=8)
    assert ("scores differ" if "reranker" in name else "cosine") in capsys.readouterr().out
    key, wanted = [*results.items()][1]
    with load(tmp_path / "out", cpu) as model:
        if "reranker" in name:
            got = model.rerank(key, texts, truncate=True)
        else:
            got = model.embed(texts, prompt=key, truncate=True)
    assert 0 < np.linalg.norm(got - wanted) < 0.05 * np.linalg.norm(wanted)


def test_a_supervised_embedder_outlives_its_worker(cpu):
    texts = random_texts(300)
    with load(BERT, cpu) as model:
        wanted = model.embed(texts, prompt="query", truncate=True)
    with load(BERT, "cpu", threads=1, supervised=True) as model:

        def killing():
            yield from texts[:256]
            model._engine._worker.kill()
            yield from texts[256:]

        assert np.array_equal(model.embed(killing(), prompt="query", truncate=True), wanted)
        assert model._engine.restarts == 1


def test_the_command(cpu, tmp_path):
    lines, source = ["the cat", "", "ünï\x0bcode\u2028 stays on its line"], tmp_path / "in.txt"
    source.write_bytes("\r\n".join(lines).encode("utf-8-sig"))
    with load(BERT, cpu) as model:
        wanted = model.embed(lines)
    assert command("embed", BERT, source, "-o", tmp_path / "out.npy").returncode == 0
    assert np.array_equal(np.load(tmp_path / "out.npy"), wanted)
    printed = command("embed", BERT, "--device", "cpu", stdin="\n".join(lines) + "\n").stdout
    rows = [json.loads(line) for line in printed.splitlines()]
    assert [row["index"] for row in rows] == [0, 1, 2]
    assert np.array_equal(np.float32([row["embedding"] for row in rows]), wanted)
    refused = command("embed", BERT, "-o", tmp_path / "more.jsonl", stdin="a\n" + "the " * 99)
    assert (refused.returncode, "text 1" in refused.stderr) == (65, True)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.txt", "out.npy"]
