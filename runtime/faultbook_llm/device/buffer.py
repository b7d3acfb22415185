"""Typed device memory, allocated when it is first written."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from faultbook_errors import (
    CopyFailed,
    IntegerConversion,
    InvalidView,
    NdarrayShape,
    NotAllocated,
    NotCpuAccessible,
    NumberOutOfRange,
    ShapeMismatch,
    SizeMismatch,
    TypeMismatch,
    UnsupportedDType,
    WrongArgumentType,
)

from .allocator import Region
from .checks import check_type
from .handle import Handle

Shape = int | Sequence[int]


def as_shape(shape: Shape) -> tuple[int, ...]:
    try:
        sizes = tuple(map(operator.index, shape if isinstance(shape, Sequence) else (shape,)))
    except TypeError as error:
        raise NdarrayShape(error) from error
    if any(size < 0 for size in sizes):
        raise NdarrayShape(NumberOutOfRange.NegativeSize(sizes))
    return sizes


def as_dtype(dtype: DTypeLike) -> np.dtype[Any]:
    if isinstance(dtype, str) and dtype not in np.sctypeDict:
        # Teaches NumPy bfloat16 and its kin. Importing it can take longer than loading a model.
        import ml_dtypes  # noqa: F401
    try:
        known = np.dtype(dtype)
    except (TypeError, ValueError) as error:
        raise UnsupportedDType(str(dtype)) from error
    if known.hasobject or not known.isnative or not known.itemsize:
        raise UnsupportedDType(str(known))
    return known


class Allocation:
    """The memory behind a buffer and its views."""

    __slots__ = ("borrowed", "device", "region", "released", "size")

    def __init__(self, device: Handle, size: int, borrowed: NDArray[Any] | None = None) -> None:
        self.device = device
        self.size = size
        self.borrowed = borrowed
        self.region = None if borrowed is None else Region(borrowed.ctypes.data, size)
        self.released = False
        if size >= 1 << 63:
            overflow = NumberOutOfRange.Bytes(size)
            raise IntegerConversion.BufferSize(overflow)

    def address(self) -> int:
        if self.region is None:
            raise NotAllocated()
        return self.region.address

    def allocate(self) -> None:
        if self.region is None and not self.released:
            with self.device._backend as backend:
                # Drivers refuse an empty allocation.
                self.region = self.region or backend.allocator.take(max(self.size, 1))

    def release(self) -> None:
        region, self.region, self.released = self.region, None, True
        if region is not None and self.borrowed is None:
            self.device._backend.allocator.give_back(region)
        self.borrowed = None

    __del__ = release


class Buffer:
    """A C-ordered array on a device. Make one with `Device.buffer` or `Device.upload`."""

    __slots__ = ("_allocation", "_offset", "dtype", "shape", "size")

    def __init__(
        self, allocation: Allocation, shape: tuple[int, ...], dtype: np.dtype[Any], offset: int = 0
    ) -> None:
        self._allocation = allocation
        self._offset = offset
        self.shape = shape
        self.dtype = dtype
        self.size = math.prod(shape)

    def __repr__(self) -> str:
        return f"<Buffer {self.dtype}{list(self.shape)} on {self.device.name}>"

    @property
    def device(self) -> Handle:
        return self._allocation.device

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def allocated(self) -> bool:
        return self._allocation.region is not None

    def allocate(self) -> Self:
        """Take memory without filling it, as a kernel's output needs."""
        self._allocation.allocate()
        return self

    def view(self, offset: int, shape: Shape, dtype: DTypeLike | None = None) -> Buffer:
        """The elements from `offset` on, sharing this memory. `dtype` states what is expected."""
        if dtype is not None:
            self._check_dtype(as_dtype(dtype))
        check_type("offset", offset, int, np.integer)
        sizes = as_shape(shape)
        if offset < 0 or offset + math.prod(sizes) > self.size:
            raise InvalidView(offset, math.prod(sizes), self.size)
        return Buffer(
            self._allocation, sizes, self.dtype, self._offset + offset * self.dtype.itemsize
        )

    def write(self, array: NDArray[Any]) -> Self:
        array = np.asarray(array, order="C")
        self._check_like(array)
        return self._write(array)

    def write_bytes(self, data: bytes | bytearray | memoryview) -> Self:
        try:
            array = np.frombuffer(data, np.uint8)
        except TypeError as error:
            raise WrongArgumentType("data", "bytes", type(data).__name__) from error
        if array.nbytes != self.nbytes:
            raise SizeMismatch(self.nbytes, array.nbytes)
        return self._write(array)

    def zero(self) -> Self:
        with self.device._backend as backend:
            backend.outside_capture("zero()")
            backend.zero(self._target(), self.nbytes)
        return self

    def copy_from(self, source: Buffer) -> Self:
        check_type("source", source, Buffer)
        self._check_like(source)
        if source.device is not self.device:
            return self._write(source.read())
        with self.device._backend as backend:
            backend.outside_capture("copy_from()")
            origin, target = source._address(), self._target()
            if abs(origin - target) < self.nbytes:
                raise CopyFailed.Overlap()
            backend.copy(target, origin, self.nbytes)
        return self

    def read(self) -> NDArray[Any]:
        """A copy on the host, once all earlier work has finished."""
        with self.device._backend as backend:
            backend.outside_capture("read()")
            address = self._address()
            array = np.empty(self.shape, self.dtype)
            backend.download(address, array)
        return array

    def numpy(self, shape: Shape | None = None) -> NDArray[Any]:
        """The memory itself, with no copy. Only the CPU has that to give."""
        with self.device._backend as backend:
            memory = backend.host_memory(self._allocation)
        if memory is None:
            raise NotCpuAccessible()
        flat = memory[self._offset : self._offset + self.nbytes].view(self.dtype)
        try:
            return flat.reshape(self.shape if shape is None else shape)
        except (TypeError, ValueError) as error:
            raise NdarrayShape(error) from error

    def release(self) -> None:
        """Give the memory back now. The buffer and all its views are unusable afterwards."""
        backend = self.device._backend
        if backend.usable:
            with backend:
                self._allocation.release()
                backend.releases += 1
                backend.allocator.trim()
        else:
            self._allocation.release()

    def _address(self) -> int:
        return self._allocation.address() + self._offset

    def _target(self) -> int:
        """The address to fill. A borrowed array is its owner's, and may be mapped read-only."""
        if self._allocation.borrowed is not None:
            raise CopyFailed.Borrowed()
        return self.allocate()._address()

    def _read_later(self) -> Callable[[], NDArray[Any]]:
        array = np.empty(self.shape, self.dtype)
        with self.device._backend as backend:
            backend.outside_capture("read()")
            finish = backend.download_later(self._address(), array)

        def result() -> NDArray[Any]:
            with backend:
                finish()
            return array

        return result

    def _write(self, array: NDArray[Any]) -> Self:
        with self.device._backend as backend:
            backend.outside_capture("write()")
            backend.upload(self._target(), array)
        return self

    def _check_dtype(self, dtype: np.dtype[Any]) -> None:
        if dtype != self.dtype:
            raise TypeMismatch(str(self.dtype), str(dtype))

    def _check_like(self, other: Buffer | NDArray[Any]) -> None:
        self._check_dtype(other.dtype)
        if other.shape != self.shape:
            raise ShapeMismatch(self.shape, other.shape)
