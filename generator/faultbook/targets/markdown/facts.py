"""What the pages need to know beyond errors.json: links, triggers and the diagram."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

from faultbook.catalog.model import Catalog
from faultbook.catalog.names import natural_order
from faultbook.catalog.triggers import find_triggers, trigger_name
from faultbook.diagnostics import Report
from faultbook.targets.markdown import filters
from faultbook.targets.markdown.diagram import lay_out
from faultbook.targets.python.needs import helpers_of


def facts(catalog: Catalog, data: dict[str, Any], report: Report) -> dict[str, Any]:
    entries = {entry["name"]: entry for entry in (*data["categories"], *data["errors"])}
    triggers = find_triggers(catalog, report)
    made_by, becomes = _conversions(data)
    link = _linker(entries, "")
    pages = [
        {
            "error": entries[name],
            "cls": entries[name],
            "children": [entries[child.name] for child in cls.children],
            "made_by": made_by.get(name, ()),
            "becomes": becomes.get(name, ()),
            "trigger": (found := triggers.get(cls))
            and {"file": found.file, "source": found.source},
            "trigger_name": trigger_name(cls),
            "link": link,
        }
        for name, cls in catalog.classes.items()
    ]
    by_code = sorted(data["errors"], key=lambda e: (not e["code"], natural_order(e["code"] or "")))
    return {
        "pages": pages,
        "errors": by_code,
        "helpers": helpers_of(catalog),
        "link": _linker(entries, "errors/"),
        "diagram": lay_out(catalog),
    }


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
