"""The record in which native code reports an error that has a `number`."""

from collections import Counter
from typing import NamedTuple

from faultbook.catalog.model import Catalog, ErrorClass, Field
from faultbook.catalog.types import NONE, PATH
from faultbook.diagnostics import Report

# Two 32-bit words come first: whether the record is taken, and the error's number.
HEADER_BYTES = 8
SIZES = {"int": 8, "bool": 8, "float": 8, "str": 64, PATH: 64}


class Slot(NamedTuple):
    field: Field
    kind: str
    # In bytes, from the end of the header.
    offset: int


def slots_of(cls: ErrorClass) -> list[Slot]:
    """The fields that native code gives. The others keep their defaults."""
    slots, offset = [], 0
    for field in cls.parameters:
        if kind := _kind(field):
            slots.append(Slot(field, kind, offset))
            offset += SIZES[kind]
    return slots


def record_size(catalog: Catalog) -> int:
    sizes = (sum(SIZES[slot.kind] for slot in slots_of(cls)) for cls in catalog.numbered)
    # C has no array of length zero.
    return HEADER_BYTES + max([8, *sizes])


def c_names(catalog: Catalog) -> dict[ErrorClass, str]:
    """Errors that would share a name all gain their numbers, so no call changes its meaning."""
    # C++ reserves every name with two underscores in a row.
    names = {cls: "_".join(filter(None, cls.slug.split("_"))) for cls in catalog.numbered}
    while shared := {name for name, count in Counter(names.values()).items() if count > 1}:
        names |= {cls: f"{name}_{cls.number}" for cls, name in names.items() if name in shared}
    return names


def check_numbers(catalog: Catalog, report: Report) -> None:
    seen: dict[int | None, ErrorClass] = {}
    for cls in catalog.numbered:
        if (first := seen.setdefault(cls.number, cls)) is not cls:
            related = (first.span, "it is first used here")
            report.error(cls.span, f"the number {cls.number} is used twice", related=related)
        if cls.handwritten_constructor:
            report.error(cls.span, f"`{cls.label}` has a `number`, so needs its own constructor")
        for field in cls.parameters:
            if field.required and not _kind(field):
                hint = "C gives `int`, `float`, `bool`, `str` and `Path`; any other needs a default"
                message = f"`{cls.label}` has a `number`, but C cannot give its `{field.name}`"
                report.error(field.span, message, hint)


def _kind(field: Field) -> str | None:
    options = [option for option in field.type.options if option != NONE]
    kinds = {type(choice).__name__ for option in options for choice in option.choices}
    kinds |= {option.name for option in options if not option.choices}
    kinds -= {PATH} if "str" in kinds else set()
    return min(kinds) if len(kinds) == 1 and kinds <= SIZES.keys() else None
