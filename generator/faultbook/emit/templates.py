"""The Jinja templates: the built-in ones, and a catalog's overrides."""

import traceback
from pathlib import Path
from typing import Any

import jinja2
from jinja2.sandbox import SandboxedEnvironment

from faultbook.catalog.model import Catalog
from faultbook.diagnostics import FaultbookFailure, did_you_mean
from faultbook.emit import markdown

BUILT_IN = Path(__file__).parent.parent / "templates"
SUFFIX = ".jinja"


class _TrustedEnvironment(jinja2.Environment):
    def getattr(self, obj: Any, attribute: str) -> Any:
        """Pages are made from dicts, and Jinja would try each key as an attribute first."""
        if type(obj) is dict and attribute in obj:
            return obj[attribute]
        return super().getattr(obj, attribute)


class Templates:
    def __init__(self, catalog: Catalog) -> None:
        built_in = jinja2.FileSystemLoader(BUILT_IN)
        loaders = [built_in, jinja2.PrefixLoader({"faultbook": built_in})]
        self._overrides = catalog.output.templates
        if self._overrides is not None:
            if not self._overrides.is_dir():
                raise FaultbookFailure(f"`output.templates` names no folder: {self._overrides}")
            overrides = jinja2.FileSystemLoader(self._overrides, encoding="utf-8-sig")
            self._check_names(overrides.list_templates(), built_in.list_templates())
            loaders.insert(0, overrides)
        # The sandbox is slower, and only other people's templates need it.
        kind = _TrustedEnvironment if self._overrides is None else SandboxedEnvironment
        self._environment = kind(
            loader=jinja2.ChoiceLoader(loaders),
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            keep_trailing_newline=True,
            auto_reload=False,
        )
        self._environment.globals["catalog"] = catalog
        self._environment.filters.update(markdown.FILTERS)

    def render(self, name: str, /, **values: Any) -> str:
        try:
            return self._environment.get_template(name + SUFFIX).render(values)
        except Exception as error:
            if self._overrides is None:
                raise
            frames = traceback.extract_tb(error.__traceback__)
            places = [f"{f.filename}:{f.lineno}" for f in frames if f.filename.endswith(SUFFIX)]
            place = places[-1] if places else self._overrides
            raise FaultbookFailure(f"{place}: the template failed: {error}") from error

    def _check_names(self, names: list[str], known: list[str]) -> None:
        for name in names:
            is_helper = name.rpartition("/")[2].startswith(("_", "."))
            if name not in known and not is_helper:
                hint = did_you_mean(name, known) or "start a helper's name with an underscore"
                raise FaultbookFailure(f"{self._overrides}/{name} overrides no template; {hint}")
