"""Turns what the user typed into a container."""

import logging
import os
import re
from dataclasses import dataclass
from pathlib import Path

from faultbook_errors import CheckpointIo, CheckpointNotFound, FaultbookError

from .container import METADATA, Container, Folder
from .files import opened
from .gguf.container import Gguf
from .hub import NAME, HubModel
from .shards import ADAPTER, has_adapter, other_format

logger = logging.getLogger(__name__)

_HUB_PAGE = re.compile(rf"(?:https?://)?(?:huggingface|hf)\.co/({NAME.pattern})", re.ASCII)


@dataclass
class Location:
    """A hub model's weights are fetched only once they are wanted."""

    name: str
    container: Container
    on_hub: HubModel | None = None

    @property
    def has_weights(self) -> bool:
        return not self.on_hub or self.container.has_weights

    def fetch_weights(self, progress: bool) -> None:
        if self.on_hub and not self.has_weights:
            self.container = self.on_hub.fetch_weights(self.container, progress)


def locate(model: str | os.PathLike[str]) -> Location:
    if not isinstance(model, str | os.PathLike) or not (name := os.fspath(model)) or "\0" in name:
        raise CheckpointNotFound.NotName(repr(model))
    path = Path(os.path.expanduser(name))  # noqa: PTH111  (Path's raises for an unknown user)
    try:
        if path.is_dir():
            return Location(name, Folder(_with_config(path)))
        if path.exists():
            if path.suffix.lower() == ".gguf" or _starts_as_gguf(path):
                return Location(name, Gguf(path))
            raise other_format(name, [path.name]) or CheckpointNotFound.NotFolder(name)
    except FaultbookError:
        raise
    except OSError as error:
        raise CheckpointIo(error, path=name) from error
    if page := _HUB_PAGE.match(name):
        raise CheckpointNotFound.WebAddress(name, page[1])
    # A mistyped path to a GGUF file would pass for a hub name.
    if name.endswith(".gguf") and ":" not in name:
        raise CheckpointNotFound(name)
    if not (isinstance(model, str) and (on_hub := HubModel.parse(name))):
        raise CheckpointNotFound.NoFolder(name)
    return Location(name, on_hub.fetch_metadata(), on_hub)


def _starts_as_gguf(path: Path) -> bool:
    """Ollama's files, and the blobs of the hub's cache, have no suffix."""
    if path.suffix or not path.is_file():
        return False
    with opened(path) as file:
        return file.read(4) == b"GGUF"


def _with_config(folder: Path) -> Path:
    # An optional file behind a broken link would otherwise pass for one that the model lacks.
    for path in [*(folder / name for name in METADATA), *folder.glob("model*.safetensors")]:
        if path.is_symlink() and not path.exists():
            raise CheckpointNotFound.BrokenLink(str(path), str(path.readlink()))
    if not (folder / "config.json").exists():
        raise _no_config(folder)
    if has_adapter([file.name for file in folder.glob("adapter_*")]):
        raise CheckpointNotFound.UnmergedAdapter(str(folder))
    if (folder / ADAPTER).exists():
        logger.warning("%s has an adapter's config, but no adapter to apply", folder)
    return folder


def _no_config(folder: Path) -> CheckpointNotFound:
    path = str(folder)
    if (folder / ADAPTER).exists():
        return CheckpointNotFound.OnlyAdapter(path)
    for pattern in ("*/config.json", "snapshots/*/config.json"):
        if inner := min(folder.glob(pattern), default=None):
            return CheckpointNotFound.ConfigBelow(path, str(inner.parent))
    names = [file.name for file in folder.iterdir()]
    return other_format(path, names) or CheckpointNotFound.NoConfig(path)
