"""What a class tells the helpers about itself, in attributes called `__fault_x__`."""

from collections.abc import Collection
from typing import Any

from faultbook.catalog.names import builtin_exception
from faultbook.describe import Entry
from faultbook.literals import Code
from faultbook.targets.python.codecs import is_typed, reader, writer

_NAMES, _PAIRS = "tuple[str, ...]", "tuple[tuple[str, str], ...]"
# Each with its type, and the value by which a child takes back what a parent says.
SETTINGS: dict[str, tuple[str, object]] = {
    "title": ("str | None", None),
    "help": ("str | None", None),
    "detail": ("str | None", None),
    "poison": ("str", "source"),
    "exit": ("int", 1),
    "http": ("int", 500),
    "retryable": ("bool", False),
    "transparent": ("bool", False),
    "located": ("bool", False),
    # Hand-written code may change the text that the caller passes.
    "rewrites": ("bool", False),
    "sources": ("tuple[type | str, ...]", ()),
    "fields": (_NAMES, ()),
    "names": (_PAIRS, ()),
    "readers": ("tuple[object, ...]", ()),
    "writers": ("tuple[object, ...]", ()),
    # The fields that hold an enum or a record.
    "typed": (_NAMES, ()),
    "sensitive": (_NAMES, ()),
    "internal": (_NAMES, ()),
    # The fields that some boundary fills with private text.
    "quoted": (_NAMES, ()),
    "headers": (_PAIRS, ()),
    "if_none": (_PAIRS, ()),
    "extra": ("str", ""),
}
# Written even where no helper reads them, since another package's class may inherit them.
DECLARED = ("help", "poison", "exit", "http", "retryable")


def positional(entry: Entry) -> list[Entry]:
    return [] if entry["freeform"] else [f for f in entry["fields"] if not f["keyword_only"]]


def is_foreign(entry: Entry) -> bool:
    """Whether it derives from a class that the generator cannot see into."""
    return not all(map(builtin_exception, entry["bases"]))


def settings_of(entry: Entry, quoted: Collection[str]) -> dict[str, Any]:
    """What holds for a class, inherited or not. What is not declared is left out."""
    python, fields = entry["python"], entry["fields"]
    found = {key: entry[key] for key in entry["declared"]}
    if found.get("poison") == "status":
        found["poison"] = "source"
    names = {f["name"]: f["attribute"] for f in fields if f["attribute"] != f["name"]}
    if not entry["freeform"]:
        found["message"] = _template(entry["message_parts"], names) if names else entry["message"]
        found["message"] = found["message"] or ""
    for key in ("help", "detail"):
        if entry[key] is not None:
            found[key] = _template(entry[f"{key}_parts"], names) if names else entry[key]
    args = python.get("args")
    by_name = {field["name"]: field for field in fields} if args else {}
    derived = {
        "title": entry["title"],
        "transparent": entry["transparent"],
        "rewrites": entry["freeform"]
        and (is_foreign(entry) or "handwritten_constructor" in python),
        "fields": tuple([f["attribute"] for f in fields]),
        "positional": tuple([f["attribute"] for f in positional(entry)]),
        "names": tuple([(attribute, name) for name, attribute in names.items()]),
        "readers": tuple(map(_reader, fields)),
        "quoted": tuple(sorted(quoted)),
        "args": args and {"fields": [by_name[name] for name in args["fields"] if name in by_name]},
    }
    for field in fields:
        for key, item in _field_settings(field, names):
            derived[key] = (*derived.get(key, ()), item)
        if field["role"] == "source":
            options = field["tree"]["args"] or [field["tree"]]
            derived["sources"] = tuple(each["name"] for each in options if each["kind"] != "none")
        elif field["role"] == "location":
            derived["located"] = True
        elif field["role"] == "extra":
            derived["extra"] = field["attribute"]
    return found | {key: value for key, value in derived.items() if value}


def record_settings(entry: Entry) -> dict[str, Any]:
    fields = entry["fields"]
    names = {f["name"]: f["attribute"] for f in fields if f["attribute"] != f["name"]}
    found: dict[str, Any] = {
        "record": _template(entry["message_parts"], names),
        "fields": tuple(field["attribute"] for field in fields),
        "names": tuple((attribute, name) for name, attribute in names.items()),
        "readers": tuple(map(_member_reader, fields)),
    }
    for key, item in (pair for field in fields for pair in _field_settings(field, names)):
        found[key] = (*found.get(key, ()), item)
    return {key: value for key, value in found.items() if value and key != "typed"}


def _field_settings(field: Entry, names: dict[str, str]) -> list[tuple[str, object]]:
    name, found = field["attribute"], list[tuple[str, object]]()
    if field["sensitive"]:
        found.append(("sensitive", name))
    if field["internal"]:
        found.append(("internal", name))
    if is_typed(field["tree"]):
        found.append(("typed", field["name"]))
    if field["header"]:
        found.append(("headers", (name, field["header"])))
    if field["if_none"] is not None:
        found.append(("if_none", (name, field["if_none"])))
    if field["parts"] is not None:
        found.append(("derived", (name, _template(field["parts"], names))))
    if field["tree"]["args"] and (prepare := writer(field["tree"])):
        found.append(("writers", (name, Code(prepare))))
    return found


def _reader(field: Entry) -> Code:
    """Problem details leave a private field out, and their reader puts None there."""
    if field["sensitive"]:
        return Code("_any")
    own = "_exception" if field["role"] == "source" else reader(field["tree"])
    return Code(own if field["public"] or "_none" in own[:12] else f"_union(_none, {own})")


def _member_reader(field: Entry) -> Code:
    """A record is not lost for a value of a type that the generator cannot see into."""
    is_open = field["tree"]["opaque"] and not is_typed(field["tree"])
    return Code(f"_union({_reader(field)}, _any)") if is_open else _reader(field)


def _template(parts: list[Entry] | None, attributes: dict[str, str]) -> str:
    """The helpers know a field by the attribute that holds it."""
    pieces = []
    for part in parts or ():
        if "text" in part:
            pieces.append(part["text"].replace("{", "{{").replace("}", "}}"))
        else:
            conversion = f"!{part['conversion']}" if part["conversion"] else ""
            spec = f":{part['spec']}" if part["spec"] else ""
            pieces.append(f"{{{attributes.get(part['field'], part['field'])}{conversion}{spec}}}")
    return "".join(pieces)
