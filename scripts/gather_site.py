"""Joins the manual and the generated reference in build/site, for Zensical to build."""

import os
import re
import shutil
from pathlib import Path
from typing import Any

import yaml

from faultbook.catalog.load import load
from faultbook.diagnostics import Report
from faultbook.render import render
from faultbook.tools.raises.analysis import Analysis
from faultbook.tools.raises.report import public_functions, raised_by

ROOT = Path(__file__).resolve().parent.parent
MANUAL, REFERENCE, GATHERED = ROOT / "docs", ROOT / "generated" / "docs", ROOT / "build" / "site"
SCHEMA = ROOT / "generator" / "faultbook" / "catalog.schema.json"

# Pages and folders in reading order. Those that are not listed come after, by name.
ORDER = (
    *("index", "tutorial", "catalog", "code", "testing", "raises", "site", "targets", "http"),
    *("native", "observability", "adoption", "commands"),
    *("models", "formats", "embeddings", "vision", "sessions", "agents", "serving"),
    *("devices", "errors"),
    *("figures", "one-error", "generator", "runtime", "simulator", "performance", "architecture"),
)
# The style sheet stacks the rows of these long tables on a phone.
LISTINGS = ("reference/index.md", "reference/statuses.md")

_FENCE_OR_LINK = re.compile(r"(?ms)^(`{3,}).*?^\1|\[([^\]\n]+)\]\(([^):#\s]+)(#[^)]*)?\)")


def main() -> None:
    places = {
        ROOT / "README.md": "index.md",
        ROOT / "CHANGELOG.md": "changelog.md",
        SCHEMA: SCHEMA.name,
    }
    for folder, prefix in ((MANUAL, ""), (REFERENCE, "reference/")):
        files = (path for path in folder.rglob("*") if path.is_file())
        places |= {path: prefix + path.relative_to(folder).as_posix() for path in files}
    if GATHERED.exists():
        shutil.rmtree(GATHERED)
    inferred = _inferred_pages()
    for path, place in places.items():
        (GATHERED / place).parent.mkdir(parents=True, exist_ok=True)
        data = inferred[path].encode() if path in inferred else path.read_bytes()
        data = _page(path, data.decode(), places).encode() if path.suffix == ".md" else data
        (GATHERED / place).write_bytes(data)
    reference = yaml.safe_load((REFERENCE / "nav.yml").read_bytes())["nav"]
    nav = [
        "index.md",
        *_manual_nav(MANUAL),
        {"Error reference": _prefixed(reference)},
        "changelog.md",
    ]
    GATHERED.with_name("nav.yml").write_text(yaml.safe_dump({"nav": nav}), encoding="utf-8")


def _inferred_pages() -> dict[Path, str]:
    """The pages that say what the runtime may raise. If committed, they would soon be stale."""
    catalog = load(ROOT / "catalog.yaml")
    analysis = Analysis.of([ROOT / "runtime" / "faultbook_llm"], catalog)
    files = render(catalog, Report(), raised_by(analysis))
    pages = {
        REFERENCE.parent / name: files[name] for name in files if name.startswith("docs/errors/")
    }
    listing = MANUAL / "runtime" / "errors.md"
    pages[listing] = listing.read_text(encoding="utf-8")
    for name, summary in public_functions(analysis).items():
        links = [f"[{each}](../../generated/docs/errors/{each}.md)" for each in summary["raises"]]
        if links:
            rest = "" if summary["complete"] else ", and perhaps others"
            pages[listing] += f"\n## `{name.partition('.')[2]}`\n\n{', '.join(links)}{rest}.\n"
    return pages


def _page(path: Path, text: str, places: dict[Path, str]) -> str:
    """Links are written for the repository. Those to files outside the site become text."""

    def relink(found: re.Match[str]) -> str:
        fence, label, target, anchor = found.groups()
        linked = (path.parent / (target or "")).resolve()
        if fence or not linked.exists():
            return found.group()
        if linked not in places:
            return str(label)
        relative = os.path.relpath(places[linked], Path(places[path]).parent)
        return f"[{label}]({Path(relative).as_posix()}{anchor or ''})"

    text = _FENCE_OR_LINK.sub(relink, text)
    if places[path] not in LISTINGS:
        return text
    heading, _, body = text.partition("\n")
    return f'{heading}\n\n<div class="listing" markdown>\n{body}\n</div>\n'


def _manual_nav(folder: Path) -> list[Any]:
    def rank(path: Path) -> tuple[int, str]:
        return ORDER.index(path.stem) if path.stem in ORDER else len(ORDER), path.stem

    paths = [path for path in folder.iterdir() if path.suffix == ".md" or any(path.glob("*.md"))]
    return [
        {path.name.title(): _manual_nav(path)}
        if path.is_dir()
        else path.relative_to(MANUAL).as_posix()
        for path in sorted(paths, key=rank)
    ]


def _prefixed(nav: Any) -> Any:
    if isinstance(nav, dict):
        return {title: _prefixed(pages) for title, pages in nav.items()}
    return [*map(_prefixed, nav)] if isinstance(nav, list) else f"reference/{nav}"


if __name__ == "__main__":
    main()
