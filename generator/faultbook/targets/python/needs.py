"""What a package needs: the helpers that its catalog names, and those that come along."""

import re
from functools import cached_property, lru_cache
from typing import Any

from faultbook.catalog.messages import keywords
from faultbook.catalog.model import Catalog, ErrorClass
from faultbook.catalog.names import builtin_exception
from faultbook.targets.python.linking import error_bases, link
from faultbook.targets.python.settings import DECLARED, SETTINGS, settings_of

# What each helper brings. The package exports the public names.
HELPERS = {
    "lookup": ("by_code", "exit_code", "http_status", "is_retryable", "status_name"),
    "convert": ("Boundary", "_context"),
    "pickle": ("_Pickling",),
    "wire": ("from_dict",),
    "problem": ("to_problem", "from_problem", "http_headers"),
    "fastapi": (),
    "telemetry": ("otel_attributes",),
}
_USUAL = ("lookup", "convert", "wire", "problem")
_ALL_BEHAVIOURS = {"_Help", "_Poison", "_Display", "_Pickling"}
# The signature of a class for which Python's own constructor will do.
_BARE = (True, (), False, None, False, False)


def helpers_of(catalog: Catalog) -> set[str]:
    named = catalog.output.helpers
    helpers = set(_USUAL if named is None else named)
    helpers |= {"convert"} if catalog.conversions else set()
    helpers |= {"problem"} if "fastapi" in helpers else set()
    return helpers | {"wire"} if helpers & {"problem", "telemetry"} else helpers


@lru_cache(maxsize=1)
def needs_of(catalog: Catalog) -> "Needs":
    return Needs(catalog)


class Needs:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._settings: dict[ErrorClass, dict[str, Any]] = {}
        classes = catalog.classes.values()
        self.helpers = helpers_of(catalog)
        # Classes that have no code, or a descendant with none.
        self.uncoded = {each for cls in classes if not cls.code for each in cls.lineage}
        # A catalog may have taken a name before a helper of that name existed.
        self.roots = {
            n for helper in self.helpers for n in HELPERS[helper] if n not in catalog.names
        }
        self.roots |= {"_Help", "Location"} if catalog.output.helpers is None else set()
        self.roots |= {"Boundary"} if catalog.boundaries else set()
        self.roots |= {"from_record"} if catalog.numbered else set()
        users = [cls for cls in classes if self.roots or self._uses_base(cls)]
        # The topmost classes that derive from the helpers' base. Others stay plain.
        self.based = {each for cls in users for each in cls.lineage if not each.parents}
        self.roots |= {"Location" for cls in classes if cls.settings.get("location")}
        # The helpers' names in the package's `__all__`.
        self.exports = {name for name in self.roots if name[0] != "_"}
        self.exports |= {"context", "converting"} if "convert" in self.helpers else set()
        self.exports |= {"RECORD_SIZE"} if catalog.numbered else set()
        behaviours = {"_Statuses" for cls in users if cls.table}
        if not link(self.roots).keys() >= _ALL_BEHAVIOURS:
            behaviours |= {name for cls in users for name in self._behaviours(cls)}
        linked = link([*self.roots, *behaviours, "_Fault"])
        self.bases = error_bases(linked)
        self.behaviours = set(linked)
        read = set(re.findall(r"__fault_(\w+)__", "".join(each.source for each in linked.values())))
        read |= {"names"} if any(cls.transparent for cls in classes) else set()
        read |= {"names", "sources", "located"} if catalog.boundaries else set()
        self.written = [key for key in SETTINGS if key in read or key in DECLARED]

    @cached_property
    def constructed(self) -> set[ErrorClass]:
        return set(filter(_has_constructor, self._catalog.classes.values()))

    def settings(self, cls: ErrorClass) -> dict[str, Any]:
        if (known := self._settings.get(cls)) is None:
            known = self._settings[cls] = settings_of(cls, self._catalog)
        return known

    def _uses_base(self, cls: ErrorClass) -> bool:
        is_special = cls in self.constructed or SystemExit in cls.builtin_ancestors
        return bool(is_special or cls.code or self.settings(cls))

    def _behaviours(self, cls: ErrorClass) -> list[str]:
        own = self.settings(cls)
        outside = [base for base in cls.outside_ancestors if base != "builtins.Exception"]
        # Such a class may keep state of its own, or come from another generated package.
        is_unknown = any(each.imported for each in cls.lineage) or not all(
            map(builtin_exception, outside)
        )
        shows_keywords = cls.extra and any(
            not cls.field_named(name)
            for key in ("message", "help")
            for name in keywords(own.get(key, ""))
        )
        hides = "sensitive" in own or "if_none" in own or own.get("message") == ""
        is_reopened = cls.extra and self._catalog.output.message_attribute
        wanted = {
            "_Help": "help" in own,
            "_Poison": "poison" in own,
            "_Display": is_unknown or hides or shows_keywords or is_reopened or cls.source,
            # Python's own pickling calls the constructor, and drops the cause.
            "_Pickling": is_unknown
            or cls.source
            or len(outside) > 1
            or (cls.freeform and cls.fields),
        }
        return [name for name, needed in wanted.items() if needed]


def _has_constructor(cls: ErrorClass) -> bool:
    """Whether the class needs an `__init__` of its own, rather than the one it inherits."""
    if cls.handwritten_constructor:
        return False
    own = _signature(cls)
    if not cls.parents:
        return own != _BARE
    if cls.mixin or any(parent.handwritten_constructor for parent in cls.parents):
        return own != _BARE or bool(cls.own_fields)
    return any(_signature(parent) != own for parent in cls.parents)


def _signature(cls: ErrorClass) -> tuple[object, ...]:
    is_syntax_error = not cls.freeform and SyntaxError in cls.builtin_ancestors
    warning, post_init = cls.deprecated and cls.name, bool(cls.settings.get("post_init"))
    return cls.freeform, cls.fields, cls.transparent, warning, is_syntax_error, post_init
