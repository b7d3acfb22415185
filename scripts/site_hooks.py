"""MkDocs hooks that join the manual and the generated reference into one site."""

import os
import re
from pathlib import Path
from typing import Any

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mkdocs.structure.nav import Navigation
from mkdocs.structure.pages import Page

ROOT = Path(__file__).resolve().parent.parent
MANUAL, REFERENCE = ROOT / "docs", ROOT / "generated" / "docs"
SCHEMA = ROOT / "generator" / "faultbook" / "catalog.schema.json"

# Pages and folders in reading order. Those that are not listed come after, by name.
ORDER = (
    *("index", "tutorial", "catalog", "code", "testing", "site", "targets", "http"),
    *("adoption", "commands"),
    *("models", "vision", "sessions", "serving", "devices"),
    *("figures", "generator", "runtime", "simulator", "performance", "architecture"),
    *("hierarchy", "statuses", "boundaries", "reference"),
)
SECTION_TITLES = {"Reference": "Error reference", "Errors": "Classes"}

_FENCE_OR_LINK = re.compile(r"(?ms)^(`{3,}).*?^\1|(?<!!)\[([^\]\n]+)\]\(([^):#\s]+)(#[^)]*)?\)")


def on_files(files: Files, config: MkDocsConfig) -> Files:
    added = {path: _site_path(path) for path in REFERENCE.rglob("*") if path.is_file()}
    for path, place in (added | {SCHEMA: SCHEMA.name}).items():
        files.append(File.generated(config, str(place), abs_src_path=str(path)))
    if files.get_file_from_path("index.md") is None:
        files.append(File.generated(config, "index.md", abs_src_path=str(ROOT / "README.md")))
    return files


def on_nav(nav: Navigation, **_: Any) -> None:
    waiting: list[list[Any]] = [nav.items]
    while waiting:
        items = waiting.pop()
        items.sort(key=lambda item: _rank(item.file.name if item.is_page else item.title.lower()))
        for section in (item for item in items if item.is_section):
            section.title = SECTION_TITLES.get(section.title, section.title)
            waiting.append(section.children)


def on_page_content(html: str, page: Page, **_: Any) -> str:
    """Mark the long listings, whose rows the style sheet stacks on a phone."""
    is_listing = page.file.src_uri in ("reference/index.md", "reference/statuses.md")
    return f'<div class="listing">{html}</div>' if is_listing else html


def on_page_markdown(markdown: str, page: Page, **_: Any) -> str:
    """Links are written for the repository. Those to files outside the site become text."""
    folder = Path(page.file.abs_src_path or "").parent

    def relink(found: re.Match[str]) -> str:
        fence, label, target, anchor = found.groups()
        path = (folder / (target or "")).resolve()
        if fence or not path.exists():
            return found.group()
        place = _site_path(path)
        if place is None:
            return str(label)
        relative = os.path.relpath(place, Path(page.file.src_uri).parent)
        return f"[{label}]({Path(relative).as_posix()}{anchor or ''})"

    return _FENCE_OR_LINK.sub(relink, markdown)


def _site_path(path: Path) -> str | None:
    if path == SCHEMA:
        return SCHEMA.name
    for folder, prefix in ((MANUAL, ""), (REFERENCE, "reference/")):
        if path.is_file() and path.is_relative_to(folder):
            return prefix + path.relative_to(folder).as_posix()
    return None


def _rank(stem: str) -> tuple[int, str]:
    return ORDER.index(stem) if stem in ORDER else len(ORDER), stem.lower()
