"""Splits a reply as it comes. The result is the same however the text is cut into pieces."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import regex

from ..detokenizer import StopStrings
from .fields import Field, Schemas, ToolCall

_ARGUMENTS = '"(arguments|parameters)"'


@dataclass
class Parts:
    text: str = ""
    reasoning: str = ""
    calls: list[ToolCall] = field(default_factory=list)


class _Prose:
    """Passes text on as far as the first stop string, without the white space at its two ends."""

    def __init__(self, trims: bool = True) -> None:
        self.begun = False
        self.stops = StopStrings((), {})
        self._trims, self.held = trims, ""

    def add(self, text: str, *, last: bool = False) -> str:
        if self._trims and not self.begun:
            text = text.lstrip()
        self.begun |= bool(text)
        text = self.held + self.stops.add(text, -1, last=last)
        kept = text.rstrip() if self._trims else text
        self.held = text[len(kept) :]
        return kept


class ReplyParser:
    def __init__(
        self,
        fields: Sequence[Field],
        tools: Schemas,
        begun: str = "",
        *,
        constrained: bool = False,
        enforced: bool = False,
    ) -> None:
        """The prompt ends with `begun`. A grammar holds the answer if it is `constrained`, and the
        calls if they are `enforced`.
        """
        self.fields, self._tools = fields, tools
        self._constrained, self._enforced = constrained, enforced
        fields = [field for field in fields if tools or field.kind != "calls"]
        self._outside = next((field for field in fields if not field.open), None)
        self._openable = [field for field in fields if field.open]
        self._text, self._reasoning = _Prose(trims=not constrained), _Prose()
        self._field, self._pending, self._parts = self._outside, "", Parts()
        # A call is held back until it is known to parse. One in the reasoning is, until that ends.
        self._opening, self._body, self._captures = "", "", dict[str, str]()
        # Text that is passed over, if it comes next.
        self._expected = ""
        self.has_reasoned = self.has_answered = False
        self.add(begun)
        # What the prompt holds is not part of the reply.
        self._text.held = self._reasoning.held = self._expected = ""
        if not self._pending.strip():
            self._pending = ""

    @property
    def is_reasoning(self) -> bool:
        return self._kind == "reasoning"

    @property
    def stopped(self) -> str | None:
        """The stop string that has ended the answer."""
        return self._text.stops.found

    @property
    def marks(self) -> list[str]:
        return [mark for field in self.fields for mark in field.opens + field.closes]

    def stop_at(self, stops: Sequence[str]) -> None:
        """These end the answer's text. They are not looked for in reasoning or in calls."""
        self._text.stops = StopStrings(stops, {})

    def needs(self, spelling: str) -> bool:
        """Whether a special token, which otherwise has no text, must be spelt out to the parser."""
        return (
            self._kind == "calls"
            or bool(self._body)
            or any(f.mentions(spelling) for f in self.fields)
        )

    def add(self, text: str, *, last: bool = False, cut: bool = False) -> Parts:
        """What is now settled. A reply is `cut` if the model did not end it."""
        self._pending += text
        self._parts = Parts()
        while not self.stopped:
            if self._advance(last):
                continue
            if not last:
                break
            self._close("", cut)
            if not self._pending:
                self._parts.text += self._text.add("", last=True)
                break
        return self._parts

    @property
    def _kind(self) -> str | None:
        return self._field.kind if self._field else None

    def _watched(self) -> list[tuple[regex.Pattern[str] | None, Field]]:
        """The marks that mean something here. Once the answer has begun, fewer do."""
        if self._constrained and self.has_answered and self._kind != "calls":
            return []
        watched = [(self._field.close, self._field)] if self._field else []
        if self._field is self._outside:
            too_late = (self.has_answered and self._outside) or (
                self._constrained and self.has_reasoned
            )
            watched += [
                (f.open, f) for f in self._openable if f.kind != "reasoning" or not too_late
            ]
        elif self.is_reasoning and not (self._body or self._enforced):
            watched += [(f.open, f) for f in self._openable if f.kind == "calls"]
        return watched

    def _advance(self, last: bool) -> bool:
        """Take the text before the next mark, and that too if it is certain."""
        if self._expected:
            if not last and self._expected[:-1].startswith(self._pending):
                return False
            self._pending, self._expected = self._pending.removeprefix(self._expected), ""
        text = self._pending
        found = [
            (match, field)
            for pattern, field in self._watched()
            if pattern and (match := pattern.search(text, partial=not last))
        ]
        if not found:
            self._take(len(text))
            return False

        def unsure(match: regex.Match[str]) -> bool:
            # More text could complete it, lengthen it, or undo its claim to be at the end.
            return not last and (match.partial or match.end() >= len(text.removesuffix("\n")))

        match, field = min(found, key=lambda f: (f[0].start(), not unsure(f[0]), -f[0].end()))
        if match.start():
            # This text may begin the answer, and so change which marks count.
            self._take(match.start())
            return True
        literals = field.opens + field.closes
        longer = any(mark != match[0] and mark.startswith(match[0]) for mark in literals)
        if unsure(match) and (longer or match.partial or match[0] not in literals):
            return False
        closes = field is self._field
        if closes and field.kind == "calls" and field.ends_in_string(self._body):
            self._take(1)
        elif closes and field is self._outside and not match.end():
            # A mark of no width that changes nothing would be found again for ever.
            self._take(1)
        elif self.is_reasoning and not closes:
            self._body, self._pending = text[:1], text[1:]
        else:
            self._pending = text[match.end() :]
            self._captures |= {key: value for key, value in match.groupdict().items() if value}
            if closes:
                self._close(match[0], cut=False)
            else:
                self._field, self._opening = field, match[0]
                self.has_reasoned |= self.is_reasoning
        return bool(text)

    def _take(self, count: int) -> None:
        text, self._pending = self._pending[:count], self._pending[count:]
        if self._kind == "calls" or self._body:
            self._body += text
        elif self.is_reasoning:
            self._parts.reasoning += self._reasoning.add(text)
        elif self._kind == "text":
            self._say(text)

    def _say(self, text: str) -> None:
        self._parts.text += self._text.add(text)
        # Where an answer has marks of its own, more reasoning may follow it.
        if self._constrained or self._field is self._outside:
            self.has_answered |= bool(text if self._constrained else text.strip())

    def _close(self, closing: str, cut: bool) -> None:
        field, body, captures = self._field, self._body, self._captures
        self._field, self._body, self._captures = self._outside, "", {}
        if field and field.kind == "reasoning":
            self._expected = field.after if closing else ""
            self._parts.reasoning += self._reasoning.add(
                body if closing or cut else self._call_at_end(body)
            )
        elif field and field.kind == "calls":
            # A cut can fall where a string merely looks like the end of the call.
            calls, end = (
                ([], len(body)) if cut and field.closes else field.read(body, captures, self._tools)
            )
            # With no mark before it, JSON that merely has a name is not a call.
            is_bare = calls and not self._opening
            if is_bare and not (
                calls[0].name in self._tools and regex.search(_ARGUMENTS, body[:end])
            ):
                calls = []
            rest = body[end:]
            if rest:
                self._pending = rest + closing + self._pending
            self._parts.calls += calls
            if not calls:
                self._say(self._opening + body[:end] + ("" if rest else closing))
            elif self._constrained:
                # The grammar allows only more calls, so any text is what lies between them.
                self._text = _Prose()
                self._constrained = False
            self.has_answered = True

    def _call_at_end(self, thought: str) -> str:
        """Make the calls that end unclosed reasoning, and give the reasoning before them."""
        fields = [field for field in self.fields if field.kind != "reasoning"]
        openings = (
            f.open.finditer(thought) for f in self._openable if f.open and f.kind == "calls"
        )
        for start in sorted(match.start() for matches in openings for match in matches):
            parts = ReplyParser(fields, self._tools).add(thought[start:], last=True)
            if parts.calls and not parts.text:
                self._parts.calls += parts.calls
                return thought[:start]
        return thought
