"""From a checked catalog to the text of each output file.

A target is a folder with a manifest and templates. Each rule of the manifest runs one template on
the catalog's description, either once or for each entry of a list. Nothing is written here.
"""

import posixpath
import re
from collections.abc import Iterable, Mapping
from functools import partial
from importlib import import_module
from itertools import chain
from pathlib import Path
from typing import Any

from faultbook.catalog.model import Catalog, Placement
from faultbook.catalog.outputs import USUAL_TARGETS
from faultbook.catalog.tree import Text
from faultbook.catalog.triggers import find_triggers
from faultbook.describe import describe, entries_of, listing
from faultbook.diagnostics import (
    MAX_SHOWN,
    CatalogFailure,
    Diagnostic,
    FaultbookFailure,
    Report,
    did_you_mean,
)
from faultbook.manifest import FileRule, read_manifest
from faultbook.output import MANIFEST, MARK
from faultbook.parallel import at_once
from faultbook.targets.python.layout import formatted
from faultbook.targets.python.linking import NameTaken
from faultbook.templates import BUILT_IN, Templates, override_folder

_LISTS = ("errors", "categories", "classes")
# With fewer classes, more processes would not pay for themselves.
_FORK_ABOVE = 500
_PLACEHOLDER = re.compile(r"\{([^{}]*)\}")


def render(
    catalog: Catalog, report: Report, raised_by: Mapping[str, list[str]] | None = None
) -> dict[str, str]:
    """Warnings go to `report`. A fault in a target, or one that only a target sees, raises."""
    refusals = Report(MAX_SHOWN)
    variables = _variables(catalog, report, refusals) | {"raised_by": raised_by or {}}
    overrides = catalog.output.templates
    if overrides is not None and not overrides.is_dir():
        raise FaultbookFailure(f"`output.templates` names no folder: {overrides}")
    built_in = Templates(overrides, variables)
    built_in.check_overrides()
    placements = catalog.output.placements
    jobs = [_Target(place, variables, built_in, refusals).files for place in placements]
    try:
        is_large = len(variables["classes"]) > _FORK_ABOVE
        made = at_once(jobs) if is_large and jobs else [job() for job in jobs]
    except NameTaken as taken_name:
        name = catalog.names[str(taken_name)]
        message = f"generated code needs the name `{name}` for itself"
        raise _fault(name, message, "choose another name") from None
    return _by_path(chain.from_iterable(made))


def _variables(catalog: Catalog, report: Report, refusals: Report) -> dict[str, Any]:
    """What every template sees."""
    data = describe(catalog)
    triggers = find_triggers(catalog, report)
    return {
        "data": data,
        "errors": data["errors"],
        "categories": data["categories"],
        "classes": [*data["categories"], *data["errors"]],
        "entries": entries_of(data),
        "package": catalog.package,
        "scenarios": {c.slug: {"file": t.file, "source": t.source} for c, t in triggers.items()},
        "listing": listing({"generated": MARK, **data}),
        "line_length": catalog.output.line_length,
        "mark": MARK,
        "refuse": partial(_refuse, catalog, refusals),
    }


def _by_path(made: Iterable[tuple[str, str]]) -> dict[str, str]:
    files: dict[str, str] = {}
    # Letter case is ignored, as some file systems do.
    taken = {MANIFEST}
    for path, text in made:
        if path.lower() in taken:
            raise FaultbookFailure(f"{path} would be written twice; give each file its own path")
        taken.add(path.lower())
        files[path] = text
    return files


class _Target:
    """A built-in target, which has a name, or a user's own, which has a path."""

    def __init__(
        self, placement: Placement, variables: dict[str, Any], built_in: Templates, refusals: Report
    ) -> None:
        self._target = placement.target
        self._output_folder = placement.folder
        self._variables = variables
        self._refusals = refusals
        if isinstance(self._target, Path):
            self._source_folder = self._target
            self._templates = Templates(self._target, variables)
        else:
            self._source_folder = BUILT_IN / self._target
            self._templates = built_in

    def files(self) -> list[tuple[str, str]]:
        """The path and the text of each file that its manifest asks for."""
        if self._target in USUAL_TARGETS:
            module = import_module(f"faultbook.targets.{self._target}.facts")
            self._variables = self._variables | module.facts(self._variables["data"])
        files = []
        for rule in read_manifest(self._source_folder):
            template = self._template(rule.template)
            for item in self._items(rule.each):
                values = self._variables | item
                if rule.when is None or self._holds(rule.when, values):
                    files.append(self._file(rule, template, values))
        self._refusals.raise_if_failed()
        return files

    def _file(self, rule: FileRule, template: str, values: dict[str, Any]) -> tuple[str, str]:
        path = self._path(rule.path, values)
        text = _finished(self._templates.render(template, values), rule, values["line_length"])
        if not isinstance(self._target, Path):
            self._templates.check_python(template, path, text)
        return path, text

    def _template(self, name: Text) -> str:
        if not isinstance(self._target, Path):
            return f"{override_folder(self._target)}/{name}"
        known = self._templates.own_names()
        if posixpath.normpath(name) not in known:
            raise _fault(name, f"this target has no template `{name}`", did_you_mean(name, known))
        return posixpath.normpath(name)

    def _items(self, each: Text | None) -> list[dict[str, Any]]:
        """The variables for each file. A built-in target may list them among its facts."""
        if each is None:
            return [{}]
        if each in _LISTS:
            return [{"error": entry} for entry in self._variables[each]]
        if isinstance(self._target, Path):
            raise _fault(each, "`each` must be `errors`, `categories` or `classes`")
        items: list[dict[str, Any]] = self._variables[each]
        return items

    def _holds(self, condition: Text, values: Mapping[str, Any]) -> bool:
        try:
            return self._templates.holds(condition, values)
        except Exception as error:
            raise _fault(condition, f"this condition failed: {error}") from error

    def _path(self, pattern: Text, values: Mapping[str, Any]) -> str:
        """Fill in a rule's `path`, from the entry at hand or else from the variables."""

        def fill(found: re.Match[str]) -> str:
            name, entry = found.group(1), values.get("error", {})
            value = entry.get(name, values.get(name))
            if not isinstance(value, str | int):
                owner = f" for `{entry['name']}`" if entry else ""
                hint = did_you_mean(name, [*entry, *values])
                raise _fault(pattern, f"`{name}` gives no text for the path{owner}", hint)
            return str(value)

        path = _PLACEHOLDER.sub(fill, pattern)
        parts = path.replace("\\", "/").split("/")
        leaves_folder = ".." in parts or not parts[0] or ":" in path
        if leaves_folder or parts[-1] in ("", ".") or not path.isprintable():
            raise _fault(pattern, f"`{path}` is not a file inside the target's folder")
        return posixpath.normpath("/".join([self._output_folder, *parts]))


def _refuse(
    catalog: Catalog, report: Report, message: str, name: str, field: str = "", hint: str = ""
) -> str:
    """For a template whose language cannot say what a class, a type or a field of one declares."""
    owners: dict[str, Any] = {cls.label: cls for cls in catalog.classes.values()} | catalog.types
    owner = owners.get(name, catalog.root)
    span = next((each.span for each in owner.fields if each.name == field), owner.span)
    report.error(span, message, hint)
    return ""


def _finished(text: str, rule: FileRule, width: int) -> str:
    """Mark the file as generated, where its language has comments, and lay out its Python."""
    if not rule.comment:
        return text
    if rule.comment_end:
        # Front matter and an XML declaration must stay first.
        return f"{text.rstrip()}\n\n{rule.comment} {MARK} {rule.comment_end}\n"
    # So must a shebang, or the tag that opens PHP.
    first = text[: text.find("\n") + 1] if text.startswith(("#!", "<?")) else ""
    text = text.removeprefix(first)
    if rule.format == "python":
        text = formatted(text, width)
    return f"{first}{rule.comment} {MARK}\n{text}"


def _fault(text: Text, message: str, hint: str = "") -> CatalogFailure:
    return CatalogFailure([Diagnostic("error", text.span, message, hint)])
