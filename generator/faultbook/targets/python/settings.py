"""What a class tells the helpers about itself, in attributes called `__fault_x__`."""

from string import Formatter
from typing import Any

from faultbook.catalog.model import Catalog, ErrorClass
from faultbook.catalog.names import builtin_exception
from faultbook.catalog.types import LITERAL, UNION, Type

_NAMES, _PAIRS = "tuple[str, ...]", "tuple[tuple[str, str], ...]"
# Each with its type, and the value by which a child takes back what a parent says.
SETTINGS: dict[str, tuple[str, object]] = {
    "title": ("str | None", None),
    "help": ("str | None", None),
    "poison": ("str", "source"),
    "exit": ("int", 1),
    "http": ("int", 500),
    "retryable": ("bool", False),
    "transparent": ("bool", False),
    "located": ("bool", False),
    "sources": ("tuple[type | str, ...]", ()),
    "fields": (_NAMES, ()),
    "names": (_PAIRS, ()),
    "types": (_PAIRS, ()),
    "sensitive": (_NAMES, ()),
    "internal": (_NAMES, ()),
    "quoting": (_NAMES, ()),
    "headers": (_PAIRS, ()),
    "if_none": (_PAIRS, ()),
    "extra": ("str", ""),
}
# Written even where no helper reads them, since another package's class may inherit them.
DECLARED = ("help", "poison", "exit", "http", "retryable")

_AS_IN_JSON = ("str", "int", "bool", "None", "object", "typing.Any", "list", UNION, LITERAL)


def settings_of(cls: ErrorClass, catalog: Catalog) -> dict[str, Any]:
    """What holds for a class, inherited or not. What is not declared is left out."""
    given = cls.settings
    found = {key: given[key] for key in (*DECLARED, "message") if given.get(key) is not None}
    fields = cls.fields
    names = tuple([(f.attribute, f.name) for f in fields if f.attribute != f.name])
    for key in ("message", "help"):
        if names and key in found:
            found[key] = by_attribute(found[key], cls)
    derived = {
        "title": cls.title,
        "transparent": given.get("transparent"),
        "located": given.get("location"),
        "sources": cls.source and cls.source.types,
        "fields": tuple([f.attribute for f in fields]),
        "positional": tuple([f.attribute for f in cls.positional]),
        "names": names,
        "args": _arguments(cls),
    }
    for f in fields:
        if f.type.name not in ("str", "int", "bool") and f.role != "source":
            _add(derived, "types", not _is_plain(f.type), (f.attribute, wire_type(f.type, catalog)))
        if f.sensitive or f.internal or f.header or f.if_none is not None or f.extra or f.quoting:
            _add(derived, "sensitive", f.sensitive, f.attribute)
            _add(derived, "internal", f.internal, f.attribute)
            _add(derived, "quoting", f.quoting, f.name)
            _add(derived, "headers", bool(f.header), (f.attribute, f.header))
            _add(derived, "if_none", f.if_none is not None, (f.attribute, f.if_none))
            derived |= {"extra": f.attribute} if f.extra else {}
    return found | {key: value for key, value in derived.items() if value}


def _add(derived: dict[str, Any], key: str, holds: bool, item: object) -> None:
    if holds:
        derived[key] = (*derived.get(key, ()), item)


def _arguments(cls: ErrorClass) -> dict[str, Any] | None:
    """The attributes that make up `args`, each with whether it is sensitive."""
    args = cls.settings.get("args", "message")
    if args == "message" or cls.freeform:
        return None
    fields = cls.positional if args == "fields" else filter(None, map(cls.field_named, args))
    return {"fields": [{"attribute": f.attribute, "sensitive": f.sensitive} for f in fields]}


def by_attribute(template: str, cls: ErrorClass) -> str:
    """The helpers know a field by the attribute that holds it."""
    attributes, pieces = {field.name: field.attribute for field in cls.fields}, []
    for text, name, spec, conversion in Formatter().parse(template):
        pieces.append(text.replace("{", "{{").replace("}", "}}"))
        if name is not None:
            ending = (f"!{conversion}" if conversion else "") + (f":{spec}" if spec else "")
            pieces.append(f"{{{attributes.get(name, name)}{ending}}}")
    return "".join(pieces)


def _is_plain(kind: Type) -> bool:
    return all(each.name in _AS_IN_JSON for each in kind.walk())


def wire_type(kind: Type, catalog: Catalog) -> str:
    """As the decoder reads a type: a `Literal` is the types of its choices."""
    if kind.name == UNION or kind.choices:
        members = [wire_type(each, catalog) for each in kind.args]
        return " | ".join(dict.fromkeys(members or [type(c).__name__ for c in kind.choices]))
    if kind.name in catalog.classes or builtin_exception(kind.name):
        return "Exception"
    name = "object" if kind.name == "typing.Any" else kind.name
    inside = ", ".join(wire_type(each, catalog) for each in kind.args)
    return f"{name}[{inside}]" if inside else name
