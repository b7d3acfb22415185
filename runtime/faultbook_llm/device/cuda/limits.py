"""What a GPU can launch."""

import math
from dataclasses import dataclass

from faultbook_errors import LaunchConfigError

from ..backend import Dim3, Launch
from ..registry import KernelUsage
from .driver import Driver, api


@dataclass(frozen=True)
class Limits:
    capability: int
    multiprocessors: int
    grid: Dim3
    block: Dim3
    threads: int
    registers: int
    # Shared memory that any kernel may use, and that one may ask for.
    shared: int
    shared_on_request: int

    @classmethod
    def query(cls, driver: Driver, device: object) -> "Limits":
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
        )

    def check(self, launch: Launch, usage: KernelUsage, declared_threads: int | None) -> None:
        threads = math.prod(launch.block)
        # Registers are handed out to whole warps, in units of 256.
        registers = math.ceil(threads / 32) * math.ceil(usage.registers / 8) * 256
        shared = usage.shared_bytes + launch.shared
        if any(size > most for size, most in zip(launch.grid, self.grid, strict=True)):
            problem = f"grid {launch.grid}, but the device allows {self.grid}"
        elif any(size > most for size, most in zip(launch.block, self.block, strict=True)):
            problem = f"block {launch.block}, but the device allows {self.block}"
        elif threads > self.threads:
            problem = f"{threads} threads in a block, but the device allows {self.threads}"
        elif declared_threads and threads > declared_threads:
            problem = (
                f"{threads} threads in a block, but its launch bounds allow {declared_threads}"
            )
        elif registers > self.registers:
            problem = (
                f"{registers} registers ({usage.registers} for each of {threads} threads), "
                f"but a block has {self.registers}"
            )
        elif shared > self.shared_on_request:
            problem = f"{shared} bytes of shared memory, but a block has {self.shared_on_request}"
        else:
            return
        raise LaunchConfigError(f"{launch.entry.name} asks for {problem}")
