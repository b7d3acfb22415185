"""Rewriting the keys that only spell another, so that later stages know one spelling."""

from faultbook.catalog.tree import Items, Table, new_text
from faultbook.diagnostics import Report

# The key of `output` that stands for each of these entries of `output.targets`.
TARGET_KEYS = {"python": "code", "markdown": "docs", "pytest": "tests"}


def rewrite_aliases(document: Table, report: Report) -> None:
    _gather_targets(document.table("output"), report)
    for body in (*document.table("categories").values(), *document.table("errors").values()):
        if isinstance(body, Table):
            _make_category_a_parent(body)


def _gather_targets(output: Table, report: Report) -> None:
    targets = output[new_text("targets", output.span)] = output.table("targets")
    for target, key in TARGET_KEYS.items():
        if key in output and target in targets:
            related = (output.key(key).span, "the other is here")
            message = f"`{key}` and `targets.{target}` are one setting"
            report.error(targets.key(target).span, message, "remove one of them", related)
        elif key in output:
            written = output.key(key)
            targets[new_text(target, written.span)] = output.pop(written)


def _make_category_a_parent(body: Table) -> None:
    if "category" in body:
        key = body.key("category")
        parents = Items([body.pop(key), *body.texts("parents")])
        parents.span = parents[-1].span
        body[new_text("parents", key.span)] = parents
