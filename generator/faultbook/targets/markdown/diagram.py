"""Laying out the class hierarchy as a tree that grows to the right."""

from collections.abc import Mapping
from typing import Any

from faultbook.describe import Entry

ROW, CHARACTER, PADDING, GAP, MARGIN = 26, 8, 16, 36, 12


def lay_out(classes: list[Entry], children: Mapping[str, list[Entry]]) -> dict[str, Any]:
    """Each class hangs from its first parent, level with its own first child."""
    boxes: dict[str, dict[str, Any]] = {}
    waiting = [(entry, 0) for entry in reversed(classes) if not entry["parents"]]
    widths: dict[int, int] = {}
    y = MARGIN
    while waiting:
        entry, depth = waiting.pop()
        name = entry["name"]
        width = len(name) * CHARACTER + PADDING
        boxes[name] = {"name": name, "kind": entry["kind"], "depth": depth, "y": y, "width": width}
        widths[depth] = max(widths.get(depth, 0), width + GAP)
        below = [child for child in children.get(name, ()) if child["parents"][0] == name]
        waiting += [(child, depth + 1) for child in reversed(below)]
        y += 0 if below else ROW
    starts = [MARGIN + sum(widths[n] for n in range(depth)) for depth in range(len(widths) + 1)]
    for entry in classes:
        box = boxes[entry["name"]]
        box["x"] = starts[box["depth"]]
        box["parents"] = [boxes[parent] for parent in entry["parents"] if parent in boxes]
    return {"boxes": list(boxes.values()), "width": starts[-1] - GAP + MARGIN, "height": y + MARGIN}
