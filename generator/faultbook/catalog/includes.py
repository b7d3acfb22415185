"""Reading a catalog's files into one document."""

import glob
import os
from collections.abc import Callable
from pathlib import Path

from faultbook.catalog.compose import Budget
from faultbook.catalog.encoding import MAX_BYTES, decode, read_bytes
from faultbook.catalog.parse import parse
from faultbook.catalog.schema import schema
from faultbook.catalog.shape import check_shape
from faultbook.catalog.tree import Table, Text, new_table
from faultbook.diagnostics import Report, listed

MAX_FILES = 1000

_SECTIONS = ("features", "types", "categories", "errors", "statuses", "boundaries")

# Called with a folder and a pattern before files are looked for, so that it can put them there.
Fetch = Callable[[Path, str], None]


class DocumentReader:
    def __init__(self, report: Report, fetch: Fetch) -> None:
        self._report = report
        self._fetch = fetch
        self._budget = Budget()
        self._bytes_left = MAX_BYTES
        self._seen: set[Path] = set()

    def read(self, path: Path) -> Table | None:
        """Return None if any file is unreadable, since the rest would only yield false faults."""
        self._seen.add(path.resolve())
        first = self._read_file(path)
        if first is None:
            return None
        parts = [(path, first)]
        readable = True
        # The list grows as it is walked. A file that is reached twice is read once.
        for including, part in parts:
            for pattern in part.texts("include"):
                for found in self._matches(including, pattern):
                    other = self._read_file(found)
                    readable &= other is not None
                    parts += [] if other is None else [(found, other)]
        for _, part in parts[1:]:
            self._check_keys(part)
        if len(parts) > 1:
            for section in _SECTIONS:
                self._join(first, section, [part for _, part in parts])
        return first if readable else None

    def _read_file(self, path: Path) -> Table | None:
        data = read_bytes(path, self._bytes_left)
        self._bytes_left -= len(data)
        text = decode(str(path), data, self._report)
        tree = None if text is None else parse(str(path), text, self._budget, self._report)
        return None if tree is None else check_shape(tree, schema(), self._report)

    def _matches(self, including: Path, pattern: Text) -> list[Path]:
        folder = including.parent
        self._fetch(folder, pattern)
        names = [] if "\0" in pattern else sorted(glob.glob(pattern, root_dir=folder))  # noqa: PTH207
        paths = [
            Path(os.path.normpath(folder / name)) for name in names if (folder / name).is_file()
        ]
        if not paths:
            near = [str(p.relative_to(folder)) for p in folder.glob("*.y*ml")]
            hint = self._report.suggest(pattern, near, "paths start from the including file")
            self._report.error(pattern.span, f"no file matches `{pattern}`", hint)
        fresh = []
        for path in paths:
            if path.resolve() not in self._seen:
                self._seen.add(path.resolve())
                fresh.append(path)
        if len(self._seen) > MAX_FILES:
            self._report.error(pattern.span, f"this passes the limit of {MAX_FILES:,} files")
            return []
        return fresh

    def _check_keys(self, part: Table) -> None:
        for key in part:
            if key not in (*_SECTIONS, "include", "$schema") and not key.startswith("x-"):
                hint = f"an included file holds {listed(_SECTIONS)}"
                self._report.error(key.span, f"only the main catalog can set `{key}`", hint)

    def _join(self, first: Table, section: str, parts: list[Table]) -> None:
        joined = new_table(first.span)
        written: dict[str, Text] = {}
        for part in parts:
            joined.refused |= part.table(section).refused
            for name, body in part.table(section).items():
                if (other := written.setdefault(name, name)) is name:
                    joined[name] = body
                else:
                    related = (other.span, "it is first declared here")
                    self._report.error(name.span, f"`{name}` is declared twice", related=related)
        first[Text(section)] = joined
