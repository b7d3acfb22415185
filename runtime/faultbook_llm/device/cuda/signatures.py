"""Reads from PTX what each kernel takes."""

import math
import re
from dataclasses import dataclass
from functools import cached_property

from ..backend import Parameter

_FUNCTION = re.compile(r"\n(?:\.\w+ +)*\.(entry|func)\b")
_ENTRY = re.compile(r"\s+([\w$]+)\s*\(([^)]*)\)([^{;]*)\{")
_PARAMETER = re.compile(r"\.([usfb])(\d+)\b[^,\[]*(?:\[(\d+)\])?")
_BOUNDS = re.compile(r"\.(?:maxntid|reqntid)\s+([\d, ]+)")
_KINDS = {"u": "integer", "s": "integer", "f": "float", "b": ""}

_ADDRESS = re.compile(r"\bmov\.[bu]64\s+(%\w+), ([\w$]+_param_\d+);")
_LOAD = re.compile(r"\bld\.param(?:\.v\d)?\.[usfb](32|64)\s+([^\[]+)\[([%\w$]+)(?:\+(\d+))?\]")
# An instruction's last type is that of its sources. Moves and stores may have any type.
_ARITHMETIC = re.compile(
    r"\b(?:add|sub|mul|mad|fma|div|rem|min|max|neg|abs|rcp|sqrt|setp|cvt|shl)[\w.]*\.([usfb])(?:32|64)"
    r"\s+[^,]+,([^;]+);"
)
_REGISTER = re.compile(r"%\w+")


@dataclass(frozen=True)
class Signature:
    # A kind is empty where the PTX gives only a size.
    parameters: list[Parameter]
    threads: int | None
    body: str

    @cached_property
    def starts_early(self) -> bool:
        """Whether it waits for earlier kernels itself, and so may start before they end."""
        return "griddepcontrol.wait" in self.body

    @cached_property
    def members(self) -> dict[tuple[int, int], Parameter]:
        """The structs' members that the kernel loads, by parameter and by byte within it.

        PTX declares a struct as bytes, so a member's kind is that of the arithmetic done on it.
        """
        uses: dict[str, str] = {}
        for letter, sources in _ARITHMETIC.findall(self.body):
            for register in _REGISTER.findall(sources):
                uses.setdefault(register, "float" if letter == "f" else "integer")
        addresses, members = dict(_ADDRESS.findall(self.body)), {}
        for bits, registers, source, start in _LOAD.findall(self.body):
            _, is_parameter, number = addresses.get(source, source).rpartition("_param_")
            size = int(bits) // 8
            for index, register in enumerate(_REGISTER.findall(registers) if is_parameter else ()):
                if register in uses:
                    offset = int(start or 0) + index * size
                    members[int(number), offset] = Parameter(size, uses[register])
        return members


def read_signatures(ptx: str) -> dict[str, Signature]:
    signatures = {}
    _, *parts = _FUNCTION.split(ptx)
    for function, text in zip(parts[::2], parts[1::2], strict=True):
        if function != "entry" or not (head := _ENTRY.match(text)):
            continue
        name, declared, directives = head.groups()
        parameters = [
            Parameter(int(bits) // 8 * int(count or 1), _KINDS[kind])
            for kind, bits, count in _PARAMETER.findall(declared)
        ]
        bounds = _BOUNDS.search(directives)
        threads = math.prod(map(int, bounds[1].split(","))) if bounds else None
        signatures[name] = Signature(parameters, threads, text[head.end() :])
    return signatures
