"""Turns a class of typed fields into a C struct, and its instances into checked arguments."""

import re
import struct as packing
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import (
    Annotated,
    Any,
    NamedTuple,
    Protocol,
    TypeVar,
    dataclass_transform,
    get_args,
    get_origin,
    get_type_hints,
)

import numpy as np

from faultbook_errors import NOTE_ARGUMENT, TypeMismatch

from ..device import Buffer
from ..device.arguments import Argument

Element_co = TypeVar("Element_co", covariant=True)
Declared = TypeVar("Declared")


class Scalar(NamedTuple):
    c_type: str
    dtype: np.dtype[Any] | None


int32 = Annotated[int, Scalar("int", np.dtype("i4"))]
uint32 = Annotated[int, Scalar("unsigned", np.dtype("u4"))]
int64 = Annotated[int, Scalar("long long", np.dtype("i8"))]
uint64 = Annotated[int, Scalar("unsigned long long", np.dtype("u8"))]
float16 = Annotated[float, Scalar("unsigned short", np.dtype("f2"))]
float32 = Annotated[float, Scalar("float", np.dtype("f4"))]
float64 = Annotated[float, Scalar("double", np.dtype("f8"))]
byte = Annotated[int, Scalar("char", np.dtype("u1"))]
# Elements whose type a macro or another field gives.
void = Annotated[object, Scalar("void", None)]


class In(Protocol[Element_co]):
    """A buffer that the kernel reads."""

    def allocate(self) -> Buffer: ...


class Out(In[Element_co], Protocol):
    """A buffer that the kernel writes, and may read. It is allocated if it has no memory yet."""


class _Field(NamedTuple):
    name: str
    # A number, or a declared struct.
    element: Scalar | type
    pointer: object
    optional: bool


_FIELDS: dict[type, list[_Field]] = {}
_C_NAMES: dict[type, str] = {}
# The file and the entry point of each kernel that has no variants.
ENTRIES: dict[type, tuple[str, str]] = {}


def _field(name: str, hint: Any) -> _Field:
    if optional := type(None) in get_args(hint):
        hint = get_args(hint)[0]
    pointer = get_origin(hint) if get_origin(hint) in (In, Out) else None
    element = get_args(hint)[0] if pointer else hint
    return _Field(name, element if element in _FIELDS else get_args(element)[1], pointer, optional)


@dataclass_transform(kw_only_default=True)
def struct(cls: type[Declared]) -> type[Declared]:
    hints = get_type_hints(cls, include_extras=True)
    _FIELDS[cls], _C_NAMES[cls] = [_field(*item) for item in hints.items()], cls.__name__
    return dataclass(kw_only=True, eq=False, repr=False)(cls)


@dataclass_transform(kw_only_default=True)
def kernel(file: str | None = None) -> Callable[[type[Declared]], type[Declared]]:
    """`RmsNorm` declares `rms_norm(RmsNormArgs)`. With no file, the table of variants has them."""

    def declare(cls: type[Declared]) -> type[Declared]:
        struct(cls)
        _C_NAMES[cls] += "Args"
        if file:
            ENTRIES[cls] = file, re.sub(r"\B([A-Z])", r"_\1", cls.__name__).lower()
        return cls

    return declare


def c_structs() -> str:
    def line(field: _Field) -> str:
        element = field.element
        name = element.c_type if isinstance(element, Scalar) else _C_NAMES[element]
        const = "const " if field.pointer is In else ""
        star = "*" if field.pointer else ""
        return f"  {const}{name}{star} {field.name};"

    return "".join(
        "\n".join(["typedef struct {", *map(line, fields), f"}} {_C_NAMES[cls]};\n"])
        for cls, fields in _FIELDS.items()
    )


def record(cls: type) -> np.dtype[np.void]:
    """A struct of numbers, as the element of an array."""
    members = [(f.name, f.element.dtype) for f in _FIELDS[cls] if isinstance(f.element, Scalar)]
    return np.dtype(members, align=True)


def packer(cls: type) -> packing.Struct:
    dtype = record(cls)
    return packing.Struct("".join(dtype[name].char for name in dtype.names or ()))


def flatten(arguments: object, visit: Callable[[Buffer, bool], object]) -> tuple[Argument, ...]:
    """The checked values in field order. `visit` gets each buffer, and whether it is written."""
    cls = type(arguments)
    return tuple(_value(cls, f, getattr(arguments, f.name), visit) for f in _FIELDS[cls])


def _value(
    owner: type, field: _Field, value: Any, visit: Callable[[Buffer, bool], object]
) -> Argument:
    element = field.element
    if value is None and field.optional:
        return None if field.pointer or isinstance(element, Scalar) else _zeros(element)
    if field.pointer:
        # Records may lie among other words, so that one copy moves them all.
        allowed = [element.dtype] if isinstance(element, Scalar) else [record(element), np.int32]
        if isinstance(value, Buffer) and (allowed[0] is None or value.dtype in allowed):
            visit(value, field.pointer is Out)
            return value
        wanted = "Buffer" if allowed[0] is None else f"Buffer[{allowed[0]}]"
    elif isinstance(element, Scalar):
        dtype = np.dtype(element.dtype)
        if isinstance(value, Real if dtype.kind == "f" else Integral):
            # The device checks that a Python number fits its 32 bits.
            plain: dict[str, type] = {"i": int, "f": float}
            number: Argument = plain.get(dtype.char, dtype.type)(value)
            return number
        wanted = dtype.name
    elif isinstance(value, element):
        return flatten(value, visit)
    else:
        wanted = element.__name__
    given = f"Buffer[{value.dtype}]" if isinstance(value, Buffer) else type(value).__name__
    error = TypeMismatch(wanted, given)
    error.add_note(NOTE_ARGUMENT.format(kernel=owner.__name__, name=field.name))
    raise error


def _zeros(cls: type) -> Argument:
    return tuple(
        np.dtype(f.element.dtype).type(0)
        if isinstance(f.element, Scalar) and not f.pointer
        else None
        for f in _FIELDS[cls]
    )
