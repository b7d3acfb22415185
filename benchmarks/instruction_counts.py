"""Counts the machine instructions in the CUDA kernels' inner loops, and holds them to limits."""

import re
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple

import sass

from faultbook_llm.device.backend import Source
from faultbook_llm.device.cuda import nvrtc
from faultbook_llm.formats.layouts import Affine, Dense, Fp4, Layout
from faultbook_llm.kernels import tiles, variants
from faultbook_llm.kernels.variants import KernelName, layout_defines, step_cols
from faultbook_llm.ops import attention
from faultbook_llm.ops.delta import DeltaHeads
from faultbook_llm.ops.kv_cache import Heads
from faultbook_llm.ops.library import KERNELS, sources

H100 = tiles.Gpu(90, 132, 227 << 10)
A100 = tiles.Gpu(80, 108, 163 << 10)
TARGETS = "sm_89", "sm_90a"
Code = list[sass.Instruction]


@dataclass(frozen=True)
class Kernel:
    # The loop with the most MMAs, and all of them.
    loop: Code
    loops: list[Code]
    registers: int
    spilled: int
    # The bytes of codes that a thread of a product takes in each pass.
    codes: float

    def count(self, test: Callable[[sass.Instruction], object]) -> int:
        return sum(bool(test(instruction)) for instruction in self.loop)

    @property
    def streamed(self) -> float:
        """Bytes of codes, or of keys and values. Scales and activations do not count."""
        return self.codes or sum(i.bytes_loaded for i in self.loop if i.streams)

    @property
    def mmas(self) -> int:
        """In those of 16 by 8 by 16, of which a warpgroup's is one for each eight columns."""
        wide = (int(i.modifiers[0].split("x")[1]) // 8 for i in self.loop if i.opcode == "HGMMA")
        return sum(wide) or self.count(lambda i: i.is_mma)

    @property
    def streamed_before_use(self) -> int:
        first = next(index for index, instruction in enumerate(self.loop) if instruction.is_mma)
        return sum(i.bytes_loaded for i in self.loop[:first] if i.streams)

    def pass_of(self, epilogue: str) -> float:
        """A pass reads four staged sums once, so their reads say how far a loop is unrolled."""
        text = (KERNELS / "cuda/epilogue.cuh").read_text()
        body = re.search(rf"void {epilogue}\(.*?\n}}", text, re.S)
        first, last = (text.count("\n", 0, at) + 1 for at in body.span())
        own = {("epilogue.cuh", line) for line in range(first, last)}
        return max(
            len(loop) / sum(i.reads_shared and "128" in i.modifiers for i in loop)
            for loop in self.loops
            if any(i.opcode == "STG" and own.intersection(i.places) for i in loop)
        )


MEASURES: dict[str, Callable[[Kernel], float]] = {
    "instructions per byte": lambda k: len(k.loop) / k.streamed,
    "integer ones per byte": lambda k: k.count(lambda i: i.is_integer) / k.streamed,
    "instructions per MMA": lambda k: len(k.loop) / k.mmas,
    "shared reads per MMA": lambda k: k.count(lambda i: i.reads_shared) / k.mmas,
    "registers": lambda k: k.registers,
    "bytes spilled": lambda k: k.spilled,
    "loads under 16 bytes": lambda k: k.count(lambda i: 0 < i.bytes_loaded < 16),
    # A wait for one of these would also wait for those of later steps.
    "loads into registers": lambda k: k.count(lambda i: i.opcode in ("LDG", "LD")),
    "barriers": lambda k: k.count(lambda i: i.opcode == "BAR"),
    "barriers in any loop": lambda k: sum(i.opcode == "BAR" for loop in k.loops for i in loop),
    "bytes in flight per thread": lambda k: k.streamed_before_use,
    # A mask is a select for each score. Those that a branch can skip do not count.
    "selects outside edge tiles": lambda k: k.count(lambda i: i.opcode == "FSEL" and not i.skipped),
    "a pass of the epilogue that stores": lambda k: k.pass_of("finish_store"),
    "of the one that adds": lambda k: k.pass_of("finish_add"),
    "of the one that gates": lambda k: k.pass_of("finish_gate"),
}
AT_LEAST = {"bytes in flight per thread"}
EPILOGUES = dict.fromkeys(list(MEASURES)[-3:], 60)


class Row(NamedTuple):
    title: str
    kernel: KernelName
    limits: dict[str, float]
    codes: float = 0
    targets: tuple[str, ...] = TARGETS


def products(title: str, layout: Layout, tokens: range, limits: dict[str, float]) -> Iterator[Row]:
    """A row for each of an A100's or an H100's tiles that takes so many tokens."""
    offered = (tile for gpu in (A100, H100) for tile in tiles.tiles(gpu, layout))
    for tile in {(t.lines, t.tokens, t.warpgroups): t for t in offered}.values():
        if tile.tokens in tokens:
            codes = tile.parts * tile.lines * layout.code_bytes(step_cols(layout, True))
            kernel = tile.kernel(layout_defines(layout, True))
            name = f"{title}, {tile.lines} x {tile.tokens}" + ", by warpgroups" * tile.warpgroups
            yield Row(name, kernel, limits, codes / tile.threads, TARGETS[tile.warpgroups :])


def attention_row(title: str, size: int, tokens: int, limits: dict[str, float]) -> Row:
    kernel = attention.kernel(variants.attention(90, size, tokens), Heads(32, 8, size))
    return Row(f"{title}, head size {size}", kernel, limits)


def rows() -> Iterator[Row]:
    per_byte, per_mma = "instructions per byte", "instructions per MMA"
    four_bit, bf16, ring = Affine(4, 64), Dense("BF16"), {"loads into registers": 0}
    few, more = range(9), range(9, 33)
    limits = {per_byte: 3.6, "integer ones per byte": 2.0, "registers": 128}
    limits |= {"loads under 16 bytes": 0, "barriers": 0}
    yield from products("4-bit", four_bit, few, limits | ring)
    yield from products("4-bit", four_bit, more, {per_byte: 5.8, "registers": 192} | ring)
    yield from products("NVFP4", Fp4(), few, {per_byte: 5.2})
    yield from products("8-bit", Affine(8, 64), few, {per_byte: 3.6})
    yield from products("bf16", bf16, few, {per_byte: 1.0} | ring)
    for size in (64, 128):
        limits = {per_byte: 1.0, "bytes in flight per thread": 128}
        yield attention_row("Decode attention", size, 1, limits)
    limits = {per_mma: 2.5, "shared reads per MMA": 0.25}
    yield from products("Prefill, bf16", bf16, range(128, 257), limits | ring | EPILOGUES)
    yield from products("Prefill, 4-bit", four_bit, range(64, 257), {per_mma: 5} | ring | EPILOGUES)
    limits = {per_mma: 6, "selects outside edge tiles": 8}
    yield attention_row("Prefill attention", 128, 512, limits)
    delta = KernelName("delta", "delta_rule", DeltaHeads(16, 32, 128, 128, 4).defines)
    yield Row("The delta rule", delta, {"barriers in any loop": 0})


def compiled(row: Row, target: str) -> Kernel:
    file, entry, defines = row.kernel
    build = nvrtc.build(Source.of(*sources("cuda", file), dict(defines)), target)
    loops, usage = sass.loops(sass.disassemble(build.cubin, entry)), build.usages[entry]
    hot = max(loops, key=lambda loop: (sum(i.is_mma for i in loop), -len(loop)))
    return Kernel(hot, loops, usage.registers, usage.spilled_bytes, row.codes)


def main() -> int:
    print(f"NVRTC {'.'.join(map(str, nvrtc.version()))}\n")
    print(f"| Kernel | Count | {' | '.join(TARGETS)} | Limit |\n|---|---|---:|---:|---:|")
    failures = 0
    with ThreadPoolExecutor() as pool:
        jobs = [(row, [pool.submit(compiled, row, t) for t in row.targets]) for row in rows()]
        for row, futures in jobs:
            kernels = [future.result() for future in futures]
            spills = {"bytes spilled": 0} if any(k.spilled for k in kernels) else {}
            for index, (name, limit) in enumerate((row.limits | spills).items()):
                counts = [MEASURES[name](kernel) for kernel in kernels]
                met = min(counts) >= limit if name in AT_LEAST else max(counts) <= limit
                failures += not met
                bound = f"{'at least ' * (name in AT_LEAST)}{limit}{'' if met else ', NOT MET'}"
                shown = [""] * (len(TARGETS) - len(counts)) + [f"{count:.3g}" for count in counts]
                cells = row.title * (not index), name, *shown, bound
                print(f"| {' | '.join(cells)} |")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
