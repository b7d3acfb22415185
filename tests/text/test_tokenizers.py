"""The pipeline of each family's tokenizer.json, on a tiny vocabulary."""

import json

import pytest

from faultbook_llm.checkpoint.container import Folder
from faultbook_llm.text.detokenizer import Detokenizer
from faultbook_llm.text.spellings import Spellings
from faultbook_llm.text.tokenizer import Tokenizer
from support.prompts import (
    LEGACY,
    LEVEL,
    METASPACE,
    START,
    byte_level,
    replacing,
    sentencepiece,
    split,
)

BYTES = "<0xC3>", "<0xA9>"
# Each with the tokens of "ab abé".
FAMILIES = {
    "llama 2": (
        sentencepiece(True, normalizer=LEGACY),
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
    return Tokenizer(Folder(tmp_path).tokenizer(), Folder(tmp_path)), [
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
    literal = tokenizer.encode_rendered(Spellings(["</s>"]).hide("</s>"))
    assert (2 in literal, tokenizer.decode(literal)) == (False, "</s>")
