"""The rows of the generated tests' tables: what each builds, and what it expects."""

import posixpath
import re
from collections import defaultdict
from typing import Any

from faultbook.catalog.names import builtin_exception, split_dotted
from faultbook.describe import Entry, real
from faultbook.literals import Code, literal
from faultbook.targets.python.linking import respelt
from faultbook.targets.python.needs import Needs, needs_of
from faultbook.targets.python.settings import positional

# An example's values call these. Its paths are pure, so that they show alike on every system.
_MAKER = re.compile(
    r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|(datetime|decimal|pathlib|uuid)\.(Path)?"""
)


def facts(data: Entry) -> dict[str, Any]:
    needs, python = needs_of(data), data["python"]
    tests = _Tests(data, needs)
    code, folder = python["code_folder"], python["tests_folder"]
    classes = needs.classes.values()
    sources = {each["python"].get("example_source", {}).get("class") for each in classes}
    sources |= {rule["from_class"] for each in data["boundaries"] for rule in each["rules"]}
    return {
        "code_root": code is not None and posixpath.relpath(f"/{code}", f"/{folder}"),
        "helpers": needs.helpers,
        "exports": needs.exports,
        "has_poison": "_Poison" in needs.behaviours,
        "contracts": [
            (entry["name"], tests.contract(entry))
            for entry in classes
            if "example" in entry or entry["name"] in sources
        ],
        "tables": [*map(tests.table, data["statuses"])],
        "boundaries": [*map(tests.boundary, data["boundaries"])],
        "conversions": tests.conversions(),
        "modules": sorted(tests.modules),
    }


class _Tests:
    def __init__(self, data: Entry, needs: Needs) -> None:
        self._data = data
        self._needs = needs
        self._tables = {table["name"]: table for table in data["statuses"]}
        self._converted = {rule["to"] for rule in data["conversions"]}
        names = [each["name"] for each in data["types"]]
        self._types = {name: f"errors.{name}" for name in names if "." not in name}
        self._imported = [name for name in names if "." in name]
        # What the examples' values need imported.
        self.modules: set[str] = set()

    def contract(self, entry: Entry) -> list[str]:
        """The arguments of a `Contract`, as the lines that they stand on."""
        python, fields = entry["python"], entry["fields"]
        source = python.get("example_source")
        building = {
            "fields": self._values(python.get("example", {})),
            "args": tuple(map(self._value, python.get("example_args", ()))),
            "source": source and (source["class"], self._values(source["given"])),
            "located": any(field["role"] == "location" for field in fields),
            "needs": self._modules([entry]),
        }
        rows = [building, *self._promises(entry)] if "example" in entry else [building]
        return [
            line
            for row in rows
            if (line := ", ".join([f"{key}={literal(v)}" for key, v in row.items() if v]))
        ]

    def _promises(self, entry: Entry) -> list[dict[str, Any]]:
        python, example, fields = entry["python"], entry["example"], entry["fields"]
        is_generated = "handwritten_constructor" not in python
        lineage = self._needs.lineage(entry)
        outside = {base: None for each in lineage for base in each["python"].get("bases", ())}
        retryable = entry["retryable"] and not example["poisoned"]
        policy = {"exit": entry["exit"], "http": entry["http"], "retryable": retryable}
        policy["poison"] = example["poisoned"]
        if not all(map(builtin_exception, outside)):
            # A class of another generated package hands down what this catalog leaves open.
            policy = {key: policy[key] for key in entry["declared"]}
        source = python.get("example_source")
        passes_by = source and source["poisoned"] and entry["poison"] == "never"
        shows = {"help": is_generated and example["help"], "detail": example["detail"]}
        identity = {
            "slug": entry["slug"],
            "code": entry["code"],
            "bases": (*entry["ancestors"], *outside),
            "policy": policy,
            "former": tuple(entry["renamed_from"]),
            "deprecated": is_generated and bool(entry["deprecated"]),
            "handwritten": not is_generated,
            "stand_ins": any(
                example["fields"].get(f["name"]) for f in fields if f["tree"]["opaque"]
            ),
        }
        layout = {
            "names": tuple([field["name"] for field in fields]),
            "order": tuple([field["python_name"] for field in positional(entry)]),
            "stored": {
                "**" if f["role"] == "extra" else f["python_name"]: f["attribute"]
                for f in fields
                if f["role"] == "extra" or f["attribute"] != f["python_name"]
            },
            "wraps": bool(source) and is_generated and not passes_by,
            "automatic": entry["name"] in self._converted,
        }
        if shows["detail"] == example["message"] or "problem" not in self._needs.helpers:
            del shows["detail"]
        return [{"message": example["message"]}, shows, identity, layout]

    def table(self, table: Entry) -> tuple[object, ...]:
        error, rows = self._needs.classes[table["error"]], table["values"]
        always = error["poison"] == "always"
        failures = {
            r["status"]: (r["name"], r["poison"] or always) for r in rows if not r["success"]
        }
        failures[_below([row["status"] for row in rows] + (table["success"] or []))] = (
            None,
            always,
        )
        successes = tuple(table["success"] or (0, 1))
        return table["check"], table["error"], successes, failures, self._modules([error])

    def boundary(self, boundary: Entry) -> tuple[str, tuple[object, ...]]:
        classes = self._needs.classes
        names = [rule[end] for rule in boundary["rules"] for end in ("from_class", "to")]
        passes = {"builtins.BaseException", "builtins.KeyboardInterrupt"}.isdisjoint(names)
        needs = self._modules([classes[name] for name in names if name in classes])
        return boundary["name"], (self._values(boundary["example"]), passes, needs)

    def conversions(self) -> list[tuple[object, ...]]:
        """Each source with its statuses and its target, and the boundaries that convert it so."""
        places = defaultdict(list)
        for boundary in self._data["boundaries"]:
            for rule in boundary["rules"]:
                if statuses := self._statuses(rule, boundary):
                    places[rule["from_class"], statuses, rule["to"]].append(boundary["name"])
        return [(*conversion, tuple(names)) for conversion, names in places.items()]

    def _statuses(self, rule: Entry, boundary: Entry) -> tuple[int | None, ...]:
        """Those that this rule takes, and no earlier one. None stands for a plain source."""
        source, target = (
            self._needs.classes.get(rule["from_class"]),
            self._needs.classes[rule["to"]],
        )
        if source is None:
            return (None,)
        if not source["table"]:
            held_back = target["poison"] == "never" and "example_poisoned" in source["python"]
            return () if held_back or source is target else (None,)
        rows = self._tables[source["table"]["name"]]["values"]
        poisoning = tuple(row["status"] for row in rows if row["poison"])
        if rule["if_poisoned"]:
            return poisoning
        if source["poison"] == "always":
            return ()
        if rule["statuses"]:
            return tuple(number for number in rule["statuses"] if number not in poisoning)
        special = [number for each in boundary["rules"] for number in each["statuses"]]
        return (_below(special + [row["status"] for row in rows]),)

    def _values(self, given: dict[str, str] | str) -> object:
        return given if isinstance(given, str) else {k: self._value(v) for k, v in given.items()}

    def _value(self, text: str) -> Code:
        def note(found: re.Match[str]) -> str:
            self.modules.update(filter(None, [found[1]]))
            return "pathlib.PurePosixPath" if found[2] else found[0]

        text = respelt(real(text), self._types)
        self.modules.update(name.rpartition(".")[0] for name in self._imported if name in text)
        return Code(_MAKER.sub(note, text) if "(" in text else text)

    def _modules(self, entries: list[Entry]) -> tuple[str, ...]:
        """What a test of these classes is skipped without."""
        modules: list[str] = []
        for entry in entries:
            if entry["feature"]:
                outside = [*entry["bases"], *(entry["source"] or {"types": ()})["types"]]
                modules += self._data["features"][entry["feature"]]["requires"]
                modules += [split_dotted(name)[0] for name in outside if "." in name]
        return tuple(dict.fromkeys(modules))


def _below(statuses: list[int]) -> int:
    """A status that no table lists, and that is no success."""
    return min([0, *statuses]) - 1
