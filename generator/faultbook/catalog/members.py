"""Reading what a catalog passes through as it is: attributes, constants and `x-` keys."""

import keyword
import re
from typing import Any

from faultbook.catalog.model import Constant
from faultbook.catalog.tree import Table, long_form
from faultbook.catalog.types import OBJECT, TypeReader
from faultbook.catalog.values import read_value
from faultbook.diagnostics import Report

_NAME = re.compile(r"_?[A-Za-z][A-Za-z0-9_]{0,198}")


def read_constants(table: Table, types: TypeReader, report: Report) -> tuple[Constant, ...]:
    constants = []
    for name, node in table.items():
        body = long_form(node, "value")
        if not _NAME.fullmatch(name) or keyword.iskeyword(name):
            report.error(name.span, f"`{name}` cannot be a name in Python")
        elif "value" in body:
            kind = types.read(body.get("type")) if "type" in body else None
            value = read_value(body.get("value"), kind or OBJECT, report, example=False)
            constants.append(Constant(str(name), value, kind, name.span))
    return tuple(constants)


def read_extensions(body: Table, report: Report) -> dict[str, Any]:
    return {
        str(key): read_value(node, OBJECT, report, example=False)
        for key, node in body.items()
        if key.startswith("x-")
    }
