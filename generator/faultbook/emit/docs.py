"""The generated reference, in Markdown."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from faultbook.catalog.model import Catalog, ErrorClass
from faultbook.catalog.triggers import Trigger, trigger_name
from faultbook.emit import markdown
from faultbook.emit.diagram import lay_out
from faultbook.emit.python import natural_order
from faultbook.emit.templates import Templates


def render_docs(
    catalog: Catalog,
    data: Mapping[str, Any],
    triggers: Mapping[ErrorClass, Trigger],
    templates: Templates,
) -> dict[str, str]:
    pages = _page_names(catalog)

    def linker(folder: str) -> Any:
        def link(name: str) -> str:
            if name not in pages:
                return markdown.code(name)
            return f"[{markdown.text(name)}]({folder}{pages[name]})"

        return link

    entries = {entry["name"]: entry for entry in (*data["categories"], *data["errors"])}
    made_by, becomes = _conversions(data)
    made = {}
    for name, cls in catalog.classes.items():
        made[f"errors/{pages[name]}"] = templates.render(
            "docs/error.md",
            error=entries[name],
            cls=cls,
            children=[entries[child.name] for child in cls.children],
            made_by=made_by.get(name, ()),
            becomes=becomes.get(name, ()),
            trigger=triggers.get(cls),
            trigger_name=trigger_name(cls),
            link=linker(""),
        )
    by_code = sorted(data["errors"], key=lambda e: (not e["code"], natural_order(e["code"] or "")))
    shared = {"data": data, "link": linker("errors/")}
    made["index.md"] = templates.render("docs/index.md", errors=by_code, **shared)
    made["hierarchy.md"] = templates.render("docs/hierarchy.md", **shared)
    made["hierarchy.svg"] = templates.render("docs/hierarchy.svg", diagram=lay_out(catalog))
    if data["statuses"]:
        made["statuses.md"] = templates.render("docs/statuses.md", **shared)
    if data["boundaries"] or data["conversions"]:
        made["boundaries.md"] = templates.render("docs/boundaries.md", **shared)
    return made


def _page_names(catalog: Catalog) -> dict[str, str]:
    """Names that differ only in letter case must not share a file on macOS or Windows."""
    taken = {"index", "readme"}
    pages = {}
    for name in catalog.classes:
        stem = name
        while stem.lower() in taken:
            stem += "-"
        taken.add(stem.lower())
        pages[name] = f"{stem}.md"
    return pages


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
