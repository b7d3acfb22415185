"""Comparing two catalogs. A change is breaking if code that works today could notice it."""

import typing
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from faultbook.catalog.model import (
    Boundary,
    Catalog,
    Constant,
    ErrorClass,
    Field,
    Rule,
    StatusTable,
)
from faultbook.catalog.names import builtin_exception, short_name
from faultbook.catalog.records import c_names, slots_of
from faultbook.catalog.types import UNION, Declared, Type
from faultbook.describe import describe, page_names
from faultbook.diagnostics import Diagnostic, Span, printable
from faultbook.literals import Code, literal
from faultbook.targets.python.needs import Needs

BREAKING, COMPATIBLE = True, False

_Found = Iterator[tuple[bool, str]]


@dataclass(frozen=True)
class Change:
    breaking: bool
    subject: str
    text: str
    # Its subject in the new catalog, or the top of that file.
    span: Span

    @property
    def diagnostic(self) -> Diagnostic:
        message = f"{self.subject}: {self.text}"
        if self.breaking:
            return Diagnostic("error", self.span, message, rule="breaking")
        return Diagnostic("note", self.span, message, rule="compatible")

    def __str__(self) -> str:
        kind = "breaking" if self.breaking else "compatible"
        return printable(f"{kind}: {self.subject}: {self.text}")


def compare(old: Catalog, new: Catalog) -> list[Change]:
    """Breaking changes come first."""
    spans = {name: text.span for name, text in new.names.items()}
    spans |= {cls.label: cls.span for cls in new.classes.values()}
    top = Span(new.root.span.file, 0, 0, 0, 0)
    changes = [
        Change(breaking, subject, text, spans.get(subject.removesuffix("()"), top))
        for subject, found in _Comparison(old, new).subjects()
        for breaking, text in found
    ]
    return sorted(changes, key=lambda change: not change.breaking)


class _Comparison:
    def __init__(self, old: Catalog, new: Catalog) -> None:
        self._old = old
        self._new = new
        self._reachable = {name: c for c in new.classes.values() for name in c.renamed_from}
        self._reachable |= new.classes
        for case in (cls for cls in new.classes.values() if cls.case_name):
            former = case.parents[0].renamed_from
            self._reachable |= {f"_{name.lstrip('_')}_{case.case_name}": case for name in former}
        self._pages = page_names(old), page_names(new)
        self._c_names = c_names(old), c_names(new)
        self._needs = Needs(describe(old)), Needs(describe(new))
        helpers, targets = self._needs[0].helpers, {each.target for each in old.output.placements}
        self._has_pages = bool(old.url) and "problem" in helpers
        is_published = "fastapi" in helpers or bool(targets & {"openapi", "typescript"})
        self._has_clients = self._has_pages or is_published
        self._has_rust = "rust" in targets
        self._new_codes = {cls.code: cls for cls in new.errors if cls.code}

    def subjects(self) -> Iterator[tuple[str, _Found]]:
        old, new = self._old, self._new
        yield "catalog", self._settings()
        for name in {**old.types, **new.types}:
            yield name, self._type(old.types.get(name), new.types.get(name))
        for cls in old.classes.values():
            yield cls.label, self._class(cls)
        kept = {self._now(name) for name in old.classes}
        for name, cls in new.classes.items():
            if name not in kept:
                yield cls.label, iter([(COMPATIBLE, "added")])
        yield "converting()", self._conversions()
        checks = {table.check: table for table in new.tables.values()}
        for table in old.tables.values():
            yield f"{table.check}()", self._table(table, checks.pop(table.check, None))
        for name, boundary in old.boundaries.items():
            yield f"{name}()", self._boundary(boundary, new.boundaries.get(name))
        for name in (*checks, *(name for name in new.boundaries if name not in old.boundaries)):
            yield f"{name}()", iter([(COMPATIBLE, "added")])

    def _now(self, name: str) -> str:
        """What the new catalog calls the class that the old one calls `name`."""
        return self._reachable[name].name if name in self._reachable else name

    def _settings(self) -> _Found:
        yield from _changed("package", self._old.package, self._new.package)
        yield from _changed(
            "url of problem types", self._old.url, self._new.url, bool(self._old.url)
        )
        old, new = self._old, self._new
        yield from _changed("module", old.output.module, new.output.module)
        before, after = old.output.message_attribute, new.output.message_attribute
        yield from _changed("message attribute", before, after, before is not None)
        yield from _members("export", *map(_exports, (old, new), self._needs))
        yield from _members("constant", _values(old.constants), _values(new.constants))
        for code in self._old.retired_codes:
            if code in self._new_codes:
                yield BREAKING, f"the retired code {code} is used by {self._new_codes[code].name}"

    def _type(self, old: Declared | None, new: Declared | None) -> _Found:
        if old is None or new is None:
            yield (COMPATIBLE, "added") if new else (BREAKING, "removed")
            return
        if bool(old.values) != bool(new.values):
            yield BREAKING, f"is now {'an enum' if new.values else 'a record'}"
            return
        for value in old.values:
            if value not in new.values:
                yield BREAKING, f"value {value} removed; code that uses or sends it fails"
            else:
                yield from _changed(f"member of {value}", old.values[value], new.values[value])
        for value in new.values:
            if value not in old.values:
                whom = "; older clients read an error that holds it as unknown" * self._has_clients
                yield self._has_clients, f"value {value} added{whom}"
        yield from self._fields(old.fields, new.fields, (), ())
        yield from self._defaults_in_rust(old.fields, new.fields)
        for key in ("message", "doc"):
            if getattr(old, key) != getattr(new, key):
                yield COMPATIBLE, f"{key} reworded"

    def _class(self, old: ErrorClass) -> _Found:
        new = self._reachable.get(old.name)
        heir = None if old.case_name else self._new_codes.get(old.code or "")
        if new is None:
            hint = f"; if {heir.name} is its new name, add `renamed_from`" if heir else ""
            yield BREAKING, f"removed{hint}"
            return
        if new.name != old.name:
            yield COMPATIBLE, f"renamed to {new.label}; the old name still works, with a warning"
            yield from self._renamed_on_the_wire(new)
            if self._has_rust and new is not self._new.root:
                yield BREAKING, "Rust knows only the new name"
        elif self._old.url and not old.case_name:
            yield from _changed("page", self._pages[0][old.name], self._pages[1][new.name])
        for name in old.renamed_from:
            if self._reachable.get(name) is not new:
                yield BREAKING, f"its former name {name} no longer works"
        yield from _changed("code", old.code, new.code, old.code is not None)
        yield from _changed("number", old.number, new.number, old.number is not None)
        if old.number and new.number:
            before, after = ([slot.field.name for slot in slots_of(each)] for each in (old, new))
            yield from _changed("C name", self._c_names[0][old], self._c_names[1][new])
            yield from _changed("C parameters", ", ".join(before), ", ".join(after))
        yield from self._ancestors(old, new)
        yield from self._fields(old.fields, new.fields, old.positional, new.positional)
        if new.kind == "error":
            yield from self._defaults_in_rust(old.fields, new.fields)
        if self._has_rust and new.cases and not old.cases:
            yield BREAKING, "Rust code must now give its `case`"
        yield from _members("attribute", _attributes(old), _attributes(new))
        if _arguments(old) != _arguments(new):
            spelt = [each.settings.get("args", "message") for each in (old, new)]
            yield from _changed("args", spelt[0], spelt[1])
        yield from _changed("title", old.title, new.title, COMPATIBLE)
        yield from _changed("freeform", old.freeform, new.freeform)
        yield from _changed("poison", old.poison_rule, new.poison_rule)
        yield from _changed("exit", old.exit, new.exit)
        yield from _changed("http", old.http, new.http)
        yield from _changed("retryable", old.retryable, new.retryable)
        yield from _changed(
            "mixin", old.mixin and old.mixin.name, new.mixin and new.mixin.name, bool(old.mixin)
        )
        yield from _changed(
            "handwritten constructor", old.handwritten_constructor, new.handwritten_constructor
        )
        yield from _changed(
            "feature", old.settings.get("feature"), new.settings.get("feature"), new.deferred
        )
        if old.deprecated != new.deprecated:
            yield COMPATIBLE, "deprecated" if new.deprecated else "no longer deprecated"
        for key in ("message", "detail", "help"):
            if old.own.get(key) != new.own.get(key):
                yield COMPATIBLE, f"{key} reworded"
        if old.doc != new.doc:
            yield COMPATIBLE, "doc reworded"
        if old.guide != new.guide:
            yield COMPATIBLE, "guide reworded"

    def _renamed_on_the_wire(self, new: ErrorClass) -> _Found:
        """Python reads both names. A published schema, or a client of its own, knows only one."""
        has_clients, has_pages = self._has_clients, self._has_pages
        if new.kind == "error" and (has_clients or "wire" in self._needs[0].helpers):
            address = f', and a `type` that ends in "{self._pages[1][new.name]}"' * has_pages
            yield has_clients, f'clients of the wire now get "error": "{new.name}"{address}'

    def _defaults_in_rust(self, old: Sequence[Field], new: Sequence[Field]) -> _Found:
        """Rust has no defaults, so a literal that lacks a field no longer compiles."""
        known = {field.name for field in old if not field.fixed}
        for field in new if self._has_rust else ():
            if not (field.name in known or field.required or field.fixed):
                yield BREAKING, f"Rust code must now give the field {field.name}"

    def _ancestors(self, old: ErrorClass, new: ErrorClass) -> _Found:
        before = [self._now(cls.name) for cls in old.lineage[1:]] + _outside(old)
        after = [cls.name for cls in new.lineage[1:]] + _outside(new)
        for name in before:
            if name not in after:
                yield BREAKING, f"no longer derives from {short_name(name)}"
        for name in after:
            if name not in before:
                yield COMPATIBLE, f"now derives from {short_name(name)}"

    def _fields(
        self,
        old: Sequence[Field],
        new: Sequence[Field],
        old_positional: Sequence[Field],
        new_positional: Sequence[Field],
    ) -> _Found:
        remaining = {field.name: field for field in new}
        for field in old:
            if (now := remaining.pop(field.name, None)) is None:
                yield BREAKING, f"field {field.name} removed"
            else:
                yield from self._field(field, now)
        for field in remaining.values():
            yield (
                field.required,
                f"{'required' if field.required else 'optional'} field {field.name} added",
            )
        kept = {field.name for field in new}
        before = [field.name for field in old_positional if field.name in kept]
        after = [field.name for field in new_positional]
        if after[: len(before)] != before:
            yield (
                BREAKING,
                f"field order changed from ({', '.join(before)}) to ({', '.join(after)})",
            )

    def _field(self, old: Field, new: Field) -> _Found:
        what = f"field {old.name}"
        # Fields are both read and written, so a wider type breaks as a narrower one does.
        if self._meaning(old.type) != self._meaning(new.type):
            yield BREAKING, f"{what} changed type from {old.type} to {new.type}"
        if old.required != new.required:
            yield new.required, f"{what} is {'now' if new.required else 'no longer'} required"
        elif not old.required and _value(old.default) != _value(new.default):
            yield COMPATIBLE, f"{what} has a new default"
        if (old.fixed, old.extra) != (new.fixed, new.extra):
            yield not old.fixed, f"{what} is given to the constructor in another way"
        yield from _changed(f"attribute of {what}", old.attribute, new.attribute)
        if (old.header or "").lower() != (new.header or "").lower():
            yield from _changed(f"header of {what}", old.header, new.header, bool(old.header))
        if old.internal != new.internal:
            yield new.internal, f"{what} is {'now' if new.internal else 'no longer'} internal"
        if old.sensitive != new.sensitive:
            yield BREAKING, f"{what} is {'now' if new.sensitive else 'no longer'} redacted"

    def _meaning(self, kind: Type) -> frozenset[object]:
        """The same for all spellings of one type, such as a union's or a Literal's orders."""
        if kind.name == UNION:
            return frozenset().union(*map(self._meaning, kind.args))
        if kind.choices:
            return frozenset(map(repr, kind.choices))
        name = kind.name
        if builtin := builtin_exception(name) if name.startswith("builtins.") else None:
            name = f"builtins.{builtin.__name__}"
        elif origin := name.startswith("typing.") and typing.get_origin(vars(typing).get(name[7:])):
            name = short_name(f"{origin.__module__}.{origin.__qualname__}")
        return frozenset([(self._now(name), *map(self._meaning, kind.args))])

    def _conversions(self) -> _Found:
        before = {
            self._now(r.source): self._now(r.target.error.name) for r in self._old.conversions
        }
        after = {rule.source: rule.target.error.name for rule in self._new.conversions}
        for source, target in before.items():
            yield from _changed(f"result for {short_name(source)}", target, after.get(source))
        for source, target in after.items():
            if source not in before:
                cls = builtin_exception(source)
                above = [f"builtins.{each.__name__}" for each in cls.__mro__] if cls else []
                above += [
                    each.name for each in getattr(self._new.classes.get(source), "lineage", ())
                ]
                was = next((before[name] for name in above if name in before), None)
                text = f"{short_name(source)} now becomes {target}{f', not {was}' if was else ''}"
                yield not self._still_caught(was, target), text

    def _still_caught(self, was: str | None, now: str) -> bool:
        """Whether a handler for what a conversion used to raise takes what it raises now."""
        return was is None or any(cls.name == was for cls in self._new.classes[now].lineage)

    def _table(self, old: StatusTable, new: StatusTable | None) -> _Found:
        if new is None:
            yield BREAKING, "removed"
            return
        yield from _changed("error", self._now(old.error.name), new.error.name)
        before, after = (sorted(t.success) if t.success else "non-negative" for t in (old, new))
        yield from _changed("success", before, after)
        for number, status in old.values.items():
            if (now := new.values.get(number)) is None:
                yield BREAKING, f"status {number} removed"
                continue
            yield from _changed(f"name of status {number}", status.name, now.name)
            yield from _changed(f"poison of status {number}", status.poison, now.poison)
        for number, status in new.values.items():
            if number not in old.values:
                yield (
                    status.poison,
                    f"status {number} added{', and poisons' if status.poison else ''}",
                )

    def _boundary(self, old: Boundary, new: Boundary | None) -> _Found:
        if new is None:
            yield BREAKING, "removed"
            return
        positional = ([f for f in each.fields if not f.keyword_only] for each in (old, new))
        yield from self._fields(old.fields, new.fields, *positional)
        before = {
            (self._now(source), case): self._now(name)
            for (source, case), name in _outcomes(old.rules).items()
        }
        after = _outcomes(new.rules)
        for source, case in {**before, **after}:
            was = before.get((source, case), before.get((source, "")))
            now = after.get((source, case), after.get((source, "")))
            still = now is not None and self._still_caught(was, now)
            yield from _changed(f"result for {short_name(source)}{case}", was, now, not still)


def _changed(what: str, old: object, new: object, breaking: bool = True) -> _Found:
    if old != new:
        yield breaking, f"{what} changed from {_spelt(old)} to {_spelt(new)}"


def _members(what: str, old: dict[str, str], new: dict[str, str]) -> _Found:
    for name, value in old.items():
        if name not in new:
            yield BREAKING, f"{what} {name} removed"
        else:
            yield from _changed(f"{what} {name}", value, new[name])
    yield from ((COMPATIBLE, f"{what} {name} added") for name in new if name not in old)


def _exports(catalog: Catalog, needs: Needs) -> dict[str, str]:
    """The helpers and imports that a caller can use, beside what the catalog declares."""
    attributes = {"_Help": "error.help", "_Poison": "error.poisoned", "_Pickling": "stored pickles"}
    names = [
        *needs.exports,
        *(text for name, text in attributes.items() if name in needs.behaviours),
    ]
    names += needs.helpers & {"fastapi"}
    names += [name.rpartition(".")[2] for name in catalog.output.reexports]
    return dict.fromkeys(sorted(names), "")


def _values(constants: Iterable[Constant]) -> dict[str, str]:
    return {each.name: _value(each.value) for each in constants}


def _value(value: object) -> str:
    """As Python spells it, with each dict's keys in one order."""
    if isinstance(value, dict):
        return f"{{{', '.join(sorted(f'{_value(k)}: {_value(v)}' for k, v in value.items()))}}}"
    if isinstance(value, list | tuple):
        return literal(type(value)(Code(_value(item)) for item in value))
    return literal(value)


def _arguments(cls: ErrorClass) -> list[str] | None:
    args = cls.settings.get("args", "message")
    if args == "fields":
        return [field.name for field in cls.positional]
    return None if args == "message" else [*args]


def _attributes(cls: ErrorClass) -> dict[str, str]:
    return _values(each for ancestor in reversed(cls.lineage) for each in ancestor.attributes)


def _spelt(value: object) -> str:
    if value in (None, ""):
        return "none"
    return str(value).lower() if isinstance(value, bool) else str(value)


def _outside(cls: ErrorClass) -> list[str]:
    builtins = [f"builtins.{base.__name__}" for base in cls.builtin_ancestors]
    return list(dict.fromkeys([*cls.outside_ancestors, *builtins]))


def _outcomes(rules: Sequence[Rule]) -> dict[tuple[str, str], str]:
    outcomes = {}
    for rule in rules:
        cases = [f" with status {number}" for number in rule.statuses]
        for case in cases or [" when poisoned" if rule.if_poisoned else ""]:
            outcomes[rule.source, case] = rule.target.error.name
    return outcomes
