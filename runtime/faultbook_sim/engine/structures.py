"""The structures and constants of engine.h."""

from ctypes import Structure, c_char, c_uint32, c_uint64, c_void_p
from enum import IntEnum

SLOT_SHIFT, FIRST_SLOT, SLOT_COUNT = 44, 32, 1 << 19
READ, WRITE, SITE_SHIFT = 0x100, 0x200, 12
CHECK_FLAGS = {"races": 1, "uninitialized": 2, "barriers": 4, "shuffles": 8, "global-races": 16}
SPACES = ("global", "shared", "local", "param")


class FaultKind(IntEnum):
    OUT_OF_BOUNDS = 1
    MISALIGNED = 2
    UNINITIALIZED = 3
    RACE = 4
    COPY_IN_FLIGHT = 5
    BARRIER_SKIPPED = 6
    BARRIER_SPLIT = 7
    BAD_BARRIER = 8
    DEADLOCK = 9
    NOT_IN_MASK = 10
    ABSENT_LANE = 11
    PARTIAL_WARP = 12
    ASSERTION = 13
    TRAP = 14
    STOPPED = 15
    STACK_OVERFLOW = 16
    GLOBAL_RACE = 17
    STREAM_RACE = 18
    TOO_LONG = 19


def _fields(type_: type, names: str) -> list[tuple[str, type]]:
    return [(name, type_) for name in names.split()]


class RawFault(Structure):
    _fields_ = (
        *_fields(c_uint32, "kind space access"),
        ("block", c_uint32 * 3),
        *_fields(c_uint32, "thread other_thread other_access"),
        *_fields(c_uint64, "other_block other_tick address"),
        ("text", c_char * 1024),
    )


class Tally(Structure):
    _fields_ = (
        *_fields(c_uint32, "access space"),
        *_fields(c_uint64, "allocation requests bytes sectors conflicts worst_ways"),
    )


class RawLaunch(Structure):
    _fields_ = (
        *_fields(c_void_p, "kernel params symbols regions"),
        *_fields(c_uint64, "context seed"),
        *_fields(c_uint32 * 3, "grid block"),
        *_fields(c_uint32, "param_size register_size local_size dynamic_shared total_shared"),
        *_fields(c_uint32, "region_count sites granule_shift checks counting shuffled workers"),
        ("fault", RawFault),
    )
