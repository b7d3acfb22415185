"""Turns tokens into text as they come, without splitting a character or leaking a stop string."""

from collections.abc import Callable, Mapping, Sequence

_REPLACEMENT = "\ufffd"
_CONTEXT_TOKENS = 4
# Decoded text never holds a surrogate, so they can stand for special tokens.
_FIRST_SURROGATE = 0xD800


class Detokenizer:
    """Decodes each token after a few of those before it, since its spacing can depend on them."""

    def __init__(self, decode: Callable[[Sequence[int]], str], prompt: Sequence[int]) -> None:
        self._decode = decode
        self._context = list(prompt[-_CONTEXT_TOKENS:])
        if decode(self._context).endswith(_REPLACEMENT):
            self._context = []
        self._pending: list[int] = []

    def add(self, token: int) -> str:
        self._pending.append(token)
        text = self.unfinished()
        if not text or text.endswith(_REPLACEMENT):
            return ""
        self._context, self._pending = self._pending, []
        return text

    def unfinished(self) -> str:
        """The text of the tokens held back, which may end in part of a character."""
        before, text = self._decode(self._context), self._decode(self._context + self._pending)
        # Some decoders spoil a whole run of byte tokens for one bad byte.
        return text[len(before) :] if text.startswith(before) else self._decode(self._pending)


class StopStrings:
    """Special tokens have no text, but a stop string that spells one out matches it."""

    def __init__(self, stops: Sequence[str], specials: Mapping[int, str]) -> None:
        joined = "\0".join(stops)
        spelt = (
            [token for token, spelling in specials.items() if spelling in joined] if stops else []
        )
        self._marks = {token: chr(_FIRST_SURROGATE + i) for i, token in enumerate(spelt)}
        self._unmark = dict.fromkeys(map(ord, self._marks.values()))
        marked = list(stops)
        for token in sorted(spelt, key=lambda token: -len(specials[token])):
            marked = [stop.replace(specials[token], self._marks[token]) for stop in marked]
        self._stops = dict(zip([*marked, *stops], [*stops, *stops], strict=True))
        self._held = ""
        # The stop string, once one has come.
        self.found: str | None = None

    def add(self, text: str, token: int, *, last: bool) -> str:
        """The text that is now known to come before any stop string."""
        if not self._stops:
            return text
        text = self._settle(text + self._marks.get(token, ""))
        return (text + self._held if last else text).translate(self._unmark)

    def _settle(self, text: str) -> str:
        text, self._held = self._held + text, ""
        places = [(at, stop) for stop in self._stops if (at := text.find(stop)) >= 0]
        if places:
            at, stop = min(places)
            self.found = self._stops[stop]
            return text[:at]
        longest = max(map(len, self._stops))
        for at in range(max(len(text) - longest + 1, 0), len(text)):
            if any(stop.startswith(text[at:]) for stop in self._stops):
                text, self._held = text[:at], text[at:]
                break
        return text
