"""A model in one GGUF file, or split over several."""

import re
from collections.abc import Callable
from functools import cached_property
from pathlib import Path, PurePath
from typing import TypeVar

from faultbook_errors import (
    CheckpointNotFound,
    DuplicateTensor,
    InvalidGguf,
    UnsupportedDecoderLayer,
)

from ..config import Config
from ..container import Container
from ..shards import Tensors
from ..tensor import FLOATS
from .config import model_config
from .header import Header, read_header
from .source import Json, Source
from .tensor import GgufTensor
from .vocabulary import Vocabulary
from .weights import restore

_SPLIT = re.compile(r"(.*)-([0-9]{5})-of-([0-9]{5})(\.gguf)", re.IGNORECASE)
_SAMPLING = {"temp": "temperature", "penalty_repeat": "repetition_penalty"}
_SAMPLING |= {key: key for key in ("top_k", "top_p", "min_p")}
P = TypeVar("P", bound=PurePath)


def splits(path: P) -> list[P]:
    """All the files of a model, from the name of any."""
    if not (named := _SPLIT.fullmatch(path.name)):
        return [path]
    stem, _, total, suffix = named.groups()
    numbers = range(1, max(int(total), 1) + 1)
    return [path.with_name(f"{stem}-{i:05}-of-{total}{suffix}") for i in numbers]


class Gguf(Container):
    has_tokenizer_class = False

    def files(self) -> list[Path]:
        paths = splits(self.path)
        for path in paths:
            if not path.exists():
                present = sum(map(Path.exists, paths))
                raise CheckpointNotFound.MissingSplit(str(path), present, len(paths))
        return paths

    def source(self, name: str) -> Path:
        return self.path

    def document(self, name: str) -> Config:
        documents: dict[str, Callable[[], Json]] = {
            "config.json": lambda: dict(self._config),
            "generation_config.json": self._generation_config,
            "tokenizer_config.json": lambda: self._vocabulary.named,
        }
        return Config(documents.get(name, dict)(), self.path)

    def text(self, name: str) -> str | None:
        name = name.removesuffix(".jinja").replace("additional_chat_templates/", "chat_template.")
        key = f"tokenizer.{name}"
        return self._metadata.text(key) if key in self._metadata else None

    def tokenizer(self) -> Json | None:
        return self._vocabulary.tokenizer()

    def tensors(self) -> Tensors:
        blocks = self._source.integer("block_count")
        return Tensors(self.path, restore(self._stored.values(), self._config, blocks))

    def _read_headers(self) -> list[Header]:
        return list(map(read_header, self.files()))

    def _floats(self, name: str) -> list[float]:
        if name not in self._stored:
            return []
        return list(map(float, self._stored[name].expect(*FLOATS).map().ravel()[:4096]))

    @cached_property
    def _headers(self) -> list[Header]:
        headers = self._read_headers()
        for i, (keys, _) in enumerate(headers):
            number = keys.integer("split.no", 0, least=0) + 1
            total = keys.integer("split.count", 1, least=0) or 1
            if (number, total) != (i + 1, len(headers)):
                raise InvalidGguf.Split(str(keys.path), number, total)
        return headers

    @property
    def _metadata(self) -> Config:
        return self._headers[0].metadata

    @cached_property
    def _stored(self) -> dict[str, GgufTensor]:
        stored: dict[str, GgufTensor] = {}
        for header in self._headers:
            for tensor in header.tensors:
                if stored.setdefault(tensor.name, tensor) is not tensor:
                    raise tensor.blame(DuplicateTensor(tensor.name))
        return stored

    @cached_property
    def _source(self) -> Source:
        return Source(self._metadata, self._stored, self._floats)

    @cached_property
    def _config(self) -> Json:
        kind = self._metadata.text("general.type", "model")
        if kind != "model" or not self._stored:
            raise InvalidGguf.NotModel(str(self.path), kind if self._stored else "vocabulary")
        # Such weights were rotated, and are meant for activations that are rotated too.
        if key := next((key for key in self._metadata.values if ".hadamard." in key), None):
            raise UnsupportedDecoderLayer.Setting(key, repr(self._metadata.get(key)))
        return model_config(self._source)

    @cached_property
    def _vocabulary(self) -> Vocabulary:
        return Vocabulary(self._metadata)

    def _generation_config(self) -> Json:
        given = self._metadata.under("general.sampling.")
        sampling = {ours: given.get(key) for key, ours in _SAMPLING.items() if key in given}
        ends, suppressed = self._vocabulary.stop_ids(), self._vocabulary.suppressed_ids()
        return {"eos_token_id": ends, "suppress_tokens": suppressed, "do_sample": True} | sampling


class RemoteGguf(Gguf):
    """Only the headers, which are enough to tell whether the rest is worth a download."""

    def __init__(self, path: Path, fetch_header: Callable[[Path], Header]) -> None:
        super().__init__(path)
        self._fetch_header = fetch_header

    @property
    def has_weights(self) -> bool:
        return False

    def _read_headers(self) -> list[Header]:
        return list(map(self._fetch_header, splits(self.path)))

    def _floats(self, name: str) -> list[float]:
        return []
