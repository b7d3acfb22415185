"""How one generated module spells types and outside classes, and what it must import for them."""

import sys
from typing import Any

from faultbook.catalog.model import Catalog
from faultbook.catalog.names import natural_order, short_name, split_dotted
from faultbook.catalog.types import LITERAL, Type
from faultbook.literals import Name, annotation


class Imports:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._aliases: dict[tuple[str, str], str] = {}
        self._annotations: dict[Type, str] = {}
        # Module -> each name taken from it, with its alias; "" stands for the module itself.
        self._needed: dict[str, set[tuple[str, str]]] = {}
        self._typing_only: dict[str, set[tuple[str, str]]] = {}
        self.mentioned_classes: set[str] = set()
        self.helpers: set[str] = set()

    def need(
        self, module: str, name: str = "", alias: str = "", *, typing_only: bool = False
    ) -> None:
        wanted = self._typing_only if typing_only else self._needed
        wanted.setdefault(module, set()).add((name, alias))

    def annotation(self, kind: Type) -> str:
        if (known := self._annotations.get(kind)) is None:
            known = self._annotations[kind] = annotation(self._spelt(kind))
        return known

    def base(self, name: str) -> str:
        """A class that must exist when the module is imported."""
        if name.startswith("builtins."):
            return self._builtin(name, typing_only=False)
        if "." not in name:
            return name
        module, inner = split_dotted(name)
        first, dot, rest = inner.partition(".")
        if (module, first) not in self._aliases:
            bare = first.lstrip("_")
            alias = f"_Outside{bare}" if bare[:1].isupper() else f"_outside_{bare}"
            while alias in self._aliases.values() or alias in self._catalog.names:
                alias += "_"
            self._aliases[module, first] = alias
            self.need(module, first, alias)
        return self._aliases[module, first] + dot + rest

    def reference(self, name: str, *, by_name: bool = False) -> str:
        """A class for a rule. One given as text is looked up only when it is needed."""
        if name.startswith("builtins."):
            return Name(self._builtin(name, typing_only=False))
        cls = self._catalog.classes.get(name)
        return name if by_name or cls is None or cls.deferred else Name(name)

    def sections(self) -> dict[str, list[dict[str, Any]]]:
        """The imports in isort's order: those that run, and those for type checkers."""
        checked = {m: names - self._needed.get(m, set()) for m, names in self._typing_only.items()}
        return {"needed": _sections(self._needed), "typing_only": _sections(checked)}

    def _builtin(self, name: str, *, typing_only: bool) -> str:
        short = short_name(name)
        if short not in self._catalog.names:
            return short
        self.need("builtins", typing_only=typing_only)
        return name

    def _spelt(self, kind: Type) -> Type:
        name = kind.name
        if name in (LITERAL, "typing.Any"):
            self.need("typing", name.removeprefix("typing."), typing_only=True)
        elif name.startswith("builtins."):
            name = self._builtin(name, typing_only=True)
        elif "." in name.strip("."):
            self.need(split_dotted(name)[0], typing_only=True)
        elif name in self._catalog.classes:
            self.mentioned_classes.add(name)
        return Type(name, tuple(map(self._spelt, kind.args)), kind.choices)


def import_order(name: str) -> tuple[int, list[str | int]]:
    """Ruff's order for `__all__`: constants, classes, the rest; numbers by value."""
    rank = 0 if len(name) > 1 and name.isupper() else 1 if name[0].isupper() else 2
    return rank, natural_order(name)


def _member_order(name: str) -> tuple[int, list[str | int]]:
    return import_order(name)[0], natural_order(name.lower())


def _sections(wanted: dict[str, set[tuple[str, str]]]) -> list[dict[str, Any]]:
    groups: dict[tuple[int, str], list[str]] = {}
    for module in sorted((module for module, names in wanted.items() if names), key=str.lower):
        top = module.partition(".")[0]
        rank = 2 if not top else 0 if top in sys.stdlib_module_names else 1
        groups.setdefault((rank, top if rank == 1 else ""), []).append(module)
    sections: list[dict[str, Any]] = []
    for (rank, _), modules in sorted(groups.items()):
        taken = []
        for module in modules:
            pairs = sorted(wanted[module] - {("", "")}, key=lambda p: _member_order(p[0]))
            plain = [name for name, alias in pairs if not alias]
            rows = [([name], alias) for name, alias in pairs if alias] + (
                [(plain, "")] if plain else []
            )
            rows.sort(key=lambda row: _member_order(row[0][0]))
            taken += [{"module": module, "names": names, "alias": alias} for names, alias in rows]
        whole = [module for module in modules if ("", "") in wanted[module]]
        # Which of the outside packages is the user's own is not known here.
        split = bool(sections) and sections[-1]["rank"] == rank
        sections.append({"rank": rank, "split": split, "modules": whole, "taken": taken})
    return sections
