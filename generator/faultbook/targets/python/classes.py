"""What `class.py.jinja` needs to know of a class."""

import re
from collections.abc import Collection, Sequence
from functools import cache
from pathlib import PurePath
from typing import Any

from faultbook.catalog.model import Catalog, Constant, ErrorClass, Field
from faultbook.catalog.values import parts_of, type_of
from faultbook.literals import literal
from faultbook.targets.python.imports import Imports
from faultbook.targets.python.needs import Needs
from faultbook.targets.python.settings import SETTINGS, by_attribute

_CALLED_BUILTINS = ("float", "set", "frozenset")


class ClassFacts:
    """For the classes of one module, in the order in which it defines them."""

    def __init__(self, catalog: Catalog, needs: Needs, imports: Imports) -> None:
        self._catalog = catalog
        self._needs = needs
        self._imports = imports
        self._defined: set[str] = set()

    def of(self, cls: ErrorClass, entry: dict[str, Any]) -> dict[str, Any]:
        own = self._needs.settings(cls)
        inherited = [self._needs.settings(parent) for parent in cls.parents] or [{}]
        keys = set(own).union(*inherited)
        changed = {key for key in keys for each in inherited if each.get(key) != own.get(key)}
        constructor = self._constructor(cls) if cls in self._needs.constructed else None
        # Where a class has children, a checker would infer too narrow a type for each setting.
        typed = bool(cls.children)
        positional = own.get("positional", ())
        shares_fields = (
            {"fields", "positional"} <= changed and not typed and own.get("fields") == positional
        )
        facts = {
            "name": cls.name,
            "entry": entry,
            "bases": self._bases(cls),
            "doc": _documentation(cls, with_fields=constructor is not None),
            "module": None if cls.label[0] == "_" else self._catalog.output.module,
            "code": self._code(cls),
            "attributes": [self.constant(each, in_class=True) for each in cls.attributes],
            "settings": self._settings(
                cls, own, changed - {"fields"} if shares_fields else changed
            ),
            "table": cls.own["table"].name if "table" in cls.own else None,
            "positional": positional if "positional" in changed else None,
            "shares_fields": shares_fields,
            "message": {"template": own.get("message")} if "message" in changed else None,
            "typed": typed,
            "constructor": constructor,
            "args": own.get("args", {"fields": None}) if "args" in changed else None,
            "text": self._text(cls),
            "cases": [(case.case_name, case.name) for case in cls.cases],
            "case": cls.case_name and {"name": cls.case_name, "of": cls.parents[0].name},
        }
        facts["has_attributes"] = (
            any(facts[key] for key in _ATTRIBUTES) or facts["positional"] == ()
        )
        if cls.case_name:
            self._imports.helpers.add("_case_of")
            self._imports.need("typing", "ClassVar", typing_only=True)
        self._defined.add(cls.name)
        return facts

    def parameters(
        self, fields: Sequence[Field], *, by_keyword: bool = False
    ) -> list[dict[str, Any]]:
        """A mutable default is made anew for each call, so it is not the parameter's own."""
        parameters, first_keyword = (
            [],
            None if by_keyword else next((f for f in fields if f.keyword_only), None),
        )
        for field in fields:
            required = field.required
            mutable = not required and not _is_constant(field.default)
            parameters.append(
                {
                    "name": field.python_name,
                    "type": self._imports.annotation(field.type),
                    "starts_keywords": field is first_keyword,
                    "required": required,
                    "mutable": mutable,
                    "default": None if required else field.default,
                    "names": None if required else self._spellings(field.default, fields),
                }
            )
            if mutable:
                self._imports.helpers |= {"_UNSET", "_given_or"}
        return parameters

    def constant(self, constant: Constant, *, in_class: bool = False) -> dict[str, Any]:
        kind = constant.type
        if kind is None and isinstance(constant.value, list | dict):
            kind = type_of(constant.value)
        if kind and in_class:
            self._imports.need("typing", "ClassVar", typing_only=True)
        return {
            "name": constant.name,
            "type": kind and self._imports.annotation(kind),
            "value": constant.value,
            "names": self._spellings(constant.value, ()),
        }

    def _spellings(self, value: object, parameters: Sequence[Field]) -> dict[str, str]:
        """A parameter called `set` hides the builtin that another's default may call."""
        kinds = {type(each).__name__ for each in parts_of(value)}
        names = {}
        for name in kinds & {f.python_name for f in parameters} & {*_CALLED_BUILTINS}:
            if any(_is_called(each, name) for each in parts_of(value)):
                self._imports.need("builtins")
                names[name] = f"builtins.{name}"
        if "PurePosixPath" in kinds:
            self._imports.helpers.add("_path")
        return names | {"pathlib.Path": "_path"}

    def _bases(self, cls: ErrorClass) -> list[str]:
        ours = self._needs.bases if cls in self._needs.based else []
        self._imports.helpers.update(ours)
        names = [cls.mixin.name] if cls.mixin else []
        names += [*ours, *(parent.name for parent in cls.parents), *cls.bases]
        return list(map(self._imports.base, names))

    def _code(self, cls: ErrorClass) -> dict[str, Any] | None:
        """A code belongs to one class, and is not inherited."""
        exits = SystemExit in cls.builtin_ancestors
        if exits:
            self._imports.helpers.add("_exit_status")
        elif cls.case_name or not any(ancestor.code for ancestor in cls.lineage):
            return None
        return {"value": cls.code, "exits": exits, "always": cls not in self._needs.uncoded}

    def _settings(
        self, cls: ErrorClass, own: dict[str, Any], changed: Collection[str]
    ) -> list[dict[str, Any]]:
        settings = []
        for key in self._needs.written:
            if key in changed:
                kind, value = SETTINGS[key][0], own.get(key, SETTINGS[key][1])
                if key == "sources":
                    value = tuple(
                        self._imports.reference(n, by_name=n not in self._defined) for n in value
                    )
                is_narrowed = cls.children and kind not in ("str", "int", "bool")
                settings.append(
                    {"name": key, "type": kind if is_narrowed else None, "value": value}
                )
        return settings

    def _text(self, cls: ErrorClass) -> str | None:
        """Whose `__str__` applies, where a mixin's would be in the way."""
        if cls.mixin and cls.mixin.replaces:
            rule = "received" if "wire" in self._needs.helpers else None
        else:
            is_hidden = cls.own.get("message") and any(
                each.mixin_writes_text for each in cls.lineage
            )
            rule = "template" if is_hidden and not cls.mixin else None
        self._imports.helpers.update(["_Display"] if rule else [])
        return rule

    def _constructor(self, cls: ErrorClass) -> dict[str, Any]:
        taken, extra = cls.parameters, cls.extra
        parameters = self.parameters(taken, by_keyword=cls.freeform)
        by_name = {each["name"]: each for each in parameters}
        fields = []
        # A field that is made from the others comes after them.
        for field in sorted(cls.fields, key=lambda field: field.is_template):
            stored = by_name.get(field.python_name) or {"name": field.python_name, "mutable": False}
            stored |= {
                "attribute": field.attribute,
                "role": "fixed" if field.fixed else field.role,
                "retyped": _overrides_outside_attribute(cls, field),
            }
            if field.is_template:
                stored |= {"role": "template", "default": by_attribute(field.default, cls)}
                self._imports.helpers.add("_fill")
            elif field.fixed:
                stored |= {"default": field.default, "names": self._spellings(field.default, taken)}
            fields.append(stored)
        is_imported = any(each.imported for each in cls.lineage)
        calls = {
            "_init_bases": cls.freeform and not is_imported,
            "_warn": cls.deprecated,
            "_locate": cls.settings.get("location"),
            "_wrap": cls.source,
            "_note_fields": cls.transparent and len(cls.fields) > 1,
        }
        used = [name for name, needed in calls.items() if needed]
        self._imports.helpers.update([*used, "Location"] if "_locate" in used else used)
        return {
            "freeform": cls.freeform,
            "parameters": parameters,
            "extra": extra
            and {"name": extra.python_name, "type": self._imports.annotation(extra.type.args[1])},
            "fields": fields,
            "calls": used,
            "sets_msg": SyntaxError in cls.builtin_ancestors
            and bool(cls.message)
            and not cls.field_named("msg"),
            "post_init": cls.settings.get("post_init"),
        }


_ATTRIBUTES = (
    "module",
    "code",
    "attributes",
    "settings",
    "table",
    "positional",
    "message",
    "cases",
)


def _is_called(value: object, name: str) -> bool:
    return type(value).__name__ == name and literal(value).startswith(f"{name}(")


def _is_constant(value: object) -> bool:
    return not any(isinstance(p, list | dict | set | frozenset | PurePath) for p in parts_of(value))


def _overrides_outside_attribute(cls: ErrorClass, field: Field) -> bool:
    if field.role == "source":
        return any(parent.source not in (None, cls.source) for parent in cls.parents)
    if field.name in cls.dropped:
        return True
    return field.attribute in _attributes_of(cls.builtin_ancestors)


@cache
def _attributes_of(builtins: tuple[type, ...]) -> set[str]:
    return {name for base in builtins for name in vars(base)}


def _documentation(cls: ErrorClass, *, with_fields: bool) -> dict[str, Any]:
    words = (
        "The root class"
        if cls.kind == "root"
        else cls.slug.replace("__", ": ").replace("_", " ").strip(" :")
    )
    # A doc that was taken over from a class may list its fields already.
    listed = re.findall(r"(?m)^:\w+ (\w+):", cls.doc) if ":" in cls.doc else ()
    fields = [
        f
        for f in cls.fields
        if with_fields and f.doc and f.role != "location" and f.name not in listed
    ]
    return {
        "text": cls.doc or f"{(not cls.case_name and cls.title) or words.capitalize()}.",
        "fields": [(field.attribute, " ".join(field.doc.split())) for field in fields],
    }
