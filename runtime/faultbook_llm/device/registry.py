"""What the compiler reported about each kernel, by compute capability."""

from collections.abc import Mapping
from dataclasses import dataclass

from faultbook_errors import CudaKernelMetaNotFound, CudaKernelRegInfoNotFound

from .._names import suggest


@dataclass(frozen=True)
class KernelUsage:
    registers: int
    shared_bytes: int
    local_bytes: int
    spilled_bytes: int


class UsageRegistry:
    """The records of one module."""

    def __init__(self, module: str) -> None:
        self._module = module
        self._builds: dict[int, Mapping[str, KernelUsage]] = {}

    def __contains__(self, capability: int) -> bool:
        return capability in self._builds

    def add(self, capability: int, usages: Mapping[str, KernelUsage]) -> None:
        self._builds[capability] = usages

    def usage(self, name: str, capability: int) -> KernelUsage:
        if capability not in self._builds:
            raise CudaKernelMetaNotFound(self._module, name, capability)
        if name not in self._builds[capability]:
            error = CudaKernelRegInfoNotFound(self._module, name)
            suggest(error, name, self._builds[capability])
            raise error
        return self._builds[capability][name]
