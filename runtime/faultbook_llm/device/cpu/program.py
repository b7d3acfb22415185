"""A loaded C library and its kernels."""

import ctypes
import math
import re
import struct
from collections.abc import Sequence
from pathlib import Path

from faultbook_errors import CompilationFailed, ExecutionFailed, LaunchConfigError, LoadFunction

from ..._names import suggest
from ..backend import Entry, Launch, Program, Source
from ..registry import KernelUsage, UsageRegistry
from .compiler import Compiler, open_library

_KERNEL_HEADER = ("kernel.h", Path(__file__).with_name("kernel.h").read_text(encoding="utf-8"))
# The sample of a kernel's struct has these bytes for a member of 32 bits. More ones follow them in
# a wider integer.
_SAMPLES = {"integer": struct.pack("i", -2), "float": struct.pack("f", -2)}
_HIGH_HALF = b"\xff" * 4


class CpuEntry(Entry):
    def __init__(self, library: ctypes.CDLL, name: str) -> None:
        self.name = name
        self.address = ctypes.cast(library[f"faultbook_entry_{name}"], ctypes.c_void_p).value
        self._size = ctypes.c_int.in_dll(library, f"faultbook_kernel_{name}").value
        sample = (ctypes.c_char * self._size).in_dll(library, f"faultbook_sample_{name}")
        # Members past the sample's values are zero, and go unchecked.
        self._sample = sample.raw.rstrip(b"\0")

    def check(self, launch: Launch) -> None:
        if launch.block != (1, 1, 1) or launch.shared or math.prod(launch.grid) >= 1 << 31:
            raise LaunchConfigError.NotForCpu(self.name)
        if (given := len(launch.arguments.data)) != self._size:
            raise ExecutionFailed.StructSize(self.name, self._size, given)
        for kind, _, offset in launch.arguments.numbers:
            found, following = (self._sample[at : at + 4] for at in (offset, offset + 4))
            if found and (found != _SAMPLES[kind] or following == _HIGH_HALF):
                raise ExecutionFailed.MemberType(self.name, kind, offset)


class CpuProgram(Program):
    def __init__(self, compiler: Compiler, source: Source, flags: Sequence[str]) -> None:
        self._compiler = compiler
        self._source = Source(
            source.name, source.text, (_KERNEL_HEADER, *source.headers), source.defines
        )
        self._flags = flags
        self._cached = False
        try:
            self._load(rebuild=False)
        except CompilationFailed:
            if not self._cached:
                raise
            self._load(rebuild=True)

    def _load(self, rebuild: bool) -> None:
        image, self._cached = self._compiler.library(self._source, self._flags, rebuild=rebuild)
        self._names = {name.decode() for name in re.findall(rb"faultbook_entry_(\w+)", image)}
        self.library = open_library(self._source.name, image)

    def find(self, name: str) -> CpuEntry:
        if name not in self._names and self._cached:
            self._load(rebuild=True)
        try:
            return CpuEntry(self.library, name)
        except (AttributeError, ValueError) as cause:
            error = LoadFunction.NoKernel(name, self._source.name, cause)
            suggest(error, name, self._names)
            raise error from cause

    def usage(self, name: str, capability: int | None) -> KernelUsage:
        # C compilers report no usage, so there is a build for no capability.
        return UsageRegistry(self._source.name).usage(name, capability or 0)
