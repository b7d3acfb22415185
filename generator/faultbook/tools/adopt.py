"""Drafting a catalog from a module's exception classes."""

import importlib
import inspect
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

import yaml

from faultbook.catalog.names import short_name
from faultbook.catalog.namespace import is_available
from faultbook.diagnostics import FaultbookFailure, listed
from faultbook.tools.constructors import read_constructor

# What Python itself puts in a class.
_AUTOMATIC = {
    *("__annotations__", "__annotate_func__", "__annotations_cache__", "__classdictcell__"),
    *("__dict__", "__doc__", "__firstlineno__", "__module__", "__static_attributes__"),
    *("__qualname__", "__slotnames__", "__weakref__"),
}


class _Dumper(yaml.SafeDumper):
    """Writes as a person would: lists on one line, and paragraphs as blocks."""

    def represent_data(self, data: Any) -> yaml.Node:
        if isinstance(data, list):
            return self.represent_sequence("tag:yaml.org,2002:seq", data, flow_style=True)
        if isinstance(data, str) and "\n" in data:
            return self.represent_scalar("tag:yaml.org,2002:str", data, style="|")
        return super().represent_data(data)


def draft_catalog(name: str) -> tuple[str, list[str]]:
    """Return the catalog's text, and a line for each thing that it leaves out."""
    draft = _Draft(_import(name))
    document = draft.document()
    sections = [
        yaml.dump({key: value}, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=88)
        for key, value in document.items()
        if value
    ]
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
        self._names: dict[type, str] = {}
        self._aliases: dict[type, list[str]] = {}
        self._templated: set[type] = set()
        self._codes: set[str] = set()
        self._gather()

    def document(self) -> dict[str, Any]:
        tops = [cls for cls in self._names if not self._parents(cls)]
        size = {top: sum(issubclass(cls, top) for cls in self._names) for top in tops}
        root = max(tops, key=size.__getitem__)
        if size[root] > 1 or "__init__" not in vars(root):
            base = {"name": self._names[root], **self._entry(root, can_format=False)}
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
        is_standard = package.partition(".")[0] in sys.stdlib_module_names
        if is_standard or hasattr(self._module, "__path__"):
            package = f"{package.replace('.', '_')}_errors"
        return {
            "package": package,
            "output": {"layout": "module"},
            "base": base,
            "errors": {name: errors[cls] for cls, name in self._names.items() if cls in errors},
        }

    def _gather(self) -> None:
        home = self._module.__name__
        for name, value in vars(self._module).items():
            origin = getattr(value, "__module__", None) if callable(value) else None
            if not isinstance(origin, str) or not f"{origin}.".startswith(f"{home}."):
                continue
            if not isinstance(value, type) or not issubclass(value, BaseException):
                self.left_behind.append(f"{name}: not an exception; keep it in another module")
            elif not is_available(name):
                self.left_behind.append(f"{name}: a catalog cannot use this name")
            elif self._names.setdefault(value, name) != name:
                self._aliases.setdefault(value, []).append(name)
                self.left_behind.append(f"{name}: kept as a former name, so it now warns")
        if not self._names:
            raise FaultbookFailure(f"{home} defines no exception classes")

    def _parents(self, cls: type) -> list[type]:
        return [base for base in self._bases(cls) if base in self._names]

    def _bases(self, cls: type) -> list[type]:
        """The direct bases, looking through those of this module that are not drafted."""
        found = []
        for base in cls.__bases__:
            hidden = base.__module__ == self._module.__name__ and base not in self._names
            found += self._bases(base) if hidden else [base]
        return [base for base in dict.fromkeys(found) if base is not object]

    def _entry(self, cls: type, *, can_format: bool = True) -> dict[str, Any]:
        name, members = self._names[cls], vars(cls).keys() - _AUTOMATIC
        entry: dict[str, Any] = {}
        code = vars(cls).get("code")
        if (
            can_format
            and isinstance(code, str)
            and code.split() == [code]
            and code not in self._codes
        ):
            entry["code"] = code
            self._codes.add(code)
            members.remove("code")
        if cls.__doc__:
            entry["doc"] = inspect.cleandoc(cls.__doc__)
        entry |= self._ancestry(cls)
        parents = self._parents(cls)
        # A parent's constructor may add to what this one passes up.
        is_plain = not any(
            "__init__" in vars(c) or "__str__" in vars(c)
            for c in cls.__mro__[1:]
            if c.__module__ != "builtins"
        )
        if can_format and is_plain and "__init__" in members and (found := read_constructor(cls)):
            entry |= {key: value for key, value in found.items() if value}
            members -= {"__init__", "__str__"}
            self._templated.add(cls)
            if "__str__" in vars(cls):
                self.left_behind.append(f"{name}: `args` becomes the message alone")
        elif not parents or ("__init__" in members and self._templated.intersection(cls.__mro__)):
            entry["freeform"] = True
        if cls in self._aliases:
            entry["renamed_from"] = self._aliases[cls]
        if members:
            self.left_behind.append(f"{name}: {listed(sorted(members))}; move to a `mixin`")
        return entry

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
        entry = {
            "parents": [self._names[parent] for parent in parents],
            "bases": [_dotted(base) for base in outside if outside != [Exception]],
        }
        return {key: value for key, value in entry.items() if value}


def _dotted(cls: type) -> str:
    return short_name(f"{cls.__module__}.{cls.__qualname__}")
