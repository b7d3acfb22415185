"""Reading status tables."""

from faultbook.catalog.classes import ClassReader
from faultbook.catalog.model import Catalog, ErrorClass, Status, StatusTable, Target
from faultbook.catalog.names import check_identifier
from faultbook.catalog.namespace import Namespace
from faultbook.catalog.tree import Items, Table, Text, long_form, new_text
from faultbook.diagnostics import Report


def read_tables(
    catalog: Catalog, document: Table, classes: ClassReader, names: Namespace, report: Report
) -> None:
    for name, body in document.table("statuses").items():
        error = classes.find(body.get("error"), "error") if "error" in body else None
        if error is None or not check_identifier(name, "a status table", report):
            continue
        check = body.get("check", new_text("checked", name.span))
        if "check" not in body and check in names.taken:
            hint = f"for example `check: checked_{name}`"
            report.error(name.span, "another table's function is already called `checked`", hint)
        else:
            names.claim(check, "a function")
        doc = body.prose("doc")
        table = StatusTable(str(name), doc, error, str(check), _success(body, report), {})
        _check_error(error, body.get("error"), report)
        error.own["table"] = catalog.tables[name] = table
        if "poisoned" in body:
            table.poisoned = read_target(body.get("poisoned"), classes)
        _read_values(table, body.table("values"), classes, report)


def read_target(node: Text | Table, classes: ClassReader) -> Target | None:
    body = long_form(node, "error")
    error = classes.find(body.get("error"), "target") if "error" in body else None
    return Target(error, dict(body.table("with")), body.get("error").span) if error else None


def _success(body: Table, report: Report) -> tuple[int, ...] | None:
    node = body.get("success")
    if node is None:
        return (0,)
    if node == "non-negative":
        return None
    numbers = [text.integer for text in (node if isinstance(node, Items) else [node])]
    if None in numbers or not numbers:
        report.error(node.span, "`success` must be a number, a list of them or `non-negative`")
        return ()
    return tuple(dict.fromkeys(numbers))


def _check_error(error: ErrorClass, name: Text, report: Report) -> None:
    status, op = error.field_named("status"), error.field_named("op")
    others = [f for f in error.fields if f.required and f.name not in ("op", "status")]
    if "table" in error.own:
        hint = "each numbering needs an error of its own"
        report.error(
            name.span, f"`{name}` already serves the table `{error.own['table'].name}`", hint
        )
    elif not (status and op and (str(op.type), str(status.type)) == ("str", "int")) or others:
        hint = "declare `fields: {op: str, status: int}`, and give any other field a default"
        report.error(name.span, f"`{name}` cannot be made from an `op` and a `status`", hint)
    elif clash := error.field_named("status_name"):
        report.error(clash.span, "`status_name` is the table's own placeholder", "remove the field")


def _read_values(table: StatusTable, values: Table, classes: ClassReader, report: Report) -> None:
    seen: dict[int | str, Text] = {}
    for key, node in values.items():
        body = long_form(node, "name")
        name, number = body.get("name"), key.integer
        if number is None:
            hint = f"did you mean `{name}: {key}`?" if name and name.integer is not None else ""
            report.error(key.span, f"a status is a whole number, not `{key}`", hint)
            continue
        if name is None:
            continue
        for identity, text in ((number, key), (str(name), name)):
            if (first := seen.setdefault(identity, text)) is not text:
                related = (first.span, "it is first listed here")
                report.error(text.span, f"the status `{identity}` is listed twice", related=related)
        if table.is_success(number) and (body.flag("poison") or "becomes" in body):
            report.error(key.span, f"status {number} means success, so it raises nothing")
        if body.flag("poison") and table.error.poison == "never":
            message = f"`{table.error.name}` has `poison: never`"
            report.error(body.key("poison").span, message, "remove one of the two")
        table.values[number] = Status(
            number=number,
            name=str(name),
            doc=body.prose("doc"),
            help=body.prose("help"),
            poison=bool(body.flag("poison")),
            becomes=read_target(body.get("becomes"), classes) if "becomes" in body else None,
        )
