"""Showing the answers: as a table, as a chain of calls, and for the errors' pages."""

import ast
import sys
from collections import defaultdict

from rich.console import Console
from rich.table import Table
from rich.text import Text

from faultbook.diagnostics import FaultbookFailure, did_you_mean, listed, printable
from faultbook.tools.raises.analysis import Analysis, Summary
from faultbook.tools.raises.values import ANYTHING, Entry, Raised


def print_table(analysis: Analysis) -> None:
    """On a terminal, a table that fits it. Anywhere else, a line for each function."""
    functions = analysis.functions()
    rows = {
        printable(name): ", ".join(each["raises"] + [ANYTHING] * (not each["complete"]))
        for name, each in functions.items()
        if each["raises"]
    }
    if sys.stdout.isatty() and rows:
        table = Table(box=None, pad_edge=False)
        table.add_column("Function", overflow="fold", style="cyan")
        table.add_column("May raise", overflow="fold")
        for row in rows.items():
            table.add_row(*map(Text, row))
        Console().print(table)
        print()
    else:
        for name, errors in rows.items():
            print(f"{name}: {errors}")
    print(f"{len(rows)} of {len(functions)} functions may raise these errors.")
    unsure = [name in rows for name, each in functions.items() if not each["complete"]]
    if any(unsure):
        print(f"In {sum(unsure)}, marked `{ANYTHING}`, an unresolved call may raise more.")
    if not all(unsure):
        print(f"Of those not listed, {unsure.count(False)} make an unresolved call; see `--json`.")


def why(analysis: Analysis, function: str, error: str) -> tuple[list[str], bool]:
    """The lines of a shortest chain from a function to an error, and whether there is one."""
    program, name = analysis.program, _find_function(analysis, function)
    followed = [*filter(program.is_followed, [*program.members, *program.declared])]
    labels = {*map(program.label, followed), *program.labelled}
    labels.update(program.label(e) for each in analysis.answers[name] for e in each.errors)
    if error != ANYTHING and error not in labels and error not in followed:
        raise FaultbookFailure(f"there is no error `{error}`" + _hint(did_you_mean(error, labels)))
    sought = {each for each in followed if error in (each, program.label(each))}
    sought.update([program.name_of(program.labelled[error])] if error in program.labelled else [])
    frames = [frame for each in analysis.answers[name] for frame in each.frames]
    chain = analysis.chain(
        frames, lambda e: program.label(e) == error or bool(program.ancestors(e) & sought)
    )
    if chain:
        return [line for step in chain for line in _step(step)], True
    if error == ANYTHING:
        return [f"{name} makes no unresolved call."], False
    unresolved = analysis.chain(frames, lambda each: each == ANYTHING)
    if not unresolved:
        return [f"{name} cannot raise {error}."], False
    lines = [line for step in unresolved for line in _step(step)]
    return [f"{name} is not seen to raise {error}, but this is unresolved:", *lines], False


def public_functions(analysis: Analysis) -> dict[str, Summary]:
    """The errors of each public function, under the name by which users know it.

    Those are what a package lists in `__all__`, or else all that have no leading underscore.
    """
    functions = analysis.functions()
    return {name: functions[own] for name, own in sorted(_public_names(analysis).items())}


def _public_names(analysis: Analysis) -> dict[str, str]:
    program, found = analysis.program, {}
    for module in analysis.modules:
        top = program.symbols.modules.get(module.name.partition(".")[0], module)
        exported = _exported(top.tree)
        if exported is None and not any(part.startswith("_") for part in module.name.split(".")):
            exported = [name for name in module.variables if not name.startswith("_")]
        elif module is not top:
            continue
        for name in exported or ():
            public = f"{module.name}.{name}"
            found[public] = target = program.symbols.follow(public)
            for owner in reversed(program.types.mro(target)):
                for method in program.members.get(owner, ()):
                    if not method.startswith("_") or (
                        method.endswith("__") and method != "__del__"
                    ):
                        found[f"{public}.{method}"] = f"{owner}.{method}"
    return {name: own for name, own in found.items() if own in analysis.answers}


def raised_by(analysis: Analysis) -> dict[str, list[str]]:
    """For each error, the public functions that may raise it."""
    found = defaultdict(list)
    for function, summary in public_functions(analysis).items():
        for error in summary["raises"]:
            found[error].append(function)
    return dict(found)


def _exported(tree: ast.Module) -> list[str] | None:
    lists = [
        node
        for node in tree.body
        if isinstance(node, ast.Assign | ast.AnnAssign | ast.AugAssign)
        if any(getattr(each, "id", "") == "__all__" for each in ast.iter_child_nodes(node))
    ]
    texts = (each for node in lists for each in ast.walk(node) if isinstance(each, ast.Constant))
    return [str(text.value) for text in texts] or None


def _find_function(analysis: Analysis, given: str) -> str:
    """By its own or its public name, or by an end of one that fits no other function."""
    names = _public_names(analysis) | {name: name for name in analysis.answers}
    ending = {own for name, own in names.items() if name.endswith(f".{given}")}
    fitting = [names[given]] if given in names else sorted(ending)
    if len(fitting) > 1:
        shown = listed(fitting[:5], "or") + ", among others" * (len(fitting) > 5)
        raise FaultbookFailure(f"`{given}` may be {shown}")
    if not fitting:
        ends = {".".join(name.split(".")[-given.count(".") - 1 :]) for name in names}
        raise FaultbookFailure(f"there is no function `{given}`" + _hint(did_you_mean(given, ends)))
    return fitting[0]


def _step(step: Raised) -> list[str]:
    # The call from outside is no line of the user's.
    if isinstance(step.frame.node, Entry) and step.via and step.via.node is step.node:
        return []
    file, line = step.frame.module.file, getattr(step.node, "lineno", 1)
    lines = [f"{file.name}:{line}: in {step.frame.name}", f"    {file.lines[line - 1].strip()}"]
    return [*map(printable, lines)]


def _hint(text: str) -> str:
    return f"; {text}" if text else ""
