"""The pipeline of each family's tokenizer.json, on a tiny vocabulary."""

import json

import pytest

from faultbook_llm.engine.detokenizer import Detokenizer
from faultbook_llm.engine.prompts.tokenizer import Tokenizer
from support.checkpoints import byte_tokenizer

START = {
    "type": "TemplateProcessing",
    "single": [
        {"SpecialToken": {"id": "<s>", "type_id": 0}},
        {"Sequence": {"id": "A", "type_id": 0}},
    ],
    "pair": [{"Sequence": {"id": "A", "type_id": 0}}, {"Sequence": {"id": "B", "type_id": 1}}],
    "special_tokens": {"<s>": {"id": "<s>", "ids": [1], "tokens": ["<s>"]}},
}
LEVEL = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": False}
WORDS = r"(?i:'s|'t)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s+(?!\S)|\s+"
BYTES = "<0xC3>", "<0xA9>"


def replacing(old, new):
    return {"type": "Replace", "pattern": {"String": old}, "content": new}


def split(pattern, behavior):
    return {"type": "Split", "pattern": pattern, "behavior": behavior, "invert": False}


def sentencepiece(strips, **parts):
    tokens = ["<unk>", "<s>", "</s>", *(f"<0x{b:02X}>" for b in range(256)), *"▁ab", "ab", "▁ab"]
    vocab = {token: i for i, token in enumerate(tokens)}
    model = {"type": "BPE", "vocab": vocab, "merges": ["a b", "▁ ab"], "unk_token": "<unk>"}
    decoders = [replacing("▁", " "), {"type": "ByteFallback"}, {"type": "Fuse"}]
    decoders += [{"type": "Strip", "content": " ", "start": 1, "stop": 0}] * strips
    return byte_tokenizer() | {
        "model": model | {"byte_fallback": True, "fuse_unk": True},
        "pre_tokenizer": None,
        "post_processor": START,
        "decoder": {"type": "Sequence", "decoders": decoders},
        **parts,
    }


def byte_level(options, **parts):
    base = byte_tokenizer()
    base["model"]["vocab"] |= {"ab": 320, "Ġab": 321}
    base["model"] |= {"merges": [["a", "b"], ["Ġ", "ab"]], **options}
    steps = [split({"Regex": WORDS}, "Isolated"), LEVEL]
    return base | {"pre_tokenizer": {"type": "Sequence", "pretokenizers": steps}, **parts}


LEGACY = [{"type": "Prepend", "prepend": "▁"}, replacing(" ", "▁")]
METASPACE = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "first", "split": False}
# Each with the tokens of "ab abé".
FAMILIES = {
    "llama 2": (
        sentencepiece(True, normalizer={"type": "Sequence", "normalizers": LEGACY}),
        ["<s>", "▁ab", "▁ab", *BYTES],
    ),
    "mistral": (sentencepiece(True, pre_tokenizer=METASPACE), ["<s>", "▁ab", "▁ab", *BYTES]),
    "gemma 3": (
        sentencepiece(
            False,
            normalizer=replacing(" ", "▁"),
            pre_tokenizer=split({"String": " "}, "MergedWithPrevious"),
        ),
        ["<s>", "ab", "▁ab", *BYTES],
    ),
    "llama 3": (
        byte_level(
            {"ignore_merges": True},
            post_processor={"type": "Sequence", "processors": [LEVEL, START]},
        ),
        ["<s>", "ab", "Ġab", "Ã", "©"],
    ),
    "qwen": (
        byte_level(
            {"continuing_subword_prefix": "", "end_of_word_suffix": ""},
            normalizer={"type": "NFC"},
            post_processor=LEVEL,
        ),
        ["ab", "Ġab", "Ã", "©"],
    ),
}


@pytest.fixture(params=FAMILIES)
def family(request, tmp_path):
    description, tokens = FAMILIES[request.param]
    (tmp_path / "tokenizer.json").write_text(json.dumps(description))
    return Tokenizer(tmp_path / "tokenizer.json"), [
        description["model"]["vocab"][t] for t in tokens
    ]


def test_text_becomes_the_familys_tokens_and_streams_back(family):
    tokenizer, ids = family
    assert tokenizer.encode("ab abé") == ids
    assert tokenizer.decode(ids) == "ab abé"
    detokenizer = Detokenizer(tokenizer.decode, ids[:-3])
    assert [detokenizer.add(token) for token in ids[-3:]] == [" ab", "", "é"]


def test_a_special_token_can_be_taken_as_text(family):
    tokenizer, _ = family
    assert tokenizer.encode("</s>", framed=False) == [2]
    literal = tokenizer.encode("</s>", framed=False, literal=True)
    assert (2 in literal, tokenizer.decode(literal)) == (False, "</s>")
