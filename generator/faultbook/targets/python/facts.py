"""What goes in each module of the generated package, and what it imports."""

from collections.abc import Iterable
from typing import Any

from faultbook.catalog.model import Boundary, Catalog, ErrorClass
from faultbook.catalog.records import record_size, slots_of
from faultbook.describe import entries_of
from faultbook.diagnostics import Report
from faultbook.targets.openapi import facts as openapi
from faultbook.targets.python.classes import ClassFacts
from faultbook.targets.python.functions import boundary_facts, context_facts, table_facts
from faultbook.targets.python.imports import Imports, import_order
from faultbook.targets.python.linking import Definition, link, unshadowed
from faultbook.targets.python.needs import needs_of

# These are short enough to stand above the classes, which saves importing more files.
_SMALL = {"_fault", "_help"}


def facts(catalog: Catalog, data: dict[str, Any], report: Report) -> dict[str, Any]:
    has_fastapi = "fastapi" in needs_of(catalog).helpers
    web: dict[str, Any] = (
        openapi.facts(catalog, data, report) if has_fastapi else {"problems": None}
    )
    tops = [cls for cls in catalog.classes.values() if not cls.parents and not cls.deferred]
    web["handled"] = tuple(cls.name for cls in tops if Exception in cls.builtin_ancestors)
    return _Package(catalog, data).facts(report) | web


class _Package:
    def __init__(self, catalog: Catalog, data: dict[str, Any]) -> None:
        self._catalog = catalog
        self._needs = needs_of(catalog)
        self._entries = entries_of(data)
        self._homes = {cls.name: _home(cls) for cls in catalog.classes.values() if cls.deferred}

    def facts(self, report: Report) -> dict[str, Any]:
        catalog, output = self._catalog, self._catalog.output
        imports = Imports(catalog)
        main = self._main(imports)
        features = [self._feature(home) for home in dict.fromkeys(self._homes.values())]
        used = imports.helpers.union(*(feature["imports"].helpers for feature in features))
        used |= {"http_status"} if "fastapi" in self._needs.helpers else set()
        linked = link(used)
        for name in (linked.keys() | self._needs.exports) & catalog.names.keys():
            message = f"generated code needs the name `{name}` for itself"
            report.error(catalog.names[name].span, message, "choose another name")
        is_small = not features and all(each.file.name in _SMALL for each in linked.values())
        joined = output.single_module or is_small
        any_error = any("_AnyError" in each.words for each in linked.values())
        if "_catalog" in linked:
            imports.helpers.add("_catalog")
        main |= self._joined(linked.values() if joined else (), imports)
        for each in [*([] if joined else [imports]), *(feature["imports"] for feature in features)]:
            for name in each.helpers:
                each.need(f".{linked[name].file.name}", name)
        return main | {
            "folder": catalog.package.replace(".", "/"),
            "single_module": output.single_module,
            "joined": joined,
            "message_attribute": output.message_attribute or "__fault_message__",
            "imports": imports.sections(),
            "narrows": bool(self._needs.based)
            or any(c.attributes for c in catalog.classes.values()),
            "topmost": [
                c.name
                for c in catalog.classes.values()
                if any_error and not c.parents and not c.deferred
            ],
            "registry": self._registry(linked) if "_catalog" in linked else None,
            "features": [
                feature | {"imports": feature["imports"].sections()} for feature in features
            ],
            "helper_files": [] if joined else self._helper_files(linked, used),
        }

    def _main(self, imports: Imports) -> dict[str, Any]:
        catalog, converts = self._catalog, "convert" in self._needs.helpers
        writer = ClassFacts(catalog, self._needs, imports)
        classes = [cls for cls in catalog.classes.values() if not cls.deferred]
        renamed = {old: cls.name for cls in catalog.classes.values() for old in cls.renamed_from}
        boundaries = [*catalog.boundaries.values()]
        boundaries += [Boundary("converting", "", (), catalog.conversions)] if converts else []
        imports.helpers |= {
            name for name in self._needs.roots if name not in ("_Help", "_Pickling")
        }
        imports.helpers |= {"_catalog"} if renamed or self._homes else set()
        for name, home in self._homes.items():
            imports.need(home, name, name, typing_only=True)
        for dotted in catalog.output.reexports:
            module, _, name = dotted.rpartition(".")
            imports.need(module, name, name)
        names = [*self._needs.exports, *(cls.name for cls in classes)]
        names += [*catalog.boundaries] + [each.name for each in catalog.constants]
        names += [table.check for table in catalog.tables.values()]
        return {
            "exports": sorted((name for name in names if name[0] != "_"), key=import_order),
            "constants": [writer.constant(each) for each in catalog.constants],
            "tables": [table_facts(table, imports) for table in catalog.tables.values()],
            "definitions": [writer.of(cls, self._entries[cls.label]) for cls in classes],
            "boundaries": [boundary_facts(each, writer, imports) for each in boundaries],
            "contexts": context_facts(catalog, writer, imports) if converts else None,
            "renamed": renamed,
            "has_getattr": bool(renamed or self._homes),
            "has_private": any(cls.name[0] == "_" and not cls.case_name for cls in classes),
            "record_size": record_size(catalog) if catalog.numbered else None,
        }

    def _feature(self, home: str) -> dict[str, Any]:
        catalog, imports = self._catalog, Imports(self._catalog)
        writer = ClassFacts(catalog, self._needs, imports)
        classes = [catalog.classes[name] for name, module in self._homes.items() if module == home]
        definitions = [writer.of(cls, self._entries[cls.label]) for cls in classes]
        for cls in classes:
            for parent in cls.parents:
                if not parent.imported and _home(parent) != home:
                    imports.need(_home(parent), parent.name)
            if "table" in cls.own:
                imports.need(".", f"_{cls.own['table'].name}_statuses")
        for name in imports.mentioned_classes:
            if self._homes.get(name) != home:
                imports.need(self._homes.get(name, "."), name, typing_only=True)
        return {"name": home[1:], "definitions": definitions, "imports": imports}

    def _registry(self, linked: dict[str, Definition]) -> dict[str, Any]:
        """What the helpers that are there need to know of the catalog as a whole."""
        catalog, classes = self._catalog, self._catalog.classes.values()
        fields = [field for cls in classes for field in cls.own_fields]
        known = {
            "root": catalog.root.name,
            "url": catalog.url,
            "skip_frames": catalog.skip_frames,
            "sensitive": tuple(sorted({field.name for field in fields if field.sensitive})),
            "internal": tuple(sorted({field.name for field in fields if field.internal})),
            "codes": {cls.code: cls.name for cls in classes if cls.code and not cls.case_name},
            "renamed": {old: cls.name for cls in classes for old in cls.renamed_from},
            "deferred": self._homes,
            "records": {
                cls.number: (cls.name, *((s.field.python_name, s.kind) for s in slots_of(cls)))
                for cls in catalog.numbered
            },
        }
        source = "".join(each.source for each in linked.values())
        is_read = {key for key in known if f"_catalog.{key}" in source or f"self.{key}" in source}
        return {key: value for key, value in known.items() if value and key in is_read}

    def _joined(self, linked: Iterable[Definition], imports: Imports) -> dict[str, Any]:
        linked = list(linked)
        copied = self._copied(linked, imports, joined=True)
        for each in (*copied["helpers"], *copied["type_variables"]):
            source = unshadowed(each["source"], self._catalog.names)
            if source != each["source"]:
                imports.need("builtins")
                each["source"] = source
        return copied

    def _helper_files(self, linked: dict[str, Definition], used: set[str]) -> list[dict[str, Any]]:
        files = []
        for file in dict.fromkeys(each.file for each in linked.values()):
            imports = Imports(self._catalog)
            own = [each for each in linked.values() if each.file is file]
            others = used.union(
                {"_catalog"}, *(e.words for e in linked.values() if e.file is not file)
            )
            exports = [each.name for each in own if each.name in others and not each.typing_only]
            facts = self._copied(own, imports, joined=False)
            facts |= {"name": file.name, "doc": file.doc, "imports": imports.sections()}
            facts["narrows"] = any(each.name in ("_Fault", "_Pickling") for each in own)
            files.append(facts | {"exports": sorted(exports, key=import_order)})
        return files

    def _copied(
        self, linked: list[Definition], imports: Imports, *, joined: bool
    ) -> dict[str, Any]:
        attribute = self._catalog.output.message_attribute or "__fault_message__"
        copied: dict[str, Any] = {"helpers": [], "type_variables": []}
        for each in linked:
            for name in each.words & each.file.imports.keys():
                module, typing_only = each.file.imports[name]
                if not (joined and module.startswith(".")):
                    imports.need(*((module, name) if module else (name,)), typing_only=typing_only)
            source = each.source.replace("__fault_message__", attribute)
            facts = {"source": source, "is_block": each.is_block}
            copied["type_variables" if each.typing_only else "helpers"].append(facts)
        return copied


def _home(cls: ErrorClass) -> str:
    """The module that defines a class, relative to the package.

    A deferred class gets one named for all the features that it needs, so no import is circular.
    """
    if not cls.deferred:
        return "."
    features = {ancestor.settings.get("feature") for ancestor in cls.lineage if ancestor.deferred}
    return "._feature_" + "__".join(sorted(filter(None, features)))
