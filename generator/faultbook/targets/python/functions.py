"""What the templates need to know of status tables, boundaries and `context`."""

from typing import Any

from faultbook.catalog.model import Boundary, Catalog, Rule, StatusTable
from faultbook.targets.python.classes import ClassFacts
from faultbook.targets.python.imports import Imports


def table_facts(table: StatusTable, imports: Imports) -> dict[str, Any]:
    imports.helpers |= {"_Status", "_catalog"} if table.error.deferred else {"_Status"}
    return {
        "name": table.name,
        "check": table.check,
        "error": table.error.name,
        "deferred": table.error.deferred,
        "success": table.success,
        "rows": [
            {"number": each.number, "name": each.name, "poison": each.poison, "help": each.help}
            for each in table.values.values()
        ],
    }


def boundary_facts(boundary: Boundary, classes: ClassFacts, imports: Imports) -> dict[str, Any]:
    imports.helpers |= {"Boundary", "_Rule"}
    parameters = classes.parameters(boundary.fields)
    return {
        "name": boundary.name,
        "doc": boundary.doc,
        "outcome": boundary.rules and boundary.rules[-1].target.error.label,
        "parameters": parameters,
        "given": [
            (field.name, each) for field, each in zip(boundary.fields, parameters, strict=True)
        ],
        "rules": [_rule(rule, imports) for rule in boundary.rules],
    }


def context_facts(catalog: Catalog, classes: ClassFacts, imports: Imports) -> list[dict[str, Any]]:
    """A signature for each error with a source, so that a checker knows its fields."""
    # Children first: a parent's signature would match them too.
    wrappers = [cls for cls in reversed(catalog.classes.values()) if cls.source]
    if len(wrappers) > 1:
        imports.need("typing", "overload", typing_only=True)
        imports.helpers.add("_Fault")
    return [
        {
            "error": cls.name,
            "parameters": classes.parameters(
                [f for f in cls.parameters if f.role == "field"], by_keyword=True
            ),
        }
        for cls in wrappers
    ]


def _rule(rule: Rule, imports: Imports) -> dict[str, Any]:
    options = {
        "statuses": rule.statuses,
        "if_poisoned": rule.if_poisoned,
        "texts": rule.target.texts,
    }
    return {
        "source": imports.reference(rule.source),
        "target": imports.reference(rule.target.error.name),
        "options": [(key, value) for key, value in options.items() if value],
    }
