"""A real model's sampled answers are valid by another library's reading of their schemas."""

import json

import jsonschema
import pytest

from faultbook_llm import Sampling, load

pytestmark = pytest.mark.hub

WORD, SMALL = {"type": "string", "maxLength": 12}, {"type": "integer", "minimum": -5, "maximum": 40}


def record(**properties):
    closed = {"required": list(properties), "additionalProperties": False}
    return {"type": "object", "properties": properties, **closed}


SCHEMAS = [
    {"type": "object"},
    {"type": "boolean"},
    {"type": ["null", "integer"]},
    {"type": "number", "exclusiveMinimum": 0.5, "maximum": 2.25},
    {"type": "integer", "multipleOf": 7, "minimum": 1, "maximum": 999},
    {"enum": ["naïve", 'say "hi"', 3, None, [1]]},
    {"type": "string", "pattern": "^[A-Z]{2}-[0-9]{3}$"},
    {"type": "string", "format": "date"},
    {"type": "string", "minLength": 5, "maxLength": 9},
    {"type": "array", "items": SMALL, "minItems": 2, "maxItems": 4},
    {"type": "array", "prefixItems": [WORD, {"type": "boolean"}], "items": False, "minItems": 2},
    record(name=WORD, age=SMALL),
    record(point=record(x=SMALL, y=SMALL), kind={"const": "dot"}),
    record(**{"a b": WORD, "ü": {"type": "null"}}),
    {"type": "object", "properties": {"a": SMALL, "b": WORD}, "required": ["b"]},
    {"type": "object", "additionalProperties": SMALL, "maxProperties": 2},
    {"anyOf": [record(ok=WORD), record(error=SMALL)]},
    {"oneOf": [WORD, SMALL]},
    {"allOf": [{"type": "integer", "minimum": 3}, {"maximum": 6}]},
    record(value=SMALL, next={"anyOf": [{"type": "null"}, {"$ref": "#"}]}),
]


def test_200_sampled_answers(cpu):
    asking, ends = [{"role": "user", "content": "Answer in JSON."}], []
    with load("HuggingFaceTB/SmolLM2-135M-Instruct", cpu) as model:
        for schema in SCHEMAS:
            policies = [Sampling(seed=i, max_tokens=48, json_schema=schema) for i in range(10)]
            for out in model.generate_batch([model.encode_chat(asking)] * 10, policies):
                ends.append(out.finish_reason)
                if out.finish_reason != "length":
                    checker = jsonschema.FormatChecker()
                    jsonschema.validate(json.loads(out.text), schema, format_checker=checker)
    print(ends.count("stop"), "of", len(ends), "ended by themselves")
    assert ends.count("stop") > 150
