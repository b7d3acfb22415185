"""Finds the spellings of control tokens in text, and hides them from the tokenizer."""

import itertools
import os
import re
import secrets
from collections.abc import Collection

# Digits survive whatever a template does to text: changes of case, `tojson`, `trim`.
SECRET = str(10**29 + secrets.randbelow(10**29))
_HIDDEN = re.compile(f"{SECRET}([0-9]{{7}})")


class Spellings:
    def __init__(self, tokens: Collection[str]) -> None:
        # Of those that start at one place, it matches the longest.
        self.pattern = re.compile(_trie(sorted(tokens)) if tokens else "(?!)")
        self._starts = re.compile(f"(?={self.pattern.pattern})")
        self._longest = max(map(len, tokens), default=0)
        self._prefixes = {t[:n] for t in tokens if not t[0].isalnum() for n in range(1, len(t))}

    def hide(self, text: str) -> str:
        """Disguise the first character of each spelling, until `reveal`."""
        places = {found.start() for found in self._starts.finditer(text)}
        # A template may join this text to another that holds the rest of a spelling.
        end = len(text.rstrip())
        tail = range(max(end - self._longest, 0), end)
        places |= {at for at in tail if text[at:end] in self._prefixes}
        pieces = [text[a:b] for a, b in itertools.pairwise([0, *sorted(places), len(text)])]
        return pieces[0] + "".join(_hidden(piece[0]) + piece[1:] for piece in pieces[1:])


def disguised(word: str) -> str:
    """What a template will not recognise, until `reveal`. It sorts about where the word does."""
    return word[:-1] + _hidden(word[-1])


def _hidden(character: str) -> str:
    return f"{SECRET}{ord(character):07}"


def reveal(text: str) -> str:
    return _HIDDEN.sub(lambda found: chr(int(found[1])), text)


def _trie(words: list[str]) -> str:
    """A flat alternation would try each of thousands of tokens at every `<`."""
    shared = os.path.commonprefix(words)  # noqa: RUF071  (these are not paths)
    rests = [word[len(shared) :] for word in words]
    groups = itertools.groupby(filter(None, rests), key=lambda rest: rest[0])
    branches = "|".join(_trie(list(group)) for _, group in groups)
    return re.escape(shared) + (f"(?:{branches}){'?' * ('' in rests)}" if branches else "")
