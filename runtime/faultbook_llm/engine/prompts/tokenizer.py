"""Text to token ids and back, through the checkpoint's tokenizer.json."""

import json
import re
import threading
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import tokenizers

from faultbook_errors import InvalidPrompt, ModelError

from ...checkpoint.files import read_text


class Tokenizer:
    def __init__(self, path: Path) -> None:
        text = read_text(path)
        try:
            loaded: Any = tokenizers.Tokenizer.from_str(text)
            # A tokenizer may have been saved while it was set to cut or pad its input.
            self._compiled = hasattr(loaded, "compile")
            if self._compiled:
                loaded.truncation = loaded.padding = None
                loaded = loaded.compile()
            else:
                loaded.no_truncation()
                loaded.no_padding()
        except Exception as error:
            raise ModelError(error, path=str(path)) from error
        self._tokenizer = loaded
        # Reentrant, since the garbage collector may close a stream, which decodes, at any point.
        self._lock = threading.RLock()
        added = loaded.added_tokens if self._compiled else loaded.get_added_tokens_decoder()
        specials = sorted((t.content for t in added.values() if t.special), key=len, reverse=True)
        # Matches nothing when there are no special tokens.
        self.specials = re.compile("|".join(map(re.escape, specials)) or "(?!)")

    def token_id(self, token: str) -> int | None:
        found: int | None = self._tokenizer.token_to_id(token)
        return found

    def encode(self, text: str, *, framed: bool = True, literal: bool = False) -> list[int]:
        """`framed` adds what the model expects around a text, such as its start token.

        With `literal`, the spelling of a special token is taken as ordinary text.
        """
        try:
            text.encode()
        except UnicodeEncodeError as error:
            shown = json.dumps(text[error.start])
            raise InvalidPrompt(
                f"it holds {shown}, which is not valid Unicode; is it UTF-8?"
            ) from error
        options = {"encode_special_tokens": literal} if self._compiled else {}
        try:
            with self._lock:
                if not self._compiled:
                    self._tokenizer.encode_special_tokens = literal
                return list(self._tokenizer.encode(text, add_special_tokens=framed, **options).ids)
        except Exception as error:
            raise InvalidPrompt(f"the tokenizer rejects it: {error}") from error

    def decode(self, ids: Sequence[int], *, specials: bool = False) -> str:
        # A compiled tokenizer never changes, so decoding need not wait for a long `encode`.
        with nullcontext() if self._compiled else self._lock:
            return str(self._tokenizer.decode(list(ids), skip_special_tokens=not specials))
