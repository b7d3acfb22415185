"""Builds C source into shared libraries, and loads them."""

import ctypes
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
from dataclasses import dataclass
from functools import cache as remember
from pathlib import Path

from faultbook_errors import CompilationFailed, MissingCompiler

from .. import cache
from ..backend import Source

# Contraction would let the rounding of a sum depend on which tile shape computes it.
# Warnings are off, as those about kernel.h's sample would bury an error in the log.
_FLAGS = "-O3 -std=gnu11 -shared -fPIC -pthread -ffp-contract=off -fno-math-errno -w"


@dataclass(frozen=True)
class Compiler:
    command: tuple[str, ...]
    version: str

    def library(
        self, source: Source, flags: Sequence[str] = (), *, rebuild: bool = False
    ) -> tuple[bytes, bool]:
        """The library's image, and whether it came from the cache."""
        options = [*_FLAGS.split(), *flags, *(f"-D{key}={value}" for key, value in source.defines)]
        target = (platform.system(), platform.machine(), platform.libc_ver())
        key = cache.key(source.text, source.headers, options, self.command, self.version, target)
        if not rebuild and (image := cache.read(key)) is not None:
            return image, True
        try:
            image = self._compile(source, options)
        except OSError as error:
            raise CompilationFailed.CannotBuild(source.name, str(error)) from error
        cache.write(key, image)
        return image, False

    def _compile(self, source: Source, options: list[str]) -> bytes:
        # The name shows in the compiler's messages, but must not act as a path or an option.
        main = re.sub(r"\W", "_", source.name.removesuffix(".c"), flags=re.ASCII)[:80] + ".c"
        with tempfile.TemporaryDirectory(prefix="faultbook-") as scratch:
            for name, text in (*source.headers, (main, source.text)):
                path = Path(scratch, name)
                if Path(name).is_absolute() or ".." in path.parts:
                    raise CompilationFailed.HeaderOutside(name)
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(text, encoding="utf-8", errors="replace")
            done = _run([*self.command, *options, "-I.", main, "-o", "library.so", "-lm"], scratch)
            if done.returncode:
                compiler = self.command[0]
                if log := done.stdout.strip():
                    raise CompilationFailed.Rejected(compiler, source.name, log)
                raise CompilationFailed.RejectedSilently(compiler, source.name, done.returncode)
            return Path(scratch, "library.so").read_bytes()


def _run(command: Sequence[str], folder: str | None = None) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        command,
        cwd=folder,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
        check=False,
    )


def find_compiler() -> Compiler:
    """`$CC`, else `cc`, else the ziglang package."""
    if chosen := os.environ.get("CC", "").strip():
        try:
            program, *options = shlex.split(chosen)
        except ValueError as error:
            raise MissingCompiler.NotCommand(chosen, str(error)) from error
        if not (path := shutil.which(program)):
            raise MissingCompiler.NotFound(program)
        return _probe((str(Path(path).absolute()), *options))
    if path := shutil.which("cc"):
        return _probe((path,))
    if importlib.util.find_spec("ziglang"):
        return _probe((sys.executable, "-m", "ziglang", "cc"))
    raise MissingCompiler.NoneFound()


@remember
def _probe(command: tuple[str, ...]) -> Compiler:
    try:
        done = _run([*command, "--version"])
    except OSError as error:
        raise MissingCompiler.CannotRun(shlex.join(command), str(error)) from error
    if done.returncode:
        if output := done.stdout.strip():
            raise MissingCompiler.Fails(shlex.join(command), output)
        raise MissingCompiler.FailsSilently(shlex.join(command), done.returncode)
    return Compiler(command, done.stdout.partition("\n")[0])


@remember
def open_library(name: str, image: bytes) -> ctypes.CDLL:
    """Load from a private copy, so that no one can replace the file beneath running code.

    A process loads each image once. Unloading would be unsafe while any thread or graph has an
    address in it, and a copy for each device would use up the process's mappings.
    """
    failures = []
    # Some systems mount their temporary folder with execution turned off.
    for parent in (None, cache.folder()):
        try:
            with tempfile.TemporaryDirectory(prefix="faultbook-", dir=parent) as scratch:
                path = Path(scratch, "library.so")
                path.write_bytes(image)
                return ctypes.CDLL(str(path))
        except OSError as error:
            failures.append(error)
    raise CompilationFailed.CannotLoad(name, str(failures[0])) from failures[0]
