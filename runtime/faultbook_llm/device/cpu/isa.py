"""The instruction sets that kernels are built for, and the choice of one."""

import os
from typing import NamedTuple

from faultbook_errors import InvalidSetting


class Isa(NamedTuple):
    name: str
    title: str
    # Of the vectors that hold a matrix's rows.
    lanes: int
    # For the compiler. Kernels go by the USE_ macros, whatever else a compiler turns on by itself.
    flags: str


_AVX2 = "-DUSE_AVX2 -mavx2 -mfma -mf16c"
_AVX512 = f"{_AVX2} -DUSE_AVX512 -DUSE_VNNI -mavx512f -mavx512bw -mavx512vl -mavx512vnni"
# From the least to the most capable. `supported_isas` in isa.h has a bit for each, in order.
ISAS = (
    Isa("portable", "portable vectors", 4, ""),
    Isa("sdot", "Arm dot products", 4, "-DUSE_SDOT"),
    Isa("avx2", "AVX2", 8, _AVX2),
    Isa("avx-vnni", "AVX-VNNI", 8, f"{_AVX2} -DUSE_VNNI -mavxvnni"),
    Isa("avx512-vnni", "AVX-512 VNNI", 16, _AVX512),
    Isa("avx512-bf16", "AVX-512 VNNI and BF16", 16, f"{_AVX512} -DUSE_BF16 -mavx512bf16"),
)


def choose(supported: int) -> Isa:
    """The last that the host has, up to the one that FAULTBOOK_CPU_ISA names."""
    cap, names = os.environ.get("FAULTBOOK_CPU_ISA") or "auto", [*(i.name for i in ISAS), "auto"]
    if cap not in names:
        raise InvalidSetting.OneOf("FAULTBOOK_CPU_ISA", repr(cap), ", ".join(names))
    return [isa for i, isa in enumerate(ISAS[: names.index(cap) + 1]) if supported >> i & 1][-1]
