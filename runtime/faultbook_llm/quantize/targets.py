"""Which matrices are packed, under which names, and how many more bits each deserves."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from ..checkpoint.tensor import Tensor
from ..formats.stored import Encoder, StoredMatrix
from ..models.contents import Contents
from ..models.decoder import Decoder
from ..models.weights import Projection, Stored

# Small, and a little error in them changes which experts run.
_DENSE_ROLES = ("router", "shared_gate")
# Where mlx-lm looks for a bank, if not in `switch_mlp`.
_BANKS = {"gpt_oss": "experts", "gemma4_text": "experts.switch_glu"}


@dataclass(frozen=True)
class Target:
    """A module of the output, and the rows that go into it."""

    module: str
    parts: tuple[StoredMatrix, ...]
    # The matrix on the device that has these rows, unless they are looked up.
    product: Projection | None = None
    extra_bits: int = 0
    bank: bool = False
    # The expert that the first part belongs to.
    expert: int = 0
    # An expert's, which must follow its matrix to the new name.
    biases: tuple[Tensor, ...] = ()

    @property
    def dtype(self) -> str:
        return self.parts[0].layout.dtype

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.parts),) * self.bank + (self.parts[0].rows, self.parts[0].cols)


def tables(contents: Contents) -> Iterator[Target]:
    outer = contents.weights.outer
    for role, (table, *_) in outer.projections.items():
        # A tied embedding may be stored as the head, but other engines look for its own name.
        if role == "embedding":
            tied = "head" not in outer.projections and isinstance(contents.spec, Decoder)
            yield Target(outer.prefix + contents.spec.embedding, table.parts, extra_bits=2 * tied)
        elif role == "head":
            yield Target(table.parts[0].name, table.parts, table, extra_bits=2)
        elif role.endswith("embedding"):
            yield Target(table.parts[0].name, table.parts)


def layer_groups(contents: Contents, encoder: Encoder) -> Iterator[list[Target]]:
    """Matrices that engines fuse, and that so get the same bits.

    An error in V costs many times what it does elsewhere. So does one in the down projections of
    the first and last layers, where a few inputs are enormous.
    """
    layers = contents.weights.layers
    for index, layer in enumerate(layers):
        at_an_end = 8 * min(index, len(layers) - 1 - index) < len(layers)
        extra = {"qkv": 1, "down": 2 * at_an_end}
        for role, some in layer.projections.items():
            if role not in _DENSE_ROLES and not role.startswith("experts"):
                bits = extra.get(role, 0)
                stored = ((one, part) for one in some for part in one.sources or one.parts)
                yield [Target(part.name, (part,), one, bits) for one, part in stored]
        if "router" in layer.projections:
            banks = _BANKS.get(contents.spec.family, "switch_mlp")
            yield from _experts(layer, banks if encoder.experts_in_banks else None, extra["down"])


def _experts(layer: Stored, banks: str | None, down_bits: int) -> Iterator[list[Target]]:
    (down,), gate_up = (layer.projections[f"experts_{role}"] for role in ("down", "gate_up"))
    block = re.split(r"experts\.|switch_mlp\.|output_linear", down.parts[0].name)[0]
    # Gate and up take turns in one projection, unless they are stored in different ways.
    turns = 1 + gate_up[0].gated

    def target(name: str, product: Projection, rows: slice, expert: int, bits: int = 0) -> Target:
        parts, biases = product.parts[rows], product.biases[rows]
        if banks:
            return Target(f"{block}{banks}.{name}", parts, product, bits, True, 0, biases)
        own, part = f"{block}experts.{expert}.", parts[expert]
        module = part.name if part.name.startswith(own) else own + name
        return Target(module, (part,), product, bits, False, expert, biases[expert : expert + 1])

    for expert in range(1 if banks else down.count):
        if turns == len(gate_up) == 1:
            # These experts have no gate, and mlx-lm has names of its own for their banks.
            up, last = ("fc1", "fc2") if banks else ("up_proj", "down_proj")
            yield [target(up, gate_up[0], slice(None), expert)]
            yield [target(last, down, slice(None), expert, down_bits)]
            continue
        yield [
            target("gate_proj", gate_up[0], slice(0, None, turns), expert),
            target("up_proj", gate_up[-1], slice(turns - 1, None, turns), expert),
        ]
        yield [target("down_proj", down, slice(None), expert, down_bits)]
