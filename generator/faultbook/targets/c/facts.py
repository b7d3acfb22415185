"""The number, the function and the place of each field of the errors that have a C form."""

from typing import Any

from faultbook.catalog.model import Catalog, ErrorClass
from faultbook.catalog.records import HEADER_BYTES, SIZES, record_size, slots_of
from faultbook.diagnostics import Report


def facts(catalog: Catalog, data: dict[str, Any], report: Report) -> dict[str, Any]:
    return {
        "prefix": catalog.package.replace(".", "_"),
        "values": (record_size(catalog) - HEADER_BYTES) // 8,
        "text_bytes": SIZES["str"],
        "forms": list(c_forms(catalog).values()),
    }


def c_forms(catalog: Catalog) -> dict[ErrorClass, dict[str, Any]]:
    forms, taken = {}, set()
    for cls in catalog.numbered:
        # C++ reserves every name with two underscores in a row.
        slug = "_".join(filter(None, cls.slug.split("_")))
        while slug in taken:
            slug += f"_{cls.number}"
        taken.add(slug)
        slots = [
            {"name": s.field.name, "kind": s.kind, "index": s.offset // 8} for s in slots_of(cls)
        ]
        forms[cls] = {
            "label": cls.label,
            "slug": slug,
            "number": cls.number,
            "doc": cls.doc,
            "slots": slots,
        }
    return forms
