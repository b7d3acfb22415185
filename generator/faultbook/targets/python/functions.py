"""What the templates need to know of status tables, boundaries and `context`."""

from typing import Any

from faultbook.describe import Entry
from faultbook.targets.python.classes import ClassFacts
from faultbook.targets.python.imports import Imports
from faultbook.targets.python.needs import Needs


def table_facts(table: Entry, needs: Needs, imports: Imports) -> dict[str, Any]:
    deferred = "deferred" in needs.classes[table["error"]]["python"]
    imports.helpers |= {"_Status", "_registry"} if deferred else {"_Status"}
    return table | {"deferred": deferred, "success": table["success"] and tuple(table["success"])}


def boundary_facts(boundary: Entry, classes: ClassFacts, imports: Imports) -> dict[str, Any]:
    imports.helpers |= {"Boundary", "_Rule"}
    fields, rules = boundary["fields"], boundary["rules"]
    parameters = classes.parameters(fields)
    return boundary | {
        "outcome": rules and rules[-1]["to"],
        "parameters": parameters,
        "given": [(field["name"], each) for field, each in zip(fields, parameters, strict=True)],
        "rules": [_rule(rule, imports) for rule in rules],
    }


def context_facts(needs: Needs, classes: ClassFacts, imports: Imports) -> list[dict[str, Any]]:
    """A signature for each error with a source, so that a checker knows its fields."""
    # Children first: a parent's signature would match them too.
    wrappers = [entry for entry in reversed(needs.classes.values()) if entry["source"]]
    if len(wrappers) > 1:
        imports.need("typing", "overload", typing_only=True)
        imports.helpers.add("_Fault")
    return [
        {
            "error": entry["python"]["class"],
            "parameters": classes.parameters(
                [field for field in entry["fields"] if field["role"] == "field"], by_keyword=True
            ),
        }
        for entry in wrappers
    ]


def _rule(rule: Entry, imports: Imports) -> dict[str, Any]:
    options = {
        "statuses": tuple(rule["statuses"]),
        "if_poisoned": rule["if_poisoned"],
        "texts": rule["with"],
        "private": tuple(rule["private"]),
    }
    return {
        "source": imports.reference(rule["from_class"]),
        "target": imports.reference(rule["to"]),
        "options": [(key, value) for key, value in options.items() if value],
    }
