"""How one generated module spells types and outside classes, and what it must import for them."""

import sys
from collections.abc import Collection, Mapping
from typing import Any

from faultbook.catalog.names import natural_order, short_name, split_dotted
from faultbook.describe import Entry
from faultbook.literals import Code, literal
from faultbook.shapes import Tree
from faultbook.targets.python.linking import respelt

_OURS = ("error", "enum", "record")


class Imports:
    def __init__(
        self, data: Entry, classes: Mapping[str, Entry], homes: Mapping[str, str], module: str
    ) -> None:
        """`homes` has the module of each deferred class, and `module` is this one."""
        self._package, self._names = data["package"], set(data["python"]["names"])
        self._classes, self._homes, self._module = classes, homes, module
        self._aliases: dict[tuple[str, str], str] = {}
        self._annotations: dict[int, str] = {}
        # Module -> each name taken from it, with its alias; "" stands for the module itself.
        self._needed: dict[str, set[tuple[str, str]]] = {}
        self._typing_only: dict[str, set[tuple[str, str]]] = {}
        # The modules that annotations name, by their top package.
        self._later: dict[str, set[str]] = {}
        # The names that a member of some class hides from that class's annotations.
        self._hidden: set[str] = set()
        self.helpers: set[str] = set()

    def need(
        self, module: str, name: str = "", alias: str = "", *, typing_only: bool = False
    ) -> None:
        wanted = self._typing_only if typing_only else self._needed
        wanted.setdefault(module, set()).add((name, alias))

    def need_later(self, module: str) -> None:
        """Type checkers import it, and so does `get_type_hints`, but the package does not."""
        self.need(module, typing_only=True)
        self._later.setdefault(module.partition(".")[0], set()).add(module)
        self.helpers.add("_Later")

    def need_type(self, name: str) -> None:
        """For a default that is made of an enum or a record."""
        if "." in name:
            self.need(name.rpartition(".")[0])
        elif self._module != ".":
            self.need(".", name)

    def annotation(self, tree: Tree) -> str:
        if (known := self._annotations.get(id(tree))) is None:
            known = self._annotations[id(tree)] = self._spelt(tree)
        return known

    def past_members(self, members: list[str], annotation: str) -> str:
        """Use an alias for each name that one of a class's members hides."""
        for name in members:
            if (other := respelt(annotation, {name: f"_{name}_"})) != annotation:
                self._hidden.add(name)
                annotation = other
        return annotation

    def base(self, name: str) -> str:
        """A class that must exist when the module is imported."""
        if name.startswith("builtins."):
            return self._builtin(name)
        if "." not in name:
            return name
        module, inner = split_dotted(name)
        first, dot, rest = inner.partition(".")
        if (module, first) not in self._aliases:
            bare = first.lstrip("_")
            alias = f"_Outside{bare}" if bare[:1].isupper() else f"_outside_{bare}"
            while alias in self._aliases.values() or alias in self._names:
                alias += "_"
            self._aliases[module, first] = alias
            self.need(module, first, alias)
        return self._aliases[module, first] + dot + rest

    def reference(self, name: str, defined: Collection[str] | None = None) -> str:
        """A class for a rule. One given as text is looked up only when it is needed."""
        if name.startswith("builtins."):
            return Code(self._builtin(name))
        own = self._classes[name]["python"]["class"] if name in self._classes else None
        is_there = own and own not in self._homes and (defined is None or name in defined)
        return Code(own) if is_there else own or name

    def sections(self) -> dict[str, Any]:
        """The imports in isort's order: those that run, and those for type checkers."""
        checked = {m: names - self._needed.get(m, set()) for m, names in self._typing_only.items()}
        return {
            "needed": _sections(self._needed),
            "typing_only": _sections(checked),
            "later": [(top, sorted(self._later[top])) for top in sorted(self._later)],
            "deprecates": ("deprecated", "_deprecated") in checked.get("typing_extensions", ()),
            # It fills as the classes are written.
            "hidden": self._hidden,
        }

    def _builtin(self, name: str) -> str:
        short = short_name(name)
        if short not in self._names:
            return short
        self.need("builtins")
        return name

    def _spelt(self, tree: Tree) -> str:
        name, inside = tree["name"], [*map(self._spelt, tree["args"])]
        if tree["kind"] == "union":
            return " | ".join(inside)
        if name.startswith("builtins."):
            name = self._builtin(name)
        elif (
            "." not in name and tree["kind"] in _OURS and self._homes.get(name, ".") != self._module
        ):
            self.need_later(self._package)
            name = f"{self._package}.{name}"
        elif "." in name:
            self.need_later(split_dotted(name)[0])
        inside += map(literal, tree.get("choices", ()))
        inside += ["..."] if (name, tree["kind"]) == ("tuple", "list") else []
        return f"{name}[{', '.join(inside)}]" if inside else name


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
