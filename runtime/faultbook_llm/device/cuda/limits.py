"""What a GPU can launch."""

import math
from dataclasses import dataclass

from faultbook_errors import LaunchConfigError

from ..backend import Dim3, Launch
from ..registry import KernelUsage
from .driver import Driver, api


@dataclass(frozen=True)
class DeviceLimits:
    capability: int
    multiprocessors: int
    grid: Dim3
    block: Dim3
    threads: int
    registers: int
    # Shared memory that any kernel may use, and that one may ask for.
    shared: int
    shared_on_request: int
    # Whether it has no memory of its own, and uses the host's.
    integrated: bool

    @classmethod
    def query(cls, driver: Driver, device: object) -> "DeviceLimits":
        def get(name: str) -> int:
            attribute = getattr(api.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
            return int(driver("cuDeviceGetAttribute", attribute, device))

        return cls(
            capability=10 * get("COMPUTE_CAPABILITY_MAJOR") + get("COMPUTE_CAPABILITY_MINOR"),
            multiprocessors=get("MULTIPROCESSOR_COUNT"),
            grid=(get("MAX_GRID_DIM_X"), get("MAX_GRID_DIM_Y"), get("MAX_GRID_DIM_Z")),
            block=(get("MAX_BLOCK_DIM_X"), get("MAX_BLOCK_DIM_Y"), get("MAX_BLOCK_DIM_Z")),
            threads=get("MAX_THREADS_PER_BLOCK"),
            registers=get("MAX_REGISTERS_PER_BLOCK"),
            shared=get("MAX_SHARED_MEMORY_PER_BLOCK"),
            shared_on_request=get("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN"),
            integrated=bool(get("INTEGRATED")),
        )

    def check(self, launch: Launch, usage: KernelUsage, declared_threads: int | None) -> None:
        threads = math.prod(launch.block)
        # Registers are handed out to whole warps, in units of 256.
        registers = math.ceil(threads / 32) * math.ceil(usage.registers / 8) * 256
        shared = usage.shared_bytes + launch.shared
        name = launch.entry.name
        if any(size > most for size, most in zip(launch.grid, self.grid, strict=True)):
            raise LaunchConfigError.Dimensions(name, "grid", launch.grid, self.grid)
        if any(size > most for size, most in zip(launch.block, self.block, strict=True)):
            raise LaunchConfigError.Dimensions(name, "block", launch.block, self.block)
        if threads > self.threads:
            raise LaunchConfigError.Threads(name, threads, self.threads)
        if declared_threads and threads > declared_threads:
            raise LaunchConfigError.LaunchBounds(name, threads, declared_threads)
        if registers > self.registers:
            raise LaunchConfigError.Registers(
                name, registers, usage.registers, threads, self.registers
            )
        if shared > self.shared_on_request:
            raise LaunchConfigError.SharedMemory(name, shared, self.shared_on_request)
