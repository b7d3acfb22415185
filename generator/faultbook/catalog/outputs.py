"""Reading `output`: which targets run, and where they write."""

import re
from pathlib import Path, PurePosixPath

from faultbook.catalog.model import Output, Placement
from faultbook.catalog.names import check_dotted, check_identifier, python_name
from faultbook.catalog.tree import Table, Text
from faultbook.diagnostics import Report, listed

# The targets that run unless they are switched off, with their usual folders.
USUAL_TARGETS = {"python": ".", "markdown": "docs", "pytest": "tests"}
TARGETS = (*USUAL_TARGETS, "openapi", "typescript", "rust", "c")

_OUTSIDE = ("dir", "path", "templates")


def read_output(folder: Path, output: Table, report: Report) -> Output:
    templates = relative_path(output, "templates", "", report)
    places: dict[str | Path, str | None] = dict(USUAL_TARGETS.items())
    targets = output.table("targets")
    for name in targets:
        if target := _find_target(name, folder, report):
            places[target] = relative_path(targets, name, USUAL_TARGETS.get(name, "."), report)
    for name in output.texts("helpers") if output.get("layout") == "module" else ():
        if name == "fastapi":
            report.error(name.span, "`fastapi` is a module of its own", "remove `layout: module`")
    module, attribute = output.get("module"), output.get("message_attribute")
    if module is not None:
        check_dotted(module, "a module", report)
    is_name = attribute is not None and check_identifier(attribute, "an attribute", report)
    if is_name and python_name(attribute) != attribute:
        report.error(attribute.span, f"an error needs the name `{attribute}` for itself")
    return Output(
        folder=folder / (relative_path(output, "dir", "generated", report) or "."),
        code=places["python"],
        tests=places["pytest"],
        placements=tuple(Placement(name, place) for name, place in places.items() if place),
        helpers=tuple(map(str, output.texts("helpers"))) if "helpers" in output else None,
        module=module and str(module),
        message_attribute=attribute and str(attribute),
        reexports=tuple(name for name in output.texts("reexport") if _is_import(name, report)),
        single_module=output.get("layout") == "module",
        line_length=output.get("line_length").integer if "line_length" in output else 88,
        templates=folder / templates if templates else None,
    )


def relative_path(table: Table, key: str, default: str, report: Report) -> str | None:
    text = table.get(key)
    if text is None or text.truth:
        return default
    if text.truth is False:
        return None
    path = PurePosixPath(text.replace("\\", "/"))
    if path.is_absolute() or re.match(r"[A-Za-z]:", text) or not text.isprintable():
        report.error(text.span, "this must be a relative path")
    elif ".." in path.parts and key not in _OUTSIDE:
        hint = "point `dir` at a folder that holds all the output"
        report.error(text.span, "this path must stay inside the output folder", hint)
    return str(path)


def _find_target(name: Text, folder: Path, report: Report) -> str | Path | None:
    if name in TARGETS:
        return str(name)
    own = folder / name.replace("\\", "/")
    if not re.search(r"[/\\]", name):
        hint = f"ours are {listed(TARGETS)}; name a folder of your own as `./{name}`"
        report.error(name.span, f"unknown target `{name}`", report.suggest(name, TARGETS, hint))
    elif not name.isprintable() or not (own / "target.yaml").is_file():
        report.error(name.span, f"`{name}` has no target.yaml", "paths start from the catalog")
    else:
        return own
    return None


def _is_import(name: Text, report: Report) -> bool:
    if "." not in name:
        report.error(name.span, "this goes by its dotted name", f"for example `my_library.{name}`")
    return "." in name and check_dotted(name, "an import", report)
