"""What each release wrote still opens whole. `make freeze` made the samples."""

import base64
import json
import pickle
from pathlib import Path

import numpy as np
import pytest

import faultbook_errors as errors
from faultbook_llm import load
from support.checkpoints import logit_error, logit_limit

RELEASED = Path(__file__).parents[2] / "released"


def samples(pattern):
    paths = sorted(RELEASED.glob(pattern))
    assert paths
    return pytest.mark.parametrize("path", paths, ids=lambda path: str(path.relative_to(RELEASED)))


@samples("*/errors.jsonl")
def test_errors_keep_their_class_fields_and_poison(path):
    records = list(map(json.loads, path.read_text(encoding="utf-8").splitlines()))
    assert records
    for record in records:
        stored = record["dict"]
        for error in (errors.from_dict(stored), pickle.loads(base64.b64decode(record["pickle"]))):
            cls = getattr(errors, stored["error"])
            assert type(error) is (getattr(cls, stored["case"]) if "case" in stored else cls)
            assert error.code == stored["code"]
            assert error.poisoned is stored.get("poisoned", False)
            assert_holds(error.to_dict()["fields"], stored["fields"])
        assert str(errors.from_dict(stored)) == stored["message"]


def assert_holds(fields, stored):
    """A later release may add fields, and reword the message of an error that is a source."""
    for name, value in stored.items():
        if isinstance(value, dict) and "fields" in value:
            assert fields[name]["code"] == value["code"]
            assert_holds(fields[name]["fields"], value["fields"])
        else:
            assert fields[name] == value


@samples("*/*/expected.npz")
def test_checkpoints_give_the_same_logits(cpu, path):
    with np.load(path) as expected, load(path.parent, cpu) as model:
        error = logit_error(model.logits(expected["prompt"].tolist()), expected["logits"])
    assert error < logit_limit(cpu, packed=True)
