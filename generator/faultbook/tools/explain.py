"""Describing an error or a status, from the same data as `errors.json`."""

import json
import re
import textwrap
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from faultbook.describe import describe, entries_of
from faultbook.diagnostics import FaultbookFailure, did_you_mean, printable

INSTALLED = "faultbook_errors"
WIDTH = 88

_POISON_WORDS = {"always": ["poisoned"], "status": ["poisoned by some statuses"]}


class NoSuchEntry(FaultbookFailure):
    """The catalogs were read, and none has what was asked for."""


def explain_query(query: str, catalog: Path | None) -> str:
    searched, known = [], []
    for origin, data in _sources(catalog):
        entries = list(_entries(data))
        # A traceback shows the name behind its package.
        wanted = _decimal(query.strip().removeprefix(f"{data['package']}."))
        # `Timeout` and `TIMEOUT` may both exist, so the exact spelling is tried first.
        for fold in (str, str.lower):
            found = [entry for keys, entry in entries if fold(wanted) in map(fold, keys)]
            if found:
                return printable("\n\n".join(_describe(entry, data) for entry in found))
        searched.append(origin)
        known += [key for keys, _ in entries for key in keys if not key.lstrip("-").isdigit()]
    if not searched:
        raise FaultbookFailure(f"there is no catalog here, and {INSTALLED} is not installed")
    hint = did_you_mean(query, known) or "if it is another library's, name its `--catalog`"
    raise NoSuchEntry(f"`{query}` is not in {' or '.join(searched)}; {hint}")


def _decimal(query: str) -> str:
    return str(int(query, 16)) if re.fullmatch(r"-?0[xX][0-9a-fA-F]{1,32}", query) else query


def _sources(catalog: Path | None) -> Iterator[tuple[str, dict[str, Any]]]:
    if catalog is not None:
        from faultbook.catalog.load import load

        yield str(catalog), describe(load(catalog))
    spec = find_spec(INSTALLED)
    if spec is not None and spec.origin is not None:
        listing = Path(spec.origin).with_name("errors.json")
        yield f"the installed {INSTALLED}", json.loads(listing.read_text(encoding="utf-8"))


def _entries(data: dict[str, Any]) -> Iterator[tuple[list[str], dict[str, Any]]]:
    """Each thing that can be explained, after the words that find it."""
    for entry in entries_of(data).values():
        code = entry["code"] and (
            f"{entry['code']}.{entry['case']}" if "case" in entry else entry["code"]
        )
        yield [key for key in (code, entry["name"], *entry["renamed_from"]) if key], entry
    for table in data["statuses"]:
        for row in table["values"]:
            yield [str(row["status"]), row["name"]], row | {"table": table}
    for code in data["retired_codes"]:
        yield [code], {"retired": code}


def _describe(entry: dict[str, Any], data: dict[str, Any]) -> str:
    if "retired" in entry:
        return f"{entry['retired']} is retired: its error no longer exists."
    lines = _status(entry, data) if "status" in entry else _error(entry, data)
    return "\n".join(lines)


def _error(entry: dict[str, Any], data: dict[str, Any]) -> Iterator[str]:
    ancestors = ", ".join([*entry["parents"], *entry["bases"]]) or "Exception"
    yield " ".join(filter(None, [entry["code"], entry["name"], f"({ancestors})"]))
    yield from _row("", entry["doc"])
    yield from _row("Deprecated", entry["deprecated"])
    yield from _row("Formerly", ", ".join(entry["renamed_from"]))
    example = entry.get("example", {})
    message = "that of its source" if entry.get("transparent") else entry.get("message")
    yield from _row("Message", message)
    if example and example["message"] != entry["message"]:
        yield from _row("Example", example["message"])
    yield from _row("Detail", entry.get("detail"))
    yield from _row("Help", example.get("help") or entry["help"])
    for n, field in enumerate(entry["fields"]):
        doc = f" - {field['doc']}" if field["doc"] else ""
        yield from _row(" " if n else "Fields", f"{field['python_name']}: {field['type']}{doc}")
    classes = (*data["categories"], *data["errors"])
    members = [each["name"] for each in classes if entry["name"] in each["parents"]]
    yield from _row("Members", ", ".join(members))
    yield from _row("Cases", ", ".join(case["case"] for case in entry.get("cases", ())))
    facts = [f"exit {entry['exit']}", f"HTTP {entry['http']}"]
    facts += ["retryable"] if entry["retryable"] else []
    facts += _POISON_WORDS.get(entry["poison"], [])
    yield from _row("Handling", ", ".join(facts))


def _status(row: dict[str, Any], data: dict[str, Any]) -> Iterator[str]:
    table = row["table"]
    yield f"{row['name']} (status {row['status']} in the table {table['name']})"
    if row["success"]:
        yield from _row("", row["doc"] or "It means success.")
        return
    yield from _row("", row["doc"])
    yield from _row("Raises", table["error"])
    yield from _row("Poisons", "yes: the resource cannot be used again" if row["poison"] else "no")
    yield from _row("Becomes", row["becomes"] and f"{row['becomes']} at a boundary")
    for boundary in data["boundaries"]:
        for rule in boundary["rules"]:
            is_override = row["status"] in rule["statuses"] and rule["to"] != row["becomes"]
            if rule["from"] == table["error"] and is_override:
                yield from _row("Becomes", f"{rule['to']} in {boundary['name']}()")
    outcome = entries_of(data).get(row["becomes"], {})
    yield from _row("Help", row["help"] or outcome.get("example", outcome).get("help"))


def _row(label: str, text: str | None) -> Iterator[str]:
    if text:
        first = f"  {label:<12}" if label else "  "
        yield textwrap.fill(
            text,
            WIDTH,
            initial_indent=first,
            subsequent_indent=" " * len(first),
            break_long_words=False,
            break_on_hyphens=False,
        )
