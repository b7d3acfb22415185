"""Writes a checkpoint piece by piece, so that it appears whole or not at all."""

import errno
import fcntl
import json
import math
import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from numpy.typing import NDArray

from faultbook_errors import CheckpointIo, FaultbookError, OutputExists, SizeMismatch

from .tensor import item_size

Layout = Mapping[str, tuple[str, tuple[int, ...]]]

_DRAFT = ".faultbook-draft-"


def check_unused(folder: Path) -> None:
    for place in folder, folder.absolute().parent:
        _remove_abandoned(place)
    if folder.is_symlink() or (folder.exists() and (not folder.is_dir() or any(folder.iterdir()))):
        raise OutputExists(str(folder))


@contextmanager
def _locked(folder: Path) -> Iterator[bool]:
    """Gives whether the lock was had. The system lets go of it however the process ends."""
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        is_ours = True
    except OSError:
        # Another process has it, or the file system has no locks.
        is_ours = False
    try:
        yield is_ours
    finally:
        os.close(descriptor)


def _remove_abandoned(place: Path) -> None:
    """A draft is locked before it gets any content, so one with content and no lock is dead."""
    for draft in place.glob(f"{_DRAFT}*/checkpoint"):
        # Another user's draft is not ours to remove, and another run may have removed it first.
        with suppress(OSError), _locked(draft.parent) as is_dead:
            if is_dead:
                shutil.rmtree(draft.parent)


@contextmanager
def new_folder(folder: Path) -> Iterator[Path]:
    """Gives a draft, which becomes `folder` only if the block succeeds."""
    try:
        check_unused(folder)
        in_place = folder.exists() and _cannot_be_replaced(folder)
        parent = folder if in_place else folder.absolute().parent
        with ExitStack() as undo:
            for missing in reversed([p for p in (parent, *parent.parents) if not p.exists()]):
                undo.callback(_remove_if_empty, missing)
            parent.mkdir(parents=True, exist_ok=True)
            with (
                tempfile.TemporaryDirectory(prefix=_DRAFT, dir=parent) as scratch,
                _locked(Path(scratch)),
            ):
                draft = Path(scratch, "checkpoint")
                draft.mkdir()
                yield draft
                if in_place:
                    _move_files(draft, folder, undo)
                else:
                    # Renaming refuses a folder that has gained files in the meantime.
                    draft.rename(folder.absolute())
                undo.pop_all()
    except FaultbookError:
        raise
    except OSError as error:
        if error.errno in (errno.ENOTEMPTY, errno.EEXIST):
            raise OutputExists(str(error.filename2 or error.filename)) from error
        failure = CheckpointIo(error, path=str(folder))
        failure.help = "Choose a folder that you may write to, on a disk with enough room."
        raise failure from error


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


def _cannot_be_replaced(folder: Path) -> bool:
    """Replacing the current folder would succeed, but leave the user's shell in a deleted one."""
    whole = folder.resolve()
    return whole.samefile(".") or whole.is_mount() or not os.access(whole.parent, os.W_OK)


def _move_files(draft: Path, folder: Path, undo: ExitStack) -> None:
    if any(path.name != draft.parent.name for path in folder.iterdir()):
        raise OutputExists(str(folder))
    # The config goes last, because nothing takes a folder without one for a checkpoint.
    for path in sorted(draft.iterdir(), key=lambda path: path.name == "config.json"):
        moved = path.rename(folder / path.name)
        undo.callback(shutil.rmtree if moved.is_dir() else Path.unlink, moved)


class TensorWriter:
    """A safetensors file whose header is settled first. Each tensor is then appended to."""

    def __init__(self, file: BinaryIO, layout: Layout, kind: str) -> None:
        header: dict[str, Any] = {"__metadata__": {"format": kind}}
        at = 0
        # Wide elements go first, which aligns every tensor.
        for name in sorted(layout, key=lambda name: -item_size(layout[name][0])):
            dtype, shape = layout[name]
            size = math.prod(shape) * item_size(dtype)
            header[name] = {"dtype": dtype, "shape": shape, "data_offsets": [at, at + size]}
            at += size
        text = json.dumps(header, separators=(",", ":")).encode()
        text += b" " * (-len(text) % 8)
        file.write(len(text).to_bytes(8, "little") + text)
        self._file, self._start = file, 8 + len(text)
        self._unwritten = {name: header[name]["data_offsets"] for name in layout}

    def append(self, name: str, array: NDArray[Any]) -> None:
        span = self._unwritten[name]
        self._file.seek(self._start + span[0])
        span[0] += self._file.write(array.tobytes())

    def finish(self) -> None:
        for at, end in self._unwritten.values():
            if at != end:
                raise SizeMismatch(end, at)
        self._file.flush()
        os.fsync(self._file.fileno())
