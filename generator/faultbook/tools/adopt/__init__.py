"""Drafting a catalog from hand-written exception classes. Start at `draft_catalog`."""

import io
import re
import sys
import warnings
from contextlib import redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory
from types import ModuleType
from typing import Any

from faultbook.catalog.load import load
from faultbook.diagnostics import CatalogFailure, Diagnostic, Report, printable
from faultbook.render import render
from faultbook.tools.adopt.draft import Draft
from faultbook.tools.adopt.modules import Library, Note
from faultbook.tools.adopt.proof import Proof
from faultbook.tools.adopt.spelling import dump

_TRIAL = "_faultbook_draft"


def draft_catalog(names: list[str]) -> tuple[str, list[str]]:
    """Return the catalog's text, and the lines that say how it differs from the old classes."""
    # Other people's code runs here, and what it prints would be mixed with the list.
    with warnings.catch_warnings(action="ignore"), redirect_stdout(io.StringIO()):
        draft, document, differences = _proven(Library(names))
    headings = {
        "Not carried over:": draft.left_behind,
        "Run side by side, these classes differ, as do those that inherit from them:": differences,
    }
    return with_notes(document, headings)


def with_notes(document: dict[str, Any], headings: dict[str, list[Note]]) -> tuple[str, list[str]]:
    """A draft's text, which opens with its notes, and the lines of those."""
    lines = []
    for heading, found in headings.items():
        lines += [heading, *_grouped(found), ""] if found else []
    notes = "".join(f"# {line}\n" if line else "\n" for line in lines)
    return notes + "\n".join(dump({k: v}) for k, v in document.items() if v), lines[:-1]


def _grouped(notes: list[Note]) -> list[str]:
    subjects: dict[str, list[str]] = {}
    for subject, text in notes:
        subjects.setdefault(text, []).append(subject)
    lines = [f"{', '.join(names)}: {text}" for text, names in subjects.items()]
    return [f"  {printable(' '.join(line.splitlines()))}" for line in lines]


def _proven(library: Library) -> tuple[Draft, dict[str, Any], list[Note]]:
    """A class whose entry does not generate is drafted again, with its members left behind."""
    bare: set[str] = set()
    while True:
        draft = Draft(library, bare)
        document = draft.document()
        try:
            trial = _generated(document)
        except CatalogFailure as failure:
            faults = [each for each in failure.diagnostics if each.severity == "error"]
            at_fault = {_entry_of(each) or document["base"]["name"] for each in faults}
            if at_fault <= bare:
                return draft, document, [("all", f"not compared, as {faults[0].message}")]
            bare |= at_fault
        except Exception as error:
            return draft, document, [("all", f"not compared, as the draft raises {error!r}")]
        else:
            return draft, document, Proof(draft, trial).differences()
        finally:
            sys.modules.pop(_TRIAL, None)


def _generated(document: dict[str, Any]) -> ModuleType:
    """It has a name of its own, so that it can be loaded beside the module that it replaces."""
    output = {key: value for key, value in document["output"].items() if key != "module"}
    trial = document | {"package": _TRIAL, "output": output | {"docs": False, "tests": False}}
    with TemporaryDirectory() as folder:
        path = Path(folder, "catalog.yaml")
        path.write_text(dump({k: v for k, v in trial.items() if v}), encoding="utf-8")
        source = render(load(path), Report())[f"{_TRIAL}.py"]
    module = sys.modules[_TRIAL] = ModuleType(_TRIAL)
    exec(source, vars(module))
    return module


def _entry_of(fault: Diagnostic) -> str | None:
    """The error in whose entry a fault lies."""
    above = "\n".join(fault.span.file.lines[: fault.span.line + 1]).partition("\nerrors:")[2]
    names: list[str] = re.findall(r"(?m)^  (\w+):", above)
    return names[-1] if names else None
