"""Cases: named variants of one error. Each is read as a child that fixes the error's `reason`."""

import re
from dataclasses import replace

from faultbook.catalog.model import ErrorClass, Field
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


def clear_of_case(field: Field) -> Field:
    """The attribute `case` holds the case's name, so a field of that name gains an underscore."""
    return replace(field, beside_cases=True) if field.name == "case" else field


def settle_case(case: ErrorClass, body: Table, report: Report) -> None:
    """Where the error has a `reason`, a case's message is that, within the error's own."""
    parent = case.parents[0]
    case.code, case.title = parent.code, case.title or parent.title
    taken = {each.attribute: each.span for each in (*parent.fields, *case.own_fields)}
    taken |= {each.name: each.span for ancestor in parent.lineage for each in ancestor.attributes}
    for name in sorted(taken.keys() & {"case", case.case_name}):
        message, related = f"`{case.label}` needs the attribute `{name}`", "the other is here"
        report.error(case.span, message, "rename the other", (taken[name], related))
    reason = parent.field_named(REASON)
    if parent.freeform or parent.handwritten_constructor or not parent.message:
        report.error(case.span, f"`{parent.name}` needs a `message` to have cases")
    elif "message" not in body and not (body.mentions("fix") or body.mentions("message")):
        report.error(case.span, f"`{case.label}` needs a `message`")
    elif "message" in body and reason and REASON not in case.fixed:
        text = body.get("message")
        case.fixed[new_text(REASON, text.span)] = new_text(text.meant, text.span)
        shown = f"{{{REASON}}}" if reason.sensitive or reason.internal else text.meant
        pieces = re.split(r"(\{\{|\}\}|\{[^{}]*\})", parent.message)
        case.own["message"] = "".join(shown if p == f"{{{REASON}}}" else p for p in pieces)
        case.fills_reason = True
        case.inherit()
