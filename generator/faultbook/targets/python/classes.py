"""What `class.py.jinja` needs to know of a class."""

import ast
import builtins
import re
from collections.abc import Sequence
from functools import cache, partial
from typing import Any

from faultbook.describe import Entry, real
from faultbook.literals import literal
from faultbook.shapes import Tree
from faultbook.targets.python.imports import Imports
from faultbook.targets.python.linking import respelt
from faultbook.targets.python.needs import Needs
from faultbook.targets.python.settings import SETTINGS, record_settings

_CALLED_BUILTINS = ("float", "set", "frozenset")


class ClassFacts:
    """For the classes of one module, in the order in which it defines them."""

    def __init__(self, data: Entry, needs: Needs, imports: Imports) -> None:
        self._module = data["python"]["module"]
        self._types = [each["name"] for each in data["types"]]
        self._fields_of = {each["name"]: each["fields"] for each in data["types"]}
        self._needs = needs
        self._imports = imports
        self._defined: set[str] = set()
        classes = needs.classes.values()
        self._with_children = {name for entry in classes for name in entry["parents"]}
        # Classes that have no code, or a descendant with none.
        self._uncoded = {n for e in classes if not e["code"] for n in (e["name"], *e["ancestors"])}

    def of(self, entry: Entry) -> dict[str, Any]:
        needs, python, name = self._needs, entry["python"], entry["name"]
        own = needs.settings(entry)
        inherited = [needs.settings(parent) for parent in needs.parents(entry)] or [{}]
        keys = set(own).union(*inherited)
        changed = {key for key in keys for each in inherited if each.get(key) != own.get(key)}
        # Where a class has children, a checker would infer too narrow a type for each setting.
        typed = name in self._with_children
        order = own.get("positional", ()) if "positional" in changed else None
        shares_fields = "fields" in changed and not typed and own.get("fields") == order
        constructor = self._constructor(entry) if name in needs.constructed else None
        facts: dict[str, Any] = {
            "module": None if name[0] == "_" else self._module,
            "code": self._code(entry),
            "attributes": [*map(self.constant, python.get("attributes", ()))],
            "settings": self._settings(
                own, changed - {"fields"} if shares_fields else changed, typed
            ),
            "derived": self._derived(entry, own, inherited) if "derived" in changed else [],
            "table": self._own_table(entry),
            "message": {"template": own.get("message")} if "message" in changed else None,
            "cases": [(case["case"], case["python"]["class"]) for case in entry.get("cases", ())],
        }
        members = [each["name"] for each in (*facts["attributes"], *facts["derived"])]
        members += [case for case, _ in facts["cases"]]
        facts |= {
            "has_attributes": any(facts.values()) or order is not None,
            "name": python["class"],
            "entry": entry,
            "bases": self._bases(entry),
            "doc": _documentation(entry, with_fields=constructor is not None),
            "positional": order,
            "shares_fields": shares_fields,
            "typed": typed,
            "constructor": constructor,
            "args": own.get("args", {"fields": None}) if "args" in changed else None,
            "text": self._text(entry),
            # The body of `_Fault`, for a root that takes its place.
            "behaviour": None,
            "spell": members and partial(self._imports.past_members, members),
        }
        if facts["cases"] or any(each["type"] for each in facts["attributes"]):
            self._imports.need_later("typing")
        self._imports.helpers.update(["_case_of"] if "case" in entry else ())
        if entry["deprecated"]:
            self._imports.need("typing_extensions", "deprecated", "_deprecated", typing_only=True)
            self._imports.helpers.add("_unmarked")
        self._defined.add(name)
        return facts

    def declared(self, entry: Entry) -> dict[str, Any]:
        """What `_types.py.jinja` needs to know of an enum or a record."""
        self._imports.helpers.add("_Choice" if entry["values"] else "_Record")
        settings = record_settings(entry)
        if "wire" not in self._needs.helpers:
            settings = {k: v for k, v in settings.items() if k not in ("readers", "writers")}
        texts = {key: literal(value) for key, value in settings.items()}
        for key in texts.keys() & {"readers", "writers"}:
            self._imports.helpers.update(_helpers_in(texts[key]))
        if entry["fields"]:
            self._imports.need_later("typing")
        return entry | {
            "module": self._module,
            "docs": [
                (f["attribute"], " ".join(f["doc"].split())) for f in entry["fields"] if f["doc"]
            ],
            "settings": texts,
            "parameters": self.parameters(entry["fields"]),
        }

    def parameters(self, fields: Sequence[Entry], *, by_keyword: bool = False) -> list[Entry]:
        """A mutable default is made anew for each call, so it is not the parameter's own."""
        parameters, has_star = [], by_keyword
        for field in fields:
            default = field["default"] and self._value(field["default"], fields)
            mutable = default is not None and not _is_constant(default)
            parameters.append(
                {
                    "name": field["python_name"],
                    "type": self._imports.annotation(field["tree"]),
                    "starts_keywords": field["keyword_only"] and not has_star,
                    "mutable": mutable,
                    "default": default,
                    "dict_levels": self._dict_levels(field),
                }
            )
            has_star |= field["keyword_only"]
            if mutable:
                self._imports.helpers |= {"_UNSET", "_given_or"}
        return parameters

    def _dict_levels(self, field: Entry) -> int | None:
        """How deep its type nests dicts, if any deeper one must stand for a private record."""
        if not self._types or field["sensitive"] or not self._hides(field["tree"]):
            return None
        if (levels := _levels_of_dicts(field["tree"])) is not None:
            self._imports.helpers.add("_refuse_dicts")
        return levels

    def _hides(self, tree: Tree) -> bool:
        members = self._fields_of[tree["name"]] if tree["kind"] == "record" else ()
        inner = [*tree["args"], *(each["tree"] for each in members)]
        is_private = any(each["sensitive"] or each["internal"] for each in members)
        return is_private or any(map(self._hides, inner))

    def constant(self, constant: Entry) -> dict[str, Any]:
        kind = constant["tree"] and self._imports.annotation(constant["tree"])
        return {"name": constant["name"], "type": kind, "value": self._value(constant["value"], ())}

    def _value(self, text: str, parameters: Sequence[Entry]) -> str:
        """A parameter called `set` hides the builtin that another's default may call."""
        for name in self._types:
            if name in real(text) and respelt(real(text), {name: ""}) != real(text):
                self._imports.need_type(name)
        if "(" not in (text := real(text)):
            return text
        hidden = {field["python_name"] for field in parameters}.intersection(_CALLED_BUILTINS)
        spelt = respelt(text, {name: f"builtins.{name}" for name in hidden})
        if spelt != text:
            self._imports.need("builtins")
        text = respelt(spelt, {"pathlib.Path": "_path"})
        self._imports.helpers.update(["_path"] if text != spelt else ())
        return text

    def _bases(self, entry: Entry) -> list[str]:
        python = entry["python"]
        is_top = not entry["parents"] and entry["name"] in self._needs.based
        ours = ["_Fault"] if is_top else []
        self._imports.helpers.update(ours)
        names = [python["mixin"]["name"]] if "mixin" in python else []
        return [
            *map(self._imports.base, [*names, *ours, *entry["parents"], *python.get("bases", ())])
        ]

    def _code(self, entry: Entry) -> dict[str, Any] | None:
        """A code belongs to one class, and is not inherited."""
        python = entry["python"]
        if any(each["name"] == "code" for each in python.get("attributes", ())):
            return None
        exits = "SystemExit" in python.get("builtins", ())
        if exits:
            self._imports.helpers.add("_exit_status")
        elif "case" in entry or not any(each["code"] for each in self._needs.lineage(entry)):
            return None
        return {"exits": exits, "always": entry["name"] not in self._uncoded}

    def _own_table(self, entry: Entry) -> str | None:
        table = entry["table"]
        is_own = table and all(parent["table"] != table for parent in self._needs.parents(entry))
        return table["name"] if is_own else None

    def _settings(self, own: dict[str, Any], changed: set[str], typed: bool) -> list[Entry]:
        settings = []
        for key in self._needs.written:
            if key in changed:
                kind, value = SETTINGS[key][0], own.get(key, SETTINGS[key][1])
                if key == "sources":
                    value = tuple(self._imports.reference(n, self._defined) for n in value)
                text = literal(value)
                if key in ("readers", "writers"):
                    self._imports.helpers.update(_helpers_in(text))
                is_narrowed = typed and kind not in ("str", "int", "bool")
                settings.append({"name": key, "type": kind if is_narrowed else None, "value": text})
        return settings

    def _derived(self, entry: Entry, own: Entry, inherited: list[Entry]) -> list[Entry]:
        """A field that a parent derives, and this class does not, must hide the parent's."""
        templates = dict(own.get("derived", ()))
        names = [name for each in (own, *inherited) for name, _ in each.get("derived", ())]
        trees = {field["attribute"]: field["tree"] for field in entry["fields"]}
        derived = []
        for name in dict.fromkeys(names):
            self._imports.helpers.add("_derived" if name in templates else "_UNSET")
            value = f"_derived({literal(templates[name])})" if name in templates else "_UNSET"
            is_typed = name in trees and "fills_reason" not in entry["python"]
            kind = self._imports.annotation(trees[name]) if is_typed else None
            derived.append({"name": name, "type": kind, "value": value})
        return derived

    def _text(self, entry: Entry) -> str | None:
        """Whose `__str__` applies, where a mixin's would be in the way."""
        python, rule = entry["python"], None
        if "mixin" in python:
            if python["mixin"]["replaces"] and "wire" in self._needs.helpers:
                rule = "received"
        elif "has_own_message" in python:
            mixins = filter(
                None, (each["python"].get("mixin") for each in self._needs.lineage(entry))
            )
            rule = "template" if any("message" in each["replaces"] for each in mixins) else None
        self._imports.helpers.update(["_Fault"] if rule else [])
        return rule

    def _constructor(self, entry: Entry) -> dict[str, Any]:
        python, roles = entry["python"], {field["role"]: field for field in entry["fields"]}
        ancestors = tuple(python.get("builtins", ()))
        taken = [field for field in entry["fields"] if field["role"] not in ("fixed", "extra")]
        parameters = self.parameters(taken, by_keyword=entry["freeform"])
        by_name = {each["name"]: each for each in parameters}
        above = [field for parent in self._needs.parents(entry) for field in parent["fields"]]
        builtin_attributes = _attributes_of(ancestors)
        fields = []
        for field in entry["fields"]:
            if field["parts"] is not None:
                continue
            name, attribute = field["python_name"], field["attribute"]
            stored = by_name.get(name) or {"name": name, "mutable": False}
            stored["attribute"], stored["role"] = attribute, field["role"]
            stored["retyped"] = attribute in builtin_attributes or _is_retyped(field, above)
            if field["role"] == "fixed":
                stored["default"] = self._value(field["default"], taken)
            fields.append(stored)
        calls = {
            "_init_bases": entry["freeform"]
            and self._needs.classes.keys() >= {*entry["ancestors"]},
            "_warn": entry["deprecated"],
            "_locate": "location" in roles,
            "Location": "location" in roles,
            "_wrap_os" if entry["bases"] else "_wrap": entry["source"],
            "_note_fields": entry["transparent"] and len(entry["fields"]) > 1,
        }
        used = [name for name, needed in calls.items() if needed]
        self._imports.helpers.update(used)
        extra = roles.get("extra")
        kind = extra and self._imports.annotation(extra["tree"]["args"][1])
        has_msg = any(field["name"] == "msg" for field in entry["fields"])
        return {
            "freeform": entry["freeform"],
            "parameters": parameters,
            "extra": extra and {"name": extra["python_name"], "type": kind},
            "fields": fields,
            "calls": used,
            "sets_msg": "SyntaxError" in ancestors and bool(entry["message"]) and not has_msg,
            "post_init": "post_init" in python,
        }


def _is_retyped(field: Entry, inherited: list[Entry]) -> bool:
    return any(
        other["attribute"] == field["attribute"] and other["tree"] != field["tree"]
        for other in inherited
    )


def _levels_of_dicts(tree: Tree) -> int | None:
    """None for a type that may hold any data."""
    inner = [*map(_levels_of_dicts, tree["args"])]
    if tree["kind"] in ("any", "outside") or None in inner:
        return None
    return int(tree["kind"] == "dict") + max(filter(None, inner), default=0)


@cache
def _helpers_in(expression: str) -> set[str]:
    names = {node.id for node in ast.walk(ast.parse(expression)) if isinstance(node, ast.Name)}
    return {name for name in names if name.startswith("_")}


@cache
def _is_constant(default: str) -> bool:
    """A call is constant only where it makes a float."""
    nodes = list(ast.walk(ast.parse(default)))
    calls = {ast.unparse(node.func) for node in nodes if isinstance(node, ast.Call)}
    is_container = any(isinstance(node, ast.List | ast.Dict | ast.Set) for node in nodes)
    return not is_container and calls <= {"float", "builtins.float"}


@cache
def _attributes_of(ancestors: tuple[str, ...]) -> set[str]:
    return {"code", "help"}.union(*(vars(getattr(builtins, name)) for name in ancestors))


def _documentation(entry: Entry, *, with_fields: bool) -> dict[str, Any] | None:
    doc, title = entry["doc"], None if "case" in entry else entry["title"]
    # A doc that was taken over from a class may list its fields already.
    listed = re.findall(r"(?m)^:\w+ (\w+):", doc) if ":" in doc else ()
    fields = [
        (field["attribute"], " ".join(field["doc"].split()))
        for field in (entry["fields"] if with_fields else ())
        if field["doc"] and field["role"] != "location" and field["name"] not in listed
    ]
    text = doc or (title and f"{title}.") or ""
    return {"text": text, "fields": fields} if text or fields or entry["deprecated"] else None
