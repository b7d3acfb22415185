"""What each generated test builds, and what it expects."""

import posixpath
from collections.abc import Iterable
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any

from faultbook.catalog import specimens
from faultbook.catalog.model import Boundary, Catalog, ErrorClass, Rule, Specimen, StatusTable
from faultbook.catalog.names import builtin_exception, short_name, split_dotted
from faultbook.catalog.values import parts_of, sample
from faultbook.describe import entries_of
from faultbook.diagnostics import Report
from faultbook.targets.python.needs import Needs, needs_of

_NEED_MORE_THAN_TEXT = ("UnicodeDecodeError", "UnicodeEncodeError", "UnicodeTranslateError")


def facts(catalog: Catalog, data: dict[str, Any], report: Report) -> dict[str, Any]:
    output, needs = catalog.output, needs_of(catalog)
    tests, entries = _Tests(catalog, needs), entries_of(data)
    is_generated = output.code is not None
    return {
        "code_root": is_generated and posixpath.relpath(f"/{output.code}", f"/{output.tests}"),
        "helpers": needs.helpers,
        "exports": needs.exports,
        "has_poison": "_Poison" in needs.behaviours,
        "contracts": [tests.contract(cls, entries[cls.label]) for cls in catalog.raisable],
        "tables": [*map(tests.table, catalog.tables.values())],
        "boundaries": [*map(tests.boundary, catalog.boundaries.values())],
        "place": (specimens.EXAMPLE_FILE, specimens.EXAMPLE_LINE),
        "uses": tests.uses,
    }


class _Tests:
    def __init__(self, catalog: Catalog, needs: Needs) -> None:
        self._catalog = catalog
        self._needs = needs
        self._converted = {rule.target.error for rule in catalog.conversions}
        # What the tests must import.
        self.uses: set[str] = set()

    def contract(self, cls: ErrorClass, entry: dict[str, Any]) -> dict[str, Any]:
        specimen, is_generated = cls.specimen, not cls.handwritten_constructor
        poisoned = specimens.is_poisoned(specimen)
        policy = {"exit": cls.exit, "http": cls.http, "retryable": cls.retryable and not poisoned}
        outside = cls.outside_ancestors
        # A class of another generated package hands down what this catalog leaves open.
        is_open = not all(map(builtin_exception, outside))
        passes_by = cls.poison == "never" and specimens.is_poisoned(cls.example_source)
        wraps = cls.example_source and is_generated and not passes_by
        return {
            "error": entry,
            "skips": self._skips([cls]),
            "made": self._specimen(specimen),
            "bases": self._classes([*(each.name for each in cls.lineage[1:]), *outside]),
            "is_plain": self._needs.based.isdisjoint(cls.lineage),
            "policy": {k: v for k, v in policy.items() if not is_open or k in cls.settings},
            "poisoned": None if is_open and "poison" not in cls.settings else poisoned,
            "is_generated": is_generated,
            "order": tuple([field.python_name for field in cls.positional]),
            "stored": {f.python_name: f.stored_as for f in cls.fields if f.stored_as},
            "extra": cls.extra and cls.extra.attribute,
            "names": tuple([field.name for field in cls.fields]),
            "wraps": wraps and "convert" in self._needs.helpers,
            "automatic": cls in self._converted,
        }

    def table(self, table: StatusTable) -> dict[str, Any]:
        always = table.error.poison == "always"
        failures: dict[int, tuple[str | None, bool]] = {
            number: (status.name, status.poison or always)
            for number, status in table.values.items()
            if not table.is_success(number)
        }
        failures[min([0, *table.values, *(table.success or ())]) - 1] = (None, always)
        return {
            "name": table.name,
            "check": table.check,
            "error": table.error.name,
            "skips": self._skips([table.error]),
            "failures": failures,
            "successes": table.success or (0, 1),
        }

    def boundary(self, boundary: Boundary) -> dict[str, Any]:
        classes = self._catalog.classes
        names = [name for rule in boundary.rules for name in (rule.source, rule.target.error.name)]
        return {
            "name": boundary.name,
            "skips": self._skips([classes[name] for name in names if name in classes]),
            "given": self._values({f.python_name: sample(f.type, f.name) for f in boundary.fields}),
            "conversions": [
                (self._specimen(specimen), rule.target.error.label)
                for rule in boundary.rules
                for specimen in self._triggering(rule, boundary)
            ],
            "passes": {"builtins.BaseException", "builtins.KeyboardInterrupt"}.isdisjoint(names),
        }

    def _triggering(self, rule: Rule, boundary: Boundary) -> list[Specimen]:
        """Exceptions that this rule takes, and no earlier one."""
        cls = self._catalog.classes.get(rule.source)
        specimen = specimens.specimen_of(self._catalog, rule.source)
        if cls is None or cls.table is None:
            held_back = rule.target.error.poison == "never" and specimens.is_poisoned(specimen)
            is_target = cls is not None and cls is rule.target.error
            return [] if held_back or is_target else [specimen]
        poisoning = [status.number for status in cls.table.values.values() if status.poison]
        if rule.if_poisoned:
            numbers = poisoning
        elif rule.statuses:
            numbers = [number for number in rule.statuses if number not in poisoning]
        else:
            special = [number for each in boundary.rules for number in each.statuses]
            numbers = [min([0, *special, *cls.table.values]) - 1]
        if cls.poison == "always" and not rule.if_poisoned:
            return []
        return [replace(specimen, values=specimen.values | {"status": n}) for n in numbers]

    def _specimen(self, specimen: Specimen, depth: int = 0) -> dict[str, Any]:
        cls, [kind] = specimen.error, self._classes([specimen.type])
        if cls is None:
            is_simple = kind["origin"] == "builtin" and kind["name"] not in _NEED_MORE_THAN_TEXT
            return {"class": kind, "text": specimen.text, "is_simple": is_simple}
        values = {
            f.python_name: specimen.values[f.name] for f in cls.parameters if f.role == "field"
        }
        source = specimens.source_of(specimen, depth)
        return {
            "class": kind,
            "args": self._values(cls.example_args),
            "fields": self._values(
                values | specimen.values[cls.extra.name] if cls.extra else values
            ),
            "source": source and self._specimen(source, depth + 1),
            "located": cls.settings.get("location"),
        }

    def _values(self, values: Any) -> Any:
        if PurePosixPath in map(type, parts_of(values)):
            self.uses.add("PurePosixPath")
        return values

    def _classes(self, names: Iterable[str]) -> list[dict[str, str]]:
        classes = []
        for name in names:
            origin = (
                "builtin" if name.startswith("builtins.") else "outside" if "." in name else "own"
            )
            self.uses.add(origin)
            cls = self._catalog.classes.get(name)
            classes.append({"name": cls.label if cls else short_name(name), "origin": origin})
        return classes

    def _skips(self, classes: list[ErrorClass]) -> list[str]:
        modules: list[str] = []
        for cls in classes:
            if feature := cls.settings.get("feature"):
                outside = [*cls.outside_ancestors, *(cls.source.types if cls.source else ())]
                modules += self._catalog.features[feature].requires
                modules += [
                    split_dotted(n)[0] for n in outside if "." in n and not builtin_exception(n)
                ]
        return list(dict.fromkeys(modules))
