"""Which tokens a sequence may choose next, by a grammar. A slow grammar holds up no step."""

import math
import time
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from multiprocessing.connection import wait

from faultbook_errors import FaultbookError

from ..request.grammar import Serialized, Vocabulary, refusal
from .matchers import Matcher, Matchers

# The seconds for which a step waits for its masks.
PATIENCE = 0.005
# Queries that take more seconds than this take turns, so that one grammar gets one core.
_COSTLY = 0.02
# A query that has had no answer for this many seconds counts as costly too.
_OVERDUE = 0.1


@dataclass
class _Shared:
    """What the sequences of one grammar have in common."""

    compile_seconds: float = math.inf
    # The process that has the turn for a costly query.
    turn: Matcher | None = None


class Constraint:
    """One sequence's place in its grammar. Another process works out its masks.

    A step asks for its masks before the forward pass, and takes them after it. If one is late, the
    token that was sampled without it is declined, and the sequence is not `ready` until it comes.

    Where a reply may be a tool call or JSON, a model that wants to write prose would find the call
    likelier than `{`, and call tools for ever. So where the grammar's `optional` token is allowed,
    the model first chooses freely. If the grammar rejects its choice, it chooses again without it.
    """

    def __init__(self, grammar: Serialized, shared: _Shared, matchers: Matchers) -> None:
        self.error: FaultbookError | None = None
        self._grammar, self._shared, self._matchers = grammar, shared, matchers
        self._matcher: Matcher | None = None
        self._tokens: list[int] = []
        # How many of the tokens the process knows. None means that it has yet to start on them.
        self._known: int | None = None
        # The first mask is for the next token, and each other follows one more token of the draft.
        self._masks: list[bytes] = []
        self._draft: list[int] = []
        # How long the next query is likely to take.
        self._seconds = math.inf
        self._asked_at = 0.0
        self._compiling = self._late = self._declined = False

    @property
    def ready(self) -> bool:
        """Whether a step can expect the next mask in time. If not, this asks for it."""
        if self._late or self._seconds > PATIENCE:
            self.ask([])
            self._late = not self._collect(0)
            is_busy = self._matcher and self._matcher.busy
            if is_busy and time.monotonic() - self._asked_at > _OVERDUE:
                self._shared.turn = self._shared.turn or self._matcher
        return not self._late

    @property
    def is_slow(self) -> bool:
        """Whether a costly query of this grammar is under way, for any sequence."""
        return self._shared.turn is not None

    def ask(self, draft: list[int]) -> None:
        """Start on the masks for the next token and for a draft, unless that has been done."""
        if self.error or (self._masks and draft == self._draft[: len(draft)]):
            return
        try:
            matcher = self._matcher or self._take_matcher()
        except FaultbookError as error:
            self.error = error
            return
        costly = self._seconds > _COSTLY
        if matcher.busy or (costly and self._shared.turn):
            return
        if costly:
            self._shared.turn = matcher
        matcher.ask(self._tokens[self._known :], draft, restart=self._known is None)
        self._known, self._masks, self._draft = len(self._tokens), [], draft
        self._asked_at = time.monotonic()

    def mask(self, drafted: int, deadline: float) -> bytes | None:
        """A bit for each token that may follow that much of the draft, or None for no mask."""
        self._late = self._late or not self._collect(max(deadline - time.monotonic(), 0))
        if self._late or drafted >= len(self._masks):
            return None
        mask, optional = self._masks[drafted], self._grammar.optional
        if optional is None or not _allows(mask, optional):
            return mask
        if not (others := int.from_bytes(mask, "little") ^ 1 << optional):
            return mask
        return others.to_bytes(len(mask), "little") if self._declined and not drafted else None

    def declines(self, token: int) -> bool:
        """Whether the token was sampled with no mask, and must be sampled again."""
        if self.error:
            return False
        if self._late or not self._masks:
            return True
        if self._grammar.optional is None or self._declined:
            return False
        self._declined = not _allows(self._masks[0], token)
        return self._declined

    def allowed(self, draft: list[int]) -> int:
        """How many tokens of a draft could come next. A slow grammar gets no draft."""
        if self._late or self._seconds > PATIENCE:
            return 0
        self.ask(draft)
        self._collect(PATIENCE)
        return len(self._masks[1 : len(draft) + 1])

    def accept(self, tokens: Sequence[int]) -> None:
        self._tokens += tokens
        count = len(tokens)
        self._masks = self._masks[count:] if self._draft[:count] == list(tokens) else []
        self._draft, self._declined = self._draft[count:], False

    def release(self) -> None:
        """Let go of the process. If the sequence goes on, another is taken."""
        matcher, self._matcher = self._matcher, None
        if self._shared.turn is matcher:
            self._shared.turn = None
        if matcher and matcher.started and not (matcher.busy or self.error):
            self._matchers.give_back(matcher)
        self._known, self._masks, self._seconds = None, [], math.inf

    def _take_matcher(self) -> Matcher:
        self._matcher = self._matchers.take(self._grammar)
        self._compiling = not self._matcher.started
        self._seconds = self._shared.compile_seconds if self._compiling else 0
        return self._matcher

    def _collect(self, seconds: float | None) -> bool:
        """Whether the masks are there by then, or the reason why there will be none."""
        if self._matcher and self._matcher.busy:
            try:
                if not (answer := self._matcher.answer(seconds)):
                    return False
                self._masks, complaint, self._seconds = answer
                if complaint:
                    raise refusal(complaint)
            except FaultbookError as error:
                self.error = error
                self.release()
                return True
            if self._compiling:
                self._shared.compile_seconds, self._compiling = self._seconds, False
            if self._shared.turn is self._matcher:
                self._shared.turn = None
        return bool(self._masks or self.error)


def _allows(mask: bytes, token: int) -> bool:
    return bool(mask[token // 8] >> token % 8 & 1)


def wait_for_any(constraints: Iterable[Constraint]) -> None:
    """Pause for a moment, or until one of these has an answer."""
    if busy := [c._matcher.connection for c in constraints if c._matcher and c._matcher.busy]:
        wait(busy, PATIENCE)


class Constraints:
    """The grammars of one model. Any thread may use it."""

    def __init__(
        self, vocabulary: Vocabulary, size: int, stop_ids: Collection[int], keep: int = 32
    ) -> None:
        """An agent sends the same grammar on every turn, so `keep` idle processes are kept."""
        self._matchers = Matchers(vocabulary, size, stop_ids, keep)
        self._shared = lru_cache(maxsize=64)(lambda grammar: _Shared())

    def start(self, grammar: Serialized) -> Constraint:
        """This is quick, as nothing is compiled until the first mask is wanted."""
        return Constraint(grammar, self._shared(grammar), self._matchers)

    def check(self, grammar: Serialized) -> None:
        """Raise if the grammar does not compile, or no text satisfies it."""
        shared, trial = self._shared(grammar), _Shared()
        if shared.compile_seconds < math.inf:
            return
        constraint = Constraint(grammar, trial, self._matchers)
        try:
            constraint.ask([])
            constraint._collect(None)
        finally:
            constraint.release()
        if constraint.error:
            raise constraint.error
        shared.compile_seconds = trial.compile_seconds

    def close(self) -> None:
        self._matchers.close()
