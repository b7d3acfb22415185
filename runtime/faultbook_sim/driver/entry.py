"""Declares entry points, and reads and writes their C arguments."""

import ctypes
import inspect
import struct
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, TypeVar, get_args

from .status import require

# An argument annotated `int` is a pointer, a handle or a size. These two are 32 bits wide.
Int = Annotated[int, "i4x"]
UInt = Annotated[int, "I4x"]

Function = TypeVar("Function", bound=Callable[..., None])


@dataclass(frozen=True)
class Entry:
    name: str
    symbols: tuple[str, ...]
    since: int  # the first CUDA version whose function of this name has this signature
    function: Callable[..., None]
    layout: struct.Struct
    arity: int
    needs_init: bool
    logged: bool


ENTRIES: list[Entry] = []


def entry(
    *symbols: str, since: int = 0, needs_init: bool = True, logged: bool = True
) -> Callable[[Function], Function]:
    """Makes a function an entry point. It takes the Driver and then the C arguments.

    The symbols are its names in cuda.h, which differ only in their suffixes.
    """

    def register(function: Function) -> Function:
        _, *parameters = inspect.signature(function).parameters.values()
        codes = [(get_args(parameter.annotation) or ("Q",))[-1] for parameter in parameters]
        name, layout = symbols[0].partition("_")[0], struct.Struct("<" + "".join(codes))
        ENTRIES.append(
            Entry(name, symbols, since, function, layout, len(codes), needs_init, logged)
        )
        return function

    return register


def put(address: int, layout: str, *values: float | bytes) -> None:
    """Writes a result where the caller asked for it."""
    require(address, "a pointer for a result is null")
    data = struct.pack(layout, *values)
    ctypes.memmove(address, data, len(data))


def put_optional(layout: str, *results: tuple[int, int]) -> None:
    """Writes each (address, value) whose address is not null."""
    for address, value in results:
        if address:
            put(address, layout, value)


def get(address: int, layout: str) -> tuple[int, ...]:
    require(address, "a pointer to an argument is null")
    return struct.unpack(layout, ctypes.string_at(address, struct.calcsize(layout)))


def get_text(address: int) -> str:
    require(address, "a pointer to a name is null")
    return ctypes.string_at(address).decode(errors="surrogateescape")
