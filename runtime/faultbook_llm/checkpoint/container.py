"""What holds a model: a folder of safetensors files, or a GGUF file.

Either is read as transformers lays a model out: its JSON documents, and tensors under its names.
"""

import json
import re
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any, ClassVar

from faultbook_errors import CheckpointNotFound, ModelError

from .config import Config
from .files import parse_document, read_text
from .mlx import undo_mlx
from .shards import INDEX, Tensors, read_tensors, weight_files

METADATA = [
    "config.json",
    "generation_config.json",
    "hf_quant_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "chat_template.jinja",
    "chat_template.json",
    "additional_chat_templates/tool_use.jinja",
    "preprocessor_config.json",
    "processor_config.json",
    "modules.json",
    "config_sentence_transformers.json",
    "sentence_bert_config.json",
    "1_Pooling/config.json",
    INDEX,
]
# The runtime does not read these, but a copy of the model must come with them.
COMPANIONS = re.compile(
    r"(LICEN[CS]E|NOTICE|USE_POLICY)[^/]*|additional_chat_templates/[^/]+", re.I
)


class Container(ABC):
    # Whether transformers would adjust the tokenizer to the class that goes with the model.
    has_tokenizer_class: ClassVar[bool]

    def __init__(self, path: Path) -> None:
        self.path = path

    @abstractmethod
    def document(self, name: str) -> Config:
        """One of transformers' JSON files, which is empty if the model lacks it."""

    @abstractmethod
    def text(self, name: str) -> str | None: ...

    @abstractmethod
    def tokenizer(self) -> dict[str, Any] | None:
        """In the form of tokenizer.json."""

    @abstractmethod
    def tensors(self) -> Tensors: ...

    @abstractmethod
    def files(self) -> list[Path]:
        """All that the model is read from. It raises if weights are missing."""

    @abstractmethod
    def source(self, name: str) -> Path:
        """The file to blame for a document."""

    def in_memory(self) -> "Container":
        """The same, but its documents and texts never come from the disk again."""
        return self

    @property
    def has_weights(self) -> bool:
        try:
            return bool(self.files())
        except CheckpointNotFound:
            return False


class Folder(Container):
    has_tokenizer_class = True

    def document(self, name: str) -> Config:
        text, path = self.text(name), self.source(name)
        return Config({} if text is None else parse_document(text, path), path)

    def text(self, name: str) -> str | None:
        return read_text(self.source(name)) if self.source(name).exists() else None

    def tokenizer(self) -> dict[str, Any] | None:
        text = self.text("tokenizer.json")
        try:
            # The checks that `document` makes would take longer than the parsing.
            return None if text is None else dict(json.loads(text))
        except (TypeError, ValueError, RecursionError) as error:
            raise ModelError(error, path=str(self.source("tokenizer.json"))) from error

    def tensors(self) -> Tensors:
        return undo_mlx(read_tensors(self.path))

    def in_memory(self) -> Container:
        return _Remembered(self)

    def files(self) -> list[Path]:
        return [*filter(Path.is_file, map(self.source, METADATA)), *weight_files(self.path)]

    def source(self, name: str) -> Path:
        return self.path / name


class _Remembered(Folder):
    def __init__(self, folder: Folder) -> None:
        super().__init__(folder.path)
        # The others are needed only while the model loads.
        later = (name for name in METADATA if name not in ("tokenizer.json", INDEX))
        self._texts = {name: folder.text(name) for name in later}

    def text(self, name: str) -> str | None:
        return self._texts.get(name)
