"""Reading what a catalog passes through as it is: attributes, constants and `x-` keys."""

import keyword
import re
from typing import Any

from faultbook.catalog.model import Constant, ErrorClass
from faultbook.catalog.tree import Table, long_form
from faultbook.catalog.types import OBJECT, TypeReader
from faultbook.catalog.values import read_value
from faultbook.diagnostics import Report

_HTTP_EXCEPTIONS = {
    f"{module}.HTTPException"
    for module in ("fastapi", "fastapi.exceptions", "starlette.exceptions")
}
_NAME = re.compile(r"_?[A-Za-z][A-Za-z0-9_]{0,198}")


def read_constants(table: Table, types: TypeReader, report: Report) -> tuple[Constant, ...]:
    constants = []
    for name, node in table.items():
        body = long_form(node, "value")
        if not _NAME.fullmatch(name) or keyword.iskeyword(name):
            report.error(name.span, f"`{name}` cannot be a name in Python")
        elif "value" in body:
            kind = types.read(body.get("type")) if "type" in body else None
            if kind and kind.declarations():
                report.error(body.get("type").span, "only a field can hold an enum or a record")
            value = read_value(body.get("value"), kind or OBJECT, report, example=False)
            constants.append(Constant(str(name), value, kind, name.span))
    return tuple(constants)


def read_extensions(body: Table, report: Report) -> dict[str, Any]:
    return {
        str(key): read_value(node, OBJECT, report, example=False)
        for key, node in body.items()
        if key.startswith("x-")
    }


def add_response_attributes(cls: ErrorClass) -> None:
    """Starlette reads what its HTTPException's constructor sets, and ours does not call that."""
    if cls.freeform or _HTTP_EXCEPTIONS.isdisjoint(cls.outside_ancestors):
        return
    # Those that were added to an ancestor stand at its name, and are not the user's own.
    taken = {a.name for each in cls.lineage for a in each.attributes if a.span is not each.span}
    taken |= {field.attribute for field in cls.fields}
    values = {"status_code": cls.http, "detail": cls.title or cls.label, "headers": None}
    cls.attributes += tuple(
        Constant(name, value, None, cls.span) for name, value in values.items() if name not in taken
    )
