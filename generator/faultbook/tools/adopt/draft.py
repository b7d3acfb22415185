"""Which of a library's names a catalog can hold, and the entry for each."""

import ast
import inspect
import pkgutil
import re
import sys
from collections.abc import Collection, Iterable
from dataclasses import replace
from types import ModuleType
from typing import Any

from faultbook.catalog.names import MAX_NAME, python_name, short_name
from faultbook.catalog.namespace import is_available
from faultbook.diagnostics import FaultbookFailure, listed
from faultbook.tools.adopt.constructors import (
    ClassTemplate,
    Construction,
    Unfollowable,
    declared_fields,
    follow,
    returned_by,
)
from faultbook.tools.adopt.members import Members, differences, read_members
from faultbook.tools.adopt.modules import Library, Note
from faultbook.tools.adopt.spelling import can_spell, constant

# What Python itself puts in a class.
_AUTOMATIC = {
    *("__annotations__", "__annotate_func__", "__annotations_cache__", "__classdictcell__"),
    *("__dict__", "__doc__", "__firstlineno__", "__module__", "__static_attributes__"),
    *("__qualname__", "__slotnames__", "__slots__", "__weakref__", "__match_args__"),
    *("__abstractmethods__", "_abc_impl", "__orig_bases__", "__parameters__"),
}
_TEMPLATE = re.compile(r"(?:[^{}]|\{\{|\}\}|\{[A-Za-z]\w*(?:![rsa])?(?::[^{}]*)?\})+")


class Draft:
    def __init__(self, library: Library, bare: Collection[str]) -> None:
        """The classes that `bare` names get no more than their docs and their ancestry."""
        self.names: dict[type, str] = {}
        # The members of each class that are listed as left behind.
        self.lost: dict[type, set[str]] = {}
        self._library, self._bare = library, bare
        self._notes = list(library.notes)
        self._methods: dict[type, set[str]] = {}
        self._aliases: dict[type, list[str]] = {}
        self._constants: dict[str, Any] = {}
        self._members: dict[type, Members] = {}
        self._codes: set[str] = set()
        self._output: dict[str, Any] = {"layout": "module", "helpers": []}
        self._name_classes()
        if library.replaced:
            self._gather_others(library.replaced)

    @property
    def left_behind(self) -> list[Note]:
        notes = list(self._notes)
        for cls, name in self.names.items():
            methods = self._methods.get(cls, ())
            advice = "move to a `mixin`" + " with `replaces: constructor`" * ("__init__" in methods)
            notes += [(name, f"{listed(sorted(methods))}; {advice}")] if methods else []
        return notes

    @property
    def has_messages(self) -> bool:
        return any(each.message for each in self._members.values())

    def leave_behind(self, cls: type, members: Iterable[str]) -> None:
        self._methods.setdefault(cls, set()).update(members)
        self.lost.setdefault(cls, set()).update(self._methods[cls])

    def stored_in(self, cls: type) -> set[str]:
        members = self._members[cls]
        fields = {body.get("attribute", name) for name, body in members.fields.items()}
        return fields | members.computed.keys()

    def doc_of(self, cls: type) -> str:
        """`dataclass` makes one up from the signature."""
        doc = inspect.cleandoc(cls.__doc__ or "")
        return "" if declared_fields(cls) and doc.startswith(f"{cls.__name__}(") else doc

    def document(self) -> dict[str, Any]:
        tops = [cls for cls in self.names if not self._parents(cls)]
        size = {top: sum(issubclass(cls, top) for cls in self.names) for top in tops}
        root = max(tops, key=size.__getitem__)
        if size[root] > 1 or "__init__" not in vars(root):
            base = {"name": self.names[root], **self._entry(root, is_root=True)}
        else:
            name = "Error"
            while name in (*self.names.values(), *vars(self._library.named[0])):
                name = f"Base{name}"
            root, base = BaseException, {"name": name}
        errors = {}
        for cls in sorted(self.names, key=lambda cls: len(cls.__mro__)):
            if cls is not root:
                errors[cls] = ({"root": False} if cls in tops else {}) | self._entry(cls)
                if self._parents(cls) == [root]:
                    del errors[cls]["parents"]
        return {
            "package": self._package(),
            "doc": inspect.cleandoc(self._library.named[0].__doc__ or ""),
            "output": self._output | ({"helpers": ["lookup"]} if self._codes else {}),
            "constants": self._constants,
            "base": base,
            "errors": {
                name: errors[cls] or None for cls, name in self.names.items() if cls in errors
            },
        }

    def _package(self) -> str:
        """Choose where the classes go, and list the modules that must then import them."""
        library, package = self._library, self._library.named[0].__name__
        public = {cls.__module__ for cls, name in self.names.items() if name[0] != "_"}
        if len(public) == 1 and not f"{min(public)}.".startswith(f"{package}."):
            self._output["module"] = min(public)
        if not library.replaced or package.partition(".")[0] in sys.stdlib_module_names:
            package = f"{package.replace('.', '_')}_errors"
        for module in library.modules:
            moved = [
                name if name == cls.__name__ else f"{name} as {cls.__name__}"
                for cls, name in self.names.items()
                if library.homes[cls] is module and module is not library.replaced
            ]
            if moved:
                advice = f"replace its classes with `from {package} import {', '.join(moved)}`"
                self._notes.append((module.__name__, advice))
        return package

    def _name_classes(self) -> None:
        library = self._library
        for cls, home in sorted(library.homes.items(), key=lambda p: p[1] is not library.replaced):
            bound = [name for name, value in vars(home).items() if value is cls]
            name, *others = sorted(bound, key=lambda name: name != cls.__name__)
            for part in reversed(home.__name__.split(".")):
                # Two modules may each have a class of this name.
                name = part.strip("_").title() + name if name in self.names.values() else name
            if not is_available(name):
                self._notes.append((name, "a catalog cannot use this name"))
                continue
            if issubclass(cls, BaseExceptionGroup):
                advice = "a catalog cannot hold an exception group; move it to another module"
                self._notes.append((name, advice))
                continue
            self.names[cls] = name
            for alias in others if home is library.replaced else ():
                if alias[0] != "_" and is_available(alias):
                    self._aliases.setdefault(cls, []).append(alias)
                    advice = f"kept as a former name, which warns; import `{name}` in its place"
                    self._notes.append((alias, advice))
        if not self.names:
            raise FaultbookFailure("a catalog can hold none of these classes")

    def _gather_others(self, module: ModuleType) -> None:
        """What else would be lost with the module that is replaced."""
        assigned = self._library.source(module).assigned
        for name, value in vars(module).items():
            if name.startswith("__") or (isinstance(value, type) and value in self._library.homes):
                continue
            if name in assigned and can_spell(value) and is_available(name):
                self._constants[name] = constant(value)
            elif self._library.defines(module, value):
                self._notes.append((name, "not an exception; move it, and `reexport` it"))
            elif name in assigned:
                self._notes.append((name, "a catalog cannot spell this value"))

    def _parents(self, cls: type) -> list[type]:
        return [base for base in self._bases(cls) if base in self.names]

    def _bases(self, cls: type) -> list[type]:
        """The direct bases, looking through the library's exceptions that are not drafted."""
        found = []
        for base in cls.__bases__:
            is_own = self._library.is_own(base) and issubclass(base, BaseException)
            found += self._bases(base) if is_own and base not in self.names else [base]
        return [base for base in dict.fromkeys(found) if base is not object]

    def _entry(self, cls: type, *, is_root: bool = False) -> dict[str, Any]:
        left = {
            k: v
            for k, v in vars(cls).items()
            if k not in _AUTOMATIC and not inspect.ismemberdescriptor(v)
        }
        if declared := declared_fields(cls):
            # Keep what the class's own text has, and not what its decorator added.
            node = self._library.source_of(cls).classes.get(cls.__name__)
            written = {getattr(each, "name", None) for each in getattr(node, "body", ())}
            fields = {each.name for each in declared.values()}
            added = {name for name in left if name[:2] == "__" and name not in written}
            left = {k: v for k, v in left.items() if k not in fields | added or k == "__init__"}
        code, doc, is_bare = left.get("code"), self.doc_of(cls), self.names[cls] in self._bare
        entry: dict[str, Any] = {}
        is_code = isinstance(code, str) and code.split() == [code] and len(code) <= MAX_NAME
        if is_code and not (is_root or is_bare) and code not in self._codes:
            entry["code"] = left.pop("code")
            self._codes.add(entry["code"])
        entry |= {"doc": doc, **self._ancestry(cls), **self._construction(cls, doc, left)}
        taken = self.stored_in(cls) - self._members[cls].computed.keys()
        entry["attributes"] = {
            name: constant(left.pop(name))
            for name in list(left)
            if not is_bare and name not in taken and _is_attribute(name, left[name])
        }
        entry["renamed_from"] = self._aliases.get(cls)
        self.leave_behind(cls, left)
        return {key: value for key, value in entry.items() if value}

    def _construction(self, cls: type, doc: str, left: dict[str, Any]) -> dict[str, Any]:
        """The keys for its constructor and its text. What they cover is taken from `left`."""
        parents = [self._members[parent] for parent in self._parents(cls)]
        parent = next((each for each in parents if each != Members()), Members())
        parent = replace(parent, fields={k: v for each in parents for k, v in each.fields.items()})
        members, is_bare = replace(parent, attributes={}), self.names[cls] in self._bare
        try:
            if left.keys() & {"__init__", "__str__"} and not is_bare:
                members = self._follow(cls, parent, left)
        except Unfollowable:
            # In a mixin, a constructor that calls its parent's still fills the parent's fields.
            if "__init__" in left and not self._calls_parent(cls):
                members = Members()
        keys = differences(members, parent, doc)
        if isinstance(members.message, ClassTemplate) and not is_bare:
            name = members.message.name
            if name in left or parent.message != members.message or keys["drop"]:
                keys["message"] = self._class_template(cls, name)
            left.pop(name, None)
        is_freeform = members.message is None and (
            not parents or any(each.message for each in parents)
        )
        self._members[cls] = members
        return keys | {"freeform": is_freeform}

    def _calls_parent(self, cls: type) -> bool:
        names = getattr(getattr(vars(cls)["__init__"], "__code__", None), "co_names", ())
        return not {"super", *(each.__name__ for each in self._parents(cls))}.isdisjoint(names)

    def _class_template(self, cls: type, name: str) -> str:
        text = getattr(cls, name, None)
        if isinstance(text, str) and _TEMPLATE.fullmatch(text):
            return text
        self._notes.append((self.names[cls], f"`{name}`; write it as a `message`"))
        self.lost.setdefault(cls, set()).add(name)
        return cls.__name__

    def _follow(self, cls: type, parent: Members, left: dict[str, Any]) -> Members:
        made = follow(cls, self._library.is_own)
        exposed = self._expose(cls, made)
        source, names = self._library.source_of(made.owner), self.names.values()
        quotes = next(each for each in cls.__mro__ if "__str__" in vars(each)) is KeyError
        members = read_members(made, parent, lambda text: source.type(text, names), quotes=quotes)
        holder = members.message.name if isinstance(members.message, ClassTemplate) else None
        if holder and self._output.setdefault("message_attribute", holder) != holder:
            raise Unfollowable
        # A generated class pickles by itself. The proof lists `__reduce__` if that is not enough.
        # A field takes the place of a property that could not be assigned.
        fields = {body.get("attribute", name) for name, body in members.fields.items()}
        exposed += [k for k in fields if isinstance(left.get(k), property) and not left[k].fset]
        for name in ("__init__", "__reduce__", *exposed, *(["__str__"] if made.text else [])):
            left.pop(name, None)
        left |= {k: v for k, v in members.attributes.items() if parent.attributes.get(k, ...) != v}
        if computed := [k for k, v in members.computed.items() if parent.computed.get(k) != v]:
            advice = "set it in a mixin's `__post_init__`"
            self._notes.append((self.names[cls], f"what it stores as {listed(computed)}; {advice}"))
            self.lost.setdefault(cls, set()).update(computed)
        return members

    def _expose(self, cls: type, made: Construction) -> list[str]:
        """Where a property only reads a private attribute, the field takes the property's name."""
        exposed = []
        for private in list(made.stored):
            name, getter = private[1:], getattr(cls, private[1:], None)
            if private[0] != "_" or not isinstance(getter, property) or getter.fset:
                continue
            users = {
                key
                for each in self.names
                for key, member in vars(each).items()
                if private in _names_in(member) and key != "__init__"
            }
            if users == {name} and returned_by(getter.fget) == f"self.{private}":
                made.stored = {name if k == private else k: v for k, v in made.stored.items()}
                made.docs |= {name: inspect.cleandoc(getter.__doc__)} if getter.__doc__ else {}
                exposed.append(name)
        return exposed

    def _ancestry(self, cls: type) -> dict[str, Any]:
        name, parents = self.names[cls], self._parents(cls)
        others = [base for base in self._bases(cls) if base not in parents]
        outside = [base for base in others if issubclass(base, BaseException)]
        for base in others:
            if base not in outside:
                self._notes.append((name, f"its base `{_dotted(base)}`; make it the `mixin`"))
                self.lost[base] = {*vars(base)}
        return {
            "parents": [self.names[parent] for parent in parents],
            "bases": [self._base_name(cls, base) for base in outside if outside != [Exception]],
        }

    def _base_name(self, cls: type, base: type) -> str:
        """As the module imports it, since that name may stand for another class elsewhere."""
        source = self._library.source_of(cls)
        written = getattr(source.classes.get(cls.__name__), "bases", ())
        for origins in (source.imports(ast.unparse(node)) for node in written):
            for origin in origins:
                if _resolved(origin) is base:
                    if origins[1:]:
                        advice = "make that choice in another module, and name it under `bases`"
                        choice = f"whether its base is {listed(origins, 'or')}"
                        self._notes.append((self.names[cls], f"{choice}; {advice}"))
                    return origin
        return _dotted(base)


def _is_attribute(name: str, value: object) -> bool:
    """Text under `code` would be taken for a code of the catalog."""
    is_free = name == python_name(name) or (name == "code" and not isinstance(value, str))
    return is_free and can_spell(value) and not name.startswith("__")


def _names_in(member: Any) -> tuple[str, ...]:
    code = getattr(getattr(member, "fget", member), "__code__", None)
    return code.co_names if code else ()


def _resolved(name: str) -> object:
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError):
        return None


def _dotted(cls: type) -> str:
    return short_name(f"{cls.__module__}.{cls.__qualname__}")
