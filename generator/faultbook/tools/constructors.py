"""Reading a hand-written constructor as fields and a message, where that loses nothing."""

import ast
import inspect
import textwrap
from collections.abc import Callable
from typing import Any

from faultbook.catalog.names import python_name
from faultbook.catalog.tree import new_text
from faultbook.catalog.types import TypeReader
from faultbook.diagnostics import Report, SourceFile, Span

# Modules that an annotation can be trusted to mean. The empty name is that of `...`.
_KNOWN = ("", "builtins", "datetime", "decimal", "pathlib", "typing", "uuid")


def read_constructor(cls: type) -> dict[str, Any] | None:
    """Return `message` and `fields`, or None if the class does more than store and format.

    The text may go to `super().__init__`, or come from `__str__`.
    """
    init = _definition(vars(cls)["__init__"])
    if init is None or init.args.vararg or init.args.kwarg or not init.args.args:
        return None
    fields = _fields(init.args)
    if fields is None:
        return None
    passed: list[ast.expr] = []
    for statement in _statements(init):
        if (arguments := _passed_up(statement)) is not None:
            passed = arguments
        elif _stored_name(statement) not in fields:
            return None
    if "__str__" in vars(cls):
        passed = _returned(vars(cls)["__str__"])
    message = _template(passed[0], set(fields)) if len(passed) == 1 else None
    return {"message": message, "fields": fields} if message else None


def _definition(function: Callable[..., Any]) -> ast.FunctionDef | None:
    try:
        node = ast.parse(textwrap.dedent(inspect.getsource(function))).body[0]
    except (OSError, TypeError, SyntaxError):
        return None  # There is no source to read, as for a dataclass or a C extension.
    return node if isinstance(node, ast.FunctionDef) and not node.decorator_list else None


def _statements(function: ast.FunctionDef) -> list[ast.stmt]:
    return function.body[1:] if ast.get_docstring(function) else function.body


def _returned(method: Callable[..., Any]) -> list[ast.expr]:
    function = _definition(method)
    match _statements(function) if function else []:
        case [ast.Return(value=ast.expr() as value)]:
            return [value]
    return []


def _stored_name(statement: ast.stmt) -> str:
    match statement:
        case ast.Assign([target], ast.Name(name)) | ast.AnnAssign(target, _, ast.Name(name)):
            return name if ast.unparse(target) == f"self.{name}" else ""
    return ""


def _passed_up(statement: ast.stmt) -> list[ast.expr] | None:
    match statement:
        case ast.Expr(ast.Call(ast.Attribute(owner, "__init__"), arguments, [])):
            return arguments if isinstance(owner, ast.Call) else arguments[1:]
    return None


def _fields(arguments: ast.arguments) -> dict[str, Any] | None:
    positional = [*arguments.posonlyargs, *arguments.args][1:]
    defaults = [None] * (len(positional) - len(arguments.defaults)) + arguments.defaults
    pairs = zip(
        [*positional, *arguments.kwonlyargs], [*defaults, *arguments.kw_defaults], strict=False
    )
    fields = {}
    for parameter, default in pairs:
        name = parameter.arg
        if python_name(name) != name or name.startswith("_") or not name.isascii():
            return None
        field: dict[str, Any] = {"type": _type(parameter.annotation)}
        if default is not None:
            if not isinstance(default, ast.Constant) or isinstance(default.value, bytes | complex):
                return None
            field["default"] = default.value
            actual = "None" if default.value is None else type(default.value).__name__
            if actual not in field["type"].split(" | "):
                optional = actual == "None" and field["type"] != "Any"
                field["type"] = f"{field['type']} | None" if optional else "Any"
        if parameter in arguments.kwonlyargs:
            field["keyword_only"] = True
        fields[name] = field if len(field) > 1 else field["type"]
    return fields


def _type(annotation: ast.expr | None) -> str:
    """Keep an annotation that a catalog can read; the meaning of other names is the module's."""
    text = "Any" if annotation is None else ast.unparse(annotation).strip("'")
    report = Report()
    kind = TypeReader((), report).read(new_text(text, Span(SourceFile("", []), 0, 0, 0, 0)))
    is_local = any(
        "." in each.name and each.name.partition(".")[0] not in _KNOWN for each in kind.walk()
    )
    return "Any" if report.diagnostics or is_local else str(kind)


def _template(node: ast.expr, fields: set[str]) -> str | None:
    pieces = []
    for part in node.values if isinstance(node, ast.JoinedStr) else [node]:
        if isinstance(part, ast.Constant) and isinstance(part.value, str):
            pieces.append(part.value.replace("{", "{{").replace("}", "}}"))
            continue
        value = part if isinstance(part, ast.FormattedValue) else ast.FormattedValue(part, -1)
        name = ast.unparse(value.value).removeprefix("self.")
        spec = _template(value.format_spec, set()) if value.format_spec else ""
        if name not in fields or spec is None:
            return None
        conversion = f"!{chr(value.conversion)}" if value.conversion > 0 else ""
        pieces.append(f"{{{name}{conversion}{':' if spec else ''}{spec}}}")
    return "".join(pieces)
