"""The GPUs that can be simulated, and their limits."""

from typing import NamedTuple

KIB = 1 << 10
MAX_THREADS = 1024
MAX_BLOCK = (1024, 1024, 64)
MAX_GRID = (2**31 - 1, 65535, 65535)
REGISTERS_PER_BLOCK = 64 * KIB
DEFAULT_SHARED = 48 * KIB  # more must be asked for, function by function


class Architecture(NamedTuple):
    capability: int
    multiprocessors: int
    shared_per_block: int
    shared_per_multiprocessor: int
    threads_per_multiprocessor: int
    blocks_per_multiprocessor: int
    l2_size: int


# Multiprocessors and L2 are those of a V100, T4, A100, A10, L4, H100 SXM, B200 and RTX 5090.
ARCHITECTURES = {
    "sm_70": Architecture(70, 80, 96 * KIB, 96 * KIB, 2048, 32, 6 << 20),
    "sm_75": Architecture(75, 40, 64 * KIB, 64 * KIB, 1024, 16, 4 << 20),
    "sm_80": Architecture(80, 108, 163 * KIB, 164 * KIB, 2048, 32, 40 << 20),
    "sm_86": Architecture(86, 72, 99 * KIB, 100 * KIB, 1536, 16, 6 << 20),
    "sm_89": Architecture(89, 58, 99 * KIB, 100 * KIB, 1536, 24, 48 << 20),
    "sm_90": Architecture(90, 132, 227 * KIB, 228 * KIB, 2048, 32, 50 << 20),
    "sm_100": Architecture(100, 148, 227 * KIB, 228 * KIB, 2048, 32, 126 << 20),
    "sm_120": Architecture(120, 170, 99 * KIB, 100 * KIB, 1536, 24, 96 << 20),
}
