"""Text to token ids and back, as transformers does it for the same folder."""

import json
import re
import threading
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any, NamedTuple

import tokenizers

from faultbook_errors import FaultbookError, InvalidPrompt, ModelError

from ..checkpoint.container import Container
from ..request.grammar import Vocabulary
from .spellings import SECRET, Spellings, reveal
from .tokenizer_files import SPACE, Json, has_step, resolve, with_ids

_BYTE_TOKEN = re.compile(r"<0x([0-9A-Fa-f]{2})>")
# A byte-level vocabulary spells these bytes as themselves, and the others from U+0100 on.
_PRINTABLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
_BYTES = {chr(byte): byte for byte in _PRINTABLE}
_BYTES |= {chr(256 + i): byte for i, byte in enumerate(sorted({*range(256)} - {*_PRINTABLE}))}
_UNSPACED = (" .", " ?", " !", " ,", " ' ", " n't", " 'm", " 's", " 've", " 're")


class Frame(NamedTuple):
    before: list[int]
    between: list[int]
    after: list[int]
    # How many of these tokens join the second text's segment, if it has one of its own.
    in_second_segment: int | None


class Tokenizer:
    """The library can take all spellings of control tokens as tokens, or all as text.

    A chat needs both in one text, and encoding it in pieces would change the tokens at each cut.
    So each control token has a secret alias, which is matched even while spellings are not.
    """

    def __init__(self, description: Json, container: Container) -> None:
        self._path = str(container.source("tokenizer.json"))
        try:
            description, self.named, self._cleans_spaces = resolve(description, container)
            self._load(description)
        except FaultbookError:
            raise
        except Exception as error:
            raise ModelError(error, path=self._path) from error
        # Reentrant, since the garbage collector may close a stream, which decodes, at any point.
        self._lock = threading.RLock()

    def _load(self, description: Json) -> None:
        added, model = description["added_tokens"], description["model"]
        controls = [t for t in added if t["content"] and (t["special"] or _is_markup(t["content"]))]
        self._aliases = {t["content"]: f"\ufdd0{SECRET}{i}\ufdd1" for i, t in enumerate(controls)}
        plain = {"special": False, "normalized": False, "single_word": False}
        tokens = [t | {"special": t["content"] in self._aliases} for t in added] + [
            {"content": self._aliases[t["content"]], "lstrip": t["lstrip"], "rstrip": t["rstrip"]}
            | plain
            for t in controls
        ]
        whole = description | {"added_tokens": with_ids(tokens, model)}
        text = json.dumps(whole, check_circular=False)
        loaded: Any = tokenizers.Tokenizer.from_str(text)
        self._compiled = hasattr(loaded, "compile")
        self._tokenizer = loaded.compile() if self._compiled else loaded
        find = self._tokenizer.token_to_id
        self._added: dict[int, str] = {find(t["content"]): t["content"] for t in added}
        self._unaliased = {find(alias): find(token) for token, alias in self._aliases.items()}
        unknown = model.get("unk_id", find(model.get("unk_token") or ""))
        self._control_ids = set(self._unaliased.values()) - {unknown}
        self._byte_level = has_step(description.get("decoder"), "ByteLevel")
        self._byte_fallback = has_step(description.get("decoder"), "ByteFallback")
        # Decoding leaves these out.
        self.specials: dict[int, str] = {
            find(t["content"]): t["content"] for t in controls if t["special"]
        }
        # Added tokens that are not flagged as special, but that a template may use as if they were.
        self.markup: list[str] = [t["content"] for t in controls if not t["special"]]
        self._spellings = Spellings(self._aliases)
        self.vocabulary = self._for_grammars(text, description)

    def _for_grammars(self, text: str, description: Json) -> Vocabulary:
        """A grammar must see the bytes that decoding gives, and be able to spell any text.

        llguidance gives no bytes to an added token in angle brackets, so those become ordinary
        tokens. It would turn the spelling of a special token into that token, so those get aliases.
        """
        added, tokens, model = [], {}, description["model"]
        spell = {byte: character for character, byte in _BYTES.items()}
        for token in description["added_tokens"]:
            content, number = token["content"], self.token_id(token["content"])
            if isinstance(model["vocab"], list) or number is None:
                added.append(token)
            elif number in self.specials:
                added.append(token | {"content": self._aliases[content], "id": number})
                tokens[self._aliases[content]] = number
            else:
                spelt = content.encode().decode("latin-1").translate(spell)
                tokens[spelt if self._byte_level else content] = number
        # A normalizer would change the text that a grammar asks for.
        changes = {"added_tokens": added} | ({"normalizer": None} if self._byte_level else {})
        # llguidance counts a token again for its second name.
        size = max([len(model["vocab"]), *(number + 1 for number in self._added)]) + len(tokens)
        return Vocabulary(text, changes, tokens, size, self._path)

    def spelling(self, token: int) -> str | None:
        """As the vocabulary has it. Ids that only pad a model's tables have none."""
        found: str | None = self._tokenizer.id_to_token(token)
        return None if token in self._unaliased else found

    def token_id(self, token: str) -> int | None:
        found: int | None = self._tokenizer.token_to_id(token)
        return found

    def encode(self, text: str, *, framed: bool = True) -> list[int]:
        """`framed` adds what the model expects around a text, such as its start token."""
        return self._encode(text, framed=framed, literal=False)

    def encode_all(self, texts: list[str]) -> list[list[int]]:
        """Without their frames."""
        return [list(found.ids) for found in self._encodings(texts, framed=False)]

    def frame(self, *, pair: bool) -> Frame:
        """What goes around a text or a pair of them, as found from a sample."""
        first, second = self.encode_all(["a", "b" * pair])
        (found,) = self._encodings([("a", "b") if pair else "a"], framed=True)
        ids, marked = list(found.ids), sum(found.type_ids)
        start = ids.index(first[0])
        end = start + len(first)
        other = ids.index(second[0], end) if pair else end
        rest = ids[other + len(second) :]
        return Frame(ids[:start], ids[end:other], rest, marked - len(second) if marked else None)

    def encode_rendered(self, text: str) -> list[int]:
        """Encode a template's output, in which the spellings that were hidden stay text."""
        if SECRET not in text:
            ids = self.encode(text, framed=False)
            # There are more if the normalizer has turned other characters into a spelling.
            if sum(i in self._control_ids for i in ids) <= len(
                self._spellings.pattern.findall(text)
            ):
                return ids
        aliased = self._spellings.pattern.sub(lambda found: self._aliases[found[0]], text)
        ids = []
        for token in self._encode(reveal(aliased), framed=False, literal=True):
            if token in self._control_ids:
                ids += self._characters(self._added[token])
            else:
                ids.append(self._unaliased.get(token, token))
        return ids

    def decode(self, ids: Sequence[int], *, specials: bool = False) -> str:
        # A model may have more ids than its tokenizer has tokens, and so reach the aliases.
        kept = [i for i in ids if i not in self._unaliased and (specials or i not in self.specials)]
        # A compiled tokenizer never changes, so decoding need not wait for a long `encode`.
        with nullcontext() if self._compiled else self._lock:
            text = str(self._tokenizer.decode(kept, skip_special_tokens=False))
        for spaced in _UNSPACED if self._cleans_spaces else ():
            text = text.replace(spaced, spaced.strip())
        return text

    def split(self, text: str) -> list[tuple[str, int | None]]:
        """The text in parts, each with its id if it is a control token."""
        parts = filter(None, re.split(f"({self._spellings.pattern.pattern})", text))
        return [(part, self.token_id(part) if part in self._aliases else None) for part in parts]

    def token_bytes(self, token: int) -> bytes | None:
        """What a token stands for in the middle of a text, or None if there is no such token."""
        piece: str | None = self._tokenizer.id_to_token(token)
        if piece is None or token in self._unaliased:
            return None
        if self._byte_fallback and (byte := _BYTE_TOKEN.fullmatch(piece)):
            return bytes.fromhex(byte[1])
        piece = self._added.get(token) or piece
        if not self._byte_level:
            return piece.replace(SPACE, " ").encode()
        spelt = all(character in _BYTES for character in piece)
        return bytes(map(_BYTES.__getitem__, piece)) if spelt else piece.encode()

    def _encode(self, text: str, *, framed: bool, literal: bool) -> list[int]:
        return list(self._encodings([text], framed=framed, literal=literal)[0].ids)

    def _encodings(self, texts: list[Any], *, framed: bool, literal: bool = False) -> list[Any]:
        """Each of the `texts` may be a pair."""
        try:
            for text in texts:
                "".join(text if isinstance(text, tuple) else [text]).encode()
        except UnicodeEncodeError as error:
            raise InvalidPrompt.NotUnicode(json.dumps(error.object[error.start])) from error
        options = {"encode_special_tokens": literal} if self._compiled else {}
        try:
            with self._lock:
                if not self._compiled:
                    self._tokenizer.encode_special_tokens = literal
                # Unlike `encode`, this lets other threads run in every version of the library.
                return list(
                    self._tokenizer.encode_batch(texts, add_special_tokens=framed, **options)
                )
        except Exception as error:
            raise InvalidPrompt.TokenizerFails(str(error)) from error

    def _characters(self, spelling: str) -> list[int]:
        """For a spelling that the vocabulary's own merges would make into the control token."""
        ids = [i for c in spelling if (i := self.token_id(c)) is not None]
        if len(ids) < len(spelling) or not self._control_ids.isdisjoint(ids):
            raise InvalidPrompt.Unspellable(spelling)
        return ids


def read_tokenizer(container: Container) -> Tokenizer | None:
    description = container.tokenizer()
    return None if description is None else Tokenizer(description, container)


def _is_markup(token: str) -> bool:
    """Words and runs of white space are added to vocabularies too, but mark nothing."""
    return len(token) > 1 and re.search(rf"[^\w\s{SPACE}]", token) is not None
