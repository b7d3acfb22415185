"""Lays Python values out as a kernel's parameters."""

from __future__ import annotations

import math
import struct
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from faultbook_errors import ExecutionFailed, FloatConversion, IntegerConversion, NumberOutOfRange

from .backend import Allocated, Arguments, Number, Parameter
from .buffer import Buffer
from .handle import Handle

# A buffer or None is a pointer, an int an int32, a float a float32, a NumPy scalar its own type,
# and a tuple a struct of its members.
Argument: TypeAlias = "Buffer | int | float | np.generic | tuple[Argument, ...] | None"

_INT, _FLOAT, _POINTER = struct.Struct("i"), struct.Struct("f"), struct.Struct("Q")


class Declared(tuple[Argument, ...]):
    """A struct whose members were already checked against its declaration."""


def pack(kernel: str, device: Handle, values: Sequence[Argument]) -> Arguments:
    packer = _Packer(kernel, device)
    data, _, numbers = packer.lay_out(values, top=True)
    return Arguments(data, packer.offsets, packer.parameters, packer.allocations, numbers)


class _Packer:
    def __init__(self, kernel: str, device: Handle) -> None:
        self._kernel = kernel
        self._device = device
        self.allocations: list[Allocated] = []
        self.offsets: list[int] = []
        self.parameters: list[Parameter] = []

    def lay_out(
        self, values: Sequence[Argument], top: bool = False, declared: bool = False
    ) -> tuple[bytes, int, list[Number]]:
        """The struct of these values, its alignment, and the numbers that must be checked."""
        data, widest, numbers = b"", 1, list[Number]()
        for position, value in enumerate(values):
            if isinstance(value, tuple):
                is_declared = declared or isinstance(value, Declared)
                (member, alignment, inner), kind = self.lay_out(value, False, is_declared), "struct"
            else:
                member, kind = self._scalar(value)
                alignment = min(len(member), 8)
                is_python = not declared and type(value) in (bool, int, float)
                inner = [Number(kind, position, 0)] if is_python else []
            data += bytes(-len(data) % alignment)
            for number in inner:
                numbers.append(Number(number.kind, position, len(data) + number.offset))
            if top:
                self.offsets.append(len(data))
                self.parameters.append(Parameter(len(member), kind))
            data += member
            widest = max(widest, alignment)
        return data + bytes(-len(data) % widest), widest, numbers

    def _scalar(self, value: object) -> tuple[bytes, str]:
        if isinstance(value, int):
            if not -(1 << 31) <= value < 1 << 31:
                overflow = NumberOutOfRange.Integer(value)
                raise IntegerConversion.Argument(overflow, kernel=self._kernel)
            return _INT.pack(value), "integer"
        if value is None:
            return bytes(8), "integer"
        if isinstance(value, Buffer):
            if value.device is not self._device:
                raise ExecutionFailed.OtherDevice(self._kernel, str(value))
            self.allocations.append(value._allocation)
            return _POINTER.pack(value._address()), "integer"
        if isinstance(value, np.generic) and value.dtype.kind in "biufV":
            return value.tobytes(), "integer" if value.dtype.kind in "biu" else "float"
        if isinstance(value, float):
            if math.isfinite(value) and abs(value) > float(np.finfo(np.float32).max):
                raise FloatConversion.Argument(NumberOutOfRange.Float(value), kernel=self._kernel)
            return _FLOAT.pack(value), "float"
        raise ExecutionFailed.NotAnArgument(self._kernel, type(value).__name__)
