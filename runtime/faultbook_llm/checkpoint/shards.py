"""Finds a folder's weight files, and gathers their tensors under one roof."""

import re
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path, PurePosixPath

from faultbook_errors import (
    NOTE_IN_BOTH,
    NOTE_IN_NO_FILE,
    CheckpointNotFound,
    DuplicateTensor,
    InvalidValue,
    MalformedFile,
    MissingTensor,
)

from .config import Config
from .files import malformed
from .safetensors import read_header
from .tensor import Tensor

INDEX = "model.safetensors.index.json"
ADAPTER = "adapter_config.json"
SINGLE = "model.safetensors"

_NUMBERED = re.compile(r"(.*-)([0-9]{5})-of-([0-9]{5})\.safetensors")
_NO_MODEL = re.compile(
    r"(mmproj|imatrix|(^|/)(mtp|dflash|eagle3|dspark)-)[^/]*$|-(?!00001)\d{5}-of-\d{5}\.gguf$", re.I
)
_OTHER_FORMATS = {
    ".bin": "PyTorch pickle",
    ".pt": "PyTorch pickle",
    ".pth": "PyTorch pickle",
    ".onnx": "ONNX",
}


def gguf_models(names: Iterable[str]) -> list[str]:
    """The first file of each GGUF model. Projectors, draft heads and the like only go with one."""
    return sorted(n for n in names if n.lower().endswith(".gguf") and not _NO_MODEL.search(n))


def has_adapter(names: Collection[str]) -> bool:
    """A merged model often keeps its adapter's config, but not the adapter's weights."""
    return ADAPTER in names and any(name.startswith("adapter_model.") for name in names)


def other_format(path: str, names: list[str]) -> CheckpointNotFound | None:
    """What to tell someone whose folder or repository has weights, but not as safetensors."""
    if models := gguf_models(names):
        return CheckpointNotFound.ChooseGguf(path, ", ".join(models))
    for name in sorted(names):
        if kind := _OTHER_FORMATS.get(PurePosixPath(name).suffix.lower()):
            return CheckpointNotFound.OtherFormat(path, name, kind)
    return None


def indexed_shards(folder: Path) -> list[str]:
    """The files that the folder's index names; none if it has no index."""
    if not (folder / INDEX).exists():
        return []
    index = Config.read(folder / INDEX)
    weight_map = index.section("weight_map")
    if not weight_map.values:
        raise index.invalid("weight_map", InvalidValue.WeightMap)
    shards = {weight_map.text(name): name for name in weight_map.values}
    for shard, name in shards.items():
        # Only the name is judged, because the hub's cache links its files from elsewhere.
        parts = PurePosixPath(shard.replace("\\", "/"))
        if parts.is_absolute() or ".." in parts.parts or not shard.isprintable():
            raise malformed(index.path, MalformedFile.ShardOutside(shard), name)
        if parts.suffix != ".safetensors":
            raise malformed(index.path, MalformedFile.ShardFormat(shard), name)
    return sorted(shards)


def unindexed_weights(names: list[str]) -> list[str]:
    found = sorted(name for name in names if re.fullmatch(r"[^./][^/]*\.safetensors", name))
    return [name for name in found if name.startswith("model")] or found


def weight_files(folder: Path) -> list[Path]:
    # As in transformers, a whole file wins over an index that an earlier save left behind.
    if (folder / SINGLE).exists():
        return [folder / SINGLE]
    if shards := indexed_shards(folder):
        for shard in shards:
            if not (folder / shard).exists():
                raise CheckpointNotFound.ListedShard(str(folder / shard), INDEX)
        return [folder / shard for shard in shards]
    names = [path.name for path in folder.glob("*") if path.exists()]
    found = [folder / name for name in unindexed_weights(names)]
    if not found:
        raise other_format(str(folder), names) or CheckpointNotFound.NoWeights(str(folder))
    _check_numbering(found[-1])
    return found


def _check_numbering(shard: Path) -> None:
    """Without an index, a shard's name still says how many there should be."""
    if numbered := _NUMBERED.fullmatch(shard.name):
        stem, number, total = numbered.groups()
        # Some tools count from zero, so only the numbers that both ways have are certain.
        from_zero = shard.with_name(f"{stem}00000-of-{total}.safetensors").exists()
        for other in range(1, int(total) + (not from_zero)):
            path = shard.with_name(f"{stem}{other:05}-of-{total}.safetensors")
            if not path.exists():
                raise CheckpointNotFound.NumberedShard(str(path), int(number), int(total))


def read_tensors(folder: Path) -> "Tensors":
    headers = map(read_header, weight_files(folder))
    return Tensors(folder, (tensor for header in headers for tensor in header.values()))


class Tensors:
    """Every tensor of a checkpoint. It tracks which were taken, so that none is ignored."""

    def __init__(self, folder: Path, tensors: Iterable[Tensor]) -> None:
        self.folder = folder
        self._all: dict[str, Tensor] = {}
        for tensor in tensors:
            if tensor.name in self._all:
                error = DuplicateTensor(tensor.name)
                first = self._all[tensor.name].path
                error.add_note(NOTE_IN_BOTH.format(first=first, second=tensor.path))
                raise error
            self._all[tensor.name] = tensor
        self._left = dict(self._all)

    def __contains__(self, name: str) -> bool:
        return name in self._all

    def __iter__(self) -> Iterator[Tensor]:
        return iter(self._all.values())

    def dtype(self, name: str) -> str | None:
        return self._all[name].dtype if name in self else None

    def peek(self, name: str) -> Tensor | None:
        return self._all.get(name)

    def take(self, name: str) -> Tensor:
        if name not in self._all:
            error = MissingTensor(name)
            error.add_note(NOTE_IN_NO_FILE.format(folder=self.folder))
            raise error
        self._left.pop(name, None)
        return self._all[name]

    def left(self) -> list[Tensor]:
        return list(self._left.values())
