"""Cases: named variants of one error. Each is read as a child that fixes the error's `reason`."""

import re

from faultbook.catalog.model import ErrorClass
from faultbook.catalog.tree import Table, Text, long_form, new_table, new_text
from faultbook.diagnostics import Report

REASON = "reason"


def case_body(parent: Text, node: Text | Table) -> Table:
    """A copy, as an alias may share the mapping with another case."""
    body = new_table(node.span)
    body.update(long_form(node, "message"))
    body.refused = node.refused if isinstance(node, Table) else body.refused
    body[new_text("parents", parent.span)] = parent
    return body


def settle_case(case: ErrorClass, body: Table, report: Report) -> None:
    """Where the error has a `reason`, a case's message is that, within the error's own."""
    parent = case.parents[0]
    case.code, case.title = parent.code, case.title or parent.title
    taken = [f.attribute for f in (*parent.fields, *case.own_fields)]
    taken += [each.name for ancestor in parent.lineage for each in ancestor.attributes]
    for name in {"case", case.case_name}.intersection(taken):
        report.error(case.span, f"`{case.label}` needs the attribute `{name}`", "rename the other")
    if parent.freeform or parent.handwritten_constructor or not parent.message:
        report.error(case.span, f"`{parent.name}` needs a `message` to have cases")
    elif "message" not in body and not (body.mentions("fix") or body.mentions("message")):
        report.error(case.span, f"`{case.label}` needs a `message`")
    elif "message" in body and parent.field_named(REASON) and REASON not in case.fixed:
        text = body.get("message")
        reason = case.fixed[new_text(REASON, text.span)] = new_text(text.rstrip("\n"), text.span)
        pieces = re.split(r"(\{\{|\}\}|\{[^{}]*\})", parent.message)
        case.own["message"] = "".join(reason if p == f"{{{REASON}}}" else p for p in pieces)
        case.inherit()
