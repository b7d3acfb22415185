"""The disk cache of compiled kernels. Any entry may be missing, damaged or being rewritten."""

import hashlib
import json
import logging
import os
import tempfile
from pathlib import Path

logger = logging.getLogger(__name__)

_DIGEST_BYTES = 32
_warned_about: set[Path] = set()


def folder() -> Path:
    if chosen := os.environ.get("FAULTBOOK_CACHE_DIR"):
        return Path(chosen)
    base = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    return Path(base, "faultbook")


def key(*ingredients: object) -> str:
    """A name for everything that decides what the compiler produces."""
    return hashlib.sha256(json.dumps(ingredients).encode()).hexdigest()[:40]


def _digest(name: str, payload: bytes) -> bytes:
    # Covering the name too catches an entry that was copied over another.
    return hashlib.sha256(name.encode() + payload).digest()


def read(name: str) -> bytes | None:
    path = folder() / "kernels" / name
    try:
        stored = path.read_bytes()
    except OSError as error:
        logger.debug("no cached kernel at %s: %s", path, error)
        return None
    payload = stored[_DIGEST_BYTES:]
    if stored[:_DIGEST_BYTES] != _digest(name, payload):
        logger.warning("the cached kernel %s is damaged and will be rebuilt", path)
        return None
    return payload


def _store(name: str, payload: bytes) -> None:
    kernels = folder() / "kernels"
    kernels.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=kernels, prefix=".") as scratch:
        draft = Path(scratch, name)
        draft.write_bytes(_digest(name, payload) + payload)
        draft.replace(kernels / name)


def probe() -> OSError | None:
    """Why the cache cannot be written, if it cannot."""
    try:
        _store("probe", b"")
    except OSError as error:
        return error
    return None


def write(name: str, payload: bytes) -> None:
    try:
        _store(name, payload)
    except OSError as error:
        if folder() not in _warned_about:
            _warned_about.add(folder())
            logger.warning(
                "kernels will be compiled on every run, because they cannot be cached: %s. "
                "Set FAULTBOOK_CACHE_DIR to a folder that you can write to.",
                error,
            )
