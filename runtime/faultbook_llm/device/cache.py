"""The disk cache of compiled kernels. Any entry may be missing, damaged or being rewritten."""

import hashlib
import json
import logging
import os
import tempfile
from contextlib import suppress
from pathlib import Path

from faultbook_errors import InvalidSetting

logger = logging.getLogger(__name__)

_DIGEST_BYTES, _KEY_LENGTH = 32, 40
_LIMIT = "FAULTBOOK_CACHE_MIB"
_warned_about: set[Path] = set()


def folder() -> Path:
    if chosen := os.environ.get("FAULTBOOK_CACHE_DIR"):
        return Path(chosen)
    base = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    return Path(base, "faultbook")


def limit() -> int:
    mebibytes = os.environ.get(_LIMIT) or "512"
    if not (mebibytes.isascii() and mebibytes.isdigit() and len(mebibytes) < 13 and int(mebibytes)):
        raise InvalidSetting.Positive(_LIMIT, repr(mebibytes))
    return int(mebibytes) << 20


def key(*ingredients: object) -> str:
    """A name for everything that decides what the compiler produces."""
    return hashlib.sha256(json.dumps(ingredients).encode()).hexdigest()[:_KEY_LENGTH]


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
    # The time says when it was last used. A cache that is read-only has no need of that.
    with suppress(OSError):
        os.utime(path)
    return payload


def _store(name: str, payload: bytes) -> None:
    kernels = folder() / "kernels"
    kernels.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=kernels, prefix=".") as scratch:
        draft = Path(scratch, name)
        draft.write_bytes(_digest(name, payload) + payload)
        draft.replace(kernels / name)


def _trim(most: int) -> None:
    """Delete the entries that were used longest ago. Another process may be doing the same."""
    entries = []
    for path in (folder() / "kernels").glob("[0-9a-f]" * _KEY_LENGTH):
        with suppress(FileNotFoundError):
            status = path.stat()
            entries.append((status.st_mtime_ns, status.st_size, path))
    for _, size, path in sorted(entries, reverse=True):
        if (most := most - size) < 0:
            path.unlink(missing_ok=True)


def probe() -> OSError | None:
    """Why the cache cannot be written, if it cannot."""
    try:
        _store("probe", b"")
    except OSError as error:
        return error
    return None


def write(name: str, payload: bytes) -> None:
    most = limit()
    try:
        _store(name, payload)
        _trim(most)
    except OSError as error:
        if folder() not in _warned_about:
            _warned_about.add(folder())
            logger.warning(
                "kernels will be compiled on every run, because they cannot be cached: %s. "
                "Set FAULTBOOK_CACHE_DIR to a folder that you can write to.",
                error,
            )
