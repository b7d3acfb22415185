"""Which of a module's names a catalog can hold, and the entry for each."""

import importlib
import inspect
import re
import sys
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import Any

from faultbook.catalog.names import MAX_NAME, python_name, short_name
from faultbook.catalog.namespace import is_available
from faultbook.diagnostics import FaultbookFailure, listed
from faultbook.tools.adopt.constructors import ClassTemplate, Unfollowable, follow
from faultbook.tools.adopt.members import Members, differences, read_members
from faultbook.tools.adopt.spelling import Source, can_spell, constant, dump

# What Python itself puts in a class.
_AUTOMATIC = {
    *("__annotations__", "__annotate_func__", "__annotations_cache__", "__classdictcell__"),
    *("__dict__", "__doc__", "__firstlineno__", "__module__", "__static_attributes__"),
    *("__qualname__", "__slotnames__", "__slots__", "__weakref__"),
}
_TEMPLATE = re.compile(r"(?:[^{}]|\{\{|\}\}|\{[A-Za-z]\w*(?:![rsa])?(?::[^{}]*)?\})+")


def draft_catalog(name: str) -> tuple[str, list[str]]:
    """Return the catalog's text, and a line for each thing that it leaves out."""
    draft = _Draft(_import(name))
    sections = [dump({key: value}) for key, value in draft.document().items() if value]
    notes = [f"# {line}\n" for line in draft.left_behind]
    heading = ["# Not carried over:\n", *notes, "\n"] if notes else []
    return "".join(heading) + "\n".join(sections), draft.left_behind


def _import(name: str) -> ModuleType:
    sys.path[:0] = [str(Path.cwd()), str(Path.cwd() / "src")]
    try:
        return importlib.import_module(name)
    except Exception as error:
        raise FaultbookFailure(f"cannot import {name}: {type(error).__name__}: {error}") from error


class _Draft:
    def __init__(self, module: ModuleType) -> None:
        self.left_behind: list[str] = []
        self._module = module
        self._source = Source(module)
        self._names: dict[type, str] = {}
        self._aliases: dict[type, list[str]] = {}
        self._constants: dict[str, Any] = {}
        self._members: dict[type, Members] = {}
        self._codes: set[str] = set()
        self._output: dict[str, Any] = {"layout": "module", "helpers": []}
        self._gather()

    def document(self) -> dict[str, Any]:
        tops = [cls for cls in self._names if not self._parents(cls)]
        size = {top: sum(issubclass(cls, top) for cls in self._names) for top in tops}
        root = max(tops, key=size.__getitem__)
        if size[root] > 1 or "__init__" not in vars(root):
            base = {"name": self._names[root], **self._entry(root, is_root=True)}
        else:
            name = "Error"
            while name in vars(self._module):
                name = f"Base{name}"
            root, base = BaseException, {"name": name}
        errors = {}
        for cls in sorted(self._names, key=lambda cls: len(cls.__mro__)):
            if cls is not root:
                errors[cls] = ({"root": False} if cls in tops else {}) | self._entry(cls)
                if self._parents(cls) == [root]:
                    del errors[cls]["parents"]
        package = self._module.__name__
        public = {cls.__module__ for cls, name in self._names.items() if name[0] != "_"}
        if len(public) == 1 and not f"{min(public)}.".startswith(f"{package}."):
            self._output["module"] = min(public)
        is_standard = package.partition(".")[0] in sys.stdlib_module_names
        if is_standard or hasattr(self._module, "__path__"):
            package = f"{package.replace('.', '_')}_errors"
        return {
            "package": package,
            "doc": inspect.cleandoc(self._module.__doc__ or ""),
            "output": self._output | ({"helpers": ["lookup"]} if self._codes else {}),
            "constants": self._constants,
            "base": base,
            "errors": {
                name: errors[cls] or None for cls, name in self._names.items() if cls in errors
            },
        }

    def _gather(self) -> None:
        for name, value in vars(self._module).items():
            is_assigned = name in self._source.assigned and not name.startswith("__")
            if is_assigned and can_spell(value) and is_available(name):
                self._constants[name] = constant(value)
            elif not self._is_own(value):
                self.left_behind += [f"{name}: a catalog cannot spell this value"] * is_assigned
            elif not isinstance(value, type) or not issubclass(value, BaseException):
                self.left_behind.append(f"{name}: not an exception; move it, and `reexport` it")
            elif not is_available(name):
                self.left_behind.append(f"{name}: a catalog cannot use this name")
            elif self._names.setdefault(value, name) != name and name[0] != "_":
                self._aliases.setdefault(value, []).append(name)
                self.left_behind.append(f"{name}: kept as a former name, so it now warns")
        if not self._names:
            raise FaultbookFailure(f"{self._module.__name__} defines no exception classes")

    def _is_own(self, value: Any) -> bool:
        """A package may have given a class of this module its own name as `__module__`."""
        origin = getattr(value, "__module__", None) if callable(value) else None
        if not isinstance(origin, str) or origin == "builtins":
            return False
        is_defined = isinstance(value, type) and value.__name__ in self._source.classes
        is_moved = is_defined and vars(self._module).get(value.__name__) is value
        return is_moved or f"{origin}.".startswith(f"{self._module.__name__}.")

    def _parents(self, cls: type) -> list[type]:
        return [base for base in self._bases(cls) if base in self._names]

    def _bases(self, cls: type) -> list[type]:
        """The direct bases, looking through exceptions of this module that are not drafted."""
        found = []
        for base in cls.__bases__:
            hidden = (
                self._is_own(base) and issubclass(base, BaseException) and base not in self._names
            )
            found += self._bases(base) if hidden else [base]
        return [base for base in dict.fromkeys(found) if base is not object]

    def _entry(self, cls: type, *, is_root: bool = False) -> dict[str, Any]:
        left = {
            k: v
            for k, v in vars(cls).items()
            if k not in _AUTOMATIC and not inspect.ismemberdescriptor(v)
        }
        code, doc = left.get("code"), inspect.cleandoc(cls.__doc__ or "")
        entry: dict[str, Any] = {}
        is_code = isinstance(code, str) and code.split() == [code] and len(code) <= MAX_NAME
        if is_code and not is_root and code not in self._codes:
            entry["code"] = left.pop("code")
            self._codes.add(entry["code"])
        entry |= {"doc": doc, **self._ancestry(cls), **self._construction(cls, doc, left)}
        members = self._members[cls]
        taken = {body.get("attribute", name) for name, body in members.fields.items()}
        attributes = {
            name: constant(left.pop(name))
            for name in list(left)
            if can_spell(left[name])
            and not name.startswith("__")
            and name == python_name(name)
            and name not in taken
        }
        entry |= {"attributes": attributes, "renamed_from": self._aliases.get(cls)}
        if left:
            self.left_behind.append(
                f"{self._names[cls]}: {listed(sorted(left))}; move to a `mixin`"
            )
        return {key: value for key, value in entry.items() if value}

    def _construction(self, cls: type, doc: str, left: dict[str, Any]) -> dict[str, Any]:
        """The keys for its constructor and its text. What they cover is taken from `left`."""
        parents = [self._members[parent] for parent in self._parents(cls)]
        parent = next((each for each in parents if each != Members()), Members())
        parent = replace(parent, fields={k: v for each in parents for k, v in each.fields.items()})
        members = replace(parent, attributes={})
        try:
            if left.keys() & {"__init__", "__str__"}:
                members = self._follow(cls, parent, left)
        except Unfollowable:
            members = Members() if "__init__" in left else members
        keys = differences(members, parent, doc)
        if isinstance(members.message, ClassTemplate):
            name = members.message.name
            if name in left or parent.message != members.message or keys["drop"]:
                keys["message"] = self._class_template(cls, name)
            left.pop(name, None)
        is_freeform = members.message is None and (
            not parents or any(each.message for each in parents)
        )
        self._members[cls] = members
        return keys | {"freeform": is_freeform}

    def _class_template(self, cls: type, name: str) -> str:
        text = getattr(cls, name, None)
        if isinstance(text, str) and _TEMPLATE.fullmatch(text):
            return text
        self.left_behind.append(f"{self._names[cls]}: `{name}`; write it as a `message`")
        return cls.__name__

    def _follow(self, cls: type, parent: Members, left: dict[str, Any]) -> Members:
        made = follow(cls, self._is_own)
        members = read_members(
            made, parent, lambda node: self._source.type(node, self._names.values())
        )
        holder = members.message.name if isinstance(members.message, ClassTemplate) else None
        if holder and self._output.setdefault("message_attribute", holder) != holder:
            raise Unfollowable
        # A generated class pickles by itself.
        for name in ("__init__", "__reduce__", *(["__str__"] if made.text else [])):
            left.pop(name, None)
        left |= {k: v for k, v in members.attributes.items() if parent.attributes.get(k, ...) != v}
        if computed := [name for name in members.computed if name not in parent.computed]:
            advice = "set it in a mixin's `__post_init__`"
            self.left_behind.append(
                f"{self._names[cls]}: what it stores as {listed(computed)}; {advice}"
            )
        return members

    def _ancestry(self, cls: type) -> dict[str, Any]:
        name, parents = self._names[cls], self._parents(cls)
        others = [base for base in self._bases(cls) if base not in parents]
        outside = [base for base in others if issubclass(base, BaseException)]
        for base in others:
            if base not in outside:
                self.left_behind.append(f"{name}: its base `{_dotted(base)}`; make it the `mixin`")
        kept = [*parents, *outside]
        if [base for base in self._bases(cls) if base in kept] != kept:
            self.left_behind.append(f"{name}: the order of its bases; parents now come first")
        return {
            "parents": [self._names[parent] for parent in parents],
            "bases": [_dotted(base) for base in outside if outside != [Exception]],
        }


def _dotted(cls: type) -> str:
    return short_name(f"{cls.__module__}.{cls.__qualname__}")
