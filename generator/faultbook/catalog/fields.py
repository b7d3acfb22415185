"""Reading `fields`, and laying out a constructor from a class's own and inherited ones."""

from dataclasses import replace

from faultbook.catalog.model import NO_DEFAULT, ErrorClass, Field
from faultbook.catalog.names import check_identifier
from faultbook.catalog.tree import Table, long_form
from faultbook.catalog.types import NONE, OBJECT, Type, TypeReader, union
from faultbook.catalog.values import read_value
from faultbook.diagnostics import Report

MAX_FIELDS = 200


def read_fields(owner: Table, types: TypeReader, report: Report) -> tuple[Field, ...]:
    table = owner.table("fields")
    if len(table) > MAX_FIELDS:
        report.error(owner.key("fields").span, f"this passes the limit of {MAX_FIELDS} fields")
        return ()
    fields = []
    for name, node in table.items():
        if not check_identifier(name, "a field", report):
            continue
        body = long_form(node, "type")
        kind = types.read(body.get("type")) if "type" in body else OBJECT
        default = NO_DEFAULT
        if "default" in body:
            written = body.get("default")
            default = read_value(written, kind, report, example=False)
            if isinstance(default, str) and default == written and written.is_null:
                hint = f"for None, make the type `{kind} | None`; for the word, quote it"
                report.warning(written.span, f"this default is the text `{default}`", hint)
        if "if_none" in body and not kind.optional and kind != OBJECT:
            hint = f"did you mean the type `{kind} | None`?"
            report.error(body.key("if_none").span, f"`{name}` is never None", hint)
        fields.append(
            Field(
                name=str(name),
                type=kind,
                span=name.span,
                doc=body.prose("doc"),
                default=default,
                keyword_only=bool(body.flag("keyword_only")),
                sensitive=bool(body.flag("sensitive")),
                if_none=str(body.get("if_none")) if "if_none" in body else None,
            )
        )
    # A refused field still exists for the message that shows it.
    fields += [Field(name, OBJECT, table.span, keyword_only=True) for name in sorted(table.refused)]
    return tuple(fields)


def check_order(fields: tuple[Field, ...], report: Report) -> None:
    optional = None
    for field in fields:
        if field.keyword_only:
            continue
        if not field.required:
            optional = field
        elif optional:
            message = f"`{field.name}` has no default, but follows `{optional.name}`, which has one"
            report.error(field.span, message, "move it up, or set `keyword_only: true`")


def check_python_names(fields: tuple[Field, ...], report: Report) -> None:
    seen: dict[str, Field] = {}
    for field in fields:
        if (other := seen.setdefault(field.python_name, field)) is not field:
            message = f"`{field.name}` and `{other.name}` are both `{field.python_name}` in Python"
            report.error(field.span, message, "rename one", (other.span, "the other is here"))


def constructor_fields(cls: ErrorClass, report: Report) -> tuple[Field, ...]:
    """Inherited fields come first, unless a default would stand before a required field."""
    if not cls.freeform:
        check_order(cls.own_fields, report)
    merged = _merged(cls, report)
    if len(merged) > MAX_FIELDS:
        report.error(cls.span, f"`{cls.name}` passes the limit of {MAX_FIELDS} fields")
        return ()
    special = _special_fields(cls)
    for extra in special:
        if clash := merged.pop(extra.name, None):
            message = (
                f"`{cls.name}` declares the key `{extra.name}`, so no field can take that name"
            )
            report.error(clash.span, message, "rename the field")
    fields = sorted(
        merged.values(), key=lambda f: (f.keyword_only, not (f.required or f.keyword_only))
    )
    for extra in special:
        if (
            extra.role == "source"
            and cls.transparent
            and (extra.required or not _needs_any(fields))
        ):
            fields.insert(0, extra)
        elif extra.role == "source" and all(f.required or f.keyword_only for f in fields):
            fields.insert(sum(not f.keyword_only for f in fields), extra)
        else:
            fields.append(replace(extra, keyword_only=True))
    check_python_names(tuple(fields), report)
    return tuple(fields)


def _needs_any(fields: list[Field]) -> bool:
    return any(field.required and not field.keyword_only for field in fields)


def _merged(cls: ErrorClass, report: Report) -> dict[str, Field]:
    merged: dict[str, Field] = {}
    for ancestor in reversed(cls.lineage):
        for field in ancestor.own_fields:
            earlier = merged.get(field.name)
            if earlier and earlier.type != field.type and OBJECT not in (earlier.type, field.type):
                message = (
                    f"`{field.name}` is `{field.type}` here, but is inherited as `{earlier.type}`"
                )
                related = (earlier.span, "it is inherited from here")
                report.error(field.span, message, "give both one type, or rename one", related)
            # Declaring a field again must not expose what an ancestor hides.
            merged[field.name] = (
                replace(field, sensitive=True) if earlier and earlier.sensitive else field
            )
    # With several parents, take the first parent's fields first.
    order = [f.name for parent in cls.parents for f in parent.fields if f.name in merged]
    return {name: merged[name] for name in (*order, *merged)}


def _special_fields(cls: ErrorClass) -> list[Field]:
    fields = []
    if source := cls.source:
        options = [*map(Type, source.types or ["builtins.Exception"])]
        if source.optional:
            kind, default = union([*options, NONE]), None
        else:
            kind, default = union(options), NO_DEFAULT
        fields.append(Field("source", kind, source.span, source.doc, default, role="source"))
    if cls.setting("location"):
        kind = union([Type("Location"), NONE])
        doc = "The caller's file and line. Recorded unless given."
        fields.append(Field("location", kind, cls.span, doc, None, role="location"))
    return fields
