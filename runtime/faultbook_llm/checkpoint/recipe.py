"""Reads the files in which sentence-transformers says how to make a vector or a score of a text."""

import re
from dataclasses import dataclass, field
from typing import Literal

from faultbook_errors import (
    CheckpointNotFound,
    InvalidValue,
    UnsupportedEmbeddingSetting,
    WrongKindOfModel,
)

from .config import Config
from .container import Container
from .files import parse_document

Pooling = Literal["mean", "first", "last"]

_POOLINGS: dict[str, Pooling] = {"mean": "mean", "cls": "first", "lasttoken": "last"}
_POOLING_FILE = "1_Pooling/config.json"
# Before version 5.4, a flag for each way of pooling started like this.
_FLAG = "pooling_mode_"
# Settings that change the tokens or the result, and that we lack.
_LACKED = (
    "processing_kwargs",
    "query_length",
    "document_length",
    "query_expansion",
    "tokenizer_name_or_path",
)


@dataclass(frozen=True)
class Recipe:
    # Whether it scores pairs of texts, as a cross-encoder does, or else embeds texts.
    scores: bool
    # The most tokens in a text, if the folder says.
    limit: int | None
    prompts: dict[str, str] = field(hash=False)
    default_prompt: str
    pooling: Pooling = "first"
    pools_prompt: bool = True
    normalizes: bool = False
    # How many of a vector's first numbers are kept, unless all are.
    width: int | None = None
    sigmoid: bool = False


def wrong_kind(recipe: Recipe | None, asked: str) -> WrongKindOfModel:
    """The error that says what a model is for. One with no recipe generates text."""
    if recipe is None:
        return WrongKindOfModel.Generator(asked)
    return (WrongKindOfModel.Reranker if recipe.scores else WrongKindOfModel.Embedder)(asked)


def has_recipe(container: Container) -> bool:
    return container.text("modules.json") is not None


def read_recipe(container: Container) -> Recipe:
    """A folder with no modules is taken as sentence-transformers takes it."""
    config, model = map(container.document, ("config.json", "config_sentence_transformers.json"))
    modules, limit = _modules(container), _limit(container)
    prompts = model.section("prompts")
    named = {"query": "", "document": ""} | {key: prompts.text(key, "") for key in prompts.values}
    if (default := model.text("default_prompt_name", "")) and default not in named:
        raise model.invalid("default_prompt_name", InvalidValue.PromptName)
    classifies = any("SequenceClassification" in a for a in config.items("architectures", str))
    if classifies and "Pooling" not in modules:
        sigmoid = _has_sigmoid(config, model)
        return Recipe(True, limit, named, named.get(default, ""), sigmoid=sigmoid)
    if modules and "Pooling" not in modules:
        raise UnsupportedEmbeddingSetting.Modules(", ".join(modules))
    # With only one of the two files, a guess at the other would give other vectors in silence.
    if modules and container.text(_POOLING_FILE) is None:
        raise CheckpointNotFound.Module(path=container.source(_POOLING_FILE), other="modules.json")
    if not modules and container.text(_POOLING_FILE) is not None:
        raise CheckpointNotFound.Module(path=container.source("modules.json"), other=_POOLING_FILE)
    pooling = container.document(_POOLING_FILE)
    if modules and not pooling.values:
        raise pooling.invalid("pooling_mode", InvalidValue.Text)
    return Recipe(
        False,
        limit,
        named,
        named.get(default, ""),
        _pooling(pooling),
        pooling.flag("include_prompt", True),
        "Normalize" in modules,
        model.integer("truncate_dim") if "truncate_dim" in model else None,
    )


def _modules(container: Container) -> list[str]:
    """The name of each one's class."""
    path = container.source("modules.json")
    listed = parse_document(f'{{"modules": {container.text("modules.json") or []}}}', path)
    modules = [Config(entry, path) for entry in Config(listed, path).items("modules", dict)]
    names = [re.sub(r"^sentence_transformers\.(.*\.)?", "", m.text("type")) for m in modules]
    if names != ["Transformer", "Pooling", "Normalize"][: len(names)]:
        raise UnsupportedEmbeddingSetting.Modules(", ".join(names))
    for module, usual in zip(modules, ("", "1_Pooling"), strict=False):
        if (folder := module.text("path", "")) != usual:
            raise UnsupportedEmbeddingSetting("path", repr(folder))
    return names


def _limit(container: Container) -> int | None:
    settings = container.document("sentence_bert_config.json")
    if lacked := next((key for key in _LACKED if settings.get(key)), None):
        raise UnsupportedEmbeddingSetting(lacked, repr(settings.get(lacked)))
    if "message" in settings.section("modality_config"):
        raise UnsupportedEmbeddingSetting.ChatTemplate("message")
    if "max_seq_length" in settings:
        return settings.integer("max_seq_length")
    # A tokenizer with no limit is saved with an enormous one.
    tokenizer = container.document("tokenizer_config.json")
    limit = tokenizer.number("model_max_length", 1e30)
    return int(limit) if limit < 1 << 31 else None


def _pooling(config: Config) -> Pooling:
    flags = (key for key in config.values if key.startswith(_FLAG) and config.flag(key))
    older = [
        key.removeprefix(_FLAG).removesuffix("_tokens").removesuffix("_token") for key in flags
    ]
    mode, *more = config.items("pooling_mode", str) or older or ["mean"]
    if more or mode not in _POOLINGS:
        raise UnsupportedEmbeddingSetting("pooling_mode", " and ".join([mode, *more]))
    return _POOLINGS[mode]


def _has_sigmoid(config: Config, model: Config) -> bool:
    # transformers assumes two labels, and then saves neither key.
    labels = len(config.section("id2label").values) or config.integer("num_labels", 2)
    if labels != 1:
        raise UnsupportedEmbeddingSetting("num_labels", str(labels))
    name = config.text("sbert_ce_default_activation_function", "Sigmoid")
    name = config.section("sentence_transformers").text("activation_fn", name)
    name = model.text("activation_fn", name)
    if (kind := name.rpartition(".")[2]) not in ("Sigmoid", "Identity"):
        raise UnsupportedEmbeddingSetting("activation_fn", name)
    return kind == "Sigmoid"
