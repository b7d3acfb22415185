"""Compiles CUDA C++ with NVRTC, through the disk cache. It needs no driver and no GPU."""

import json
import re
from dataclasses import asdict, dataclass, field
from functools import cache as remember
from importlib import metadata
from typing import Any

from cuda.bindings import nvrtc as api
from cuda.pathfinder import find_nvidia_header_directory

from faultbook_errors import CompilationFailed, NvrtcError, checked_nvrtc, compiling

from .. import cache
from ..backend import Source
from ..registry import KernelUsage
from .driver import call_binding


@dataclass(frozen=True)
class Build:
    ptx: str
    # Empty when only PTX was asked for, as are the usages.
    cubin: bytes
    usages: dict[str, KernelUsage]
    cached: bool = field(default=False, compare=False)

    def to_bytes(self) -> bytes:
        usages = {name: asdict(usage) for name, usage in self.usages.items()}
        return json.dumps([self.ptx, usages]).encode() + b"\n" + self.cubin

    @classmethod
    def from_bytes(cls, stored: bytes) -> "Build":
        head, _, cubin = stored.partition(b"\n")
        ptx, usages = json.loads(head)
        return cls(ptx, cubin, {name: KernelUsage(**u) for name, u in usages.items()}, cached=True)


def _call(op: str, *arguments: object) -> Any:
    return call_binding(api, checked_nvrtc, op, *arguments)


@remember
def version() -> tuple[int, int]:
    with compiling(module="NVRTC"):
        major, minor = _call("nvrtcVersion")
    return major, minor


@remember
def capabilities() -> tuple[int, ...]:
    with compiling(module="NVRTC"):
        return tuple(_call("nvrtcGetSupportedArchs"))


@remember
def _identity() -> list[object]:
    """NVRTC reports no patch level, but the package that installed it does."""
    names = ("nvidia-cuda-nvrtc", f"nvidia-cuda-nvrtc-cu{version()[0]}")
    return [version(), [d.version for name in names for d in metadata.distributions(name=name)]]


@remember
def _include_options() -> list[str]:
    folders = (find_nvidia_header_directory(name) for name in ("cudart", "cccl", "nvcc"))
    return [f"-I{folder}" for folder in folders if folder]


def target_for(capability: int) -> str:
    """Hopper's own instructions need the `a`, whose code runs on no other GPU."""
    return "sm_90a" if capability == 90 else f"sm_{capability}"


def build(source: Source, target: str, *, rebuild: bool = False) -> Build:
    """`target` is `sm_90` for a CUBIN with its PTX, or `compute_90` for PTX alone."""
    options = [f"-arch={target}", "-std=c++17", "-lineinfo", "--ptxas-options=-v"]
    options += [f"-D{key}={value}" for key, value in source.defines]
    if version() >= (12, 9):
        # Otherwise NVRTC calls the driver, and a hit in the driver's cache has no report.
        options.append("--no-cache")
    if any("#include <" in text for text in (source.text, *dict(source.headers).values())):
        options += _include_options()
    key = cache.key("nvrtc", source.name, source.text, source.headers, options, _identity())
    if not rebuild and (stored := cache.read(key)) is not None:
        return Build.from_bytes(stored)
    with compiling(module=source.name):
        built = _compile(source, options)
    cache.write(key, built.to_bytes())
    return built


def _compile(source: Source, options: list[str]) -> Build:
    names = [_encode(name) for name, _ in source.headers]
    texts = [_encode(text) for _, text in source.headers]
    program = _call(
        "nvrtcCreateProgram", _encode(source.text), _encode(source.name), len(names), texts, names
    )
    try:
        try:
            _call("nvrtcCompileProgram", program, len(options), [_encode(o) for o in options])
        except NvrtcError as error:
            log = _text(program, "ProgramLog").strip() or error
            raise CompilationFailed.Rejected("NVRTC", source.name, str(log)) from error
        usages = _read_report(_text(program, "ProgramLog"))
        return Build(_text(program, "PTX"), _output(program, "CUBIN"), usages)
    finally:
        _call("nvrtcDestroyProgram", program)


def _encode(text: str) -> bytes:
    return text.encode(errors="replace")


def _output(program: object, what: str) -> bytes:
    size: int = _call(f"nvrtcGet{what}Size", program)
    # The bindings write into this object in place, and Python shares one-byte strings.
    if size <= 1:
        return b""
    data = b" " * size
    _call(f"nvrtcGet{what}", program, data)
    return data


def _text(program: object, what: str) -> str:
    return _output(program, what).rstrip(b"\0").decode(errors="replace")


def _read_report(log: str) -> dict[str, KernelUsage]:
    def amount(pattern: str, section: str) -> int:
        found = re.search(pattern, section)
        return int(found[1]) if found else 0

    return {
        section.partition("'")[0]: KernelUsage(
            registers=amount(r"Used (\d+) registers", section),
            shared_bytes=amount(r"(\d+) bytes smem", section),
            local_bytes=amount(r"(\d+) bytes stack frame", section),
            spilled_bytes=amount(r"(\d+) bytes spill stores", section),
        )
        for section in log.split("Compiling entry function '")[1:]
        if "registers" in section
    }
