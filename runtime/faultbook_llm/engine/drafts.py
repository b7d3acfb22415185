"""Speculative decoding: guesses at each sequence's next tokens, for one step to check together.

The model still chooses every token, with the noise of its position. A guess is kept only if it is
that choice, so a draft changes how many steps an answer takes, and none of its tokens.
"""

import logging
import math
import sys
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import takewhile
from weakref import WeakKeyDictionary

from ..models.forward import LoadedDecoder
from ..request.encoded import Encoded
from .runner import Runner
from .scheduler import Chunk, scheduler_for
from .sequence import Sequence

logger = logging.getLogger(__name__)

# With the token before it, a draft fills the eight columns of a GPU's MMA.
MAX_DRAFT = 7
# What one more token adds to a step, whose cost is mostly that of reading the weights.
_TOKEN_COST = {"cpu": 0.12, "cuda": 0.03}

# A greedy draft model goes on while it gives its whole draft at least this probability.
_CONFIDENT = 0.3

Drafts = dict[Sequence, list[int]]


class Drafter(ABC):
    # What it costs to guess one token, as a share of one of the model's steps.
    cost = 0.0

    @abstractmethod
    def propose(self, lengths: Mapping[Sequence, int]) -> Drafts:
        """A draft for each sequence, of at most the length that is given for it."""

    def close(self) -> None:  # noqa: B027
        """Give back what it holds on the device, if anything."""


class NgramDrafter(Drafter):
    """Finds a sequence's last tokens earlier in it, and proposes what followed them there."""

    def __init__(self) -> None:
        # A character for each token, so that `str.rfind` does the searching.
        self._texts: WeakKeyDictionary[Sequence, str] = WeakKeyDictionary()

    def propose(self, lengths: Mapping[Sequence, int]) -> Drafts:
        drafts = {}
        for sequence, length in lengths.items():
            text = self._texts.get(sequence, "")
            text += "".join(chr(token % sys.maxunicode) for token in sequence.tokens[len(text) :])
            self._texts[sequence] = text
            for size in (12, 6, 3):
                if (found := text.rfind(text[-size:], 0, -1)) >= 0:
                    # A match that is near the end is a repeat, and goes on repeating.
                    drafts[sequence] = (sequence.tokens[found + size :][:length] * length)[:length]
                    break
        return drafts


def _has_output(chunk: Chunk) -> bool:
    return chunk.outputs > 0


class ModelDrafter(Drafter):
    """A smaller model, which draws the same noise and so tends to make the same choices."""

    def __init__(self, decoder: LoadedDecoder, cost: float) -> None:
        self.cost = cost
        self._runner = Runner(decoder, None)
        self._scheduler = scheduler_for(decoder)
        size = decoder.states.size
        self._vocab, self._longest = decoder.spec.vocab, min(size.context, size.tokens) - MAX_DRAFT
        # It keeps a copy of each of the model's sequences, with accepted tokens only.
        self._copies: dict[Sequence, Sequence] = {}

    def propose(self, lengths: Mapping[Sequence, int]) -> Drafts:
        for sequence in [s for s in self._copies if s.done or not s.is_running]:
            self._copies.pop(sequence).done = True
        wanted = {self._updated_copy(sequence): sequence for sequence in lengths}
        drafts: Drafts = {}
        confidence: dict[Sequence, float] = {}

        def run(chunks: list[Chunk]) -> None:
            outputs = zip(*self._runner.start(chunks).finish(), strict=True)
            for chunk, (token, logprobs) in zip(filter(_has_output, chunks), outputs, strict=True):
                copy, first = chunk.sequence, chunk.end == len(chunk.sequence.tokens)
                own = math.exp(logprobs.chosen) if logprobs and token >= 0 else 1.0
                drafts[copy] = [token] if first else [*drafts[copy], token]
                confidence[copy] = own if first else own * confidence[copy]
                if token < 0:
                    logger.warning(
                        "the draft model's logits are not finite; a request goes on alone"
                    )
                    copy.done = True

        def next_chunk(chunk: Chunk) -> Chunk | None:
            copy = chunk.sequence
            if (
                copy not in wanted
                or not copy.is_running
                or copy.done
                or confidence[copy] < _CONFIDENT
            ):
                return None
            is_short = len(drafts[copy]) < lengths[wanted[copy]]
            return self._scheduler.chunk_after(chunk, drafts[copy][-1]) if is_short else None

        last: dict[Sequence, Chunk] = {}
        while chunks := self._scheduler.schedule():
            run(chunks)
            for chunk in chunks:
                self._scheduler.commit(chunk, chunk.end)
            last |= {chunk.sequence: chunk for chunk in filter(_has_output, chunks)}
        chunks = list(last.values())
        while chunks := list(filter(None, map(next_chunk, chunks))):
            run(chunks)
        return {wanted[copy]: draft for copy, draft in drafts.items() if copy in wanted}

    def close(self) -> None:
        self._runner.close()

    def _updated_copy(self, sequence: Sequence) -> Sequence:
        if sequence not in self._copies:
            # No grammar holds it, and its penalties miss the tokens of the draft itself.
            s = sequence.sampling
            bias = {token: x for token, x in s.logit_bias.items() if token < self._vocab}
            policy = replace(
                s, logit_bias=bias, logprobs=None if s.temperature else 0, prompt_logprobs=False
            )
            empty = Encoded([], scope=sequence.scope)
            copy = self._copies[sequence] = Sequence(empty, policy, self._longest)
            copy.seed, copy.prompt_length = sequence.seed, sequence.prompt_length
            self._scheduler.waiting.append(copy)
        copy = self._copies[sequence]
        added = sequence.tokens[len(copy.tokens) :]
        copy.tokens += added
        # Two models may pad one vocabulary to different sizes.
        copy.done |= len(copy.tokens) > self._longest or max(added, default=0) >= self._vocab
        return copy


@dataclass
class _Record:
    """A sequence's recent guesses. The older they are, the less they count."""

    right: float = 0.0
    checked: float = 0.0

    @property
    def chance(self) -> float:
        return (self.right + 1.2) / (self.checked + 2)

    def add(self, right: int, checked: int) -> None:
        self.fade(0.93**checked)
        self.right, self.checked = self.right + right, self.checked + checked

    def fade(self, factor: float) -> None:
        self.right, self.checked = self.right * factor, self.checked * factor


class Speculation:
    """Asks for the length of draft that gives each sequence the most tokens for their cost."""

    def __init__(self, drafter: Drafter, device: str, vocab: int) -> None:
        self.drafter = drafter
        self.proposed = self.accepted = 0
        self._token_cost, self._vocab = _TOKEN_COST[device], vocab
        self._records: WeakKeyDictionary[Sequence, _Record] = WeakKeyDictionary()

    def propose(self, chunks: list[Chunk]) -> Drafts:
        # A batch shares the reading of the weights already, and so has less to gain.
        tokens, lengths = sum(len(chunk.ids) for chunk in chunks), {}
        share = (1 + self._token_cost * (tokens - 1)) / tokens
        for sequence, _, ids, outputs, *_ in chunks:
            if outputs and len(ids) <= MAX_DRAFT + 1 and not sequence.scores_prompt:
                most = min(MAX_DRAFT, sequence.limit - len(sequence.tokens) - 1)
                if length := self._best_length(sequence, share, most):
                    # A greedy draft model stops by itself where it is unsure.
                    stops = self.drafter.cost and not sequence.sampling.temperature
                    lengths[sequence] = min(most, 2 * length + 1) if stops else length
        drafts = self.drafter.propose(lengths) if lengths else {}
        return {sequence: self._valid(sequence, draft) for sequence, draft in drafts.items()}

    def record(self, chunk: Chunk, accepted: int) -> None:
        self.proposed, self.accepted = self.proposed + chunk.drafted, self.accepted + accepted
        self._records[chunk.sequence].add(accepted, min(accepted + 1, chunk.drafted))

    def _best_length(self, sequence: Sequence, share: float, most: int) -> int:
        record = self._records.setdefault(sequence, _Record())
        chance, each = record.chance, share * self.drafter.cost + self._token_cost
        # A draft of k yields 1 + chance + ... + chance ** k tokens, in proportion to this.
        gains = [(1 - chance ** (k + 1)) / (share + k * each) for k in range(max(most, 0) + 1)]
        if not (length := gains.index(max(gains))):
            # The text may get easier, so a draft that was poor is tried again now and then.
            record.fade(0.99)
        return length

    def _valid(self, sequence: Sequence, draft: list[int]) -> list[int]:
        valid = list(takewhile(lambda token: 0 <= token < self._vocab, draft))
        valid = valid[: sequence.constraint.allowed(valid)] if sequence.constraint else valid
        if len(valid) < len(draft):
            self._records[sequence].add(0, 1)
        return valid
