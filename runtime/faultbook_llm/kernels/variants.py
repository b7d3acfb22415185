"""Which kernel serves which device, layout and size. Launches, plans and tests all read this."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from ..formats.layouts import Dense, Fp8, Layout, Table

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
    # Of its file, and of its entry point.
    name: str
    most_tokens: int = ANY
    # What a GPU's block takes: tokens, rows of the matrix, and threads.
    tokens: int = 1
    lines: int = 0
    threads: int = 128
    # What fits its registers: the bytes of a row in one step, or the size of a head.
    widest: int = ANY
    # It reads x fewer times than the next one does, but only pays if its blocks fill the GPU.
    large: bool = False
    # If it is only for packed weights, or only for dense ones.
    packed: bool | None = None

    def kernel(self, defines: Defines) -> KernelName:
        sizes = ("TOKENS", self.tokens), ("LINES", self.lines), ("THREADS", self.threads)
        return KernelName(self.name, self.name, defines + sizes * (self.units != "cpu"))


# The first that fits is taken.
PRODUCTS = (
    Variant("cpu", "linear"),
    Variant("tensor", "gemv", 8, tokens=8, lines=32, threads=256, widest=128, large=True),
    Variant("tensor", "gemv", 8, tokens=8, lines=16, threads=256),
    Variant("tensor", "gemv", 32, tokens=16, lines=32, threads=256, widest=160),
    Variant("tensor", "gemv", 32, tokens=16, lines=16, threads=256),
    Variant("tensor", "gemm", tokens=128, lines=256, threads=256, large=True, packed=False),
    Variant("tensor", "gemm", tokens=64, lines=256, threads=256, large=True, packed=True),
    Variant("tensor", "gemm", tokens=64, lines=128),
    Variant("plain", "plain_gemm", 1, tokens=1, lines=16, threads=256),
    Variant("plain", "plain_gemm", tokens=8, lines=32),
)
# Tokens count within a sequence, so those of a decoding batch are one.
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
    if not isinstance(layout, Table):
        return defines
    factor = 2 if layout.code_type == "E2M1" else 1
    return *defines, ("LEVELS", ",".join(str(int(factor * level)) for level in layout.levels))


def products(capability: int, layout: Layout, tokens: int) -> list[Variant]:
    """The large variants that may serve, and then the one that always does."""
    kind, width = units(capability, layout), layout.row_bytes(step_cols(layout, True))
    fitting = [
        v for v in _fitting(PRODUCTS, kind, width, tokens) if v.packed in (None, layout.packed)
    ]
    return fitting[: [v.large for v in fitting].index(False) + 1]


def attention(capability: int, head_size: int, tokens: int) -> Variant:
    return _fitting(ATTENTIONS, units(capability), head_size, tokens)[0]


def _fitting(table: tuple[Variant, ...], kind: Units, width: int, tokens: int) -> list[Variant]:
    return [v for v in table if v.units == kind and width <= v.widest and tokens <= v.most_tokens]
