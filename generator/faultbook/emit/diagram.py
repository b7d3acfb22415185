"""Laying out the class hierarchy as a tree that grows to the right."""

from dataclasses import dataclass

from faultbook.catalog.model import Catalog, ErrorClass

ROW, CHARACTER, PADDING, GAP, MARGIN = 26, 8, 16, 36, 12


@dataclass(eq=False)
class Box:
    cls: ErrorClass
    depth: int
    parent: "Box | None"
    x: int = 0
    y: int = 0

    @property
    def width(self) -> int:
        return len(self.cls.name) * CHARACTER + PADDING


@dataclass(frozen=True)
class Diagram:
    boxes: dict[ErrorClass, Box]
    width: int
    height: int


def lay_out(catalog: Catalog) -> Diagram:
    """Each class hangs from its first parent, level with its own first child."""
    boxes: dict[ErrorClass, Box] = {}
    tops = [cls for cls in catalog.classes.values() if not cls.parents]
    waiting = [Box(cls, 0, None) for cls in reversed(tops)]
    y = MARGIN
    while waiting:
        box = waiting.pop()
        box.y = y
        boxes[box.cls] = box
        below = [child for child in box.cls.children if child.parents[0] is box.cls]
        waiting += [Box(child, box.depth + 1, box) for child in reversed(below)]
        y += 0 if below else ROW
    widths: dict[int, int] = {}
    for box in boxes.values():
        widths[box.depth] = max(widths.get(box.depth, 0), box.width + GAP)
    starts = [MARGIN + sum(widths[n] for n in range(depth)) for depth in range(len(widths) + 1)]
    for box in boxes.values():
        box.x = starts[box.depth]
    return Diagram(boxes, starts[-1] - GAP + MARGIN, y + MARGIN)
