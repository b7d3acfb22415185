"""Compiles C to shared libraries, through a disk cache."""

import functools
import hashlib
import importlib.util
import os
import platform
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from .errors import SimulatorError
from .terminal import say

_FLAGS = ("-shared", "-fPIC", "-std=gnu11", "-w", "-fvisibility=hidden", "-g0")
_DIGEST_SIZE = hashlib.sha256().digest_size
CACHE_LIMIT = 1 << 30
_KEPT_UNTIL_EXIT: list[tempfile.TemporaryDirectory[str]] = []


def find_compiler() -> list[str]:
    try:
        if named := shlex.split(os.environ.get("CC", "")):
            return named
    except ValueError as error:
        raise SimulatorError(f"CC is not a command ({error}); mend it or unset it") from error
    if shutil.which("cc"):
        return ["cc"]
    if importlib.util.find_spec("ziglang"):
        return [sys.executable, "-m", "ziglang", "cc"]
    raise SimulatorError(
        "the simulator needs a C compiler: install one, set CC, or run `pip install ziglang`"
    )


def cache_folder() -> Path:
    if named := os.environ.get("FAULTBOOK_SIM_CACHE"):
        return Path(named).absolute()
    root = os.environ.get("XDG_CACHE_HOME") or Path("~/.cache").expanduser()
    return Path(root, "faultbook", "sim").absolute()


@functools.cache
def _host() -> str:
    """What `-march=native` stands for, as a home folder may be shared between machines."""
    info = Path("/proc/cpuinfo").read_text().partition("\n\n")[0]
    features = re.findall(r"^(?:flags|Features).*", info, re.M)
    return repr((platform.machine(), os.confstr("CS_GNU_LIBC_VERSION"), features))


@functools.cache
def _temporary_cache(wanted: Path, reason: str) -> Path:
    folder = tempfile.TemporaryDirectory(prefix="faultbook-sim-")
    _KEPT_UNTIL_EXIT.append(folder)
    say(f"not caching in {wanted}: {reason}; set FAULTBOOK_SIM_CACHE to a writable folder")
    return Path(folder.name)


def build_library(name: str, files: dict[str, str], flags: Sequence[str]) -> Path:
    """Compiles the .c files among `files` (name to text) into a library called `name`."""
    command = [*find_compiler(), *_FLAGS, *flags]
    key = hashlib.sha256(repr((command, _host(), sorted(files.items()))).encode()).hexdigest()[:32]
    library = cache_folder() / key / name
    if _is_sound(library):
        with suppress(OSError):
            os.utime(library)
        return library
    try:
        _compile(command, files, library)
        _trim()
    except OSError as error:
        library = _temporary_cache(cache_folder(), error.strerror or str(error)) / key / name
        if not _is_sound(library):
            _compile(command, files, library)
    return library


def _trim() -> None:
    """Deletes the libraries that were used longest ago. Another process may be doing the same."""
    entries, left = [], CACHE_LIMIT
    for path in cache_folder().glob("[0-9a-f]" * 32 + "/*.so*"):
        with suppress(FileNotFoundError):
            status = path.stat()
            entries.append((status.st_mtime_ns, status.st_size, path))
    for _, size, path in sorted(entries, reverse=True):
        if (left := left - size) < 0:
            shutil.rmtree(path.parent, ignore_errors=True)


def _is_sound(library: Path) -> bool:
    """A library ends with its own digest, which the loader ignores. Loading a torn one crashes."""
    try:
        data = library.read_bytes()
    except OSError:
        return False
    return hashlib.sha256(data[:-_DIGEST_SIZE]).digest() == data[-_DIGEST_SIZE:]


def _compile(command: list[str], files: dict[str, str], library: Path) -> None:
    if library.parent.is_file():
        library.parent.unlink(missing_ok=True)
    library.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=library.parent) as scratch:
        sources = []
        for name, text in files.items():
            Path(scratch, name).write_text(text)
            if name.endswith(".c"):
                sources.append(str(Path(scratch, name)))
        output = Path(scratch, library.name)
        _run([*command, *sources, "-o", str(output), "-lm"])
        data = output.read_bytes()
        output.write_bytes(data + hashlib.sha256(data).digest())
        output.replace(library)


def _run(command: list[str]) -> None:
    try:
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace"
        )
    except OSError as error:
        raise SimulatorError(
            f"cannot run the C compiler {command[0]}: {error.strerror}; set CC to GCC or Clang"
        ) from error
    if done.returncode:
        advice = f"the C compiler {command[0]} failed; set CC to a working GCC or Clang"
        raise SimulatorError(f"{advice}\n{done.stderr[-4000:]}".rstrip())
