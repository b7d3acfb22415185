"""What goes in each module of the generated package, and what it imports.

The main module has the classes. The helpers that they use stand in private modules or, if the
package is *joined*, above the classes. A class that derives from an optional dependency is
*deferred*: its *home* is a module that is imported when the class is first used.
"""

import builtins
from collections.abc import Collection
from typing import Any

from faultbook.describe import Entry
from faultbook.targets.python.classes import ClassFacts
from faultbook.targets.python.functions import boundary_facts, context_facts, table_facts
from faultbook.targets.python.imports import Imports, import_order
from faultbook.targets.python.linking import MODULES, Definition, NameTaken, folded, link, respelt
from faultbook.targets.python.needs import needs_of

_FASTAPI_USES = ("_registry", "_members", "http_headers", "to_problem")


def facts(data: Entry) -> dict[str, Any]:
    return _Package(data).facts()


class _Package:
    def __init__(self, data: Entry) -> None:
        self._data, self._python = data, data["python"]
        self._needs = needs_of(data)
        self._classes = self._needs.classes.values()
        self._attribute = self._python["message_attribute"] or "__fault_message__"
        # The module of each class that is defined when it is first used.
        self._homes = {
            entry["python"]["class"]: self._home(entry)
            for entry in self._classes
            if "deferred" in entry["python"]
        }
        self._renamed = {old: e["name"] for e in self._classes for old in e["renamed_from"]}

    def facts(self) -> dict[str, Any]:
        needs = self._needs
        # As each module is worked out, its `Imports` notes the helpers that it names.
        imports = Imports(self._data, needs.classes, self._homes, ".")
        main = self._main(imports)
        features = [self._feature(home) for home in dict.fromkeys(self._homes.values())]
        users = [imports, *(feature["imports"] for feature in features)]

        named = {name for each in users for name in each.helpers}
        named.update(_FASTAPI_USES if "fastapi" in needs.helpers else ())
        linked = folded(link(named | needs.behaviours if needs.based else named, needs.options))
        if "_registry" in linked:
            imports.helpers.add("_registry")

        joined = self._python["single_module"] or self._is_small(linked)
        self._check_names(linked if joined else named | imports.helpers)
        if joined:
            main |= self._helpers_above(main["definitions"], linked, imports)
        else:
            main |= self._helpers_apart(users, linked)

        tops = [e for e in self._classes if not e["parents"] and "deferred" not in e["python"]]
        any_error = any("_AnyError" in each.names for each in linked.values())
        return main | {
            "folder": self._data["package"].replace(".", "/"),
            "single_module": self._python["single_module"],
            "joined": joined,
            "message_attribute": self._attribute,
            "imports": imports.sections(),
            "narrows": bool(needs.based) or any("attributes" in e["python"] for e in self._classes),
            "topmost": [entry["name"] for entry in tops] if any_error else [],
            "registry": self._registry(linked.values()) if "_registry" in linked else None,
            "features": [each | {"imports": each["imports"].sections()} for each in features],
            "has_fastapi": "fastapi" in needs.helpers,
            "handled": tuple(
                e["name"] for e in tops if "Exception" in e["python"].get("builtins", ())
            ),
        }

    def _is_small(self, linked: dict[str, Definition]) -> bool:
        """Whether so few helpers can stand above the classes, which saves importing a file."""
        # Stored pickles look for `_allocate` in its own module.
        if self._needs.helpers or self._homes or "_allocate" in linked:
            return False
        return all(each.module == "_state" for each in linked.values())

    def _check_names(self, helpers: Collection[str]) -> None:
        """The main module holds these helpers beside the catalog's own names."""
        if taken := {*helpers, *self._needs.exports}.intersection(self._python["names"]):
            raise NameTaken(min(taken))

    def _helpers_above(
        self, definitions: list[Entry], linked: dict[str, Definition], imports: Imports
    ) -> dict[str, Any]:
        root = self._plain_root(definitions)
        spellings = {"_Fault": root["name"]} if root else {}
        copied = self._copied(linked.values(), imports, None, spellings)
        if root:
            [base] = [each for each in copied["helpers"] if each["name"] == "_Fault"]
            copied["helpers"].remove(base)
            root |= {"bases": root["bases"][1:], "behaviour": base["source"].partition("\n")[2]}
        return copied | {"helper_files": []}

    def _helpers_apart(self, users: list[Imports], linked: dict[str, Definition]) -> dict[str, Any]:
        for imports in users:
            for name in imports.helpers:
                imports.need(f".{linked[name].module}", name)
        modules = dict.fromkeys(each.module for each in linked.values())
        files = [self._helper_file(module, linked) for module in modules]
        return {"helpers": [], "type_variables": [], "helper_files": files}

    def _main(self, imports: Imports) -> dict[str, Any]:
        data, needs, converts = self._data, self._needs, "convert" in self._needs.helpers
        writer = ClassFacts(data, needs, imports)
        classes = [entry for entry in self._classes if "deferred" not in entry["python"]]
        boundaries = [*data["boundaries"]]
        if converts:
            boundaries.append({"name": "converting", "fields": [], "rules": data["conversions"]})
        imports.helpers |= needs.roots - {"_Help", "_Copying"}
        imports.helpers |= {"_attribute"} if self._renamed or self._homes else set()
        for name, home in self._homes.items():
            imports.need(home, name, name, typing_only=True)
        for dotted in self._python["reexports"]:
            module, _, name = dotted.rpartition(".")
            imports.need(module, name, name)
        names = [*needs.exports, *(entry["python"]["class"] for entry in classes)]
        names += [each["name"] for each in (*data["boundaries"], *self._python["constants"])]
        types = [each for each in data["types"] if "." not in each["name"]]
        names += [each["name"] for each in types]
        names += [table["check"] for table in data["statuses"]]
        return {
            "exports": sorted((name for name in names if name[0] != "_"), key=import_order),
            "constants": [*map(writer.constant, self._python["constants"])],
            "tables": [table_facts(table, needs, imports) for table in data["statuses"]],
            "types": [*map(writer.declared, types)],
            "definitions": [*map(writer.of, classes)],
            "boundaries": [boundary_facts(each, writer, imports) for each in boundaries],
            "contexts": context_facts(needs, writer, imports) if converts else None,
            "renamed": self._renamed,
            "has_getattr": bool(self._renamed or self._homes),
            "record_size": data["c"]["record_size"] if "RECORD_SIZE" in needs.exports else None,
        }

    def _plain_root(self, definitions: list[Entry]) -> Entry | None:
        """The root, if it adds nothing to `_Fault` and so can hold that class's body itself."""
        # A method that a user's template adds would replace ours, rather than override it.
        if self._needs.helpers or self._python["has_overrides"]:
            return None
        root, *others = definitions
        is_alone = not any("_Fault" in each["bases"] or each["text"] for each in others)
        is_empty = not (root["has_attributes"] or root["constructor"] or root["args"])
        return root if is_alone and is_empty and root["bases"][0] == "_Fault" else None

    def _feature(self, home: str) -> dict[str, Any]:
        imports = Imports(self._data, self._needs.classes, self._homes, home)
        writer = ClassFacts(self._data, self._needs, imports)
        classes = [e for e in self._classes if self._homes.get(e["python"]["class"]) == home]
        definitions = [*map(writer.of, classes)]
        for entry, definition in zip(classes, definitions, strict=True):
            for parent in entry["parents"]:
                if parent in self._needs.classes and self._homes.get(parent) != home:
                    imports.need(self._homes.get(parent, "."), parent)
            if definition["table"]:
                imports.need(".", f"_{definition['table']}_statuses")
        return {"name": home[1:], "definitions": definitions, "imports": imports}

    def _home(self, entry: Entry) -> str:
        """It is named for all the features that the class needs, so no import is circular."""
        lineage = self._needs.lineage(entry)
        features = {each["feature"] for each in lineage if "deferred" in each["python"]}
        return "._feature_" + "__".join(sorted(features))

    def _registry(self, linked: Collection[Definition]) -> dict[str, Any]:
        """What the helpers that are there need to know of the catalog as a whole."""
        classes = [entry for entry in self._classes if "case" not in entry]
        fields = [field for entry in self._classes for field in entry["fields"]]
        secrets = {field["name"] for field in fields if field["sensitive"]}
        for each in self._data["types"]:
            secrets |= {f"{each['name']}.{f['name']}" for f in each["fields"] if f["sensitive"]}
        known = {
            "root": classes[0]["name"],
            "url": self._data["url"],
            "pages": {e["name"]: e["page"] for e in classes if e["page"] != e["name"]},
            "skip_frames": tuple(self._python["skip_frames"]),
            "sensitive": tuple(sorted(secrets)),
            "codes": {entry["code"]: entry["name"] for entry in classes if entry["code"]},
            "renamed": self._renamed,
            "deferred": self._homes,
            "records": {entry["number"]: _record(entry) for entry in self._classes if entry["c"]},
        }
        read = {name for each in linked for name in each.attributes}
        return {key: value for key, value in known.items() if value and key in read}

    def _helper_file(self, module: str, linked: dict[str, Definition]) -> dict[str, Any]:
        imports = Imports(self._data, {}, {}, module)
        own = [each for each in linked.values() if each.module == module]
        for name in {name for each in own for name in each.names} & linked.keys():
            if linked[name].module != module:
                imports.need(f".{linked[name].module}", name)
        copied = self._copied(own, imports, module, {})
        return copied | {"name": module, "doc": MODULES[module][0], "imports": imports.sections()}

    def _copied(
        self,
        linked: Collection[Definition],
        imports: Imports,
        module: str | None,
        spellings: dict[str, str],
    ) -> dict[str, Any]:
        """The helpers' text, for a module of their own or for that of the classes."""
        copied: dict[str, Any] = {"helpers": [], "type_variables": []}
        # Beside the classes, a builtin whose name the catalog has taken is spelt in full.
        hidden = () if module else vars(builtins).keys() & self._python["names"]
        for each in linked:
            for name in each.names & each.imports.keys():
                origin, typing_only = each.imports[name]
                if module or origin != ".":
                    imports.need(*((origin, name) if origin else (name,)), typing_only=typing_only)
            source = respelt(each.source, {name: f"builtins.{name}" for name in hidden})
            if source != each.source:
                imports.need("builtins")
            source = respelt(source, spellings).replace("__fault_message__", self._attribute)
            facts = {"name": each.name, "source": source, "is_block": each.is_block}
            copied["type_variables" if each.typing_only else "helpers"].append(facts)
        return copied


def _record(entry: Entry) -> tuple[object, ...]:
    keywords = {field["name"]: field["python_name"] for field in entry["fields"]}
    slots = [(keywords[slot["field"]], slot["kind"]) for slot in entry["c"]["slots"]]
    return entry["python"]["class"], *slots
