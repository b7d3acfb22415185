"""The type of each error and of each of its cases, with the JSON that its fields travel as."""

from typing import Any

from faultbook.catalog.model import Catalog, ErrorClass
from faultbook.diagnostics import Report
from faultbook.targets.shapes import field_shape, is_public

# What errors.ts declares itself. TypeScript's own words are all in lower case.
_TAKEN = ("CatalogError", "Details", "Known", "Shape", "UnknownError", "Variant")


def facts(catalog: Catalog, data: dict[str, Any], report: Report) -> dict[str, Any]:
    names = {}
    for name in catalog.classes:
        names[name] = name
        if name in _TAKEN or name.islower():
            while names[name] in catalog.classes:
                names[name] += "_"

    def variant(cls: ErrorClass) -> dict[str, Any]:
        fields = [
            {"name": f.name, "doc": f.doc, "public": is_public(f), "shape": field_shape(f, catalog)}
            for f in cls.fields
        ]
        return {"case": cls.case_name, "doc": cls.doc, "fields": fields}

    members: dict[ErrorClass, list[str]] = {}
    for cls in catalog.errors:
        for category in cls.lineage:
            if category.kind == "category" and not category.imported:
                members.setdefault(category, []).append(names[cls.name])
    return {
        "types": [
            {
                "error": entry,
                "name": names[cls.name],
                "variants": [*map(variant, [*cls.cases, cls])],
            }
            for cls, entry in zip(catalog.errors, data["errors"], strict=True)
        ],
        "unions": [
            {"name": names[category.name], "doc": category.doc, "members": found}
            for category, found in members.items()
        ],
    }
