"""What a package needs: the helpers that its catalog names, and those that come along."""

from collections import defaultdict
from functools import cached_property
from typing import Any

from faultbook.catalog.messages import template_parts
from faultbook.describe import Entry, entries_of, real
from faultbook.targets.python.codecs import kinds_in
from faultbook.targets.python.linking import link
from faultbook.targets.python.settings import DECLARED, SETTINGS, is_foreign, settings_of

# What each helper brings. The package exports the public names.
HELPERS = {
    "lookup": ("by_code", "exit_code", "http_status", "is_retryable", "status_name"),
    "convert": ("Boundary", "_context"),
    "pickle": ("_Copying",),
    "wire": ("from_dict",),
    "problem": ("to_problem", "from_problem", "http_headers"),
    "fastapi": (),
    "telemetry": ("otel_attributes",),
}
_USUAL = ("lookup", "convert", "wire", "problem")
# The classes that add to the base of the errors.
_BEHAVIOURS = {"_Help", "_Poison", "_Display", "_Pickling", "_Copying", "_Statuses", "_Wire"}
# The signature of a class for which Python's own constructor will do.
_BARE: tuple[object, ...] = (True, [], False, None, False, False)


def helpers_of(data: Entry) -> set[str]:
    named = data["python"]["helpers"]
    helpers = set(_USUAL if named is None else named)
    helpers |= {"convert"} if data["conversions"] else set()
    helpers |= {"problem"} if "fastapi" in helpers else set()
    return helpers | {"wire"} if helpers & {"problem", "telemetry"} else helpers


class Needs:
    """What the generated code holds, which its generated tests must know too."""

    def __init__(self, data: Entry) -> None:
        entries = entries_of(data)
        # Parents come before their children.
        self.classes = {name: entries[name] for name in data["python"]["order"]}
        self.helpers = helpers_of(data)
        self.data = data
        self._known = {entry["name"]: entry for entry in data["imported"]} | self.classes
        self._settings: dict[str, dict[str, Any]] = {}
        # For each class, the fields that some boundary fills with private text.
        self._quoted: dict[str, set[str]] = defaultdict(set)
        for rule in (rule for each in data["boundaries"] for rule in each["rules"]):
            self._quoted[rule["to"]].update(rule["private"])
        classes = self.classes.values()
        self.options = _options(data, [*classes])

        # The definitions that the package must have, whatever its classes say.
        self.roots = self._roots()
        users = [entry for entry in classes if self.roots or self._uses_base(entry)]
        # The classes that derive from the helpers' base, or have a descendant that must.
        self.based = {name for entry in users for name in (entry["name"], *entry["ancestors"])}
        if "_WITH_LOCATIONS" in self.options:
            self.roots.add("Location")

        # The helpers' names in the package's `__all__`.
        self.exports = {name for name in self.roots if name[0] != "_"}
        self.exports |= {"context", "converting"} if "convert" in self.helpers else set()
        self.exports |= {"RECORD_SIZE"} if "from_record" in self.roots else set()

        linked = link([*self.roots, *self._behaviours(users), "_Fault"], self.options)
        self.behaviours = linked.keys() & _BEHAVIOURS
        if "_Display" in self.behaviours:
            self.options |= {"_WITH_ARGS"}
        # A class is given only the settings that some helper reads.
        read = {name for each in linked.values() for name in each.attributes}
        read |= {"__fault_names__" for entry in classes if entry["transparent"]}
        self.written = [key for key in SETTINGS if f"__fault_{key}__" in read or key in DECLARED]

    @cached_property
    def constructed(self) -> set[str]:
        """The classes that need an `__init__` of their own, rather than the one they inherit."""
        return {name for name, entry in self.classes.items() if self._has_constructor(entry)}

    def parents(self, entry: Entry) -> list[Entry]:
        return [self._known[name] for name in entry["parents"]]

    def lineage(self, entry: Entry) -> list[Entry]:
        return [entry, *(self._known[name] for name in entry["ancestors"])]

    def settings(self, entry: Entry) -> dict[str, Any]:
        if (known := self._settings.get(entry["name"])) is None:
            known = self._settings[entry["name"]] = settings_of(entry, self._quoted[entry["name"]])
            if "fills_reason" in entry["python"]:
                known["message"] = self.settings(self.parents(entry)[0])["message"]
        return known

    def _roots(self) -> set[str]:
        python = self.data["python"]
        roots = {name for each in self.helpers for name in HELPERS[each]}
        # A catalog may have taken a name before a helper of that name existed.
        roots -= set(python["names"])
        if python["helpers"] is None:
            roots |= {"_Help", "Location"}
        if self.data["boundaries"]:
            roots.add("Boundary")
        if "_WITH_C" in self.options:
            roots.add("from_record")
        return roots

    def _uses_base(self, entry: Entry) -> bool:
        if entry["name"] in self.constructed or entry["code"]:
            return True
        is_special = "SystemExit" in entry["python"].get("builtins", ())
        return is_special or bool(self.settings(entry).keys() - {"rewrites"})

    def _behaviours(self, users: list[Entry]) -> set[str]:
        """The classes that must add to the base, for the sake of these errors."""
        found = {"_Statuses" for entry in users if entry["table"]}
        # These two bring all the others, and then no error need be looked at.
        if not link(self.roots, self.options).keys() >= {"_Help", "_Wire"}:
            found |= {name for entry in users for name in self._behaviours_of(entry)}
        # A pickle keeps whether its error was poisoned.
        if link([*self.roots, *found], self.options).keys() >= {"_Pickling", "_Poison"}:
            found.add("_Copying")
        return found

    def _behaviours_of(self, entry: Entry) -> list[str]:
        own, fields = self.settings(entry), entry["fields"]
        # Such a class may keep state of its own, or come from another generated package.
        is_unknown = is_foreign(entry) or not self.classes.keys() >= {*entry["ancestors"]}
        parts = [*(entry["message_parts"] or ()), *(entry["help_parts"] or ())]
        shown = {part["field"] for part in parts if "field" in part}
        keywords = shown - {field["name"] for field in fields}
        is_open = "extra" in own and (keywords or self.data["python"]["message_attribute"])
        hides = own.keys() & {"sensitive", "if_none", "derived"} or own.get("message") == ""
        # Python's own pickling calls the constructor, and drops the cause.
        has_state = len(entry["bases"]) > 1 or (entry["freeform"] and fields)
        wanted = {
            "_Help": "help" in own,
            "_Poison": "poison" in own,
            "_Display": is_unknown or hides or is_open,
            "_Pickling": entry["source"],
            "_Copying": is_unknown or has_state or (entry["source"] and entry["bases"]),
        }
        return [name for name, needed in wanted.items() if needed]

    def _has_constructor(self, entry: Entry) -> bool:
        python, parents = entry["python"], self.parents(entry)
        if "handwritten_constructor" in python:
            return False
        if not entry["freeform"] and all(parent["freeform"] for parent in parents):
            return True
        own = _signature(entry)
        if not parents:
            return own != _BARE
        if "mixin" in python or any("handwritten_constructor" in p["python"] for p in parents):
            return own != _BARE or "has_own_fields" in python
        return any(_signature(parent) != own for parent in parents)


def _options(data: Entry, classes: list[Entry]) -> frozenset[str]:
    """The optional blocks of the helpers that the catalog has a use for."""
    fields = [field for entry in classes for field in entry["fields"]]
    templates = [
        *(each[f"{key}_parts"] for each in classes for key in ("message", "detail", "help")),
        *(field["parts"] for field in fields),
        *(each["message_parts"] for each in data["types"]),
    ]
    rules = [rule for each in data["boundaries"] for rule in each["rules"]]
    templates += [template_parts(text) for rule in rules for text in rule["with"].values()]
    parts = [part for template in templates if template for part in template]
    members = [field for each in data["types"] for field in each["fields"]]
    trees = {id(f["tree"]): f["tree"] for f in (*fields, *members) if f["role"] != "source"}
    kinds = set[str]().union(*map(kinds_in, trees.values()))
    wanted = {
        "_WITH_ARGS": any("args" in entry["python"] for entry in classes),
        "_WITH_C": any(entry["c"] for entry in classes),
        "_WITH_CASES": any(entry["kind"] == "case" for entry in classes),
        "_WITH_DEFAULTS": any(f["default"] or f["role"] in ("extra", "location") for f in fields),
        "_WITH_DURATIONS": kinds & {"any", "outside", "timedelta"},
        "_WITH_EXTRA": any(field["role"] == "extra" for field in fields),
        "_WITH_FEATURES": any("deferred" in entry["python"] for entry in classes),
        "_WITH_IF_NONE": any(field["if_none"] is not None for field in fields),
        "_WITH_LOCATIONS": any(field["role"] == "location" for field in fields),
        "_WITH_MODELS": kinds & {"any", "outside"},
        "_WITH_NOTES": any(entry["transparent"] for entry in classes),
        "_WITH_OS_ERRORS": any(entry["source"] and entry["bases"] for entry in classes),
        "_WITH_DETAIL": any(entry["detail"] for entry in classes),
        "_WITH_STATUSES": any(entry["table"] for entry in classes),
        "_WITH_TIMES": kinds & {"any", "outside", "date", "datetime", "time", "timedelta"},
        "_WITH_TYPES": data["types"],
        "_WITH_WIRE": "wire" in helpers_of(data),
        "_WITH_WORDING": any("join" in part or "forms" in part for part in parts),
    }
    return frozenset(name for name, is_wanted in wanted.items() if is_wanted)


_last: list[Needs] = []


def needs_of(data: Entry) -> Needs:
    """The code and its tests both ask, so the last answer is kept."""
    if not _last or _last[0].data is not data:
        _last[:] = [Needs(data)]
    return _last[0]


def _signature(entry: Entry) -> tuple[object, ...]:
    """All that a constructor depends on. A class inherits its parent's if theirs are equal."""
    python, freeform = entry["python"], entry["freeform"]
    keys = ("python_name", "attribute", "tree", "role", "keyword_only")
    fields = [
        (*map(field.get, keys), field["default"] and real(field["default"]))
        for field in entry["fields"]
        if field["parts"] is None
    ]
    is_syntax_error = not freeform and "SyntaxError" in python.get("builtins", ())
    warning = entry["deprecated"] and entry["name"]
    return freeform, fields, entry["transparent"], warning, is_syntax_error, "post_init" in python
