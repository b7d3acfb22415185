"""Reading `types`: the enums and the records that fields may hold."""

import re
from collections import Counter
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter

from faultbook.catalog.fields import check_python_names, read_fields
from faultbook.catalog.messages import check_template
from faultbook.catalog.names import snake_case
from faultbook.catalog.namespace import Namespace
from faultbook.catalog.parse import warn_of_cut_text
from faultbook.catalog.tree import Table, Text
from faultbook.catalog.types import Declared, TypeReader
from faultbook.catalog.values import parts_of
from faultbook.diagnostics import Report

MAX_DEPTH = 8
# Of a record's fields, with those of the records within it. An example spells them all.
MAX_SIZE = 2000

_FOR_ERRORS = ("header", "attribute", "extra")


def read_types(section: Table, types: TypeReader, names: Namespace, report: Report) -> None:
    """Fill in `types.declared`, with each type after those that it holds."""
    bodies = {name: body for name, body in section.items() if _claim(name, names, report)}
    sizes: dict[Declared, tuple[int, int]] = {}
    for name in _inner_first(bodies, report):
        body, declared = bodies[name], Declared(str(name), name.span, bodies[name].prose("doc"))
        if body.get("enum") and not body.keys() & {"fields", "message"}:
            declared.values = _members(body.texts("enum"), report)
        elif body.table("fields") and "enum" not in body:
            _read_record(declared, body, types, report)
        elif not body.refused:
            hint = "for example `{enum: [open, closed]}` or `{fields: {path: str}}`"
            report.error(name.span, f"`{name}` must have either `enum` values or `fields`", hint)
        inner = [sizes[t.declared] for f in declared.fields for t in f.type.walk() if t.declared]
        depth = bool(declared.fields) + max((depth for depth, _ in inner), default=0)
        size = sum(size for _, size in inner) + sum(
            len(parts_of(f.default)) for f in declared.fields
        )
        if depth > MAX_DEPTH or size > MAX_SIZE:
            limit = f"{MAX_DEPTH} levels of records, or of {MAX_SIZE:,} fields in all"
            report.error(name.span, f"`{name}` passes the limit of {limit}")
            declared.fields, declared.message, depth, size = (), None, 0, 0
        types.declared[declared.name], sizes[declared] = declared, (depth, size)
    types.refused |= section.keys() - types.declared.keys() | section.refused


def _claim(name: Text, names: Namespace, report: Report) -> bool:
    if not name[:1].isupper() or name == "Path":
        hint = "start it with a capital, and do not take the name of another type"
        report.error(name.span, f"`{name}` cannot be the name of a type", hint)
        return False
    return names.claim(name, "a type")


def _inner_first(bodies: dict[Text, Table], report: Report) -> list[Text]:
    """A record's defaults and its message are checked against the types that it holds."""
    known = {name: name for name in bodies}
    graph = {}
    for name, body in bodies.items():
        nodes = body.table("fields").values()
        spelt = " ".join(
            each.get("type", "") if isinstance(each, Table) else each for each in nodes
        )
        words = re.findall(r"""[\w.]+|"[^"]*"|'[^']*'""", spelt)
        graph[name] = [known[word] for word in words if word in known]
    try:
        return list(TopologicalSorter(graph).static_order())
    except CycleError as error:
        cycle = error.args[1][::-1]
        report.error(cycle[0].span, f"`{cycle[0]}` holds itself: {' -> '.join(cycle[:10])}")
        return []


def _members(values: list[Text], report: Report) -> dict[str, str]:
    """Marks are left out of a member's name, unless only they tell two values apart."""
    usual = {value: _member("_".join(re.findall(r"[^\W_]+", value)) or value) for value in values}
    counts = Counter(map(_in_rust, usual.values()))
    members, seen = {}, dict[str, Text]()
    for value in values:
        name = usual[value] if counts[_in_rust(usual[value])] == 1 else _member(value)
        if (first := seen.setdefault(_in_rust(name), value)) is not value:
            related = (first.span, "the other is here")
            report.error(value.span, f"two values would be the member `{name}`", related=related)
        members[str(value)] = name
    return members


def _member(text: str) -> str:
    """What a name cannot hold is spelt by its code point."""
    name = re.sub(r"[^a-z0-9_]", lambda found: f"u{ord(found[0]):x}", snake_case(text))
    return (name if name[:1].isalpha() else f"v_{name}").upper()


def _in_rust(member: str) -> str:
    return "".join(map(str.capitalize, member.split("_")))


def _read_record(record: Declared, body: Table, types: TypeReader, report: Report) -> None:
    fields = read_fields(body, types, report)
    record.fields = tuple(replace(each, keyword_only=True, in_record=True) for each in fields)
    check_python_names(record.fields, report)
    for node in body.table("fields").values():
        for key in node.keys() & _FOR_ERRORS if isinstance(node, Table) else ():
            report.error(node.key(key).span, f"`{key}` belongs on an error's field")
    if (text := body.get("message")) is not None:
        warn_of_cut_text(text, report)
        kinds = {field.name: field.type for field in record.fields}
        if check_template(text, kinds, f"`{record.name}`", report):
            record.message = text.meant
