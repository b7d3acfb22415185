"""Builds an answer from its tokens, one at a time."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from ..engine.sequence import FinishReason, Token, TokenLogprobs
from ..text.detokenizer import Detokenizer, StopStrings
from ..text.replies.fields import ToolCall
from ..text.replies.parser import ReplyParser
from ..text.tokenizer import Tokenizer


@dataclass(frozen=True)
class Completion:
    # This is empty if the model has no tokenizer. In a chat, it leaves out reasoning and calls.
    text: str
    # The new tokens only, with the end-of-sequence token if one was generated.
    token_ids: list[int]
    finish_reason: FinishReason
    prompt_tokens: int
    # There is one for each token, if `Sampling.logprobs` asked for them.
    logprobs: list[TokenLogprobs] = field(default_factory=list)
    # How many of the prompt's tokens were found in the prefix cache.
    cached_tokens: int = field(default=0, compare=False)
    reasoning: str = ""
    tool_calls: list[ToolCall] = field(default_factory=list)
    # With `Sampling.prompt_logprobs`, there is one for each token of the prompt but the first.
    prompt_logprobs: list[TokenLogprobs] = field(default_factory=list)
    # The stop string that ended it, if one did.
    stop_string: str | None = field(default=None, compare=False)


class Delta(NamedTuple):
    """A token, and the parts of the answer that it settles."""

    token_id: int
    logprobs: TokenLogprobs | None
    text: str
    reasoning: str
    tool_calls: list[ToolCall]
    # Only the last token has this.
    finish_reason: FinishReason | None
    # Only the first token has these.
    prompt_logprobs: list[TokenLogprobs]
    # Where the token starts in all that was decoded, including text that is held back.
    offset: int = 0


class Transcript:
    """Decodes tokens, looks for stop strings, and parts text from reasoning and tool calls."""

    def __init__(
        self,
        tokenizer: Tokenizer | None,
        prompt: list[int],
        stops: tuple[str, ...],
        parser: ReplyParser | None = None,
        one_call: bool = False,
    ) -> None:
        self._prompt_tokens = len(prompt)
        self._specials = tokenizer.specials if tokenizer else {}
        self._detokenizer = tokenizer and Detokenizer(tokenizer.decode, prompt)
        # The parser passes no mark on, so a stop string that holds one must be found before it.
        marks = [*self._specials.values(), *(parser.marks if parser else ())]
        before_parser = [stop for stop in stops if not parser or any(m in stop for m in marks)]
        self._stops = StopStrings(before_parser, self._specials)
        if parser:
            parser.stop_at([stop for stop in stops if stop not in before_parser])
        self._parser, self._one_call = parser, one_call
        # Text that can end the answer must be seen as soon as it comes.
        self._may_decode_later = not (stops or one_call)
        # This has the text of each token that has been decoded.
        self._pieces: list[str] = []
        # How many characters have been decoded, including those that are held back.
        self._length = 0
        self._reasoning: list[str] = []
        self._calls: list[ToolCall] = []
        self.tokens: list[Token] = []
        self.cached_tokens = 0
        self.prompt_logprobs: list[TokenLogprobs] = []
        # This is set when the answer ends.
        self.completion: Completion | None = None

    @property
    def text(self) -> str:
        self._decode_rest()
        return "".join(self._pieces)

    @property
    def is_reasoning(self) -> bool:
        return bool(self._parser and self._parser.is_reasoning)

    def add(self, token: Token, lazily: bool = False, keep_logprobs: bool = True) -> Delta | None:
        """Add a token, and give what it settles.

        A caller that wants only the whole answer adds `lazily`. Then decoding may be put off, and
        None is given. The next `Delta` has the text of the tokens that were put off too.
        """
        self.tokens.append(token if keep_logprobs else token._replace(logprobs=None))
        # Decoding is several times slower just after a step has swept the processor's caches.
        if lazily and self._may_decode_later and not token.finish_reason:
            return None
        *earlier, last = self._decode_rest()
        if earlier:
            last = last._replace(
                text="".join(delta.text for delta in (*earlier, last)),
                reasoning="".join(delta.reasoning for delta in (*earlier, last)),
                tool_calls=[call for delta in (*earlier, last) for call in delta.tool_calls],
            )
        return last if keep_logprobs else last._replace(logprobs=token.logprobs)

    def _decode_rest(self) -> list[Delta]:
        return list(map(self._decode, self.tokens[len(self._pieces) :]))

    def _text_of(self, token: Token) -> str:
        """The text that this token releases. What may begin a stop string is held back."""
        if not self._detokenizer:
            return ""
        text, spelling = "", self._specials.get(token.id)
        if token.finish_reason == "stop":
            pass  # An end token has no text.
        elif spelling is None:
            text = self._detokenizer.add(token.id)
        elif self._parser and self._parser.needs(spelling):
            text = spelling
        if token.finish_reason:
            text += self._detokenizer.unfinished()
        self._length += len(text)
        return self._stops.add(text, token.id, last=bool(token.finish_reason))

    def _decode(self, token: Token) -> Delta:
        """Pass a token's text through the parser, and finish the answer if it ends here."""
        offset = self._length
        text, reasoning, calls = self._text_of(token), "", []
        reason = "stop" if self._stops.found else token.finish_reason
        if self._parser:
            parts = self._parser.add(text, last=bool(reason), cut=reason == "length")
            text, reasoning, calls = parts.text, parts.reasoning, parts.calls
            if self._parser.stopped:
                reason = "stop"
            if calls and self._one_call:
                calls, reason = calls[:1], "stop"
            self._reasoning.append(reasoning)
            self._calls += calls
        if reason == "stop" and self._calls:
            reason = "tool_calls"
        prompt_logprobs = [] if self._pieces else self.prompt_logprobs
        self._pieces.append(text)
        if reason:
            self.completion = self._completed(reason)
        return Delta(
            token.id, token.logprobs, text, reasoning, calls, reason, prompt_logprobs, offset
        )

    def _completed(self, reason: FinishReason) -> Completion:
        return Completion(
            text="".join(self._pieces),
            token_ids=[token.id for token in self.tokens],
            finish_reason=reason,
            prompt_tokens=self._prompt_tokens,
            logprobs=[token.logprobs for token in self.tokens if token.logprobs],
            cached_tokens=self.cached_tokens,
            reasoning="".join(self._reasoning),
            tool_calls=self._calls,
            prompt_logprobs=self.prompt_logprobs,
            stop_string=self._stops.found or (self._parser.stopped if self._parser else None),
        )
