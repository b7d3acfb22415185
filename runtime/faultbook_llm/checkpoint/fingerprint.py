"""Tells whether a checkpoint's files are still the ones that were loaded."""

import hashlib
from pathlib import Path

from faultbook_errors import CheckpointChanged

from .container import Container
from .files import opened

Fingerprint = dict[Path, tuple[object, ...]]

_BLOCK, _BLOCKS = 1 << 16, 16


def fingerprint(container: Container) -> Fingerprint:
    return {path.absolute(): _of_file(path) for path in container.files()}


def check_unchanged(before: Fingerprint, now: Fingerprint) -> None:
    for path in before | now:
        if before.get(path) != now.get(path):
            raise CheckpointChanged(str(path))


def _of_file(path: Path) -> tuple[object, ...]:
    """Hashing gigabytes would double the time to load, so a large file is only sampled."""
    with opened(path) as file:
        status, digest = path.stat(), hashlib.sha256()
        stride = max(_BLOCK, status.st_size // _BLOCKS)
        for start in range(0, status.st_size, stride):
            file.seek(start)
            digest.update(file.read(_BLOCK))
    if stride == _BLOCK:
        return (digest.digest(),)
    return digest.digest(), status.st_size, status.st_ino, status.st_mtime_ns
