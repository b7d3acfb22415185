"""Which tokens a sequence may choose next, by a grammar. llguidance does the work."""

import json
import threading
from collections.abc import Collection, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING

from faultbook_errors import InvalidConstraint, ModelError

from ..checkpoint.container import Container
from ..request.grammar import Serialized

if TYPE_CHECKING:
    from llguidance import LLMatcher, LLTokenizer

_MAX_DETAIL = 500


class Constraint:
    """One sequence's place in its grammar.

    Where a reply may be a tool call or JSON, a model that wants to write prose would find the call
    likelier than `{`, and call tools for ever. So where the `optional` token is allowed, the model
    first chooses freely. If the grammar rejects its choice, it chooses again without that token.
    """

    def __init__(self, matcher: "LLMatcher", optional: int | None = None) -> None:
        self._matcher, self._optional = matcher, optional
        self._declined = False

    @property
    def error(self) -> InvalidConstraint | None:
        """A grammar can turn out too complex halfway, and then allows nothing but the end."""
        detail = self._matcher.get_error()
        return InvalidConstraint(detail[:_MAX_DETAIL].strip()) if detail else None

    def mask(self) -> bytes:
        """A bit for each token. This lets other threads run, and changes nothing."""
        mask = self._matcher.compute_bitmask()
        if self._optional is None or not mask[self._optional // 8] >> self._optional % 8 & 1:
            return mask
        if not (others := int.from_bytes(mask, "little") ^ 1 << self._optional):
            return mask
        return others.to_bytes(len(mask), "little") if self._declined else b"\xff" * len(mask)

    def declines(self, token: int) -> bool:
        """Whether the token was sampled with no mask, and the grammar rejects it."""
        if self._optional is None or self._declined or token < 0:
            return False
        self._declined = not self._matcher.validate_tokens([token])
        return self._declined

    def allowed(self, tokens: list[int]) -> int:
        """How many of these could come next."""
        return self._matcher.validate_tokens(tokens)

    def after(self, tokens: list[int]) -> "Constraint":
        """Where it would be after some allowed tokens."""
        if not tokens:
            return self
        later = Constraint(self._matcher.deep_copy(), self._optional)
        later.accept(tokens)
        return later

    def accept(self, tokens: Sequence[int]) -> None:
        self._matcher.consume_tokens(list(tokens))
        self._declined = False


class Constraints:
    """Compiles grammars for one model. Any thread may use it."""

    def __init__(self, container: Container, vocab: int, stop_ids: Collection[int]) -> None:
        self._container = container
        self._vocab, self._stop_ids = vocab, sorted(i for i in stop_ids if 0 <= i < vocab)
        self._loaded: LLTokenizer | None = None
        self._lock = threading.Lock()
        # An agent sends the same grammar on every turn, as do the choices of one request.
        self._compiled = lru_cache(maxsize=16)(self._compile)

    def start(self, grammar: Serialized) -> Constraint:
        return Constraint(self._compiled(grammar).deep_copy(), grammar.optional)

    def is_special(self, token: int) -> bool:
        """Whether a grammar can reach the token only by its id, and not by its spelling."""
        return self._tokenizer().is_special_token(token)

    def _tokenizer(self) -> "LLTokenizer":
        from llguidance import LLTokenizer

        with self._lock:
            if self._loaded is None:
                text = json.dumps(self._container.tokenizer())
                try:
                    self._loaded = LLTokenizer(text, self._vocab, self._stop_ids or None)
                except ValueError as error:
                    path = self._container.source("tokenizer.json")
                    raise ModelError(error, path=str(path)) from error
            return self._loaded

    def _compile(self, grammar: str) -> "LLMatcher":
        from llguidance import LLMatcher, LLParserLimits

        limits = LLParserLimits(verbose_errors=False)
        matcher = LLMatcher(self._tokenizer(), grammar, log_level=0, limits=limits)
        # A grammar that no text satisfies shows only now.
        matcher.compute_bitmask()
        if error := Constraint(matcher).error:
            raise error
        return matcher
