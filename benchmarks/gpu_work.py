"""The work that gpu.py and gpu_peer.py both time, and the names by which their rows are matched."""

import argparse
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import synthetic

from faultbook_llm.ops.kv_cache import Heads


class Product(NamedTuple):
    role: str
    rows: int
    cols: int

    def name(self, layout: str, tokens: int) -> str:
        return f"{self.role} {self.rows} x {self.cols}, {layout}, {tokens} tokens"


@dataclass(frozen=True)
class Work:
    config: dict[str, Any]
    batches: tuple[int, ...] = (1, 8, 32, 128)
    prefill: int = 512
    # The tokens that each decoding sequence has in the cache, and then adds.
    depth: int = 1024
    steps: int = 64
    repeats: int = 7
    # Each timing goes through this many bytes of operands, so that none is still in the cache.
    flush: int = 1 << 29

    @property
    def heads(self) -> Heads:
        queries = self.config["num_attention_heads"]
        size = self.config["hidden_size"] // queries
        return Heads(queries, self.config["num_key_value_heads"], size)

    @property
    def products(self) -> list[Product]:
        hidden, inner, vocab = (
            self.config[f"{k}_size"] for k in ("hidden", "intermediate", "vocab")
        )
        return [
            Product("qkv", self.heads.qkv_width, hidden),
            Product("output", hidden, hidden),
            Product("gate_up", 2 * inner, hidden),
            Product("down", hidden, inner),
            Product("head", vocab, hidden),
        ]

    def token_counts(self, product: Product) -> tuple[int, ...]:
        """Only a prompt's last token gets logits."""
        return self.batches if product.role == "head" else (*self.batches, self.prefill)

    @property
    def attentions(self) -> dict[str, tuple[int, int, int]]:
        """Sequences, the new tokens of each, and its length."""
        cases = [*((b, 1, self.depth) for b in self.batches), (1, 1, 4 * self.depth)]
        cases += [(1, self.prefill, self.prefill), (1, self.prefill, 4 * self.depth)]
        return {"attention, {} x {} tokens over {}".format(*case): case for case in cases}

    def cache_bytes(self, tokens: int) -> int:
        """Of one layer."""
        return tokens * self.heads.keys * self.heads.size * 4

    def copies(self, size: int) -> int:
        return min(self.flush // size + 1, 128)

    def launches(self, copies: int) -> int:
        """Enough for one graph that starting it and waiting for it count for little."""
        return max(copies, self.steps // 4)

    def prefill_name(self, layout: str) -> str:
        return f"**prefill of {self.prefill}, {layout}**"

    def decode_name(self, layout: str, batch: int) -> str:
        return f"**decode step, {layout}, batch {batch}**"

    def timed(self, run: Callable[[], object], wait: Callable[[], object]) -> float:
        """The median seconds, after one run to warm up."""
        times = []
        for _ in range(1 + self.repeats):
            wait()
            start = time.perf_counter()
            run()
            wait()
            times.append(time.perf_counter() - start)
        return statistics.median(times[1:])


def parse(description: str | None) -> tuple[Work, argparse.Namespace]:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--shape", choices=["1B", "8B"], default="8B")
    parser.add_argument("--times", type=Path, help="our seconds as JSON, which gpu.py writes")
    parser.add_argument("--rehearse", action="store_true", help="tiny sizes, for the simulator")
    options = parser.parse_args()
    if not options.rehearse:
        return Work(synthetic.SHAPES[options.shape]), options
    print("This is a rehearsal. Its figures say nothing about any GPU.")
    tiny = Work(synthetic.SHAPES["tiny"], (1, 4), 33, depth=16, steps=2, repeats=1, flush=1 << 12)
    return tiny, options
