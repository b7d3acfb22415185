"""Turns tokens into text as they come, without splitting a character or leaking a stop string."""

from collections.abc import Callable, Sequence

_REPLACEMENT = "\ufffd"
_CONTEXT_TOKENS = 4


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
    def __init__(self, stops: Sequence[str]) -> None:
        self._stops = stops
        self.held = ""
        self.found = False

    def add(self, text: str) -> str:
        """The text that is now known to come before any stop string."""
        if not self._stops:
            return text
        text, self.held = self.held + text, ""
        places = [at for stop in self._stops if (at := text.find(stop)) >= 0]
        if places:
            self.found = True
            return text[: min(places)]
        longest = max(map(len, self._stops))
        for at in range(max(len(text) - longest + 1, 0), len(text)):
            if any(stop.startswith(text[at:]) for stop in self._stops):
                text, self.held = text[:at], text[at:]
                break
        return text
