"""The line breaks that Gemma 3 wants on each side of a picture."""

from .tokenizer import Tokenizer

# In Gemma's published vocabulary, pictures start with this token, and the tokens for runs of 1 to
# 31 line breaks are consecutive. That is how a folder with no tokenizer still gets its margins.
_PUBLISHED_PLACEHOLDER = 255_999
_PUBLISHED_BREAKS = range(107, 138)


def with_margins(
    ids: list[int], placeholder: int, margin: int, tokenizer: Tokenizer | None
) -> list[int]:
    """Put `margin` line breaks around each placeholder. They join any that are there already."""
    if tokenizer is None and placeholder != _PUBLISHED_PLACEHOLDER:
        return ids
    result: list[int] = []
    pending = 0
    for token in ids:
        if pending and (more := _breaks_in(token, tokenizer)):
            pending += more
            continue
        if token == placeholder:
            while result and (more := _breaks_in(result[-1], tokenizer)):
                pending += more
                result.pop()
            pending += margin
        result += [*_tokens_for(pending, tokenizer), token]
        pending = margin if token == placeholder else 0
    return result + _tokens_for(pending, tokenizer)


def _breaks_in(token: int, tokenizer: Tokenizer | None) -> int:
    """How many line breaks the token is, or 0 if it holds anything else."""
    if tokenizer is None:
        return _PUBLISHED_BREAKS.index(token) + 1 if token in _PUBLISHED_BREAKS else 0
    spelt = (tokenizer.token_bytes(token) if 0 <= token < 1 << 31 else None) or b""
    return 0 if spelt.strip(b"\n") else len(spelt)


def _tokens_for(breaks: int, tokenizer: Tokenizer | None) -> list[int]:
    if not breaks:
        return []
    if tokenizer:
        return tokenizer.encode("\n" * breaks, framed=False)
    longest, rest = divmod(breaks - 1, len(_PUBLISHED_BREAKS))
    return [_PUBLISHED_BREAKS[-1]] * longest + [_PUBLISHED_BREAKS[rest]]
