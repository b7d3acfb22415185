"""A loaded CUDA module and its kernels."""

from __future__ import annotations

import logging
from typing import Any, Protocol

from faultbook_errors import (
    NOTE_EXTERN_C,
    CompilationFailed,
    DriverError,
    ExecutionFailed,
    LoadFunction,
    compiling,
    launching,
    looking_up,
)

from ..._names import suggest
from ..backend import Entry, Launch, Parameter, Program, Source
from ..registry import KernelUsage, UsageRegistry
from . import nvrtc
from .driver import Driver, api
from .limits import DeviceLimits
from .signatures import Signature, read_signatures

logger = logging.getLogger(__name__)

_INVALID_IMAGE, _NO_BINARY_FOR_GPU, _UNSUPPORTED_PTX_VERSION, _NOT_FOUND = 200, 209, 222, 500


class Context(Protocol):
    """What a module needs of the device that it is loaded on."""

    driver: Driver
    limits: DeviceLimits
    target: str
    version: tuple[int, int]

    def own(self, destroy: str, handle: Any) -> object: ...


class CudaEntry(Entry):
    def __init__(
        self,
        backend: Context,
        name: str,
        function: object,
        signature: Signature,
        usage: KernelUsage,
    ) -> None:
        self.name = name
        self.function = function
        self.starts_early = signature.starts_early
        self._backend = backend
        self._signature = signature
        self._usage = usage
        self._shared_allowed = backend.limits.shared - usage.shared_bytes

    def check(self, launch: Launch) -> None:
        self._backend.limits.check(launch, self._usage, self._signature.threads)
        declared, given = self._signature.parameters, launch.arguments.parameters
        if len(declared) != len(given):
            raise ExecutionFailed.ArgumentCount(self.name, len(declared), len(given))
        for position, (wanted, got) in enumerate(zip(declared, given, strict=True), 1):
            if wanted.size != got.size or wanted.kind not in ("", got.kind):
                raise ExecutionFailed.ArgumentType(self.name, position, str(wanted), str(got))
        for number in launch.arguments.numbers:
            offset = number.offset - launch.arguments.offsets[number.position]
            member = self._signature.members.get((number.position, offset))
            if member not in (None, Parameter(4, number.kind)):
                raise ExecutionFailed.MemberType(self.name, number.kind, offset)
        if launch.shared > self._shared_allowed:
            attribute = api.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
            with launching(kernel=self.name):
                self._backend.driver("cuFuncSetAttribute", self.function, attribute, launch.shared)
            self._shared_allowed = launch.shared


class CudaProgram(Program):
    def __init__(self, backend: Context, source: Source) -> None:
        self._backend = backend
        self._source = source
        self._registry = UsageRegistry(source.name)
        self._load(rebuild=False)

    def _load(self, rebuild: bool) -> None:
        build = nvrtc.build(self._source, self._backend.target, rebuild=rebuild)
        with compiling(module=self._source.name):
            try:
                self._module = self._load_image(build)
            except DriverError as error:
                if error.status == _INVALID_IMAGE and build.cached:
                    logger.warning("rebuilding %s: %s", self._source.name, error)
                    self._load(rebuild=True)
                    return
                if error.status == _UNSUPPORTED_PTX_VERSION:
                    raise self._too_new(error) from error
                raise
        self._backend.own("cuModuleUnload", self._module)
        self._cached = build.cached
        self._signatures = read_signatures(build.ptx)
        self._usages = {} if self._compiled_by_driver else dict(build.usages)
        self._registry.add(self._backend.limits.capability, self._usages)

    def _load_image(self, build: nvrtc.Build) -> object:
        self._compiled_by_driver = False
        if build.cubin:
            try:
                return self._backend.driver("cuModuleLoadData", build.cubin)
            except DriverError as error:
                if error.status != _NO_BINARY_FOR_GPU:
                    raise
                logger.info("loading %s as PTX: %s", self._source.name, error)
        self._compiled_by_driver = True
        return self._backend.driver("cuModuleLoadData", build.ptx.encode() + b"\0")

    def _too_new(self, error: DriverError) -> CompilationFailed:
        ours, theirs = (".".join(map(str, v)) for v in (nvrtc.version(), self._backend.version))
        return CompilationFailed.DriverTooOld(self._source.name, theirs, ours, str(error))

    def find(self, name: str) -> CudaEntry:
        try:
            with looking_up(name=name, module=self._source.name):
                encoded = name.encode(errors="replace").replace(b"\0", b"?")
                function = self._backend.driver("cuModuleGetFunction", self._module, encoded)
                if self._compiled_by_driver:
                    self._usages[name] = self._ask_driver(function)
        except LoadFunction as error:
            if getattr(error.source, "status", None) != _NOT_FOUND:
                raise
            if not self._cached:
                suggest(error, name, self._signatures)
                if any(known.startswith("_Z") and name in known for known in self._signatures):
                    error.add_note(NOTE_EXTERN_C)
                raise
            self._load(rebuild=True)
            return self.find(name)
        usage = self.usage(name, None)
        return CudaEntry(self._backend, name, function, self._signatures[name], usage)

    def _ask_driver(self, function: object) -> KernelUsage:
        def get(name: str) -> int:
            attribute = getattr(api.CUfunction_attribute, f"CU_FUNC_ATTRIBUTE_{name}")
            return int(self._backend.driver("cuFuncGetAttribute", attribute, function))

        # The driver does not tell spills from other local memory.
        local = get("LOCAL_SIZE_BYTES")
        return KernelUsage(get("NUM_REGS"), get("SHARED_SIZE_BYTES"), local, local)

    def usage(self, name: str, capability: int | None) -> KernelUsage:
        capability = capability or self._backend.limits.capability
        if capability not in self._registry and capability in nvrtc.capabilities():
            build = nvrtc.build(self._source, nvrtc.target_for(capability))
            self._registry.add(capability, build.usages)
        return self._registry.usage(name, capability)
