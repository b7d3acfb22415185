"""Draws docs/assets/cpu.svg from the first table of CPU ratios in docs/performance.md."""

import re
from html import escape
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"
# A phase has a rate, a ratio and a share.
PHASE = r"[\d.]+ \| ([\d.]+)x \| \d+%"
ROW = re.compile(rf"^\| ([^|]+) \| {PHASE} \| {PHASE} \|", re.MULTILINE)
LEFT, UNIT, TOP, PITCH, BAR = 170, 130, 50, 38, 14
COLOURS = {"prefill": "#3f6fb5", "decode": "#e08a2e"}


def text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{escape(words)}</text>'


def bar(y: float, length: float, colour: str, x: float = LEFT) -> str:
    return f'<rect x="{x:.0f}" y="{y}" width="{length:.0f}" height="{BAR}" fill="{colour}"/>'


def main() -> None:
    first_section = (DOCS / "performance.md").read_text().split("\n## ")[1]
    rows = ROW.findall(first_section)
    width = LEFT + UNIT * max(float(value) for row in rows for value in row[1:]) + 60
    bottom, parts = TOP + PITCH * len(rows), []
    for i, (phase, colour) in enumerate(COLOURS.items()):
        parts += [bar(12, BAR, colour, 12 + 80 * i), text(31 + 80 * i, 24, phase)]
    for i, (formats, *figures) in enumerate(rows):
        y = TOP + PITCH * i
        parts.append(text(LEFT - 8, y + BAR + 5, formats.replace(",", " vs"), "end"))
        for j, colour in enumerate(COLOURS.values()):
            length, top = UNIT * float(figures[j]), y + (BAR + 1) * j
            label = text(LEFT + length + 5, top + BAR - 3, f"{figures[j]}x")
            parts += [bar(top, length, colour), label]
    parts.append(
        f'<path d="M{LEFT + UNIT} {TOP - 8}V{bottom}" stroke="#222" stroke-dasharray="4"/>'
    )
    parts.append(text(LEFT + UNIT, TOP - 14, "llama.cpp", "middle"))
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width:.0f} {bottom + 8}" '
        'font-family="sans-serif" font-size="12">\n<rect width="100%" height="100%" fill="#fff"/>'
    )
    (DOCS / "assets/cpu.svg").write_text("\n".join([head, *parts, "</svg>\n"]))


if __name__ == "__main__":
    main()
