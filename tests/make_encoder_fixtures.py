"""Write tiny embedders and cross-encoders with sentence-transformers, and their results.

Usage: python make_encoder_fixtures.py
"""

import json
import shutil
import string
import tempfile
from importlib.metadata import version
from pathlib import Path

import torch
import transformers
from sentence_transformers import CrossEncoder, SentenceTransformer
from sentence_transformers.sentence_transformer import modules
from tokenizers import pre_tokenizers, processors

ROOT = Path(__file__).parent / "encoders"
LIMIT = 48
TEXTS = [
    "The cat sat on the mat.",
    "",
    "  Two  spaces,\ta tab and\na new line ",
    "Ünïcödé, 漢字 and ελληνικά 🙂",
    "a",
    "marks stay marks: [SEP] <pad> </s> <|endoftext|>",
    "the rain in the north " * 30,
]
QUERIES = ["where is the cat", "the long and the short of it " * 4]
PROMPTS = {"query": "find: ", "document": "in the book "}
WORDS = ["the", "cat", "in", "and", "rain"]
SHAPE = {
    "hidden_size": 64,
    "intermediate_size": 128,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "max_position_embeddings": 66,
}


def numbered(tokens):
    return {token: i for i, token in enumerate(tokens)}


def tokenizer_for(family):
    letters, specials = string.ascii_letters + string.punctuation, ["<s>", "<pad>", "</s>", "<unk>"]
    if family == "bert":
        marks = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
        pieces = [*marks, *letters, *(f"##{c}" for c in string.ascii_letters), *WORDS, "漢"]
        return transformers.BertTokenizer(numbered(pieces))
    if family == "xlm-roberta":
        pieces = [*specials, "▁", *letters, *(f"▁{word}" for word in WORDS), "<mask>"]
        return transformers.XLMRobertaTokenizer([(piece, -1.0) for piece in pieces])
    pieces = [*sorted(pre_tokenizers.ByteLevel.alphabet()), "th", "the"]
    merges = [("t", "h"), ("th", "e")]
    if family == "roberta":
        return transformers.RobertaTokenizer(numbered([*specials, *pieces, "<mask>"]), merges)
    tokenizer = transformers.Qwen2Tokenizer(numbered([*pieces, "<|endoftext|>"]), merges)
    end = tokenizer.eos_token, tokenizer.eos_token_id
    frame = processors.TemplateProcessing(single=f"$A {end[0]}", special_tokens=[end])
    tokenizer.backend_tokenizer.post_processor = frame
    return tokenizer


def write_backbone(folder, family, kind, **settings):
    torch.manual_seed(0)
    tokenizer = tokenizer_for(family)
    tokenizer.model_max_length = LIMIT
    config = transformers.AutoConfig.for_model(
        family, vocab_size=len(tokenizer), pad_token_id=tokenizer.pad_token_id, **SHAPE, **settings
    )
    model = kind.from_config(config)
    # The usual start has tiny weights, zero biases and norms of one, which would hide mistakes.
    for name, weight in model.named_parameters():
        spread = weight.shape[-1] ** -0.5 if weight.ndim == 2 else 0.2
        weight.data = torch.randn_like(weight) * spread + ("norm.weight" in name.lower())
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)


def embedder(folder, family, pooling, *, normalize, include_prompt=True, default=None, **settings):
    with tempfile.TemporaryDirectory() as backbone:
        write_backbone(backbone, family, transformers.AutoModel, **settings)
        parts = [
            modules.Transformer(backbone),
            modules.Pooling(SHAPE["hidden_size"], pooling, include_prompt),
            *[modules.Normalize()] * normalize,
        ]
        model = SentenceTransformer(modules=parts, prompts=PROMPTS, default_prompt_name=default)
        model.save(str(folder), create_model_card=False)
    model = SentenceTransformer(str(folder))
    return {
        name or "": model.encode(TEXTS, prompt_name=name, batch_size=1)
        .astype(float)
        .round(6)
        .tolist()
        for name in (None, "query")
    }


def reranker(folder, family, *, saved_again, **settings):
    kind = transformers.AutoModelForSequenceClassification
    write_backbone(folder, family, kind, num_labels=1, **settings)
    if saved_again:
        model = CrossEncoder(str(folder), activation_fn=torch.nn.Identity())
        with tempfile.TemporaryDirectory() as copy:
            model.save(copy, create_model_card=False)
            shutil.copytree(copy, folder, dirs_exist_ok=True)
    model = CrossEncoder(str(folder))
    return {query: model.predict([(query, text) for text in TEXTS]).tolist() for query in QUERIES}


CASES = {
    "bert": lambda folder: embedder(folder, "bert", "mean", normalize=True, include_prompt=False),
    "roberta": lambda folder: embedder(
        folder, "roberta", "cls", normalize=False, type_vocab_size=1
    ),
    "xlm-roberta": lambda folder: embedder(
        folder, "xlm-roberta", "mean", normalize=False, default="document", hidden_act="gelu_new"
    ),
    "qwen3": lambda folder: embedder(
        folder, "qwen3", "lasttoken", normalize=True, num_key_value_heads=2, head_dim=16
    ),
    "bert-reranker": lambda folder: reranker(folder, "bert", saved_again=True),
    "xlm-roberta-reranker": lambda folder: reranker(
        folder, "xlm-roberta", saved_again=False, type_vocab_size=1
    ),
}

if __name__ == "__main__":
    versions = {name: version(name) for name in ("sentence-transformers", "transformers", "torch")}
    for name, write in CASES.items():
        shutil.rmtree(ROOT / name, ignore_errors=True)
        expected = {"versions": versions, "texts": TEXTS, "results": write(ROOT / name)}
        (ROOT / name / "expected.json").write_text(json.dumps(expected) + "\n")
