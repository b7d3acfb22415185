"""Reading boundaries and automatic conversions, both of which come down to rules."""

from faultbook.catalog.classes import ClassReader
from faultbook.catalog.fields import check_order, check_python_names, read_fields
from faultbook.catalog.messages import check_template, placeholders
from faultbook.catalog.model import Boundary, Catalog, Field, Rule, StatusTable, Target
from faultbook.catalog.names import builtin_exception, short_name
from faultbook.catalog.namespace import Namespace
from faultbook.catalog.statuses import read_target
from faultbook.catalog.tree import Table, Text
from faultbook.catalog.types import OBJECT, Type
from faultbook.diagnostics import Report, listed


def read_conversions(catalog: Catalog, report: Report) -> None:
    rules: dict[str, Rule] = {}
    for cls in catalog.classes.values():
        source = cls.own.get("source")
        if source is None or not source.convert:
            continue
        if needed := [f.name for f in cls.fields if f.required and f.role == "field"]:
            message = f"`converting()` has no value for {listed(needed)}"
            hint = f"add a default, or drop `convert` and use `with context({cls.name}, ...)`"
            report.error(source.span, message, hint)
        for name in source.types:
            if other := rules.get(name):
                rivals = listed([other.target.error.name, cls.name])
                message = f"`{short_name(name)}` converts to both {rivals}"
                hint = "keep `convert` on one, and use `context()` for the other"
                report.error(source.span, message, hint, (other.target.span, "the other is here"))
            rules.setdefault(name, Rule(name, Target(cls, {}, source.span)))
    catalog.conversions = tuple(rules.values())


class BoundaryReader:
    def __init__(self, catalog: Catalog, classes: ClassReader, report: Report) -> None:
        self._catalog = catalog
        self._classes = classes
        self._report = report

    def read(self, document: Table, names: Namespace) -> None:
        for name, body in document.table("boundaries").items():
            if names.claim(name, "a boundary") and "to" in body:
                self._catalog.boundaries[name] = self._boundary(name, body)

    def _boundary(self, name: Text, body: Table) -> Boundary:
        fields = read_fields(body, self._classes.types, self._report)
        check_order(fields, self._report)
        check_python_names(fields, self._report)
        if body.get("from") == []:
            self._report.error(body.get("from").span, "`from` needs at least one class")
        found = map(self._classes.exception_type, body.texts("from"))
        sources = list(dict.fromkeys(source for source in found if source))
        tables = {source: table for source in sources if (table := self._table_of(source))}
        overrides = self._overrides(body.table("statuses"), list(tables.values()))
        ordinary = read_target(body.get("to"), self._classes)
        rules: list[Rule] = []
        for source in sources:
            if table := tables.get(source):
                rules += _status_rules(source, table, overrides)
            if ordinary:
                rules.append(Rule(source, ordinary))
        sound = [self._check_rule(rule, name, fields) for rule in rules]
        if ordinary and rules and all(sound):
            self._check_fields(fields, rules)
        return Boundary(str(name), body.prose("doc"), fields, tuple(rules))

    def _table_of(self, name: str) -> StatusTable | None:
        return self._catalog.classes[name].table if name in self._catalog.classes else None

    def _overrides(
        self, statuses: Table, tables: list[StatusTable]
    ) -> dict[tuple[StatusTable, int], Target]:
        overrides = {}
        tables = list(dict.fromkeys(tables))
        by_name = {s.name: (table, s.number) for table in tables for s in table.values.values()}
        for key, node in statuses.items():
            target, found = read_target(node, self._classes), by_name.get(key)
            if not tables:
                self._report.error(key.span, "no class in `from` has a status table")
            elif key.integer is not None and len(tables) > 1:
                message = f"status {key} could be in {listed([t.name for t in tables], 'or')}"
                self._report.error(key.span, message, "write the status's name")
            elif key.integer is not None:
                found = (tables[0], key.integer)
            elif found is None:
                hint = self._report.suggest(key, by_name)
                self._report.error(key.span, f"unknown status `{key}`", hint)
            if found and target:
                table, status = found[0], found[0].values.get(found[1])
                if table.is_success(found[1]):
                    self._report.error(key.span, f"status {key} means success")
                elif status and status.poison and table.poisoned:
                    message = f"status {key} poisons, so it becomes `{table.poisoned.error.name}`"
                    self._report.error(key.span, message, "no boundary can hide poison")
                overrides[found] = target
        return overrides

    def _check_rule(self, rule: Rule, boundary: Text, given: tuple[Field, ...]) -> bool:
        target, cls = rule.target, rule.target.error
        types = {field.name: field.type for field in given} | {"source": Type("builtins.Exception")}
        sound = True
        for key, text in target.texts.items():
            field = cls.field_named(key)
            if field is None or field.fixed:
                hint = self._report.suggest(key, (each.name for each in cls.fields))
                self._report.error(key.span, f"`{cls.label}` has no field `{key}`", hint)
            elif not _accepts(field.type, Type("str")):
                self._report.error(key.span, f"`with` makes text, but `{key}` is `{field.type}`")
            sound &= check_template(text, types, f"`{boundary}`", self._report) and bool(field)
        for field in given:
            taker = cls.field_named(field.name)
            if taker and (taker.fixed or taker.extra):
                self._report.error(field.span, f"`{cls.label}` takes no value for `{field.name}`")
            elif taker and field.name not in target.texts and not _accepts(taker.type, field.type):
                message = (
                    f"`{field.name}` is `{field.type}`, but `{cls.label}` takes `{taker.type}`"
                )
                self._report.error(field.span, message)
        filled = {*target.texts, *(field.name for field in given)}
        needed = [f.name for f in cls.fields if f.required and f.role == "field"]
        if sound and (missing := [name for name in needed if name not in filled]):
            message = f"`{boundary}` has no value for {listed(missing)} of `{cls.label}`"
            hint = "add it to the boundary's `fields`, or fill it under `with`"
            self._report.error(target.span, message, hint)
            sound = False
        if cls.source and not any(self._descends(rule.source, kind) for kind in cls.source.types):
            source = short_name(rule.source)
            self._report.error(target.span, f"the source of `{cls.label}` cannot be `{source}`")
        if rule.if_poisoned and cls.poison == "never":
            self._report.error(target.span, f"`{cls.label}` has `poison: never`")
        return sound

    def _check_fields(self, fields: tuple[Field, ...], rules: list[Rule]) -> None:
        taken = {field.name: field for rule in rules for field in rule.target.error.fields}
        shown = {n for rule in rules for t in rule.target.texts.values() for n in placeholders(t)}
        for field in fields:
            if field.name == "source":
                self._report.error(field.span, "`source` is the exception that the boundary caught")
            elif field.name == "Boundary":
                self._report.error(field.span, "generated code needs the name `Boundary` here")
            elif field.sensitive or field.if_none is not None:
                message = "`sensitive` and `if_none` belong on the error's own field"
                self._report.error(field.span, message)
            elif field.internal or field.header or field.stored_as or field.extra:
                message = "`internal`, `header`, `attribute` and `extra` belong on an error's field"
                self._report.error(field.span, message)
            elif field.name not in taken and field.name not in shown:
                hint = self._report.suggest(field.name, taken, "remove it, or show it under `with`")
                self._report.error(field.span, f"no target uses `{field.name}`", hint)
            elif field.name in shown and field.name in taken and taken[field.name].sensitive:
                self._report.error(field.span, f"`with` would show the sensitive `{field.name}`")

    def _descends(self, name: str, ancestor: str) -> bool:
        cls, builtin = self._catalog.classes.get(name), builtin_exception(ancestor)
        if cls is not None:
            if ancestor in self._catalog.classes:
                return self._catalog.classes[ancestor] in cls.lineage
            # What an outside base derives from is not known here, so it is given the benefit.
            outside = any(not builtin_exception(base) for base in cls.outside_ancestors)
            return outside or builtin in cls.builtin_ancestors
        if own := builtin_exception(name):
            return "." in ancestor and builtin is not None and issubclass(own, builtin)
        return True


def _status_rules(
    source: str, table: StatusTable, overrides: dict[tuple[StatusTable, int], Target]
) -> list[Rule]:
    targets = {s.number: s.becomes for s in table.values.values() if s.becomes}
    targets |= {number: target for (owner, number), target in overrides.items() if owner is table}
    groups: dict[object, tuple[Target, list[int]]] = {}
    for number, target in targets.items():
        identity = (target.error, tuple(target.texts.items()))
        groups.setdefault(identity, (target, []))[1].append(number)
    rules = [Rule(source, table.poisoned, if_poisoned=True)] if table.poisoned else []
    return rules + [Rule(source, target, tuple(numbers)) for target, numbers in groups.values()]


def _accepts(taker: Type, given: Type) -> bool:
    if OBJECT in (taker, given) or taker.name == "typing.Any":
        return True
    return set(given.options) <= set(taker.options)
