"""Laying out the class hierarchy as a tree that grows to the right."""

from typing import Any

from faultbook.catalog.model import Catalog, ErrorClass

ROW, CHARACTER, PADDING, GAP, MARGIN = 26, 8, 16, 36, 12


def lay_out(catalog: Catalog) -> dict[str, Any]:
    """Each class hangs from its first parent, level with its own first child."""
    boxes: dict[ErrorClass, dict[str, Any]] = {}
    waiting = [(cls, 0) for cls in reversed(catalog.classes.values()) if not cls.parents]
    widths: dict[int, int] = {}
    y = MARGIN
    while waiting:
        cls, depth = waiting.pop()
        width = len(cls.name) * CHARACTER + PADDING
        boxes[cls] = {"name": cls.name, "kind": cls.kind, "depth": depth, "y": y, "width": width}
        widths[depth] = max(widths.get(depth, 0), width + GAP)
        below = [child for child in cls.children if child.parents[0] is cls and not child.case_name]
        waiting += [(child, depth + 1) for child in reversed(below)]
        y += 0 if below else ROW
    starts = [MARGIN + sum(widths[n] for n in range(depth)) for depth in range(len(widths) + 1)]
    for cls, box in boxes.items():
        box["x"] = starts[box["depth"]]
        box["parents"] = [boxes[parent] for parent in cls.parents if not parent.imported]
    return {"boxes": list(boxes.values()), "width": starts[-1] - GAP + MARGIN, "height": y + MARGIN}
