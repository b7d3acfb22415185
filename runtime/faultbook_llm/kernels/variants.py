"""Which kernel serves which device, layout and size. A GPU's products are in tiles.py."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from ..formats.layouts import FACTORED_COLS, Dense, Fp8, Layout, Table

Defines = tuple[tuple[str, object], ...]
# What multiplies: the CPU, a GPU's plain float32 units, or its tensor cores.
Units = Literal["cpu", "plain", "tensor"]
ANY = 1 << 31


class KernelName(NamedTuple):
    file: str
    entry: str
    defines: Defines = ()


@dataclass(frozen=True)
class Variant:
    units: Units
    # Its file and its entry point both have this name.
    name: str
    most_tokens: int = ANY
    # What a GPU's block takes.
    tokens: int = 1
    threads: int = 128
    # The size of a head that fits its registers.
    widest: int = ANY

    def kernel(self, defines: Defines) -> KernelName:
        if self.units != "cpu":
            defines += ("TOKENS", self.tokens), ("THREADS", self.threads)
        return KernelName(self.name, self.name, defines)


# The first that fits is taken. Tokens count within a sequence, so a decoding batch has one.
ATTENTIONS = (
    Variant("cpu", "attention"),
    Variant("plain", "attention"),
    Variant("tensor", "attention", 15),
    Variant("tensor", "prefill_attention", tokens=64, widest=128),
    Variant("tensor", "prefill_attention", tokens=64, threads=256, widest=256),
    Variant("tensor", "prefill_attention", tokens=32),
)


def units(capability: int, layout: Layout | None = None) -> Units:
    """The tensor cores of sm_75 lack bfloat16 and asynchronous copies, and none take float32."""
    if not capability:
        return "cpu"
    return "tensor" if capability >= 80 and layout != Dense("F32") else "plain"


def step_cols(layout: Layout, cuda: bool) -> int:
    """Rows are padded to a multiple of this. On a GPU it gives each lane several 16-byte loads."""
    if layout.factor_bits:
        return FACTORED_COLS
    if not cuda:
        # bfloat16 columns may be multiplied in pairs, and integer codes lie in blocks of 32.
        least = 2 if layout == Dense("BF16") else 1 if isinstance(layout, Dense | Fp8) else 32
        return max(least, layout.group)
    return 64 if not layout.packed else 256 if layout.bits in (2, 3, 5) else 128


def layout_defines(layout: Layout, cuda: bool) -> Defines:
    """The macros that make a kernel read this layout. With no scales, GROUP is 1."""
    defines: Defines = (
        ("FORMAT", layout.code_type),
        ("BITS", layout.bits),
        ("GROUP", layout.group),
        ("SCALES", {"F8_E4M3": "FP8", "U8": "E8M0"}.get(layout.dtype, layout.dtype)),
        ("BIASES", int(layout.has_biases)),
        ("STEP", step_cols(layout, cuda)),
    )
    if layout.factor_bits:
        defines += (("FACTOR_BITS", layout.factor_bits),)
    if not isinstance(layout, Table):
        return defines
    factor = 2 if layout.code_type == "E2M1" else 1
    return *defines, ("LEVELS", ",".join(str(int(factor * level)) for level in layout.levels))


def attention(capability: int, head_size: int, tokens: int) -> Variant:
    fitting = (v for v in ATTENTIONS if head_size <= v.widest and tokens <= v.most_tokens)
    return next(v for v in fitting if v.units == units(capability))
