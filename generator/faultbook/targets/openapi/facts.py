"""The schema of each error's public fields, and of the headers that they fill."""

from typing import Any

from faultbook.catalog.model import Catalog, ErrorClass, Field
from faultbook.diagnostics import Report
from faultbook.targets.shapes import field_shape, is_public


def facts(catalog: Catalog, data: dict[str, Any], report: Report) -> dict[str, Any]:
    def fields(given: list[Field]) -> list[dict[str, Any]]:
        return [
            {"name": f.name, "doc": f.doc, "header": f.header, "shape": field_shape(f, catalog)}
            for f in filter(is_public, given)
        ]

    def problem(cls: ErrorClass, entry: dict[str, Any]) -> dict[str, Any]:
        cases = [(case.case_name, fields([*case.own_fields])) for case in cls.cases]
        return {"error": entry, "fields": fields([*cls.fields]), "cases": cases}

    return {"problems": [*map(problem, catalog.errors, data["errors"])]}
