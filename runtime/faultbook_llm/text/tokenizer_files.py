"""Works out the tokenizer that transformers 5 builds from a folder.

That is not always the one in tokenizer.json: a tokenizer class replaces the file's pipeline with
its own, and the files beside it add tokens.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from ..checkpoint.config import Config
from ..checkpoint.container import Container
from ..checkpoint.gguf.vocabulary import PATTERNS

Json = dict[str, Any]

SPACE = "▁"
_STANDARD_NAMES = [f"{name}_token" for name in ("bos", "eos", "unk", "sep", "pad", "cls", "mask")]
_STRIP = {"type": "Strip", "content": " ", "start": 1, "stop": 0}
_FLAGS = ("single_word", "lstrip", "rstrip", "normalized", "special")


def _sequence(kind: str, *steps: Json) -> Json:
    return {"type": "Sequence", kind: list(steps)}


def _replace(old: str, new: str) -> Json:
    return {"type": "Replace", "pattern": {"String": old}, "content": new}


def _split(pattern: Json, behavior: str) -> Json:
    return {"type": "Split", "pattern": pattern, "behavior": behavior, "invert": False}


def _byte_level(config: Config, use_regex: bool) -> Json:
    options = {"add_prefix_space": config.flag("add_prefix_space"), "use_regex": use_regex}
    return {"type": "ByteLevel", "trim_offsets": True, **options}


def _sentencepiece_decoder(*more: Json) -> Json:
    steps = _replace(SPACE, " "), {"type": "ByteFallback"}, {"type": "Fuse"}
    return _sequence("decoders", *steps, *more)


def _llama(config: Config) -> Json:
    prefixed = config.flag("add_prefix_space", True)
    scheme = "never" if not prefixed else "always" if config.flag("legacy") else "first"
    spaces = {"replacement": SPACE, "prepend_scheme": scheme, "split": False}
    return {
        "normalizer": None,
        "pre_tokenizer": {"type": "Metaspace", **spaces},
        "decoder": _sentencepiece_decoder(*[_STRIP] * prefixed),
    }


def _code_llama(config: Config) -> Json:
    spaces = _llama(Config(dict(config.values) | {"legacy": False}, config.path))
    return spaces | {"decoder": _sentencepiece_decoder(_STRIP)}


def _gemma(config: Config) -> Json:
    return {
        "normalizer": _replace(" ", SPACE),
        "pre_tokenizer": _split({"String": " "}, "MergedWithPrevious"),
        "decoder": _sentencepiece_decoder(),
    }


def _gpt2(config: Config) -> Json:
    level = _byte_level(config, use_regex=True)
    return {"normalizer": None, "pre_tokenizer": level, "decoder": level}


def _qwen(pattern: str, config: Config) -> Json:
    words, level = _split({"Regex": pattern}, "Isolated"), _byte_level(config, use_regex=False)
    steps = _sequence("pretokenizers", words, level)
    return {"normalizer": {"type": "NFC"}, "pre_tokenizer": steps, "decoder": level}


class _Class(NamedTuple):
    pipeline: Callable[[Config], Json]
    byte_level: bool
    # The named tokens that it assumes.
    tokens: dict[str, str]


_LLAMA_TOKENS = {"bos": "<s>", "eos": "</s>", "unk": "<unk>"}
_INFILLING = {"prefix": "▁<PRE>", "middle": "▁<MID>", "suffix": "▁<SUF>", "eot": "▁<EOT>"}
_QWEN_TOKENS = dict.fromkeys(("eos", "unk", "pad"), "<|endoftext|>")
_CLASSES = {
    "LlamaTokenizer": _Class(_llama, False, _LLAMA_TOKENS),
    "CodeLlamaTokenizer": _Class(_code_llama, False, _LLAMA_TOKENS | _INFILLING),
    "GemmaTokenizer": _Class(
        _gemma, False, {name: f"<{name}>" for name in ("bos", "eos", "unk", "pad", "mask")}
    ),
    "GPT2Tokenizer": _Class(_gpt2, True, dict.fromkeys(("bos", "eos", "unk"), "<|endoftext|>")),
    "RobertaTokenizer": _Class(_gpt2, True, _LLAMA_TOKENS | {"pad": "<pad>", "mask": "<mask>"}),
    "Qwen2Tokenizer": _Class(partial(_qwen, PATTERNS["qwen2"][0]), True, _QWEN_TOKENS),
    "Qwen3_5Tokenizer": _Class(partial(_qwen, PATTERNS["qwen35"][0]), True, _QWEN_TOKENS),
}
# transformers' name for taking tokenizer.json as it is.
_AS_SAVED = "TokenizersBackend"
# The class that transformers has for a model type, which it assumes where the folder names none.
_USUAL = {
    **dict.fromkeys(("qwen2", "qwen3", "qwen3_moe", "qwen3_next"), "Qwen2Tokenizer"),
    **dict.fromkeys(
        ("qwen3_5", "qwen3_5_text", "qwen3_5_moe", "qwen3_5_moe_text"), "Qwen3_5Tokenizer"
    ),
    "roberta": "RobertaTokenizer",
    **dict.fromkeys(("gemma3", "gemma3_text"), "GemmaTokenizer"),
    **dict.fromkeys(("granite", "granitemoe", "granitemoehybrid", "phi3", "glm4_moe"), _AS_SAVED),
    **dict.fromkeys(
        ("mistral", "mistral3", "ministral3", "mixtral", "llava", "smolvlm"), _AS_SAVED
    ),
}
# Published folders of these types name a wrong class, so it takes the usual one all the same.
_MISNAMED = ("qwen2", "qwen3_5", "qwen3_5_moe", "qwen3_5_moe_text")


class Resolved(NamedTuple):
    # This has the form of tokenizer.json.
    description: Json
    # `bos_token` and its like, spelt out.
    named: dict[str, str]
    # Whether decoding removes spaces before punctuation.
    cleans_spaces: bool


def resolve(description: Json, container: Container) -> Resolved:
    config = container.document("tokenizer_config.json")
    # It may have been saved while it was set to cut or pad its input.
    description = description | {"truncation": None, "padding": None}
    settings: Json = {}
    model = container.document("config.json") if container.has_tokenizer_class else None
    if kind := model and _class_of(description, config, model):
        options = {"dropout": None, "ignore_merges": False, "byte_fallback": not kind.byte_level}
        description |= kind.pipeline(config) | {"model": description["model"] | options}
        settings = {f"{name}_token": text for name, text in kind.tokens.items()}
    elif model:
        description |= _encoder_pipeline(description, config, model)
    if container.document("sentence_bert_config.json").flag("do_lower_case"):
        steps = filter(None, ({"type": "Lowercase"}, description.get("normalizer")))
        description["normalizer"] = _sequence("normalizers", *steps)
    settings |= config.values
    if "added_tokens_decoder" not in config:
        settings |= container.document("special_tokens_map.json").values
    named, unnamed = _special_tokens(settings)
    spelt = {name: token["content"] for name, token in named.items()}

    added = {token["content"]: token for token in description.get("added_tokens") or []}
    for token in _listed_tokens(config, container, added, [*named.values(), *unnamed]):
        special = token["special"] or token["content"] in spelt.values()
        added[token["content"]] = added.get(token["content"], {}) | token | {"special": special}
    for token in *named.values(), *unnamed:
        added.setdefault(token["content"], token)
        if kind is _CLASSES["Qwen2Tokenizer"]:
            added[token["content"]] |= _token(token["content"], special=True)
    description["added_tokens"] = with_ids(list(added.values()), description["model"])
    cleans = config.flag("clean_up_tokenization_spaces") and not _is_bpe(description)
    return Resolved(description, spelt, cleans)


def has_step(component: object, kind: str) -> bool:
    if isinstance(component, list):
        return any(has_step(step, kind) for step in component)
    return isinstance(component, dict) and (
        component.get("type") == kind or has_step(list(component.values()), kind)
    )


def with_ids(tokens: list[Json], model: Json) -> list[Json]:
    """A token that the vocabulary lacks takes the next free id, whichever id its file gives it."""
    vocab = model["vocab"]
    if isinstance(vocab, list):
        vocab = {entry[0]: i for i, entry in enumerate(vocab)}
    free = max([len(vocab), *(token["id"] + 1 for token in tokens if "id" in token)])
    numbered = []
    for token in tokens:
        if (found := token.get("id", vocab.get(token["content"]))) is None:
            found, free = free, free + 1
        numbered.append(token | {"id": found})
    return numbered


def _is_bpe(description: Json) -> bool:
    return "merges" in description["model"]


def _class_of(description: Json, config: Config, model: Config) -> _Class | None:
    family = model.text("model_type", "")
    usual = _USUAL.get(family, "")
    name = config.text("tokenizer_class", model.text("tokenizer_class", usual))
    # A folder that brings code of its own is trusted to name its class.
    if (usual == _AS_SAVED or family in _MISNAMED) and "auto_map" not in config:
        name = usual
    kind = _CLASSES.get(name.removesuffix("Fast"))
    # A class for another kind of vocabulary would make nonsense of this one.
    byte_level = has_step(description.get("pre_tokenizer"), "ByteLevel")
    return kind if kind and _is_bpe(description) and kind.byte_level == byte_level else None


def _encoder_pipeline(description: Json, config: Config, model: Config) -> Json:
    """What the classes of BERT and its kin put in place of the file's own steps."""
    usual = {"bert": "BertTokenizer", "xlm-roberta": "XLMRobertaTokenizer"}
    name = config.text("tokenizer_class", usual.get(model.text("model_type", ""), ""))
    vocab = description["model"]["vocab"]
    if name.startswith("BertTokenizer") and isinstance(vocab, dict) and not _is_bpe(description):
        normalizer = {
            "type": "BertNormalizer",
            "clean_text": True,
            "handle_chinese_chars": config.flag("tokenize_chinese_chars", True),
            "strip_accents": config.flag("strip_accents") if "strip_accents" in config else None,
            "lowercase": config.flag("do_lower_case", True),
        }
        return {"normalizer": normalizer, "pre_tokenizer": {"type": "BertPreTokenizer"}}
    if name.startswith("XLMRobertaTokenizer") and isinstance(vocab, list):
        scheme = "always" if config.flag("add_prefix_space", True) else "never"
        spaces = {"type": "Metaspace", "replacement": SPACE, "prepend_scheme": scheme}
        return {"pre_tokenizer": _sequence("pretokenizers", {"type": "WhitespaceSplit"}, spaces)}
    return {}


def _token(given: str | Json, *, special: bool) -> Json:
    fields: Json = {"content": given} if isinstance(given, str) else given
    special = special or fields.get("special", False)
    flags = {flag: fields.get(flag, flag == "normalized" and not special) for flag in _FLAGS}
    return flags | {"content": fields["content"], "special": special}


def _special_tokens(settings: Json) -> tuple[dict[str, Json], list[Json]]:
    """Those that a template knows by a name, and the others."""
    extra = settings.get("extra_special_tokens") or settings.get("additional_special_tokens") or []
    named = dict.fromkeys(_STANDARD_NAMES) | {
        k: v for k, v in settings.items() if k.endswith("_token")
    }
    if isinstance(extra, dict):
        named, extra = named | extra, []
    return (
        {k: _token(v, special=True) for k, v in named.items() if v and isinstance(v, str | dict)},
        [_token(token, special=True) for token in extra],
    )


def _listed_tokens(
    config: Config, container: Container, in_file: dict[str, Json], specials: list[Json]
) -> list[Json]:
    if "added_tokens_decoder" in config:
        listed = config.section("added_tokens_decoder").values
        return [_token(listed[key], special=False) for key in sorted(listed, key=int)]
    older = container.document("added_tokens.json").values
    spellings = {token["content"] for token in specials}
    return [_token(token, special=False) for token in in_file.values()] + [
        _token(text, special=text in spellings)
        for text in sorted(older, key=older.__getitem__)
        if text not in in_file
    ]
