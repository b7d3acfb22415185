"""Triggers for embedders and cross-encoders."""

import numpy as np

from faultbook_llm import load
from faultbook_llm.cli.embed import embed
from support.checkpoints import ENCODERS, LLAMA
from support.errors import its_source


def trigger_wrong_kind_of_model__generator():
    with load(LLAMA, "cpu") as model:
        model.embed(["A text."])


def trigger_wrong_kind_of_model__embedder():
    with load(ENCODERS / "bert", "cpu") as model:
        model.generate("Once upon a time")


def trigger_wrong_kind_of_model__reranker():
    with load(ENCODERS / "bert-reranker", "cpu") as model:
        model.embed(["A text."])


def trigger_unsupported_embedding_setting(checkpoint):
    folder = checkpoint(ENCODERS / "bert").folder
    (folder / "1_Pooling/config.json").write_text('{"pooling_mode": "max"}')
    load(folder, "cpu")


def trigger_context_overflow__text():
    with load(ENCODERS / "bert", "cpu") as model:
        model.embed(["the cat", "the " * 58])


def trigger_context_overflow__text_at_least():
    with load(ENCODERS / "bert", "cpu") as model:
        model.embed(["the cat", "the " * 100_000])


def trigger_invalid_prompt__not_texts():
    with load(ENCODERS / "bert", "cpu") as model:
        model.embed("A text.")


def trigger_invalid_prompt__not_text():
    with load(ENCODERS / "bert", "cpu") as model:
        model.embed(["A text.", 7])


def trigger_invalid_prompt__unknown_name():
    with load(ENCODERS / "bert", "cpu") as model:
        model.embed(["A text."], prompt="passage")


def trigger_non_finite_logits__in_text(checkpoint):
    damaged = {"encoder.layer.0.output.dense.bias": np.full(64, np.nan, np.float32)}
    with load(checkpoint(ENCODERS / "bert").replace(damaged), "cpu") as model:
        model.embed(["A text."])


def trigger_output_exists__file(tmp_path):
    (tmp_path / "vectors.npy").touch()
    embed(str(ENCODERS / "bert"), output=tmp_path / "vectors.npy")


def trigger_unsupported_embedding_setting__chat_template(checkpoint):
    settings = {"modality_config": {"message": {"method": "forward"}}}
    load(checkpoint(ENCODERS / "bert").write("sentence_bert_config.json", settings), "cpu")


def trigger_unsupported_embedding_setting__modules(checkpoint):
    path = checkpoint(ENCODERS / "bert").folder / "modules.json"
    path.write_text(path.read_text().replace("normalize.Normalize", "dense.Dense"))
    load(path.parent, "cpu")


def trigger_invalid_value__multiple(checkpoint):
    with its_source():
        load(checkpoint(ENCODERS / "bert", num_attention_heads=5), "cpu")


def trigger_invalid_value__prompt_name(checkpoint):
    path = checkpoint(ENCODERS / "bert").folder / "config_sentence_transformers.json"
    path.write_text('{"default_prompt_name": "passage"}')
    with its_source():
        load(path.parent, "cpu")


def trigger_invalid_prompt__text_not_unicode():
    with load(ENCODERS / "bert", "cpu") as model:
        model.embed(["A text.", "caf\udce9"])


def trigger_invalid_prompt__query_not_text():
    with load(ENCODERS / "bert-reranker", "cpu") as model:
        model.rerank(["A query."], ["A text."])


def trigger_checkpoint_not_found__module(checkpoint):
    folder = checkpoint(ENCODERS / "bert").folder
    (folder / "1_Pooling/config.json").unlink()
    load(folder, "cpu")
