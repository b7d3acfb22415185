"""The generated tests: a contract and a trigger stub for each error."""

import posixpath
import re
from dataclasses import replace

from faultbook.catalog import specimens
from faultbook.catalog.model import Boundary, Catalog, ErrorClass, Rule, Specimen, StatusTable
from faultbook.catalog.names import builtin_exception, short_name, split_dotted
from faultbook.catalog.triggers import trigger_name
from faultbook.catalog.values import sample
from faultbook.emit.layout import Layout
from faultbook.emit.python import Code, Group, Prefixed, call, dict_of, literal, tuple_of
from faultbook.emit.templates import Templates

_STRING = r"""\"(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'"""
_NEED_MORE_THAN_TEXT = ("UnicodeDecodeError", "UnicodeEncodeError", "UnicodeTranslateError")


def render_tests(catalog: Catalog, templates: Templates) -> dict[str, str]:
    layout = Layout(catalog.output.line_length)
    writer = _TestWriter(catalog, layout)
    output = catalog.output
    code_root = None
    if output.code is not None:
        code_root = posixpath.relpath(f"/{output.code}", f"/{output.tests}")
    shared = {
        "code_root": code_root and layout.statement(literal(code_root), 0, "CODE_ROOT = "),
        "package": layout.statement(literal(catalog.package), 0, "PACKAGE = "),
    }
    tests = [
        *map(writer.contract, catalog.errors),
        *map(writer.table, catalog.tables.values()),
        *map(writer.boundary, catalog.boundaries.values()),
    ]
    stubs = [
        layout.statement(
            call("stub", literal(cls.name), literal(trigger_name(cls))), 0, f"test_{cls.slug} = "
        )
        for cls in catalog.errors
    ]
    folder = layout.statement(literal(catalog.triggers), 0, "FOLDER = ")
    # Outside its string literals, a test names these only to call them.
    bare = re.sub(_STRING, "", "\n".join(tests))
    uses = {"uses_paths": "PurePosixPath(" in bare, "uses_outside": "resolve_name(" in bare}
    return {
        "test_contracts.py": templates.render("tests/contracts.py", **shared, **uses, tests=tests),
        "test_triggers.py": templates.render(
            "tests/triggers.py", **shared, stubs=stubs, folder=folder
        ),
    }


class _TestWriter:
    def __init__(self, catalog: Catalog, layout: Layout) -> None:
        self._catalog = catalog
        self._layout = layout

    def contract(self, cls: ErrorClass) -> str:
        specimen = cls.specimen
        message, advice = specimens.text_of(specimen), specimens.help_of(specimen)
        bases = [each.name for each in cls.lineage[1:]] + cls.outside_ancestors
        arguments = map(literal, cls.example_args)
        body = [
            *self._skips([cls]),
            self._line("fields: Fields = ", self._fields(specimen)),
            self._line("bases = ", tuple_of(map(_class, bases))),
            self._line("policy = ", literal(_policy(cls))),
        ]
        checks = ["assert all(isinstance(error, base) for base in bases)"]
        checks.append("assert policy_of(error) == policy")
        checks.append(f"assert error.poisoned is {specimens.is_poisoned(specimen)}")
        if message is not None:
            body.append(self._line("message = ", literal(message)))
            checks.insert(0, "assert str(error) == message")
        if advice is not None and not cls.handwritten_constructor:
            body.append(self._line("advice = ", literal(advice)))
            checks.append("assert error.help == advice")
        made = call(f"errors.{cls.name}", *arguments, "**fields")
        if cls.deprecated and not cls.handwritten_constructor:
            body.append("    with pytest.warns(DeprecationWarning):")
            body.append(self._layout.statement(made, 2, "error = "))
        else:
            body.append(self._line("error = ", made))
        body += [self._line("", check) for check in checks]
        body += [self._line("", check) for check in self._shared_checks(cls)]
        return _function(f"test_{cls.slug}", body)

    def table(self, table: StatusTable) -> str:
        failures = {n: status for n, status in table.values.items() if not table.is_success(n)}
        always = table.error.poison == "always"
        rows = dict_of((str(n), literal((s.name, s.poison or always))) for n, s in failures.items())
        unknown = min([0, *table.values, *(table.success or ())]) - 1
        subjects = (f"errors.{table.check}", _class(table.error.name))
        body = [
            *self._skips([table.error]),
            self._line("failures: Statuses = ", rows),
            self._line("successes = ", literal(table.success or (0, 1))),
            self._line(f"failures[{unknown}] = ", literal((None, always))),
            self._line("", call("assert_checks", *subjects, "successes", "failures")),
        ]
        return _function(f"test__table_{table.name}", body)

    def boundary(self, boundary: Boundary) -> str:
        given = [
            Prefixed(f"{f.python_name}=", literal(sample(f.type, f.name), "PurePosixPath"))
            for f in boundary.fields
        ]
        names = [name for rule in boundary.rules for name in (rule.source, rule.target.error.name)]
        body = self._skips([self._catalog.classes[n] for n in names if n in self._catalog.classes])
        body.append(self._line("boundary = ", call(f"errors.{boundary.name}", *given)))
        for rule in boundary.rules:
            for specimen in self._triggering(rule, boundary):
                body.append(self._line("source = ", self._specimen(specimen)))
                target = _class(rule.target.error.name)
                body.append(self._line("", call("assert_converts", "boundary", "source", target)))
        if {"builtins.BaseException", "builtins.KeyboardInterrupt"}.isdisjoint(names):
            body.append("    assert_passes(boundary)")
        return _function(f"test__boundary_{boundary.name}", body)

    def _shared_checks(self, cls: ErrorClass) -> list[Code]:
        checks: list[Code] = []
        if not cls.handwritten_constructor:
            order = literal(tuple(field.python_name for field in cls.positional))
            checks.append(call("assert_fields", "error", "fields", order))
        checks.append("assert_pickles(error)")
        checks.append(call("assert_travels", "error", literal(tuple(f.name for f in cls.fields))))
        if cls.example_source and not cls.handwritten_constructor and not self._passes_by(cls):
            converts = any(rule.target.error is cls for rule in self._catalog.conversions)
            checks.append(f"assert_wraps(error, fields, automatic={converts})")
        checks += [call("assert_alias", "error", literal(name)) for name in cls.renamed_from]
        return checks

    def _passes_by(self, cls: ErrorClass) -> bool:
        return cls.poison == "never" and specimens.is_poisoned(cls.example_source)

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

    def _fields(self, specimen: Specimen, depth: int = 0) -> Group:
        pairs: list[tuple[Code, Code]] = []
        for field in specimen.error.fields if specimen.error else ():
            if field.role == "location":
                place = (literal(specimens.EXAMPLE_FILE), str(specimens.EXAMPLE_LINE))
                value: Code = call("errors.Location", *place)
            elif field.role == "source" and (source := specimens.source_of(specimen, depth)):
                value = self._specimen(source, depth + 1)
            else:
                value = literal(specimen.values[field.name], path="PurePosixPath")
            pairs.append((literal(field.python_name), value))
        return dict_of(pairs)

    def _specimen(self, specimen: Specimen, depth: int = 0) -> Code:
        if specimen.error is not None:
            arguments = map(literal, specimen.error.example_args)
            return call("build", _class(specimen.type), self._fields(specimen, depth), *arguments)
        name = short_name(specimen.type)
        if builtin_exception(specimen.type) and name not in _NEED_MORE_THAN_TEXT:
            return call(name, literal(specimen.text))
        return call("stand_in", _class(specimen.type), literal(specimen.text))

    def _skips(self, classes: list[ErrorClass]) -> list[str]:
        modules: dict[str, None] = {}
        for cls in classes:
            if feature := cls.setting("feature"):
                outside = [*cls.outside_ancestors, *(cls.source.types if cls.source else ())]
                dotted = [n for n in outside if "." in n and not builtin_exception(n)]
                needed = [
                    *self._catalog.features[feature].requires,
                    *(split_dotted(n)[0] for n in dotted),
                ]
                modules.update(dict.fromkeys(needed))
        return [self._line("", call("pytest.importorskip", literal(name))) for name in modules]

    def _line(self, prefix: str, code: Code) -> str:
        return self._layout.statement(code, 1, prefix)


def _class(name: str) -> Code:
    if name.startswith("builtins."):
        return short_name(name)
    return call("resolve_name", literal(name)) if "." in name else f"errors.{name}"


def _policy(cls: ErrorClass) -> dict[str, object]:
    poisoned = specimens.is_poisoned(cls.specimen)
    return {
        "code": cls.code,
        "exit": cls.exit,
        "http": cls.http,
        "retryable": cls.retryable and not poisoned,
    }


def _function(name: str, body: list[str]) -> str:
    return "\n".join([f"def {name}() -> None:", *body])
