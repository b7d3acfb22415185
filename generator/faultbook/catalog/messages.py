"""Checking message templates against the fields that they may show."""

import re
from collections.abc import Mapping
from functools import lru_cache
from string import Formatter
from typing import Any

from faultbook.catalog.model import ErrorClass
from faultbook.catalog.names import python_name, short_name
from faultbook.catalog.tree import Table, Text
from faultbook.catalog.types import OBJECT, SEQUENCES, Type
from faultbook.catalog.values import is_outside, sample
from faultbook.diagnostics import Report, listed

MAX_WIDTH = 1000

_SHOWN_AS = {"source": Type("builtins.Exception"), "location": Type("str")}
_CALENDAR = ("datetime.date", "datetime.datetime", "datetime.time")
_SPEC = re.compile(
    r"(?s)(?:(?P<fill>.)?(?P<align>[<>=^]))?(?P<sign>[-+ ])?(?P<alternate>#)?(?P<zero>0)?"
    r"(?P<width>[0-9]+)?(?P<grouping>[,_])?(?:\.(?P<precision>[0-9]+))?(?P<type>[A-Za-z%])?"
)
_BRACES = "for a literal brace, double it: `{{` or `}}`"


def placeholders(template: str) -> list[str]:
    """The names that a checked template shows."""
    return [name for _, name, _, _ in Formatter().parse(template) if name]


@lru_cache(maxsize=1024)
def template_parts(template: str) -> list[dict[str, Any]]:
    """A checked template as its runs of text and its placeholders. Callers share the list."""
    parts: list[dict[str, Any]] = []
    for text, name, spec, conversion in Formatter().parse(template):
        if text and parts and "text" in parts[-1]:
            parts[-1]["text"] += text
        elif text:
            parts.append({"text": text})
        if name is not None:
            form = _parsed_spec(spec) if spec else None
            part = {"field": name, "conversion": conversion, "spec": spec, "format": form}
            parts.append(part | _wording(spec) if spec else part)
    return parts


def _wording(spec: str) -> dict[str, Any]:
    """What a spec says if it is one of ours: the word that joins a list, or a plural's forms."""
    if spec in ("and", "or"):
        return {"join": spec}
    return {"forms": spec.split("|")} if "|" in spec and not _parsed_spec(spec) else {}


@lru_cache(maxsize=1024)
def _parsed_spec(spec: str) -> dict[str, Any] | None:
    """None for a spec that only its own type reads, such as a date's."""
    if (found := _SPEC.fullmatch(spec)) is None:
        return None
    sizes = {key: found[key] and int(found[key]) for key in ("width", "precision")}
    return found.groupdict() | sizes | {key: bool(found[key]) for key in ("alternate", "zero")}


def check_texts(cls: ErrorClass, body: Table, report: Report) -> None:
    types = {field.name: _SHOWN_AS.get(field.role, field.type) for field in cls.fields}
    if cls.table:
        types["status_name"] = Type("str")
    for fixed, node in cls.fixed.items():
        if isinstance(node, Text) and (field := cls.field_named(fixed)) and field.is_template:
            given = {f.name: types[f.name] for f in cls.fields if not f.is_template}
            check_template(node, given, f"`{cls.label}`", report)
    for key in ("message", "detail", "help"):
        # A case's message has been checked as the `reason` that it fills.
        if key in body and body.get(key).span not in [node.span for node in cls.fixed.values()]:
            others = keywords(body.get(key)) if cls.extra else {}
            check_template(body.get(key), others | types, f"`{cls.label}`", report)
        elif key not in body and (
            dropped := [name for each in cls.lineage for name in each.dropped]
        ):
            for name in (keywords(cls.settings.get(key) or "").keys() & dropped) - types.keys():
                message = f"the {key} that `{cls.label}` inherits shows the dropped `{name}`"
                report.error(cls.span, message, f"give it a `{key}` of its own")
    for name in keywords(cls.detail or ""):
        field = cls.field_named("status" if cls.table and name == "status_name" else name)
        if (field := field or cls.extra) and (field.sensitive or not field.public):
            span = body.get("detail", cls).span.narrowed(f"{{{name}")
            message = f"clients read the detail of `{cls.label}`, but `{name}` is private"
            report.error(span, message, "show it in the `message`, which is for logs")


def keywords(template: str) -> dict[str, Type]:
    """What a template shows, as far as it can be read."""
    try:
        return {name: OBJECT for name in placeholders(template) if name.isidentifier()}
    except ValueError:
        return {}  # `check_template` reports the stray brace.


def check_template(text: Text, types: Mapping[str, Type], owner: str, report: Report) -> bool:
    try:
        pieces = list(Formatter().parse(text))
    except ValueError:
        paired = re.sub(r"\{\{|\}\}|\{[^{}]*\}", lambda found: " " * len(found.group()), text)
        stray = re.search("[{}]", paired)
        span = text.span.narrowed(text[stray.start() :][:8] if stray else "{")
        report.error(span, "this brace does not belong to a placeholder", _BRACES)
        return False
    sound = True
    for _, name, spec, conversion in pieces:
        if name in types and not (spec or conversion):
            continue
        if name is not None and (
            fault := _fault(name, spec or "", conversion, types, owner, report)
        ):
            written = name + (f"!{conversion}" if conversion else "") + (f":{spec}" if spec else "")
            report.error(text.span.narrowed(f"{{{written}}}"), *fault)
            sound = False
    return sound


def _fault(
    name: str,
    spec: str,
    conversion: str | None,
    types: Mapping[str, Type],
    owner: str,
    report: Report,
) -> tuple[str, str] | None:
    if not name or name.isdigit():
        return "a placeholder must name a field", f"give it a name; {_BRACES}"
    if name not in types and re.fullmatch(r"\w+[.\[].*", name):
        return "a placeholder cannot read attributes or items", "make the value a field of its own"
    if name not in types:
        known = f"its fields are {listed(types)}" if types else "declare it under `fields`"
        renamed = [field for field in types if python_name(field) == name]
        hint = report.suggest(name, renamed or types, known if name.isidentifier() else _BRACES)
        return f"{owner} has no field `{name}`", hint
    if conversion not in (None, "r", "s", "a"):
        return f"unknown conversion `!{conversion}`", "the conversions are `!r`, `!s` and `!a`"
    if "{" in spec:
        return "a format spec cannot hold a placeholder", ""
    kind = Type("str") if conversion else types[name]
    is_date = "%" in spec and any(each.name in _CALENDAR for each in kind.options)
    if (wording := _wording(spec)) and not is_date:
        return _wording_fault(name, wording, kind)
    if spec and any(len(run) > 9 or int(run) > MAX_WIDTH for run in re.findall(r"\d+", spec)):
        return f"this width or precision is past the limit of {MAX_WIDTH}", ""
    if spec and not _fits(spec, kind):
        hint = f"did you mean `{{{name}!s:{spec}}}`?" if _fits(spec, Type("str")) else ""
        return f"the format `{spec}` does not fit `{name}`, which is shown as `{kind}`", hint
    return None


def _wording_fault(name: str, wording: dict[str, Any], kind: Type) -> tuple[str, str] | None:
    if len(wording.get("forms", ())) > 2:
        return "a plural has two forms", f"for example `{{{name}:# file|# files}}`"
    takes = SEQUENCES if "join" in wording else (*SEQUENCES, "dict", "int", "float")
    for option in kind.options:
        is_open = is_outside(option) and "." in short_name(option.name)
        is_open &= option.name not in (*_CALENDAR, "uuid.UUID")
        if not is_open and option.name not in (*takes, "None", "object", "typing.Any"):
            needs = "a list" if "join" in wording else "a number or a collection"
            return f"this format needs {needs}, but `{name}` is shown as `{kind}`", ""
    return None


@lru_cache(maxsize=1024)
def _fits(spec: str, kind: Type) -> bool:
    """None is exempt, since it shows as itself. An outside type has its own rules."""
    for option in kind.options:
        is_exception = option.name.startswith("builtins.")
        if option.name in ("None", "object", "typing.Any"):
            continue
        if option.name in _CALENDAR and "%" not in spec:
            return False  # It would show the spec itself.
        if is_outside(option) and not is_exception:
            continue
        for value in option.choices or [object() if is_exception else sample(option, "text")]:
            try:
                format(value, spec)
            except (TypeError, ValueError, OverflowError):
                return False
    return True
