"""Running a catalog's targets: the text of each file, by its path within the output folder."""

import posixpath
import re
from collections.abc import Callable, Mapping
from functools import partial
from importlib import import_module
from itertools import chain
from pathlib import Path
from typing import Any

from faultbook.catalog.load import load
from faultbook.catalog.model import Catalog, Placement
from faultbook.catalog.tree import Text
from faultbook.describe import describe, listing
from faultbook.diagnostics import CatalogFailure, Diagnostic, FaultbookFailure, Report, did_you_mean
from faultbook.manifest import FileRule, read_manifest
from faultbook.output import MANIFEST, MARK
from faultbook.parallel import at_once
from faultbook.targets.python.layout import formatted
from faultbook.templates import BUILT_IN, Compiled, Templates, compile_built_in, override_folder

_LISTS = ("errors", "categories", "classes")
# With fewer classes, more processes would not pay for themselves.
_FORK_ABOVE = 500
_BYTES_A_CLASS = 300
_PLACEHOLDER = re.compile(r"\{([^{}]*)\}")


def load_and_render(path: Path, report: Report) -> tuple[Catalog, dict[str, str]]:
    """While a large catalog is read, another core compiles the templates."""
    if path.is_file() and path.stat().st_size > _FORK_ABOVE * _BYTES_A_CLASS:
        jobs: list[Callable[[], Any]] = [partial(load, path), compile_built_in]
        catalog, compiled = at_once(jobs)
    else:
        catalog, compiled = load(path), None
    return catalog, render(catalog, report, compiled)


def render(catalog: Catalog, report: Report, compiled: Compiled | None = None) -> dict[str, str]:
    """Warnings go to `report`. A fault in a target, or one that only a target sees, raises."""
    data = describe(catalog)
    classes = [*data["categories"], *data["errors"]]
    shared = {
        "data": data,
        "catalog": data | {"root": classes[0]},
        "errors": data["errors"],
        "categories": data["categories"],
        "classes": classes,
        "package": catalog.package,
        "listing": listing({"generated": MARK, **data}),
        "line_length": catalog.output.line_length,
        "mark": MARK,
    }
    overrides = catalog.output.templates
    if overrides is not None and not overrides.is_dir():
        raise FaultbookFailure(f"`output.templates` names no folder: {overrides}")
    built_in = Templates(overrides, shared, compiled)
    built_in.check_overrides()
    runs = [_Run(place, catalog, data, shared, built_in) for place in catalog.output.placements]
    if len(classes) > _FORK_ABOVE:
        # The pages are made in this process, as only they give warnings.
        runs.sort(key=lambda run: run.target != "markdown")
        made = at_once([partial(run.files, report) for run in runs]) if runs else []
    else:
        made = [run.files(report) for run in runs]
    files: dict[str, str] = {}
    # Letter case is ignored, as some file systems do.
    taken = {MANIFEST}
    for path, text in chain.from_iterable(made):
        if path.lower() in taken:
            raise FaultbookFailure(f"{path} would be written twice; give each file its own path")
        taken.add(path.lower())
        files[path] = text
    return files


class _Run:
    def __init__(
        self,
        placement: Placement,
        catalog: Catalog,
        data: dict[str, Any],
        shared: dict[str, Any],
        built_in: Templates,
    ) -> None:
        self.target, self._folder = placement.target, placement.folder
        self._catalog, self._data, self._values = catalog, data, shared
        self._templates = (
            Templates(self.target, shared) if isinstance(self.target, Path) else built_in
        )

    def files(self, report: Report) -> list[tuple[str, str]]:
        target, files = self.target, []
        if not isinstance(target, Path):
            module = import_module(f"faultbook.targets.{target}.facts")
            self._values = self._values | module.facts(self._catalog, self._data, report)
            report.raise_if_failed()
        for rule in read_manifest(target if isinstance(target, Path) else BUILT_IN / target):
            template = self._template(rule.template)
            for item in self._items(rule.each):
                values = self._values | item
                if rule.when is None or self._holds(rule.when, values):
                    path = self._path(rule.path, values)
                    text = self._templates.render(template, values)
                    text = _finished(text, rule, values["line_length"])
                    if not isinstance(target, Path):
                        self._templates.check_python(template, path, text)
                    files.append((path, text))
        return files

    def _template(self, name: Text) -> str:
        if not isinstance(self.target, Path):
            return f"{override_folder(self.target)}/{name}"
        known = self._templates.own_names()
        if posixpath.normpath(name) not in known:
            raise _fault(name, f"this target has no template `{name}`", did_you_mean(name, known))
        return posixpath.normpath(name)

    def _items(self, each: Text | None) -> list[dict[str, Any]]:
        """The variables for each file. A built-in target may list them among its facts."""
        if each is None:
            return [{}]
        if each in _LISTS:
            return [{"error": entry} for entry in self._values[each]]
        if isinstance(self.target, Path):
            raise _fault(each, "`each` must be `errors`, `categories` or `classes`")
        items: list[dict[str, Any]] = self._values[each]
        return items

    def _holds(self, condition: Text, values: Mapping[str, Any]) -> bool:
        try:
            return self._templates.holds(condition, values)
        except Exception as error:
            raise _fault(condition, f"this condition failed: {error}") from error

    def _path(self, pattern: Text, values: Mapping[str, Any]) -> str:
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
        if (
            ".." in parts
            or not parts[0]
            or parts[-1] in ("", ".")
            or ":" in path
            or not path.isprintable()
        ):
            raise _fault(pattern, f"`{path}` is not a file inside the target's folder")
        return posixpath.normpath("/".join([self._folder, *parts]))


def _finished(text: str, rule: FileRule, width: int) -> str:
    """Mark the file as generated, where its language has comments."""
    if not rule.comment:
        return text
    if rule.comment_end:
        # Front matter and an XML declaration must stay first.
        return f"{text.rstrip()}\n\n{rule.comment} {MARK} {rule.comment_end}\n"
    first = text[: text.find("\n") + 1] if text.startswith(("#!", "<?")) else ""
    text = text.removeprefix(first)
    if rule.format == "python":
        text = formatted(text, width)
    return f"{first}{rule.comment} {MARK}\n{text}"


def _fault(text: Text, message: str, hint: str = "") -> CatalogFailure:
    return CatalogFailure([Diagnostic("error", text.span, message, hint)])
