"""How one generated module spells types and outside classes, and what it must import for them."""

import re
import sys
from collections.abc import Iterable

from faultbook.catalog.model import Catalog
from faultbook.catalog.names import short_name, split_dotted
from faultbook.catalog.types import LITERAL, Type
from faultbook.emit.layout import Layout
from faultbook.emit.python import Code, Group, String, annotation, import_order


class Imports:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        # Narrow lines with trailing commas are left alone, whatever the line length.
        self._layout = Layout(88)
        self._aliases: dict[tuple[str, str], str] = {}
        # Module -> names taken from it; "" stands for the module itself.
        self.needed: dict[str, set[str]] = {}
        self.typing_only: dict[str, set[str]] = {}
        self.mentioned_classes: set[str] = set()

    def need(self, module: str, name: str = "", *, typing_only: bool = False) -> None:
        (self.typing_only if typing_only else self.needed).setdefault(module, set()).add(name)

    def annotation(self, kind: Type) -> str:
        return annotation(self._spelt(kind))

    def base(self, name: str) -> str:
        """An outside class that must exist when the module is imported."""
        if name.startswith("builtins."):
            return self._builtin(name, typing_only=False)
        module, inner = split_dotted(name)
        first, dot, rest = inner.partition(".")
        if (module, first) not in self._aliases:
            alias = f"_Outside{first}" if first[0].isupper() else f"_outside_{first}"
            while alias in self._aliases.values():
                alias += "_"
            self._aliases[module, first] = alias
            self.need(module, f"{first} as {alias}")
        return self._aliases[module, first] + dot + rest

    def reference(self, name: str, *, by_name: bool = False) -> Code:
        """A class for a rule. One given as a string is looked up only when it is needed."""
        if name.startswith("builtins."):
            return self._builtin(name, typing_only=False)
        cls = self._catalog.classes.get(name)
        return String(name) if by_name or cls is None or cls.deferred else name

    def block(self, *, typing_only: bool = False) -> str:
        wanted = self.typing_only if typing_only else self.needed
        if typing_only:
            wanted = {m: names - self.needed.get(m, set()) for m, names in wanted.items()}
        sections: dict[tuple[int, str], list[str]] = {}
        for module in sorted(module for module, names in wanted.items() if names):
            top = module.partition(".")[0]
            rank = 2 if not top else 0 if top in sys.stdlib_module_names else 1
            sections.setdefault((rank, top if rank == 1 else ""), []).append(module)
        depth = 1 if typing_only else 0
        parts = []
        for n, key in enumerate(keys := sorted(sections)):
            modules = sorted(sections[key], key=str.lower)
            lines = [f"{'    ' * depth}import {m}" for m in modules if "" in wanted[m]]
            lines += [line for m in modules for line in self._from(m, wanted[m] - {""}, depth)]
            if n and key[0] == keys[n - 1][0]:
                # Which of these packages is the user's own is not known here.
                lines.insert(0, f"{'    ' * depth}# isort: split")
            parts.append("\n".join(lines))
        return "\n\n".join(parts)

    def _from(self, module: str, names: Iterable[str], depth: int) -> list[str]:
        ordered = sorted(names, key=lambda n: (import_order(n)[0], import_order(n.lower())[1]))
        plain = [name for name in ordered if " as " not in name]
        lines = []
        for group in ([plain] if plain else []) + [[n] for n in ordered if " as " in n]:
            line = f"{'    ' * depth}from {module} import {', '.join(group)}"
            if not self._layout.fits(line):
                code = Group(f"from {module} import (", tuple(group), ")")
                line = self._layout.statement(code, depth)
            lines.append(line)
        return lines

    def _builtin(self, name: str, *, typing_only: bool) -> str:
        short = short_name(name)
        if short not in self._catalog.classes:
            return short
        self.need("builtins", typing_only=typing_only)
        return name

    def _spelt(self, kind: Type) -> Type:
        name = kind.name
        if name in (LITERAL, "typing.Any"):
            self.need("typing", name.removeprefix("typing."), typing_only=True)
        elif name.startswith("builtins."):
            name = self._builtin(name, typing_only=True)
        elif re.search(r"\w\.\w", name):
            self.need(split_dotted(name)[0], typing_only=True)
        elif name in self._catalog.classes:
            self.mentioned_classes.add(name)
        return Type(name, tuple(map(self._spelt, kind.args)), kind.choices)
