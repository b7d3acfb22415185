"""The tokenizer cases that ship in llama.cpp's source, which LLAMA_CPP names."""

import os
from pathlib import Path

import pytest

from faultbook_llm.checkpoint.gguf.container import Gguf
from faultbook_llm.text.tokenizer import Tokenizer

SEPARATOR = "\n__ggml_vocab_test__\n"
VOCABULARIES = (
    "llama-spm llama-bpe qwen2 qwen35 phi-3 gemma-4 refact starcoder gpt-2 deepseek-coder"
)


@pytest.mark.parametrize("name", VOCABULARIES.split())
def test_cases(name):
    path = Path(os.environ["LLAMA_CPP"], f"models/ggml-vocab-{name}.gguf")
    container = Gguf(path)
    tokenizer = Tokenizer(container.tokenizer(), container)
    texts = Path(f"{path}.inp").read_bytes().decode().removesuffix(SEPARATOR).split(SEPARATOR)
    lines = Path(f"{path}.out").read_text().splitlines()
    assert len(texts) > 40
    for text, line in zip(texts, lines, strict=True):
        ids = list(map(int, line.split()))
        assert tokenizer.encode(text, framed=False) == ids
        assert tokenizer.decode(ids) == text
