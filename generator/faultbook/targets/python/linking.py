"""Picking from `helpers/` the definitions that a package uses, and no others."""

import ast
import builtins
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

HELPERS = Path(__file__).parent / "helpers"

# Each comes after those that it needs when it is imported.
_FILES = (
    *("_fault", "_help", "_names", "_display", "_poison", "_state", "_constructors", "_catalog"),
    *("_lookup", "_boundary", "_encoder", "_decoder", "_wire", "_problem"),
    *("_telemetry", "_native"),
)
_PROSE = r'"""[^"]*(?:"(?!"")[^"]*)*"""|#.*'
_WORD = re.compile(rf'{_PROSE}|(?<!f)"[^"\n{{}}]*"|\.\w+|(\w+)')


@dataclass(frozen=True, eq=False)
class Definition:
    name: str
    file: "HelperFile"
    source: str
    bases: tuple[str, ...]
    typing_only: bool
    # A class or a function, which stands between blank lines.
    is_block: bool

    @property
    def words(self) -> frozenset[str]:
        return _words(self.source)


@dataclass(eq=False)
class HelperFile:
    name: str
    doc: str
    # Each imported name, with its module ("" if it is one) and whether only checkers need it.
    imports: dict[str, tuple[str, bool]] = field(default_factory=dict)


def link(roots: Iterable[str]) -> dict[str, Definition]:
    """The roots and all that they use, in the order in which they can be defined."""
    known, found, waiting = definitions(), set(), list(roots)
    while waiting:
        if (name := waiting.pop()) not in found:
            found.add(name)
            waiting += known[name].words & known.keys()
    return {name: each for name, each in known.items() if name in found}


def error_bases(linked: dict[str, Definition]) -> list[str]:
    """The linked classes that add to `_Fault`, less those that another derives from."""
    family: dict[str, Definition] = {}
    for name, each in linked.items():
        if name == "_Fault" or not family.keys().isdisjoint(each.bases):
            family[name] = each
    inherited = {base for each in family.values() for base in each.bases}
    return [name for name in reversed(family) if name not in inherited]


def unshadowed(source: str, taken: Collection[str]) -> str:
    """Spell in full each builtin whose name the module gives to something else."""
    hidden = {word for word in _words(source) if word in taken and hasattr(builtins, word)}
    return (
        _WORD.sub(lambda m: f"builtins.{m[1]}" if m[1] in hidden else m[0], source)
        if hidden
        else source
    )


@cache
def definitions() -> dict[str, Definition]:
    return {each.name: each for name in _FILES for each in _read(name)}


@cache
def _words(source: str) -> frozenset[str]:
    return frozenset(_WORD.findall(source))


def _read(name: str) -> Iterable[Definition]:
    text = (HELPERS / f"{name}.py").read_text(encoding="utf-8")
    tree, lines = ast.parse(text), text.split("\n")
    file = HelperFile(name, ast.get_docstring(tree) or "")
    statements = [(node, False) for node in tree.body]
    statements += [
        (node, True) for guard in tree.body if isinstance(guard, ast.If) for node in guard.body
    ]
    for node, typing_only in statements:
        match node:
            case ast.Import([alias]):
                file.imports[alias.name] = ("", typing_only)
            case ast.ImportFrom(module, aliases, level) if module != "__future__":
                origin = "." * level + (module or "")
                file.imports |= {alias.name: (origin, typing_only) for alias in aliases}
            case (
                ast.ClassDef(defined)
                | ast.FunctionDef(defined)
                | ast.Assign([ast.Name(defined)])
                | ast.AnnAssign(ast.Name(defined))
            ) if defined != "TYPE_CHECKING":
                first = node.lineno - 1
                while lines[first - 1].startswith("#"):
                    first -= 1
                source = "\n".join(lines[first : node.end_lineno])
                bases = tuple(map(ast.unparse, getattr(node, "bases", ())))
                yield Definition(defined, file, source, bases, typing_only, hasattr(node, "body"))
