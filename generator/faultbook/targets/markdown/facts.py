"""What the pages need to know beyond errors.json: links, triggers and the diagram."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

from faultbook.catalog.model import Catalog, ErrorClass
from faultbook.catalog.names import natural_order
from faultbook.catalog.triggers import find_triggers, trigger_name
from faultbook.describe import entries_of
from faultbook.diagnostics import Report
from faultbook.targets.c.facts import c_forms
from faultbook.targets.markdown import filters
from faultbook.targets.markdown.diagram import lay_out
from faultbook.targets.python.helpers._display import _REDACTED
from faultbook.targets.python.helpers._encoder import _Encoder
from faultbook.targets.python.needs import helpers_of
from faultbook.targets.shapes import is_public


def facts(catalog: Catalog, data: dict[str, Any], report: Report) -> dict[str, Any]:
    entries = entries_of(data)
    triggers = find_triggers(catalog, report)
    made_by, becomes = _conversions(data)
    link, forms = _linker(entries, ""), c_forms(catalog)

    def about(cls: ErrorClass) -> dict[str, Any]:
        found = triggers.get(cls)
        return {
            "error": entries[cls.label],
            "trigger": found and {"file": found.file, "source": found.source},
            "trigger_name": trigger_name(cls),
            "form": forms.get(cls),
        }

    def page(cls: ErrorClass) -> dict[str, Any]:
        cases = cls.cases
        return about(cls) | {
            "cls": entries[cls.name],
            "children": [entries[child.name] for child in cls.children if not child.case_name],
            "cases": [*map(about, cases)],
            "made_by": [rule for each in (cls, *cases) for rule in made_by.get(each.label, ())],
            "becomes": becomes.get(cls.name, ()),
            "problem": _problem(cls, catalog) if "http" in cls.settings and has_problems else None,
            "link": link,
        }

    helpers = helpers_of(catalog)
    has_problems = "problem" in helpers
    by_code = sorted(data["errors"], key=lambda e: (not e["code"], natural_order(e["code"] or "")))
    return {
        "pages": [page(cls) for cls in catalog.classes.values() if not cls.case_name],
        "errors": by_code,
        "sections": _sections(catalog, entries, by_code),
        "helpers": helpers,
        "prefix": catalog.package.replace(".", "_"),
        "link": _linker(entries, "errors/"),
        "diagram": lay_out(catalog),
    }


def _sections(
    catalog: Catalog, entries: Mapping[str, Any], errors: list[Any]
) -> list[dict[str, Any]]:
    """A tree of the categories. Each class is under the nearest one, and so is listed once."""
    sections: dict[ErrorClass, dict[str, Any]] = {}
    top: list[dict[str, Any]] = []

    def above(cls: ErrorClass) -> dict[str, Any]:
        return next((sections[each] for each in cls.lineage[1:] if each in sections), top[0])

    for cls in catalog.classes.values():
        if cls.kind in ("root", "category"):
            sections[cls] = {"category": entries[cls.name], "errors": [], "sections": []}
            (above(cls)["sections"] if top else top).append(sections[cls])
    for entry in errors:
        above(catalog.classes[entry["name"]])["errors"].append(entry)
    return top


def _problem(cls: ErrorClass, catalog: Catalog) -> dict[str, Any] | None:
    """What a client is sent for the example."""
    if cls.kind != "error":
        return None
    public = [field for field in cls.fields if is_public(field) and not field.is_template]
    values = {f.name: _REDACTED if f.sensitive else cls.example[f.name] for f in public}
    hidden = [field.name for field in cls.fields if not is_public(field)]
    return {"fields": _Encoder().value(values), "hidden": hidden}


def _linker(entries: Mapping[str, Any], folder: str) -> Callable[[str], str]:
    return cache(
        lambda name: filters.link(name, name in entries and f"{folder}{entries[name]['page']}.md")
    )


def _conversions(data: Mapping[str, Any]) -> tuple[dict[str, list[Any]], dict[str, list[Any]]]:
    """The rules that make each class, and those that take it, with the places that apply them."""
    places: dict[tuple[object, ...], dict[str, Any]] = {}
    automatic = {"name": "converting", "rules": data["conversions"]}
    for boundary in (automatic, *data["boundaries"]):
        for rule in boundary["rules"]:
            identity = (rule["from"], rule["to"], rule["if_poisoned"], *rule["statuses"])
            places.setdefault(identity, rule | {"places": []})["places"].append(boundary["name"])
    made_by, becomes = defaultdict(list), defaultdict(list)
    for rule in places.values():
        made_by[rule["to"]].append(rule)
        becomes[rule["from"]].append(rule)
    return made_by, becomes
