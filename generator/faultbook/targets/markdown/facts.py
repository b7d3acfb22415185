"""What the pages work out from the description: links, sections and the diagram."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

from faultbook.catalog.names import natural_order
from faultbook.describe import Entry, entries_of
from faultbook.targets.markdown import filters
from faultbook.targets.markdown.diagram import lay_out
from faultbook.targets.python.needs import helpers_of

_PAGE = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]*")


def facts(data: Entry) -> dict[str, Any]:
    entries = entries_of(data)
    classes = [entries[name] for name in data["python"]["order"] if entries[name]["kind"] != "case"]
    children = defaultdict(list)
    for entry in classes:
        for parent in entry["parents"]:
            children[parent].append(entry)
    made_by, becomes = _conversions(data)
    link = _linker(entries, "")

    def page(entry: Entry) -> dict[str, Any]:
        variants = (entry, *entry.get("cases", ()))
        return {
            "error": entry,
            "children": children.get(entry["name"], ()),
            "made_by": [rule for each in variants for rule in made_by.get(each["name"], ())],
            "becomes": becomes.get(entry["name"], []),
            "link": link,
        }

    helpers = helpers_of(data)
    # A page has a row only for what its catalog uses.
    uses = {key for entry in classes for key in entry["declared"]}
    if any(row["poison"] for table in data["statuses"] for row in table["values"]):
        uses.add("poison")
    if "problem" in helpers and (data["url"] or data["python"]["helpers"]):
        uses.add("problem")
    by_code = sorted(data["errors"], key=lambda e: (not e["code"], natural_order(e["code"] or "")))
    return {
        "pages": [*map(page, classes)],
        "former_pages": [
            {"error": entry, "former": name, "former_page": stem, "link": link}
            for entry in classes
            for name, stem in zip(entry["renamed_from"], entry["former_pages"], strict=True)
        ],
        "code_pages": [{"error": entry, "link": link} for entry in _addressed(data, classes)],
        "errors": by_code,
        "sections": _sections(data["categories"], by_code),
        "uses": uses | helpers & {"convert"},
        "link": _linker(entries, "errors/"),
        "diagram": lay_out(classes, children),
    }


def _addressed(data: Entry, classes: list[Entry]) -> list[Entry]:
    """The errors of a published reference whose code can be the name of a page."""
    coded = [entry for entry in classes if data["url"] and _PAGE.fullmatch(entry["code"] or "")]
    names = [name for entry in classes for name in (entry["page"], *entry["former_pages"])]
    taken = Counter(map(str.lower, ["index", "readme", *names, *(e["code"] for e in coded)]))
    return [entry for entry in coded if taken[entry["code"].lower()] == 1]


def _sections(categories: list[Entry], errors: list[Entry]) -> list[dict[str, Any]]:
    """A tree of the categories. Each class is under the nearest one, and so is listed once."""
    sections: dict[str, dict[str, Any]] = {}
    top: list[dict[str, Any]] = []

    def above(entry: Entry) -> dict[str, Any]:
        return next((sections[name] for name in entry["ancestors"] if name in sections), top[0])

    for entry in categories:
        section = sections[entry["name"]] = {"category": entry, "errors": [], "sections": []}
        (above(entry)["sections"] if top else top).append(section)
    for entry in errors:
        above(entry)["errors"].append(entry)
    return top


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
