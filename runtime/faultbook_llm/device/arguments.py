"""Lays Python values out as a kernel's parameters."""

from __future__ import annotations

import math
import struct
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np

from faultbook_errors import ExecutionFailed, FloatConversion, IntegerConversion

from .buffer import Buffer, Storage

if TYPE_CHECKING:
    from .device import Device

# A buffer or None is a pointer, an int an int32, a float a float32, a NumPy scalar its own type,
# and a tuple a struct of its members.
Argument: TypeAlias = "Buffer | int | float | np.generic | tuple[Argument, ...] | None"

_INT, _FLOAT, _POINTER = struct.Struct("i"), struct.Struct("f"), struct.Struct("Q")


class Parameter(NamedTuple):
    size: int
    kind: str  # "integer" (pointers too), "float" or "struct"

    def __str__(self) -> str:
        return f"{self.kind or 'value'} ({self.size} bytes)"


class Arguments:
    """The values as one C struct, where each lies in it, and the memory that they point to."""

    __slots__ = ("_device", "_kernel", "data", "offsets", "parameters", "storages")

    def __init__(self, kernel: str, device: Device, values: Sequence[Argument]) -> None:
        self._kernel = kernel
        self._device = device
        self.storages: list[Storage] = []
        self.offsets: list[int] = []
        self.parameters: list[Parameter] = []
        self.data, _ = self._struct(values, top=True)

    def _struct(self, values: Sequence[Argument], top: bool = False) -> tuple[bytes, int]:
        data, widest = b"", 1
        for value in values:
            if isinstance(value, tuple):
                (member, alignment), kind = self._struct(value), "struct"
            else:
                member, kind = self._scalar(value)
                alignment = min(len(member), 8)
            data += bytes(-len(data) % alignment)
            if top:
                self.offsets.append(len(data))
                self.parameters.append(Parameter(len(member), kind))
            data += member
            widest = max(widest, alignment)
        return data + bytes(-len(data) % widest), widest

    def _scalar(self, value: object) -> tuple[bytes, str]:
        if isinstance(value, int):
            if not -(1 << 31) <= value < 1 << 31:
                overflow = OverflowError(f"{value} does not fit a 32-bit integer")
                raise IntegerConversion.Argument(overflow, kernel=self._kernel)
            return _INT.pack(value), "integer"
        if value is None:
            return bytes(8), "integer"
        if isinstance(value, Buffer):
            if value.device is not self._device:
                raise ExecutionFailed.OtherDevice(self._kernel, str(value))
            self.storages.append(value._storage)
            return _POINTER.pack(value._address()), "integer"
        if isinstance(value, np.generic) and value.dtype.kind in "biufV":
            return value.tobytes(), "integer" if value.dtype.kind in "biu" else "float"
        if isinstance(value, float):
            if math.isfinite(value) and abs(value) > float(np.finfo(np.float32).max):
                overflow = OverflowError(f"{value} does not fit a float32")
                raise FloatConversion.Argument(overflow, kernel=self._kernel)
            return _FLOAT.pack(value), "float"
        raise ExecutionFailed.NotAnArgument(self._kernel, type(value).__name__)
