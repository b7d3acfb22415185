"""Picking from `helpers/` the definitions that a package uses, and no others."""

import ast
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path

HELPERS = Path(__file__).parent / "helpers"

# Each private module of a package, with its docstring and the files that it is made of. Everything
# comes after what it needs when it is imported. Stored pickles name `_state` and `_catalog`.
MODULES = {
    "_state": (
        "What an error holds and shows, and how it is copied and sent.",
        (
            *("_fault", "_names", "_help", "_registry", "_location", "_display", "_poison"),
            *("_state", "_copying", "_constructors", "_wording", "_types", "_lookup"),
            *("_encoder", "_readers", "_wire", "_decoder", "_problem", "_telemetry"),
        ),
    ),
    "_catalog": (
        "Making errors from other exceptions, and finding where they arose.",
        ("_catalog", "_boundary", "_native"),
    ),
}


class NameTaken(Exception):
    """The catalog has a name that generated code needs. The text is that name."""


@dataclass(frozen=True, eq=False)
class Definition:
    """A class, a function or a constant at the top level of a helper's file."""

    name: str
    module: str
    source: str
    typing_only: bool
    # Each name that its file imports, with its module ("" if it is one) and whether only type
    # checkers need it.
    imports: dict[str, tuple[str, bool]]

    @cached_property
    def node(self) -> ast.stmt:
        return ast.parse(self.source.lstrip()).body[0]

    @cached_property
    def _parts(self) -> list[ast.AST]:
        return list(ast.walk(self.node))

    @cached_property
    def names(self) -> set[str]:
        return {part.id for part in self._parts if isinstance(part, ast.Name)}

    @cached_property
    def attributes(self) -> set[object]:
        """Those that it reads, be they after a dot or given to `getattr`."""
        after_dots = {part.attr for part in self._parts if isinstance(part, ast.Attribute)}
        return after_dots | {part.value for part in self._parts if isinstance(part, ast.Constant)}

    @property
    def is_block(self) -> bool:
        """A class or a function, which stands between blank lines."""
        return hasattr(self.node, "body")


def link(roots: Iterable[str], options: frozenset[str]) -> dict[str, Definition]:
    """The roots and all that they use, in the order in which they can be defined."""
    known, waiting = _definitions(), list(roots)
    found: dict[str, Definition] = {}
    while waiting:
        if (name := waiting.pop()) not in found:
            mentioned = frozenset(each for each in options if each in known[name].source)
            found[name] = _decided(known[name], mentioned)
            waiting += found[name].names & known.keys()
    return {name: found[name] for name in known if name in found}


def folded(linked: dict[str, Definition]) -> dict[str, Definition]:
    """The same, with the classes that add to `_Fault` made part of it.

    Python searches every ancestor when it makes a class, so each costs time at every import.
    """
    family: dict[str, Definition] = {}
    for name, each in linked.items():
        if name == "_Fault" or family.keys() & _bases(each):
            family[name] = each
    if len(family) < 2:
        return linked
    body, spellings = _merged(family, linked)
    spellings |= {name: "_Fault" for name in family if name != "_Fault"}
    # It takes the place of the last of them, as whatever they need stands before that.
    *_, last = family
    imports = {name: how for each in family.values() for name, how in each.imports.items()}
    base = replace(
        family["_Fault"], source=f"class _Fault(BaseException):\n{body}", imports=imports
    )
    result = {}
    for name, each in (linked | {last: base}).items():
        if name == last or name not in family:
            source = respelt(each.source, spellings)
            result[each.name] = each if source == each.source else replace(each, source=source)
    return result


def _merged(
    family: dict[str, Definition], linked: dict[str, Definition]
) -> tuple[str, dict[str, str]]:
    """The body of the one class, and the new spelling of each method that had to give way.

    A method replaces an earlier one of its name, which is kept only if something calls it.
    """
    members: dict[str, tuple[str, list[str]]] = {}
    spellings, settings = {}, []
    for owner, each in family.items():
        lines = each.source.split("\n")
        for node in getattr(each.node, "body", ()):
            first = min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))
            text = "\n".join(lines[first - 1 : node.end_lineno])
            if not isinstance(node, ast.FunctionDef):
                settings.append(text)
                continue
            earlier, texts = members.get(node.name, (owner, []))
            if earlier != owner:
                kept = f"__fault_plain_{node.name.strip('_').removeprefix('fault_')}__"
                members[kept] = earlier, [texts[0].replace(node.name, kept, 1)]
                spellings[f"{earlier}.{node.name}"] = f"_Fault.{kept}"
            members[node.name] = owner, [*texts, text] if earlier == owner else [text]
    # A call counts only if the method that makes it is itself still there.
    rest = [each.source for name, each in linked.items() if name not in family]
    called = "".join([*rest, *(text for _, texts in members.values() for text in texts)])
    for old, new in spellings.items():
        if f"{old}(" not in called:
            del members[new.removeprefix("_Fault.")]
    methods = [text for _, texts in members.values() for text in texts]
    return "\n\n".join(["\n".join(settings), *methods]), spellings


def _bases(definition: Definition) -> list[str]:
    return [*map(ast.unparse, getattr(definition.node, "bases", ()))]


def respelt(source: str, spellings: Mapping[str, str]) -> str:
    """The source with other spellings for some names, which may be dotted."""
    if not (spellings := {name: new for name, new in spellings.items() if name in source}):
        return source
    lines = source.encode().split(b"\n")
    nodes = [n for n in ast.walk(ast.parse(source)) if isinstance(n, (ast.Name, ast.Attribute))]
    for node in sorted(nodes, key=lambda node: node.col_offset, reverse=True):
        line, start, end = lines[node.lineno - 1], node.col_offset, node.end_col_offset
        if (spelling := spellings.get(line[start:end].decode(errors="replace"))) is not None:
            lines[node.lineno - 1] = line[:start] + spelling.encode() + line[end:]
    return b"\n".join(lines).decode()


@cache
def _decided(definition: Definition, options: frozenset[str]) -> Definition:
    """The definition, with each `if _WITH_X:` decided by whether `options` has that name."""
    if "_WITH_" not in definition.source:
        return definition
    lines: list[str | None] = [*definition.source.split("\n")]
    for node in ast.walk(definition.node):
        match node:
            case ast.If(ast.Name(option), body) if option.startswith("_WITH_"):
                start, middle, end = node.lineno, body[-1].end_lineno or 0, node.end_lineno or 0
                kept = range(start, middle) if option in options else range(middle + 1, end)
                for n in range(start - 1, end):
                    line = lines[n]
                    lines[n] = line.removeprefix("    ") if line is not None and n in kept else None
    source = "\n".join(line for line in lines if line is not None).rstrip()
    # A block of methods leaves the blank line before it, and brings one of its own.
    source = source.replace("\n\n\n", "\n\n")
    return replace(definition, source=source)


@cache
def _definitions() -> dict[str, Definition]:
    files = [(module, name) for module, (_, names) in MODULES.items() for name in names]
    return {each.name: each for module, name in files for each in _read(module, name)}


def _read(module: str, file: str) -> Iterable[Definition]:
    text = (HELPERS / f"{file}.py").read_text(encoding="utf-8")
    tree, lines = ast.parse(text), text.split("\n")
    imports: dict[str, tuple[str, bool]] = {}
    statements = [(node, False) for node in tree.body]
    statements += [
        (node, True) for guard in tree.body if isinstance(guard, ast.If) for node in guard.body
    ]
    for node, typing_only in statements:
        match node:
            case ast.Import([alias]):
                imports[alias.name] = ("", typing_only)
            # What one helper takes from another is found by its name.
            case ast.ImportFrom(origin, aliases, level) if not (origin and level):
                imports |= {alias.name: (origin or ".", typing_only) for alias in aliases}
            case (
                ast.ClassDef(name)
                | ast.FunctionDef(name)
                | ast.Assign([ast.Name(name)])
                | ast.AnnAssign(ast.Name(name))
            ) if name != "TYPE_CHECKING":
                first = node.lineno - 1
                while lines[first - 1].startswith("#"):
                    first -= 1
                source = "\n".join(lines[first : node.end_lineno])
                yield Definition(name, module, source, typing_only, imports)
