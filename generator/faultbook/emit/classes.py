"""The parts of one generated class."""

import re
from dataclasses import dataclass
from pathlib import PurePath

from faultbook.catalog.model import Catalog, ErrorClass, Field, StatusTable
from faultbook.emit.imports import Imports
from faultbook.emit.layout import INDENT, Layout
from faultbook.emit.python import Code, Group, Prefixed, call, literal, tuple_of

# A class with children spells out these types, or a checker would infer narrower ones.
_TYPES = {
    "code": "str | None",
    "_message": "str | None",
    "_fields": "tuple[str, ...]",
    "_sensitive": "tuple[str, ...]",
    "_if_none": "tuple[tuple[str, str], ...]",
    "_sources": "tuple[type | str, ...]",
}
# The signature of a class for which Python's own constructor will do.
_BARE = (True, (), False, None, False)
_IGNORE = "  # type: ignore[assignment, unused-ignore]"
_SETTINGS = {
    "message": "_message",
    "help": "_help",
    "poison": "_poison",
    "exit": "_exit",
    "http": "_http",
    "retryable": "_retryable",
}


@dataclass(frozen=True)
class ClassCode:
    """Each part is finished, indented source; an empty one is left out."""

    cls: ErrorClass
    header: str
    docstring: str
    attributes: str
    constructor: str


def table_name(table: StatusTable) -> str:
    return f"_{table.name}_statuses"


class ClassWriter:
    def __init__(self, catalog: Catalog, imports: Imports, layout: Layout) -> None:
        self._catalog = catalog
        self._imports = imports
        self._layout = layout
        # With one topmost class, its `None` would only repeat the base's.
        self._has_outsiders = sum(not cls.parents for cls in catalog.classes.values()) > 1
        self._defined: set[str] = set()
        self._derived: dict[ErrorClass, dict[str, object]] = {}

    def write(self, cls: ErrorClass) -> ClassCode:
        bases = [self._imports.base(cls.mixin.name)] if cls.mixin else []
        bases += [parent.name for parent in cls.parents] or ["_Fault"]
        bases += map(self._imports.base, cls.bases)
        header = self._layout.statement(Group(f"class {cls.name}(", tuple(bases), "):"))
        attributes = [
            self._layout.statement(value, 1, f"{name}: {_TYPES[name]} = ")
            if cls.children and name in _TYPES
            else self._layout.statement(value, 1, f"{name} = ")
            for name, value in self._attributes(cls).items()
        ]
        constructor = self._constructor(cls) if has_constructor(cls) else ""
        docstring = self._layout.docstring(_documentation(cls, bool(constructor)), 1)
        self._defined.add(cls.name)
        return ClassCode(cls, header, docstring, "\n".join(attributes), constructor)

    def parameters(self, fields: tuple[Field, ...], *, star: str = "") -> list[Code]:
        """With `star`, every field comes after it, by keyword."""
        parameters: list[Code] = [star] if star else []
        for field in fields:
            if field.keyword_only and not star:
                parameters.append(star := "*")
            text = f"{field.python_name}: {self._imports.annotation(field.type)}"
            if field.required:
                parameters.append(text)
            elif _is_constant(field.default):
                parameters.append(Prefixed(f"{text} = ", literal(field.default)))
            else:
                parameters.append(f"{text} = _UNSET")
        return parameters

    def value(self, field: Field, parameters: tuple[Field, ...]) -> Code:
        """What to store for a parameter. A mutable default is made anew for each call."""
        if field.required or _is_constant(field.default):
            return field.python_name
        self._imports.need("._catalog", "_UNSET")
        if _holds_path(field.default):
            self._imports.need("._catalog", "_path")
        self._imports.need("._catalog", "_given_or")
        hidden = tuple(f"{each.python_name}(" for each in parameters)
        default = self._unhidden(literal(field.default, "_path"), hidden)
        return call("_given_or", field.python_name, default)

    def _unhidden(self, code: Code, hidden: tuple[str, ...]) -> Code:
        """A parameter called `set` hides the builtin that another's default may call."""
        if isinstance(code, str) and code.startswith(hidden):
            self._imports.need("builtins")
            return f"builtins.{code}"
        if isinstance(code, Prefixed):
            return Prefixed(code.prefix, self._unhidden(code.value, hidden))
        if isinstance(code, Group):
            items = tuple(self._unhidden(item, hidden) for item in code.items)
            return Group(str(self._unhidden(code.opening, hidden)), items, code.closing)
        return code

    def _attributes(self, cls: ErrorClass) -> dict[str, Code]:
        found: dict[str, Code] = {}
        # A code belongs to one class, and is not inherited.
        if cls.code or any(ancestor.code for ancestor in cls.lineage):
            found["code"] = literal(cls.code)
        for key, name in _SETTINGS.items():
            if key in cls.own and (cls.own[key] is not None or cls.parents or self._has_outsiders):
                found[name] = literal(cls.own[key])
        self._derived[cls] = _derived(cls)
        inherited = [self._derived.get(parent) or _derived(parent) for parent in cls.parents]
        for name, value in self._derived[cls].items():
            if any(each[name] != value for each in inherited) or (value and not inherited):
                found[name] = literal(value)
        if source := cls.own.get("source"):
            found["_sources"] = tuple_of(
                self._imports.reference(name, by_name=name not in self._defined)
                for name in source.types
            )
        if "table" in cls.own:
            found["_statuses"] = table_name(cls.own["table"])
        inherits_text = any(ancestor.mixin_writes_text for ancestor in cls.lineage[1:])
        if inherits_text and cls.own.get("message") and not cls.mixin:
            found["__str__"] = "_Fault.__str__"
        return found

    def _constructor(self, cls: ErrorClass) -> str:
        star = "*args: object" if cls.freeform else ""
        parameters = ("self", *self.parameters(cls.fields, star=star))
        lines = [self._layout.statement(Group("def __init__(", parameters, ") -> None:"), 1)]
        body: list[Code] = ["self._init_bases(args)"] if cls.freeform else []
        if cls.deprecated:
            body.append(call("self._warn", literal(f"{cls.name} is deprecated: {cls.deprecated}")))
        lines += [self._layout.statement(code, 2) for code in body]
        for field in cls.fields:
            value = (
                "location or self._caller()"
                if field.role == "location"
                else self.value(field, cls.fields)
            )
            line = self._layout.statement(value, 2, f"self.{field.python_name} = ")
            if _overrides_outside_attribute(cls, field):
                line = re.sub(r"(?m)(  # fmt: skip)?$", rf"{_IGNORE}\g<0>", line, count=1)
            lines.append(line)
        if cls.source:
            lines.append(f"{INDENT * 2}self._wrap(source)")
        if cls.transparent and len(cls.fields) > 1:
            lines.append(f"{INDENT * 2}self._note_fields()")
        if SyntaxError in cls.builtin_ancestors and cls.message and not cls.field_named("msg"):
            lines.append(f"{INDENT * 2}self.msg = self.__str__()  # A traceback shows only this.")
        return "\n".join(lines if len(lines) > 1 else [*lines, f"{INDENT * 2}pass"])


def has_constructor(cls: ErrorClass) -> bool:
    """Whether the class needs an `__init__` of its own, rather than the one it inherits."""
    if cls.handwritten_constructor:
        return False
    if not cls.parents:
        return _signature(cls) != _BARE
    if cls.mixin or any(parent.handwritten_constructor for parent in cls.parents):
        return _signature(cls) != _BARE or bool(cls.own_fields)
    return any(_signature(parent) != _signature(cls) for parent in cls.parents)


def _signature(cls: ErrorClass) -> tuple[object, ...]:
    is_syntax_error = not cls.freeform and SyntaxError in cls.builtin_ancestors
    return cls.freeform, cls.fields, cls.transparent, cls.deprecated and cls.name, is_syntax_error


def _derived(cls: ErrorClass) -> dict[str, object]:
    return {
        "_fields": tuple(field.name for field in cls.fields),
        "_sensitive": tuple(field.name for field in cls.fields if field.sensitive),
        "_if_none": tuple((f.name, f.if_none) for f in cls.fields if f.if_none is not None),
        "_transparent": cls.transparent,
        "_located": bool(cls.setting("location")),
        "__match_args__": tuple(field.python_name for field in cls.positional),
    }


def _is_constant(value: object) -> bool:
    if isinstance(value, tuple):
        return all(map(_is_constant, value))
    return not isinstance(value, list | dict | set | frozenset | PurePath)


def _holds_path(value: object) -> bool:
    items = [*value, *value.values()] if isinstance(value, dict) else value
    if isinstance(items, list | tuple | set | frozenset):
        return any(map(_holds_path, items))
    return isinstance(value, PurePath)


def _overrides_outside_attribute(cls: ErrorClass, field: Field) -> bool:
    if field.role == "source":
        return any(parent.source not in (None, cls.source) for parent in cls.parents)
    return any(hasattr(base, field.python_name) for base in cls.builtin_ancestors)


def _documentation(cls: ErrorClass, with_fields: bool) -> str:
    words = "The root class" if cls.kind == "root" else cls.slug.replace("_", " ").strip()
    parts = [cls.doc or f"{words.capitalize()}."]
    if cls.deprecated:
        parts.append(f"Deprecated: {cls.deprecated}")
    described = [f for f in cls.fields if f.doc and f.role != "location"] if with_fields else []
    if described:
        rows = (
            f"{INDENT}{field.python_name}: {' '.join(field.doc.split())}" for field in described
        )
        parts.append("\n".join(["Attributes:", *rows]))
    return "\n\n".join(parts)
