"""Finding the hand-written scenarios, for the reference. They are parsed here, never run."""

import ast
from dataclasses import dataclass

from faultbook.catalog.model import Catalog, ErrorClass
from faultbook.diagnostics import Report, Span
from faultbook.python_source import parse_python, span_of

PREFIX = "trigger_"


@dataclass(frozen=True)
class Trigger:
    file: str
    source: str
    span: Span


def find_triggers(catalog: Catalog, report: Report) -> dict[ErrorClass, Trigger]:
    """Faults here are warnings: the generated tests fail on them, and may be what is needed."""
    wanted = {PREFIX + cls.slug: cls for cls in catalog.raisable}
    folder = catalog.path.parent / catalog.triggers
    found: dict[ErrorClass, Trigger] = {}
    for path in sorted(folder.rglob("*.py")):
        file, tree = parse_python(path, report.warning)
        for node in tree.body if tree else ():
            if not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
                continue
            if not (name := node.name).startswith(PREFIX):
                continue
            span = span_of(file, node).narrowed(name)
            if (cls := wanted.get(name)) is None:
                report.warning(
                    span, f"`{name}` is named for no error", report.suggest(name, wanted)
                )
            elif cls in found:
                report.warning(span, f"`{name}` is also defined at {found[cls].span}")
            else:
                first = min(each.lineno for each in (node, *node.decorator_list))
                source = "\n".join(file.lines[first - 1 : node.end_lineno])
                place = f"{catalog.triggers}/{path.relative_to(folder).as_posix()}"
                found[cls] = Trigger(place, source, span)
    return found
