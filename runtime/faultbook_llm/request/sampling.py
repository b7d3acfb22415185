"""How a request chooses its tokens and when it stops."""

import math
import numbers
import operator
import reprlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from faultbook_errors import InvalidSampling, InvalidToken

from ..ops.sampling import MAX_LOGPROBS as MAX_LOGPROBS
from .grammar import Grammar, Serialized, of_regex, of_schema, serialized

MAX_STOPS = 64
MAX_STOP_TOKENS = 256
MAX_STOP_LENGTH = 1024
# The bias of a banned token. It is finite, since the sampler takes any other logit for a fault.
BANNED = -1e37


@dataclass(frozen=True, kw_only=True)
class Sampling:
    """Penalties and biases apply first, then the temperature, top-k, top-p and min-p."""

    # Zero always takes the likeliest token.
    temperature: float = 1.0
    # None or zero keeps every token. Tokens that tie with the last one kept are kept too.
    top_k: int | None = None
    top_p: float = 1.0
    min_p: float = 0.0
    seed: int | None = None
    # None goes on until the context is full.
    max_tokens: int | None = 256
    stop: str | Sequence[str] = ()
    ignore_eos: bool = False
    # Counts the prompt's tokens too; the next two count only generated ones.
    repetition_penalty: float = 1.0
    presence_penalty: float = 0.0
    frequency_penalty: float = 0.0
    # Minus infinity bans a token.
    logit_bias: Mapping[int, float] = field(default_factory=dict, hash=False)
    # How many of the likeliest tokens to report beside each chosen one. None reports nothing.
    logprobs: int | None = None
    # Whether to report them for the prompt's tokens too.
    prompt_logprobs: bool = False
    # These end the answer as an end-of-sequence token does, even with `ignore_eos`.
    stop_token_ids: Sequence[int] = ()
    # At most one of these holds the answer to a form. A grammar is in llguidance's Lark syntax.
    json_schema: Mapping[str, Any] | None = field(default=None, hash=False)
    regex: str | None = None
    grammar: str | None = None

    def __post_init__(self) -> None:
        _check_number("temperature", self.temperature, 0, 1e30)
        _check_number("top_p", self.top_p, 0, 1, above=True)
        _check_number("min_p", self.min_p, 0, 1)
        _check_number("repetition_penalty", self.repetition_penalty, 0.01, 100)
        _check_number("presence_penalty", self.presence_penalty, -2, 2)
        _check_number("frequency_penalty", self.frequency_penalty, -2, 2)
        _check_whole("top_k", self.top_k, 0, math.inf)
        _check_whole("seed", self.seed, -(1 << 63), (1 << 64) - 1)
        _check_whole("max_tokens", self.max_tokens, 1, math.inf)
        _check_whole("logprobs", self.logprobs, 0, MAX_LOGPROBS)
        if not isinstance(self.ignore_eos, numbers.Integral | np.bool):
            raise InvalidSampling.IgnoreEos()
        if not isinstance(self.logit_bias, Mapping):
            raise InvalidSampling.LogitBias()
        for token, bias in self.logit_bias.items():
            if not isinstance(token, numbers.Integral):
                raise InvalidSampling.LogitBiasKey(repr(token))
            if not (isinstance(bias, float) and bias <= BANNED):
                _check_number(f"logit_bias[{token}]", bias, -100, 100)
        # Copies, so that changing the caller's objects later cannot get around these checks.
        biases = {token: max(bias, BANNED) for token, bias in self.logit_bias.items()}
        object.__setattr__(self, "logit_bias", biases)
        object.__setattr__(self, "stop", _stops(self.stop))
        object.__setattr__(self, "stop_token_ids", _stop_tokens(self.stop_token_ids))
        if self.prompt_logprobs is not False and (
            self.prompt_logprobs is not True or self.logprobs is None
        ):
            raise InvalidSampling.PromptLogprobs()
        forms = (self.json_schema, Mapping), (self.regex, str), (self.grammar, str)
        if [isinstance(form, kind) for form, kind in forms if form is not None] not in ([], [True]):
            raise InvalidSampling.Constraints()
        # Now, for the same reason, and so that one that is too large is refused at once.
        _ = self._grammar

    @property
    def _constraint(self) -> Grammar | None:
        if self.json_schema is not None:
            return of_schema(self.json_schema)
        if self.regex is not None:
            return of_regex(self.regex)
        return None if self.grammar is None else {"lark_grammar": self.grammar}

    @cached_property
    def _grammar(self) -> Serialized | None:
        if isinstance(self.grammar, Serialized):
            return self.grammar
        constraint = self._constraint
        return serialized([constraint]) if constraint else None

    @cached_property
    def _adjusts(self) -> bool:
        return self._penalizes or bool(self.logit_bias)

    @property
    def _penalizes(self) -> bool:
        return self.repetition_penalty != 1 or bool(self.presence_penalty or self.frequency_penalty)


def _check_number(name: str, value: Any, low: float, high: float, above: bool = False) -> None:
    real = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not (real and (value > low if above else value >= low) and value <= high):
        refusal = InvalidSampling.NumberAbove if above else InvalidSampling.NumberFrom
        raise refusal(name, reprlib.repr(value), low, high)


def _check_whole(name: str, value: Any, low: int, high: float) -> None:
    whole = isinstance(value, numbers.Integral) and not isinstance(value, bool)
    if value is not None and not (whole and low <= value <= high):
        if high == math.inf:
            raise InvalidSampling.WholeFrom(name, reprlib.repr(value), low)
        raise InvalidSampling.WholeBetween(name, reprlib.repr(value), low, int(high))


def _stops(given: Any) -> tuple[str, ...]:
    stops = tuple(given) if isinstance(given, list | tuple) else () if given is None else (given,)
    if len(stops) > MAX_STOPS or not all(
        isinstance(stop, str) and 0 < len(stop) <= MAX_STOP_LENGTH for stop in stops
    ):
        raise InvalidSampling.Stop(MAX_STOPS, MAX_STOP_LENGTH)
    return stops


def _stop_tokens(given: Any) -> tuple[int, ...]:
    if not (isinstance(given, list | tuple) and len(given) <= MAX_STOP_TOKENS):
        raise InvalidSampling.StopTokens(MAX_STOP_TOKENS)
    for token in given:
        _check_whole("stop_token_ids", -1 if token is None else token, 0, math.inf)
    return tuple(given)


def check_tokens(tokens: Iterable[int], vocab: int) -> None:
    for token in tokens:
        if not 0 <= token < vocab:
            raise InvalidToken(operator.index(token), vocab)
