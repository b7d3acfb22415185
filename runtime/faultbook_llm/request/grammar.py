"""Grammars in the form that llguidance takes."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from faultbook_errors import ConstraintTooLarge, InvalidConstraint

from .schemas import enforceable

# One entry of llguidance's list of grammars.
Grammar = dict[str, Any]

MAX_CHARACTERS = 1 << 18
MAX_DETAIL = 500
# JSON is spaced as by `json.dumps`. Given the choice, small models can write spaces for ever.
_SPACING = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}


class Vocabulary(NamedTuple):
    """A tokenizer as grammars see it. It is put together in the process that runs them."""

    # The text of a tokenizer.json, keys that replace its own, and more tokens for its model.
    text: str
    changes: dict[str, Any]
    tokens: dict[str, int]
    size: int
    # The file to blame if llguidance cannot use it.
    path: str


class Serialized(str):
    """Grammars as llguidance takes them, where plain text would be taken for Lark."""

    # A token that the model should choose only if it prefers it to every other. See `Constraint`.
    optional: int | None = None


def of_schema(schema: Mapping[str, Any]) -> Grammar:
    return {"json_schema": {"x-guidance": _SPACING, **enforceable(schema)}}


def of_regex(pattern: str) -> Grammar:
    from llguidance import LLMatcher

    try:
        grammar: Grammar = json.loads(LLMatcher.grammar_from_regex(pattern))["grammars"][0]
    except UnicodeError as error:
        raise InvalidConstraint(str(error)) from error
    return grammar


def refusal(complaint: str) -> InvalidConstraint:
    """The error for what llguidance says, in our words where its own would not help."""
    if complaint.startswith("NoExtensionBias"):
        return InvalidConstraint.DeadEnd()
    if complaint.startswith("oneOf constraints are not supported"):
        return InvalidConstraint.OneOf()
    return InvalidConstraint(complaint[:MAX_DETAIL].partition("<non-verbose/>")[0].strip())


def serialized(grammars: Sequence[Grammar]) -> Serialized:
    try:
        text = json.dumps({"grammars": grammars}, allow_nan=False)
    except (TypeError, ValueError, RecursionError) as error:
        raise InvalidConstraint(str(error)[:MAX_DETAIL]) from error
    if len(text) > MAX_CHARACTERS:
        raise ConstraintTooLarge(len(text), MAX_CHARACTERS)
    return Serialized(text)
