"""From a checked catalog to its description: plain data, which is also written as `errors.json`.

The description is all that a target knows of a catalog. An `Entry` is one of its dicts, such as
that of a class or a field. docs/generator/targets.md lists the keys that users may rely on.
"""

import json
from collections import defaultdict
from typing import Any

from faultbook.catalog import specimens
from faultbook.catalog.messages import placeholders, template_parts
from faultbook.catalog.model import (
    REDACTED,
    Boundary,
    Catalog,
    Constant,
    ErrorClass,
    Field,
    Rule,
    Specimen,
    StatusTable,
)
from faultbook.catalog.names import short_name
from faultbook.catalog.records import HEADER_BYTES, SIZES, c_names, record_size, slots_of
from faultbook.catalog.types import Declared, Type
from faultbook.catalog.values import sample, type_of
from faultbook.literals import literal
from faultbook.shapes import Tree, json_shape, json_value, type_tree

# Raised only when a key goes or changes its meaning.
FORMAT = 1

Entry = dict[str, Any]

_POLICIES = ("exit", "http", "retryable", "poison")
_C_TYPES = {"int": "long long", "bool": "int", "float": "double"}


class Withheld(str):
    """A sensitive value's place. It reads `<redacted>`; only Python code gets the real one."""

    literal: str


def real(text: str) -> str:
    """The Python literal of a value, even if the description withholds it."""
    return text.literal if isinstance(text, Withheld) else text


def describe(catalog: Catalog) -> Entry:
    return _Describer(catalog).whole()


def entries_of(data: Entry) -> dict[str, Entry]:
    """Each category, error and case, by the name that users call it."""
    cases = [case for error in data["errors"] for case in error.get("cases", ())]
    return {entry["name"]: entry for entry in (*data["categories"], *data["errors"], *cases)}


def listing(data: Entry) -> str:
    """An entry to a line: quick to write, and a change to one error is one line of a diff."""
    encode = json.JSONEncoder(check_circular=False).encode
    members = []
    for key, value in data.items():
        if isinstance(value, list) and value and isinstance(value[0], dict):
            text = "[\n    " + ",\n    ".join(map(encode, value)) + "\n  ]"
        else:
            text = encode(value)
        members.append(f'  "{key}": {text}')
    return "{\n" + ",\n".join(members) + "\n}\n"


def page_names(catalog: Catalog) -> dict[str, str]:
    """The page of each name, and of each former one.

    Names that differ only in letter case must not share a file on macOS or Windows. A former name
    keeps its page; after that, the name with fewer capitals does.
    """
    classes = [cls for cls in catalog.classes.values() if not cls.case_name]
    former = sorted((name for cls in classes for name in cls.renamed_from), key=str.swapcase)
    taken, pages = {"index", "readme"}, {}
    for name in (*former, *sorted((cls.name for cls in classes), key=str.swapcase)):
        pages[name] = name
        while pages[name].lower() in taken:
            pages[name] += "-"
        taken.add(pages[name].lower())
    return pages


class _Describer:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._pages = page_names(catalog)
        self._c_names = c_names(catalog)
        self._prefix = catalog.package.replace(".", "_")
        # The errors that each class stands for: itself, and those that derive from it.
        self._members: dict[ErrorClass, list[ErrorClass]] = defaultdict(list)
        for cls in catalog.errors:
            for each in cls.lineage:
                self._members[each].append(cls)
        # Many classes share a type or a field, so each is described once.
        self._types: dict[Type, tuple[str, Tree, Entry]] = {}
        self._fields: dict[int, Entry] = {}

    def whole(self) -> Entry:
        catalog = self._catalog
        own = catalog.classes.values()
        entries = [self._class(cls) for cls in own if not cls.case_name]
        imported = [each for cls in own for each in reversed(cls.lineage) if each.imported]
        size = record_size(catalog)
        # Beside its own types, it has those that fields bring from imported catalogs.
        kinds = [*dict.fromkeys(field.type for field in catalog.fields)]
        types = [*catalog.types.values(), *(d for kind in kinds for d in kind.declarations())]
        return {
            "format": FORMAT,
            "package": catalog.package,
            "title": catalog.title,
            "doc": catalog.doc,
            "url": catalog.url,
            "triggers": catalog.triggers,
            "missing_triggers": catalog.missing_triggers,
            "features": {
                name: {"doc": each.doc, "requires": list(each.requires)}
                for name, each in catalog.features.items()
            },
            "types": [*map(self._declared, dict.fromkeys(types))],
            "errors": [entry for entry in entries if entry["kind"] == "error"],
            "categories": [entry for entry in entries if entry["kind"] != "error"],
            "imported": [*map(self._class, dict.fromkeys(imported))],
            "statuses": [*map(_table, catalog.tables.values())],
            "boundaries": [*map(self._boundary, catalog.boundaries.values())],
            "conversions": [self._rule(rule, ()) for rule in catalog.conversions],
            "retired_codes": list(catalog.retired_codes),
            "c": {
                "prefix": self._prefix,
                "record_size": size,
                "words": (size - HEADER_BYTES) // 8,
                "text_bytes": SIZES["str"],
            },
            "python": self._python_package(),
        }

    def _python_package(self) -> Entry:
        """What only Python has a use for, of the catalog as a whole."""
        catalog, output = self._catalog, self._catalog.output
        return {
            "order": [cls.label for cls in catalog.classes.values()],
            "names": list(map(str, catalog.names)),
            "helpers": None if output.helpers is None else list(output.helpers),
            "single_module": output.single_module,
            "has_overrides": output.templates is not None,
            "module": output.module,
            "message_attribute": output.message_attribute,
            "reexports": list(map(str, output.reexports)),
            "skip_frames": list(catalog.skip_frames),
            "constants": [*map(self._constant, catalog.constants)],
            "code_folder": output.code,
            "tests_folder": output.tests,
        }

    def _declared(self, declared: Declared) -> Entry:
        return {
            "name": declared.name,
            "kind": "enum" if declared.values else "record",
            "doc": declared.doc,
            "values": [{"value": value, "name": name} for value, name in declared.values.items()],
            "fields": [*map(self._field, declared.fields)],
            "message": declared.message,
            "message_parts": template_parts(declared.message) if declared.message else None,
        }

    def _class(self, cls: ErrorClass) -> Entry:
        source, table, message, advice = cls.source, cls.table, cls.message, cls.help
        # A case is shown on the page of its error.
        page_owner = cls.parents[0] if cls.case_name else cls
        entry = {
            "name": cls.label,
            "kind": cls.kind,
            "slug": cls.slug,
            "page": self._pages.get(page_owner.name),
            "code": cls.code,
            "number": cls.number,
            "title": cls.title,
            "doc": cls.doc,
            "guide": cls.guide,
            "help": advice,
            "detail": cls.detail,
            "parents": [parent.name for parent in cls.parents],
            "bases": [short_name(b) for b in cls.outside_ancestors if b != "builtins.Exception"],
            "fields": [*map(self._field, cls.fields)],
            "source": source and {"types": [short_name(name) for name in source.types]},
            "table": table and {"name": table.name},
            "exit": cls.exit,
            "http": cls.http,
            "retryable": cls.retryable,
            "poison": cls.poison_rule,
            "feature": cls.settings.get("feature"),
            "deprecated": cls.deprecated,
            "renamed_from": list(cls.renamed_from),
            "message": message or None,
            "freeform": cls.freeform,
            "transparent": cls.transparent,
            "message_parts": template_parts(message) if message else None,
            "help_parts": template_parts(advice) if advice else None,
            "detail_parts": template_parts(cls.detail) if cls.detail else None,
            "ancestors": [each.name for each in cls.lineage[1:]],
            "members": [each.name for each in self._members.get(cls, ())],
            "declared": [key for key in _POLICIES if key in cls.settings],
            "former_pages": [self._pages[name] for name in cls.renamed_from if not cls.imported],
            "c": self._c_form(cls) if cls in self._c_names else None,
            "python": self._python_class(cls),
        }
        if cls.kind == "error":
            cases = [] if cls.imported else cls.cases
            entry["cases"] = [self._class(case) | {"case": case.case_name} for case in cases]
        if cls.kind in ("error", "case"):
            entry["example"] = self._example(cls)
        return entry | json_value(cls.extensions) if cls.extensions else entry

    def _example(self, cls: ErrorClass) -> Entry:
        """What the class's example shows to its own program, and to a client."""
        specimen = cls.specimen
        text, advice = specimens.text_of(specimen), specimens.help_of(specimen)
        hides = cls.detail or any(not f.public or _holds_internal(f) for f in cls.fields)
        if hides:
            detail = specimens.detail_of(specimen)
            public_help = specimens.help_of(specimen, public=True)
        else:
            detail, public_help = text if cls.message else None, advice
        return {
            "message": text,
            "help": advice,
            "detail": detail,
            "public_help": public_help,
            "poisoned": specimens.is_poisoned(specimen),
            "fields": {
                f.name: REDACTED if f.sensitive else json_value(cls.example[f.name], self._tree(f))
                for f in cls.fields
                if f.role == "field" and not f.is_template
            },
            "made_up": sorted(cls.made_up),
        }

    def _python_class(self, cls: ErrorClass) -> Entry:
        """What only Python has a use for, of one class. Keys that would be empty are left out."""
        args, source = cls.settings.get("args", "message"), cls.example_source
        if args == "fields":
            args = [field.name for field in cls.positional]
        facts = {
            "bases": list(cls.bases),
            # The last two are always BaseException and object.
            "builtins": [each.__name__ for each in cls.builtin_ancestors[:-2]],
            "mixin": cls.mixin and {"name": cls.mixin.name, "replaces": sorted(cls.mixin.replaces)},
            "handwritten_constructor": cls.handwritten_constructor,
            "post_init": cls.settings.get("post_init"),
            "args": args != "message" and not cls.freeform and {"fields": [*map(str, args)]},
            "attributes": [*map(self._constant, cls.attributes)],
            "has_own_message": bool(cls.own.get("message")),
            "has_own_fields": bool(cls.own_fields),
            "fills_reason": cls.fills_reason,
            "deferred": cls.deferred,
            "example": _arguments(cls, cls.example),
            "example_args": [*map(literal, cls.example_args)],
            "example_source": source and _source(source),
            "example_poisoned": specimens.is_poisoned(cls.specimen),
        }
        return {"class": cls.name} | {key: value for key, value in facts.items() if value}

    def _c_form(self, cls: ErrorClass) -> Entry:
        name = self._c_names[cls]
        slots = [
            {
                "field": slot.field.name,
                "kind": slot.kind,
                "type": _C_TYPES.get(slot.kind, "const char *"),
                "word": slot.offset // 8,
            }
            for slot in slots_of(cls)
        ]
        function, constant = f"{self._prefix}_raise_{name}", f"{self._prefix}_{name}".upper()
        return {"function": function, "constant": constant, "slots": slots}

    def _type(self, kind: Type) -> tuple[str, Tree, Entry]:
        """A type as text, as a tree, and as the JSON Schema of its values."""
        if (known := self._types.get(kind)) is None:
            tree = type_tree(kind, self._catalog.classes)
            known = self._types[kind] = str(kind), tree, json_shape(tree)
        return known

    def _tree(self, field: Field) -> Tree:
        return self._type(field.type)[1]

    def _field(self, field: Field) -> Entry:
        if (known := self._fields.get(id(field))) is not None:
            return known
        text, tree, shape = self._type(field.type)
        if field.sensitive:
            shape = {"enum": [REDACTED, None] if field.type.optional else [REDACTED]}
        elif field.role == "source":
            shape = {}
        elif not (field.required or field.is_template):
            shape = shape | {"default": json_value(field.default, tree)}
        entry = self._fields[id(field)] = {
            "name": field.name,
            "python_name": field.python_name,
            "type": "Location" if field.role == "location" else text,
            "role": "fixed" if field.fixed else "extra" if field.extra else field.role,
            "doc": field.doc,
            "default": None if field.required else _literal(field, field.default),
            "keyword_only": field.keyword_only,
            "sensitive": field.sensitive,
            "internal": field.internal,
            "header": field.header,
            "public": field.public,
            "holds_internal": _holds_internal(field),
            "attribute": field.attribute,
            "if_none": field.if_none,
            "parts": template_parts(field.default) if field.is_template else None,
            "tree": tree,
            "shape": shape,
        }
        entry.update(json_value(field.extensions) if field.extensions else ())
        return entry

    def _constant(self, constant: Constant) -> Entry:
        kind = constant.type
        if kind is None and isinstance(constant.value, list | dict):
            kind = type_of(constant.value)
        tree = kind and self._type(kind)[1]
        return {"name": constant.name, "tree": tree, "value": literal(constant.value)}

    def _boundary(self, boundary: Boundary) -> Entry:
        fields = boundary.fields
        return {
            "name": boundary.name,
            "doc": boundary.doc,
            "fields": [*map(self._field, fields)],
            "rules": [self._rule(rule, fields) for rule in boundary.rules],
            "example": {f.python_name: _literal(f, sample(f.type, f.name)) for f in fields},
        }

    def _rule(self, rule: Rule, given: tuple[Field, ...]) -> Entry:
        target = rule.target
        hidden = {"source", *(field.name for field in target.error.fields if field.internal)}
        hidden |= {field.name for field in given if self._tree(field)["opaque"]}
        hidden |= {field.name for field in given if _holds_internal(field)}
        return {
            "from": short_name(rule.source),
            "to": target.error.label,
            "statuses": list(rule.statuses),
            "if_poisoned": rule.if_poisoned,
            "from_class": rule.source,
            "with": {str(name): str(text) for name, text in target.texts.items()},
            # Text is no more public than what it quotes.
            "private": [str(k) for k, v in target.texts.items() if hidden & {*placeholders(v)}],
        }


def _holds_internal(field: Field) -> bool:
    """Whether its type has a record with an internal field in it."""
    return any(inner.internal for each in field.type.declarations() for inner in each.fields)


def _literal(field: Field, value: object) -> str:
    """A value as Python spells it, which is withheld if any part of it is private."""
    records = field.type.declarations() if value and not isinstance(value, str) else ()
    hidden = records and any(f.sensitive or f.internal for each in records for f in each.fields)
    if not (field.sensitive or hidden):
        return literal(value)
    withheld = Withheld(REDACTED)
    withheld.literal = literal(value)
    return withheld


def _arguments(cls: ErrorClass, values: dict[str, Any]) -> dict[str, str]:
    """The keywords that make an example, each as Python spells its value."""
    fields = [field for field in cls.parameters if field.role == "field"]
    given = {field.python_name: _literal(field, values[field.name]) for field in fields}
    if extra := cls.extra:
        given |= {name: _literal(extra, value) for name, value in values[extra.name].items()}
    return given


def _source(source: Specimen) -> Entry:
    given = _arguments(source.error, source.values) if source.error else source.text
    return {"class": source.type, "given": given, "poisoned": specimens.is_poisoned(source)}


def _table(table: StatusTable) -> Entry:
    values = []
    for status in table.values.values():
        target = table.poisoned if status.poison and table.poisoned else status.becomes
        values.append(
            {
                "status": status.number,
                "name": status.name,
                "doc": status.doc,
                "help": status.help,
                "success": table.is_success(status.number),
                "poison": status.poison,
                "becomes": target.error.label if target else None,
            }
        )
    return {
        "name": table.name,
        "doc": table.doc,
        "error": table.error.name,
        "check": table.check,
        "success": None if table.success is None else list(table.success),
        "values": values,
    }
