"""Lays Python values out as a kernel's parameters."""

from __future__ import annotations

import math
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from faultbook_errors import ExecutionFailed, FloatConversion, IntegerConversion, NumberOutOfRange

from .backend import Allocated, Arguments, Number, Parameter
from .buffer import Buffer
from .handle import Handle

# A buffer or None is a pointer, an int an int32, a float a float32, a NumPy scalar its own type,
# and a tuple a struct of its members.
Argument: TypeAlias = "Buffer | int | float | np.generic | Packed | tuple[Argument, ...] | None"

_INT, _FLOAT, _POINTER = struct.Struct("i"), struct.Struct("f"), struct.Struct("Q")
_LARGEST_FLOAT = float(np.finfo(np.float32).max)


@dataclass
class Packed:
    """A struct that was laid out from its declaration, and the buffers that it points to."""

    data: bytes
    buffers: list[Buffer]


def check_number(kernel: str, value: float) -> None:
    """Refuse an int or a float that 32 bits cannot hold."""
    if isinstance(value, int) and not -(1 << 31) <= value < 1 << 31:
        raise IntegerConversion.Argument(NumberOutOfRange.Integer(value), kernel=kernel)
    if math.isfinite(value) and abs(value) > _LARGEST_FLOAT:
        raise FloatConversion.Argument(NumberOutOfRange.Float(value), kernel=kernel)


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
        self, values: Sequence[Argument], top: bool = False
    ) -> tuple[bytes, int, list[Number]]:
        """The struct of these values, its alignment, and the numbers that must be checked."""
        data, widest, numbers = b"", 1, list[Number]()
        for position, value in enumerate(values):
            if isinstance(value, tuple):
                (member, alignment, inner), kind = self.lay_out(value), "struct"
            elif isinstance(value, Packed):
                member, alignment, inner, kind = value.data, _POINTER.size, [], "struct"
                for buffer in value.buffers:
                    self._use(buffer)
            else:
                member, kind = self._scalar(value)
                alignment = min(len(member), 8)
                is_python = type(value) in (bool, int, float)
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

    def _use(self, buffer: Buffer) -> None:
        if buffer.device is not self._device:
            raise ExecutionFailed.OtherDevice(self._kernel, str(buffer))
        self.allocations.append(buffer._allocation)

    def _scalar(self, value: object) -> tuple[bytes, str]:
        if isinstance(value, int):
            check_number(self._kernel, value)
            return _INT.pack(value), "integer"
        if value is None:
            return bytes(8), "integer"
        if isinstance(value, Buffer):
            self._use(value)
            return _POINTER.pack(value._address()), "integer"
        if isinstance(value, np.generic) and value.dtype.kind in "biufV":
            return value.tobytes(), "integer" if value.dtype.kind in "biu" else "float"
        if isinstance(value, float):
            check_number(self._kernel, value)
            return _FLOAT.pack(value), "float"
        raise ExecutionFailed.NotAnArgument(self._kernel, type(value).__name__)
