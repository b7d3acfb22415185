"""Published embedders and a cross-encoder, against sentence-transformers' float32 results."""

import json
from pathlib import Path

import numpy as np
import pytest

from faultbook_llm import load
from faultbook_llm.cli.quantize import quantize
from support.manual import editions, run_examples

pytestmark = pytest.mark.hub

REFERENCE = json.loads((Path(__file__).parents[1] / "references/encoders.json").read_text())
TEXTS, MINILM = REFERENCE["texts"], "sentence-transformers/all-MiniLM-L6-v2"


def check(model, name, least=0.999, count=None):
    got = model.embed(TEXTS[:count], truncate=True)
    wanted = np.array(REFERENCE["vectors"][name][:count])
    lengths = np.linalg.norm([got, wanted], axis=2)
    cosines = (got * wanted).sum(1) / lengths.prod(0)
    print(name, "least cosine", cosines.min())
    assert cosines.min() >= least
    assert np.allclose(*lengths, rtol=0.01)


@pytest.mark.parametrize("name", REFERENCE["vectors"])
def test_vectors(cpu, name):
    with load(name, cpu) as model:
        check(model, name)


def test_minilm_on_cuda(cuda):
    with load(MINILM, cuda) as model:
        check(model, MINILM, count=-1)


def test_minilm_at_8_bits(cpu, tmp_path):
    quantize(MINILM, tmp_path / "out", bits=8, measure=False)
    with load(tmp_path / "out", cpu) as model:
        check(model, MINILM, least=0.995)


@pytest.mark.parametrize("name", REFERENCE["scores"])
def test_scores(cpu, name):
    with load(name, cpu) as model:
        errors = np.abs(
            model.rerank(REFERENCE["query"], TEXTS, truncate=True) - REFERENCE["scores"][name]
        )
    print(name, "largest error", errors.max())
    assert errors.max() <= 0.02


@editions("docs/runtime/embeddings.md")
def test_minilm_examples_in_the_manual(page, tmp_path):
    assert run_examples(page, tmp_path) == [
        "Knead the dough and let it rise.\nThe moon circles the earth.\n"
    ]
