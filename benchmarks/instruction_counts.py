"""Counts the machine instructions in the CUDA kernels' inner loops, and holds them to limits."""

import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple

import sass

from faultbook_llm.device.backend import Source
from faultbook_llm.device.cuda import nvrtc
from faultbook_llm.formats.layouts import Affine, Dense, Fp4, Layout
from faultbook_llm.kernels import variants
from faultbook_llm.kernels.variants import KernelName, layout_defines
from faultbook_llm.ops import attention
from faultbook_llm.ops.kv_cache import Heads
from faultbook_llm.ops.library import sources

TARGETS = "sm_89", "sm_90"


@dataclass(frozen=True)
class Loop:
    code: list[sass.Instruction]
    registers: int

    def count(self, test: Callable[[sass.Instruction], object]) -> int:
        return sum(bool(test(instruction)) for instruction in self.code)

    @property
    def streamed(self) -> int:
        """Bytes of codes, or of keys and values. Scales and activations do not count."""
        return sum(i.bytes_loaded for i in self.code if i.streams)

    @property
    def mmas(self) -> int:
        return self.count(lambda i: i.is_mma)

    @property
    def streamed_before_use(self) -> int:
        first = next(index for index, instruction in enumerate(self.code) if instruction.is_mma)
        return Loop(self.code[:first], 0).streamed

    @property
    def selects_on_every_pass(self) -> int:
        """A mask is a select for each score. Those that a branch can skip do not count."""
        return self.count(lambda i: i.opcode == "FSEL" and not i.skipped)


MEASURES: dict[str, Callable[[Loop], float]] = {
    "instructions per byte": lambda loop: len(loop.code) / loop.streamed,
    "integer ones per byte": lambda loop: loop.count(lambda i: i.is_integer) / loop.streamed,
    "instructions per MMA": lambda loop: len(loop.code) / loop.mmas,
    "shared reads per MMA": lambda loop: loop.count(lambda i: i.reads_shared) / loop.mmas,
    "registers": lambda loop: loop.registers,
    "loads under 16 bytes": lambda loop: loop.count(lambda i: 0 < i.bytes_loaded < 16),
    "barriers": lambda loop: loop.count(lambda i: i.opcode == "BAR"),
    "bytes in flight per thread": lambda loop: loop.streamed_before_use,
    "selects outside edge tiles": lambda loop: loop.selects_on_every_pass,
}
AT_LEAST = {"bytes in flight per thread"}


class Row(NamedTuple):
    title: str
    kernel: KernelName
    limits: dict[str, float]


def products(title: str, layout: Layout, tokens: int, limits: dict[str, float]) -> Iterator[Row]:
    """A row for each variant that can be chosen for so many tokens."""
    for variant in variants.products(90, layout, tokens):
        tile = f"{variant.lines} x {variant.tokens} tile"
        yield Row(f"{title}, {tile}", variant.kernel(layout_defines(layout, True)), limits)


def attention_row(title: str, size: int, tokens: int, limits: dict[str, float]) -> Row:
    kernel = attention.kernel(variants.attention(90, size, tokens), Heads(32, 8, size))
    return Row(f"{title}, head size {size}", kernel, limits)


def rows() -> Iterator[Row]:
    per_byte, per_mma = "instructions per byte", "instructions per MMA"
    four_bit, bf16 = Affine(4, 64), Dense("BF16")
    few = {"registers": 128, "loads under 16 bytes": 0, "barriers": 0}
    limits = {per_byte: 3.6, "integer ones per byte": 2.0}
    yield from products("4-bit, 1 to 8 tokens", four_bit, 8, limits | few)
    yield from products("4-bit, 9 to 32 tokens", four_bit, 16, {per_byte: 5.8, "registers": 192})
    yield from products("NVFP4, 1 to 8 tokens", Fp4(), 8, {per_byte: 5.2})
    yield from products("8-bit, 1 to 8 tokens", Affine(8, 64), 8, {per_byte: 3.6})
    yield from products("bf16, 1 to 8 tokens", bf16, 8, {per_byte: 1.0})
    for size in (64, 128):
        limits = {per_byte: 1.0, "bytes in flight per thread": 128}
        yield attention_row("Decode attention", size, 1, limits)
    yield from products("Prefill, bf16", bf16, 512, {per_mma: 2.5, "shared reads per MMA": 0.25})
    yield from products("Prefill, 4-bit", four_bit, 512, {per_mma: 5})
    yield attention_row(
        "Prefill attention", 128, 512, {per_mma: 6, "selects outside edge tiles": 8}
    )


def hot_loop(kernel: KernelName, target: str) -> Loop:
    build = nvrtc.build(Source.of(*sources("cuda", kernel.file), dict(kernel.defines)), target)
    code = sass.hot_loop(sass.disassemble(build.cubin, kernel.entry))
    return Loop(code, build.usages[kernel.entry].registers)


def main() -> int:
    print(f"NVRTC {'.'.join(map(str, nvrtc.version()))}\n")
    print(f"| Inner loop | Count | {' | '.join(TARGETS)} | Limit |\n|---|---|---:|---:|---:|")
    failures = 0
    with ThreadPoolExecutor() as pool:
        jobs = [(r, [pool.submit(hot_loop, r.kernel, t) for t in TARGETS]) for r in rows()]
        for (title, _, limits), loops in jobs:
            for index, (name, limit) in enumerate(limits.items()):
                counts = [MEASURES[name](loop.result()) for loop in loops]
                met = min(counts) >= limit if name in AT_LEAST else max(counts) <= limit
                failures += not met
                bound = f"{'at least ' * (name in AT_LEAST)}{limit}{'' if met else ', NOT MET'}"
                cells = title * (not index), name, *(f"{count:.3g}" for count in counts), bound
                print(f"| {' | '.join(cells)} |")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
