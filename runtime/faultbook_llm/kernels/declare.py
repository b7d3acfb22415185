"""Turns a class of typed fields into a C struct, and its instances into checked arguments."""

import re
import struct as packing
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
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
from ..device.arguments import check_number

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
    # What its value must be an instance of. A buffer must have one of `dtypes`, if there are any.
    types: tuple[type, ...]
    dtypes: tuple[np.dtype[Any], ...]
    # For the `struct` module.
    format: str


_FIELDS: dict[type, list[_Field]] = {}
_PACKERS: dict[type, packing.Struct] = {}
_C_NAMES: dict[type, str] = {}
# The file and the entry point of each kernel that has no variants.
ENTRIES: dict[type, tuple[str, str]] = {}


def _field(name: str, hint: Any) -> _Field:
    if optional := type(None) in get_args(hint):
        hint = get_args(hint)[0]
    pointer = get_origin(hint) if get_origin(hint) in (In, Out) else None
    element = get_args(hint)[0] if pointer else hint
    element = element if element in _FIELDS else get_args(element)[1]
    field = partial(_Field, name, element, pointer, optional)
    if pointer and isinstance(element, Scalar):
        return field((Buffer,), () if element.dtype is None else (element.dtype,), "P")
    if pointer:
        # Records may lie among other words, so that one copy moves them all.
        return field((Buffer,), (record(element), np.dtype(np.int32)), "P")
    if isinstance(element, Scalar):
        dtype = np.dtype(element.dtype)
        floats = (float, np.floating) if dtype.kind == "f" else ()
        return field((*floats, int, np.integer), (), dtype.char)
    return field((element,), (), f"{_alignment(element)}{_PACKERS[element].size}s")


def _alignment(cls: type) -> str:
    """A format that takes no values, and pads to where the struct may start or end."""
    codes = (field.format.lstrip("0")[0] for field in _FIELDS[cls])
    return "0" + max(codes, key=packing.calcsize)


@dataclass_transform(kw_only_default=True)
def struct(cls: type[Declared]) -> type[Declared]:
    hints = get_type_hints(cls, include_extras=True)
    _FIELDS[cls], _C_NAMES[cls] = [_field(*item) for item in hints.items()], cls.__name__
    _PACKERS[cls] = packing.Struct("".join(f.format for f in _FIELDS[cls]) + _alignment(cls))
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
    return _PACKERS[cls]


def pack(arguments: object, address_of: Callable[[Buffer, bool], int]) -> bytes:
    """The C struct of the checked values. `address_of` is told whether its buffer is written."""
    cls, values = type(arguments), []
    for name, element, pointer, optional, types, dtypes, format in _FIELDS[cls]:
        value = getattr(arguments, name)
        if value is None and optional:
            value = b"" if format.endswith("s") else 0
        elif not issubclass(type(value), types) or (dtypes and value.dtype not in dtypes):
            raise _mismatch(cls, name, value)
        elif pointer:
            value = address_of(value, pointer is Out)
        elif not isinstance(element, Scalar):
            value = pack(value, address_of)
        elif format in "if" and abs(value) >= 1 << 31:
            check_number(cls.__name__, int(value) if format == "i" else float(value))
        values.append(value)
    return _PACKERS[cls].pack(*values)


def _mismatch(cls: type, name: str, value: object) -> TypeMismatch:
    field = next(field for field in _FIELDS[cls] if field.name == name)
    if field.pointer:
        wanted = f"Buffer[{field.dtypes[0]}]" if field.dtypes else "Buffer"
    elif isinstance(field.element, Scalar):
        wanted = str(field.element.dtype)
    else:
        wanted = field.element.__name__
    given = f"Buffer[{value.dtype}]" if isinstance(value, Buffer) else type(value).__name__
    error = TypeMismatch(wanted, given)
    error.add_note(NOTE_ARGUMENT.format(kernel=cls.__name__, name=name))
    return error
