"""Reading `fields`, and laying out a constructor from a class's own and inherited ones."""

import re
from dataclasses import replace

from faultbook.catalog.members import read_extensions
from faultbook.catalog.model import NO_DEFAULT, ErrorClass, Field
from faultbook.catalog.names import ASSIGNABLE, check_identifier, python_name
from faultbook.catalog.tree import Items, Node, Table, Text
from faultbook.catalog.types import NONE, OBJECT, Type, TypeReader, union
from faultbook.catalog.values import read_value
from faultbook.diagnostics import Report

MAX_FIELDS = 200

_HEADER = re.compile(r"[-!#$%&'*+.^_`|~0-9A-Za-z]+")
_FRAMING_HEADERS = ("content-encoding", "content-length", "content-type", "transfer-encoding")
# The attributes that a builtin's own text shows, or its traceback, whatever our message says.
_PRINTED = {
    SyntaxError: ("msg", "text", "filename", "lineno", "offset", "end_lineno", "end_offset"),
    NameError: ("name",),
}
_IN_FREEFORM_TEXT = {
    OSError: ("errno", "strerror", "filename", "filename2"),
    ImportError: ("msg",),
    UnicodeError: ("encoding", "object", "start", "end", "reason"),
}
# Sentry takes these attributes for an exception's text.
_REPORTED = ("message", "detail")


def read_fields(owner: Table, types: TypeReader, report: Report) -> tuple[Field, ...]:
    table = owner.table("fields")
    if len(table) > MAX_FIELDS:
        report.error(owner.key("fields").span, f"this passes the limit of {MAX_FIELDS} fields")
        return ()
    fields = []
    for name, node in table.items():
        if not check_identifier(name, "a field", report):
            continue
        if isinstance(node, Table):
            fields.append(_read_field(name, node, types, report))
        else:
            fields.append(Field(str(name), types.read(node), name.span))
    # A refused field still exists for the message that shows it.
    fields += [Field(name, OBJECT, table.span, keyword_only=True) for name in sorted(table.refused)]
    return tuple(fields)


def _read_field(name: Text, body: Table, types: TypeReader, report: Report) -> Field:
    kind = types.read(body.get("type")) if "type" in body else OBJECT
    default, extra = NO_DEFAULT, bool(body.flag("extra"))
    if "default" in body:
        written = body.get("default")
        default = read_value(written, kind, report, example=False)
        if isinstance(default, str) and default == written and written.is_null:
            hint = f"for None, make the type `{kind} | None`; for the word, quote it"
            report.warning(written.span, f"this default is the text `{default}`", hint)
    if "if_none" in body and not kind.optional and kind != OBJECT:
        hint = f"did you mean the type `{kind} | None`?"
        report.error(body.key("if_none").span, f"`{name}` is never None", hint)
    if extra and (kind.name != "dict" or kind.args[0].name != "str" or "default" in body):
        hint = "give it a type such as `dict[str, Any]`, and no default"
        report.error(name.span, f"`{name}` cannot hold the other keyword arguments", hint)
        extra = False
    header, stored_as = body.get("header"), body.get("attribute")
    if header is not None and (not _HEADER.fullmatch(header) or header.lower() in _FRAMING_HEADERS):
        report.error(header.span, f"a field cannot fill a header called `{header}`")
    elif header is not None and any(each.fields for each in kind.declarations()):
        report.error(header.span, "a header cannot hold a record")
    is_name = stored_as is not None and check_identifier(stored_as, "a field", report, private=True)
    if is_name and python_name(stored_as) != stored_as and stored_as not in ASSIGNABLE:
        report.error(stored_as.span, f"an error needs the name `{stored_as}` for itself")
    return Field(
        name=str(name),
        type=kind,
        span=name.span,
        doc=body.prose("doc"),
        default={} if extra else default,
        keyword_only=extra or bool(body.flag("keyword_only")),
        sensitive=bool(body.flag("sensitive")),
        if_none=str(body.get("if_none")) if "if_none" in body else None,
        internal=bool(body.flag("internal")),
        header=header and str(header),
        stored_as=stored_as and str(stored_as),
        extra=extra,
        extensions=read_extensions(body, report),
    )


def check_members(cls: ErrorClass, message_attribute: str | None, report: Report) -> None:
    """Check a class's fields against each other, its attributes and its builtin bases."""
    for field in cls.fields:
        if field.header and (field.sensitive or field.internal):
            report.error(field.span, f"a header would show the hidden `{field.name}` to clients")
        if field.extra and field.internal:
            report.error(field.span, f"a message may show `{field.name}`, so it cannot be internal")
        if field.extra and field is not cls.extra:
            report.error(field.span, f"`{cls.label}` has two fields for the other keywords")
        if field.sensitive:
            _check_secret(cls, field, report)
        if field.attribute == "help" and (field.sensitive or field.internal or cls.help):
            report.error(field.span, "this field would be the error's help", "remove `attribute`")
        if field.attribute == message_attribute:
            report.error(field.span, f"`{message_attribute}` holds the message", "rename the field")
    for each in cls.attributes:
        taken = [message_attribute, *(field.attribute for field in cls.fields)]
        # Text there would be taken for a code of the catalog.
        is_own_code = each.name == "code" and not (cls.code or isinstance(each.value, str))
        if each.name in taken or not (is_own_code or python_name(each.name) == each.name):
            report.error(each.span, f"`{cls.label}` already has an attribute `{each.name}`")
    args = cls.settings.get("args") if "args" in cls.own or cls.dropped else None
    if isinstance(args, Text) and args not in ("fields", "message"):
        report.error(args.span, "`args` must be `fields`, `message` or a list of fields")
    for name in args if isinstance(args, Items) else ():
        _find(cls, name, {field.name: field for field in cls.fields}, report)


def _check_secret(cls: ErrorClass, field: Field, report: Report) -> None:
    name, printed = field.attribute, _PRINTED | _IN_FREEFORM_TEXT if cls.freeform else _PRINTED
    hint = f"rename the field, or give it `attribute: _{name}`"
    for base in cls.builtin_ancestors:
        if name in printed.get(base, ()):
            message = f"`{base.__name__}` prints its `{name}`, though it is sensitive"
            report.error(field.span, message, hint)
    if name in _REPORTED:
        message = f"Sentry reports an error's `{name}` as its text, though it is sensitive"
        report.warning(field.span, message, hint)


def _find(cls: ErrorClass, name: Text, fields: dict[str, Field], report: Report) -> Field | None:
    if name not in fields:
        report.error(
            name.span, f"`{cls.label}` has no field `{name}`", report.suggest(name, fields)
        )
    return fields.get(name)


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
        for name in (field.python_name, field.attribute):
            if (other := seen.setdefault(name, field)) is not field:
                message = f"`{field.name}` and `{other.name}` are both `{name}` in Python"
                report.error(field.span, message, "rename one", (other.span, "the other is here"))


def constructor_fields(cls: ErrorClass, report: Report) -> tuple[Field, ...]:
    """Inherited fields come first, unless a default would stand before a required field."""
    if not cls.freeform and not cls.order:
        check_order(cls.own_fields, report)
    merged = _merged(cls, report)
    if len(merged) > MAX_FIELDS:
        report.error(cls.span, f"`{cls.label}` passes the limit of {MAX_FIELDS} fields")
        return ()
    special = _special_fields(cls)
    for extra in special:
        if clash := merged.pop(extra.name, None):
            message = (
                f"`{cls.label}` declares the key `{extra.name}`, so no field can take that name"
            )
            report.error(clash.span, message, "rename the field")
    fields = sorted(
        merged.values(), key=lambda f: (f.keyword_only, not (f.required or f.keyword_only))
    )
    if cls.order and [f.name for f in fields if f.name in cls.order] != [
        n for n in cls.order if n in merged
    ]:
        hint = "list each field once: those with no default, then the others, then keywords"
        report.error(cls.order[0].span, "Python cannot take the fields in this order", hint)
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
    """A fault in an ancestor's keys is met again here, and reported only once."""
    merged: dict[str, Field] = {}
    for ancestor in reversed(cls.lineage):
        for name in ancestor.dropped:
            if _find(ancestor, name, merged, report):
                del merged[name]
        for field in ancestor.own_fields:
            earlier = merged.get(field.name)
            merged[field.name] = _redeclared(field, earlier, report) if earlier else field
        for name, node in ancestor.fixed.items():
            if known := _find(ancestor, name, merged, report):
                is_reason = ancestor.fills_reason and name == "reason"
                merged[name] = _fixed(known, node, is_reason, report)
    # With several parents, take the first parent's fields first.
    order = [str(name) for name in cls.order if _find(cls, name, merged, report)]
    order += [f.name for parent in cls.parents for f in parent.fields if f.name in merged]
    return {name: merged[name] for name in (*order, *merged)}


def _redeclared(field: Field, earlier: Field, report: Report) -> Field:
    if earlier.type != field.type and OBJECT not in (earlier.type, field.type):
        message = f"`{field.name}` is `{field.type}` here, but is inherited as `{earlier.type}`"
        related = (earlier.span, "it is inherited from here")
        report.error(field.span, message, "give both one type, or rename one", related)
    # Declaring a field again must not expose what an ancestor hides.
    sensitive, internal = field.sensitive or earlier.sensitive, field.internal or earlier.internal
    return replace(field, sensitive=sensitive, internal=internal)


def _fixed(field: Field, node: Node, is_reason: bool, report: Report) -> Field:
    value = read_value(node, field.type, report, example=False)
    has_braces = isinstance(value, str) and re.search("[{}]", re.sub(r"\{\{|\}\}", "", value))
    is_template = isinstance(value, str) and bool(has_braces or is_reason)
    if isinstance(value, str) and not is_template:
        value = value.replace("{{", "{").replace("}}", "}")
    return replace(
        field, default=value, fixed=True, is_template=is_template, keyword_only=True, extra=False
    )


def _special_fields(cls: ErrorClass) -> list[Field]:
    fields = []
    if source := cls.source:
        options = [*map(Type, source.types or ["builtins.Exception"])]
        if source.optional:
            kind, default = union([*options, NONE]), None
        else:
            kind, default = union(options), NO_DEFAULT
        fields.append(Field("source", kind, source.span, source.doc, default, role="source"))
    if cls.settings.get("location"):
        kind = union([Type("Location"), NONE])
        doc = "The caller's file and line. Recorded unless given."
        fields.append(Field("location", kind, cls.span, doc, None, role="location"))
    return fields
