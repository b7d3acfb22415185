"""The tokenizer that a GGUF file's vocabulary stands for, in the form of tokenizer.json."""

from enum import IntEnum
from functools import cached_property

from faultbook_errors import InvalidGguf, InvalidValue, UnsupportedTokenizer

from ..config import Config
from .source import Json

_SPACE = "▁"


class Kind(IntEnum):
    NORMAL, UNKNOWN, CONTROL, USER_DEFINED, UNUSED, BYTE = range(1, 7)


_SHORT_FORMS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
_LEAD, _SPACES = r"[^\r\n\p{L}\p{N}]?", r"\s*[\r\n]+|\s+(?!\S)|\s+"
_UPPER, _LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_GPT2 = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"


def _words(digits: str, letters: str = r"\p{L}") -> str:
    symbols = rf" ?[^\s{letters}\p{{N}}]+[\r\n]*"
    return rf"{_SHORT_FORMS}|{_LEAD}[{letters}]+|\p{{N}}{digits}|{symbols}|{_SPACES}"


def _cased_words(digits: str, tail: str = "") -> str:
    words = f"{_LEAD}{_UPPER}*{_LOWER}+{tail}|{_LEAD}{_UPPER}+{_LOWER}*{tail}"
    return rf"{words}|\p{{N}}{digits}| ?[^\s\p{{L}}\p{{N}}]+[\r\n/]*|{_SPACES}"


_LLAMA3, _TEKKEN = ("llama3", "llama-v3", "llama-bpe", "falcon3", "lfm2"), ("tekken", "pixtral")
# The file only names the patterns that cut a text into words.
PATTERNS = {
    **dict.fromkeys((*_LLAMA3, "dbrx", "smaug-bpe", "glm4"), (_words("{1,3}"),)),
    **dict.fromkeys(("qwen2", "deepseek-r1-qwen"), (_words(""),)),
    **dict.fromkeys(_TEKKEN, (_cased_words(""),)),
    **dict.fromkeys(("smollm", "starcoder", "refact"), (r"\p{N}", _GPT2)),
    "qwen35": (_words("", r"\p{L}\p{M}"),),
    "gpt-4o": (_cased_words("{1,3}", f"{_SHORT_FORMS}?"),),
    "gpt-2": (_GPT2,),
    "deepseek-coder": (r"[\r\n]", r"\s?\p{L}+", r"\s?\p{P}+", "[一-龥ࠀ-一가-퟿]+", r"\p{N}"),
}
# The file keeps few of a model's end tokens, so llama.cpp knows the others by their spelling.
_ENDS = {"<|endoftext|>", "<|end_of_text|>", "<|eot_id|>", "<|eom_id|>", "<|im_end|>", "<|end|>"}
_ENDS |= {"<|return|>", "<|call|>", "<eos>", "<end_of_turn>", "<turn|>", "<|tool_response>"}
_ENDS |= {"<|eot|>", "<EOT>", "_<EOT>", "[EOT]", "[EOS]", "</s>", "<end_of_utterance>", "[e~["}
_ENDS |= {"<|flush|>", "<|calls|>", "<|ifm|im_end|>", "<\uff5cend▁of▁sentence\uff5c>"}
_NAMED = {"bos": "bos", "eos": "eos", "unk": "unknown", "pad": "padding"}


class Vocabulary:
    def __init__(self, metadata: Config) -> None:
        self._keys = metadata.under("tokenizer.ggml.")
        self._architecture = metadata.text("general.architecture")
        self._model = self._keys.text("model", "none")
        self._tokens: list[str] = self._keys.items("tokens", str)
        self._kinds = self._each("token_type", int, Kind.NORMAL)
        self._ends = {token: i for i, token in enumerate(self._tokens) if token in _ENDS}
        # In gpt-oss, `<|end|>` only closes one message of a reply.
        if self._ends.keys() & {"<|return|>", "<|flush|>"}:
            self._ends.pop("<|end|>", None)
        # In Gemma 4's vocabulary and in Qwen's, `</s>` is only an HTML tag.
        if "</s>" in self._ends:
            is_ordinary = self._kinds[self._ends["</s>"]] == Kind.NORMAL
            is_unused = "</s>" not in metadata.text("tokenizer.chat_template", "")
            if "<|tool_response>" in self._ends or (is_ordinary and is_unused):
                del self._ends["</s>"]
        # Some converters give an end token the ordinary type, and a template could not write it.
        for i in self._ends.values():
            self._kinds[i] = Kind.CONTROL

    def _each(self, key: str, kind: type, default: float) -> list[float]:
        values = self._keys.items(key, kind) or [default] * len(self._tokens)
        if len(values) != len(self._tokens):
            raise self._keys.invalid(key, InvalidValue.Length, len(self._tokens))
        return values

    def _id(self, name: str) -> int | None:
        key = f"{name}_token_id"
        usual = {"unknown": 0, "bos": 1, "eos": 2} if self._model == "llama" else {}
        token = self._keys.get(key) if key in self._keys else usual.get(name)
        # Some converters write -1, as an unsigned number, for none.
        if token in (None, -1, 0xFFFF_FFFF):
            return None
        if type(token) is not int or token < 0 or token >= len(self._tokens) > 0:
            raise self._keys.invalid(key, InvalidValue.TokenId)
        return token

    @cached_property
    def named(self) -> dict[str, str]:
        ids = {f"{ours}_token": self._id(theirs) for ours, theirs in _NAMED.items()}
        return {name: self._tokens[i] for name, i in ids.items() if i is not None and self._tokens}

    @cached_property
    def _added(self) -> dict[str, int]:
        added = Kind.UNKNOWN, Kind.CONTROL, Kind.USER_DEFINED
        return {t: i for i, t in enumerate(self._tokens) if t and self._kinds[i] in added}

    def stop_ids(self) -> list[int]:
        ids = {*self._ends.values(), *map(self._id, ("eos", "eot", "eom"))}
        return sorted(i for i in ids if i is not None)

    def suppressed_ids(self) -> list[int]:
        return self._keys.items("suppress_tokens", int)

    def tokenizer(self) -> Json | None:
        if self._model in ("none", "no_vocab"):
            return None
        pre = self._keys.text("pre", "default")
        is_gemma4 = "gemma4" in (self._model, pre)
        if self._model == "llama":
            steps = self._sentencepiece(self._keys.flag("add_space_prefix", True))
        elif is_gemma4:
            steps = self._sentencepiece(prefixed=False)
        elif self._model != "gpt2":
            raise self._unsupported("model", self._model, ["gpt2", "llama", "gemma4"])
        elif pre not in PATTERNS:
            raise self._unsupported("pre", pre, list(PATTERNS))
        else:
            steps = self._byte_level(pre)
        byte_level, vocab = steps["decoder"]["type"] == "ByteLevel", self._vocab()
        whole_words = byte_level and pre in (*_LLAMA3, *_TEKKEN)
        model = {
            "type": "BPE",
            "vocab": vocab,
            "merges": self._merges(vocab),
            "ignore_merges": whole_words or pre == "glm4",
            "byte_fallback": "<0x80>" in vocab and not byte_level,
            "unk_token": None if byte_level else self.named.get("unk_token"),
        }
        return steps | {
            "version": "1.0",
            "added_tokens": [self._added_token(token, i) for token, i in self._added.items()],
            "post_processor": self._frame(whole_words or not byte_level, is_gemma4),
            "model": model,
        }

    def _unsupported(self, key: str, value: str, known: list[str]) -> UnsupportedTokenizer:
        path = str(self._keys.path)
        return UnsupportedTokenizer(path, self._keys.name(key), value, ", ".join(known))

    def _vocab(self) -> dict[str, int]:
        """Without the placeholders that fill it up to the embedding's size."""
        count = len(self._tokens)
        while count and self._kinds[count - 1] == Kind.UNUSED:
            count -= 1
        vocab: dict[str, int] = {}
        for i, token in enumerate(self._tokens[:count]):
            if (first := vocab.setdefault(token or f"[EMPTY_{i}]", i)) != i:
                raise InvalidGguf.RepeatedToken(str(self._keys.path), token, first, i)
        return vocab

    def _merges(self, vocab: dict[str, int]) -> list[tuple[str, str]]:
        """They are tuples, since the garbage collector would keep walking so many lists."""
        if self._model != "llama":
            # A pair's first half may itself be a space.
            cuts = ((m, m.find(" ", 1)) for m in self._keys.items("merges", str))
            return [(merge[:cut], merge[cut + 1 :]) for merge, cut in cuts]
        # SentencePiece joins whichever two neighbours make the piece with the best score.
        scores = self._each("scores", float, 0.0)
        pieces = (token for token, i in vocab.items() if self._kinds[i] == Kind.NORMAL)
        return [
            (piece[:cut], piece[cut:])
            for piece in sorted(pieces, key=lambda piece: -scores[vocab[piece]])
            for cut in range(1, min(len(piece), 256))
            if piece[:cut] in vocab and piece[cut:] in vocab
        ]

    def _added_token(self, token: str, i: int) -> Json:
        # Phi-3's role markers swallow the line break after them, which the file does not record.
        phi3 = (self._architecture, self._model) == ("phi3", "llama")
        return {
            "id": i,
            "content": token,
            "special": self._kinds[i] != Kind.USER_DEFINED,
            "rstrip": phi3 and token not in ("<unk>", "<s>", "<|endoftext|>"),
            **dict.fromkeys(("lstrip", "single_word", "normalized"), False),
        }

    def _byte_level(self, pre: str) -> Json:
        level = {"type": "ByteLevel"}
        flags = dict.fromkeys(("add_prefix_space", "trim_offsets", "use_regex"), False)
        splits = [
            {"type": "Split", "pattern": {"Regex": p}, "behavior": "Isolated", "invert": False}
            for p in PATTERNS[pre]
        ]
        return {
            "normalizer": {"type": "NFC"} if self._keys.flag("normalizer.nfc") else None,
            "pre_tokenizer": {"type": "Sequence", "pretokenizers": [*splits, level | flags]},
            "decoder": level | flags,
        }

    def _sentencepiece(self, prefixed: bool) -> Json:
        mark = {"type": "Replace", "pattern": {"String": " "}, "content": _SPACE}
        unmark = {"type": "Replace", "pattern": {"String": _SPACE}, "content": " "}
        prefix = [{"type": "Prepend", "prepend": _SPACE}] if prefixed else []
        strip = [{"type": "Strip", "content": " ", "start": 1, "stop": 0}] if prefixed else []
        decoders = [unmark, {"type": "ByteFallback"}, {"type": "Fuse"}, *strip]
        return {
            "normalizer": {"type": "Sequence", "normalizers": [*prefix, mark]},
            "pre_tokenizer": None,
            "decoder": {"type": "Sequence", "decoders": decoders},
        }

    def _frame(self, usually_starts: bool, always_starts: bool) -> Json:
        """The tokens that go around a text. Some Gemma 4 files wrongly say that none do."""
        usual = {"bos": usually_starts, "eos": False}
        ids = {n: self._id(n) for n in usual if self._keys.flag(f"add_{n}_token", usual[n])}
        if always_starts:
            ids["bos"] = self._id("bos")
        tokens = {
            name: {"id": name, "ids": [i], "tokens": [self._tokens[i]]}
            for name, i in ids.items()
            if i is not None
        }
        before, after = (
            [{"SpecialToken": {"id": name, "type_id": 0}}] if name in tokens else []
            for name in usual
        )
        first, second = ({"Sequence": {"id": name, "type_id": 0}} for name in "AB")
        return {
            "type": "TemplateProcessing",
            "single": [*before, first, *after],
            "pair": [*before, first, second, *after],
            "special_tokens": tokens,
        }
