"""Reading the root, the categories and the errors."""

import builtins
import keyword
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any, Literal

from faultbook.catalog.cases import case_body, clear_of_case, settle_case
from faultbook.catalog.encoding import MAX_BYTES, decode, read_bytes
from faultbook.catalog.fields import check_members, constructor_fields, read_fields
from faultbook.catalog.hierarchy import Ancestry, parents_first
from faultbook.catalog.members import add_response_attributes, read_constants, read_extensions
from faultbook.catalog.messages import check_texts
from faultbook.catalog.model import Catalog, ErrorClass, Kind, Mixin, Source
from faultbook.catalog.names import (
    MAX_NAME,
    builtin_exception,
    check_dotted,
    check_identifier,
    snake_case,
)
from faultbook.catalog.namespace import Namespace
from faultbook.catalog.parse import warn_of_cut_text
from faultbook.catalog.tree import Table, Text, long_form, new_table, new_text
from faultbook.catalog.types import TypeReader
from faultbook.diagnostics import Report

# Generated code also runs on Python 3.10, and on every system.
_UNPORTABLE = ("ExceptionGroup", "BaseExceptionGroup", "PythonFinalizationError", "WindowsError")
_BUILTIN_EXCEPTIONS = [name for name in vars(builtins) if builtin_exception(name)]


class ClassReader:
    def __init__(
        self,
        catalog: Catalog,
        document: Table,
        imported: dict[str, ErrorClass],
        names: Namespace,
        report: Report,
    ) -> None:
        self._imported = imported
        self.bodies: dict[ErrorClass, Table] = {}
        self._catalog = catalog
        self._report = report
        self._names = names
        self._classes: dict[str, ErrorClass] = {}
        self._cases: dict[str, ErrorClass] = {}
        self._codes: dict[str, Text] = {}
        default_root = new_text("Error", document.span._replace(end_line=-1))
        base = long_form(document.get("base", default_root), "name")
        self._declare(base.get("name", default_root), "root", base)
        for name, body in document.table("categories").items():
            self._declare(name, "category", body)
        for name, body in document.table("errors").items():
            if self._declare(name, "error", body) and isinstance(body, Table):
                self._declare_cases(name, body.table("cases"))
        self._refused = document.table("categories").refused | document.table("errors").refused
        self.types = TypeReader(self._classes, report)

    def read(self) -> None:
        """Fill in `catalog.classes`: declarations first, then what follows from descent."""
        for cls, body in self.bodies.items():
            self._read_identity(cls, body)
            self._read_ancestry(cls, body)
            self._read_settings(cls, body)
            self._read_members(cls, body)
        ancestry = Ancestry(self._report)
        for cls in parents_first(list(self.bodies), self._report):
            body = self.bodies[cls]
            ancestry.place(cls, body.get("bases", body.get("parents", cls)).span)
            cls.inherit()
            self._settle_message(cls, body)
            cls.inherit()
            if cls.case_name:
                settle_case(cls, body, self._report)
            cls.fields = constructor_fields(cls, self._report)
            add_response_attributes(cls)
            self._catalog.classes[cls.name] = cls
        _give_slugs(self.bodies)

    def check(self) -> None:
        """Check what needs the status tables to be known."""
        for cls, body in self.bodies.items():
            if self._catalog.tables:
                cls.inherit()
            if "fields" not in body.refused:
                check_texts(cls, body, self._report)
                check_members(cls, self._catalog.output.message_attribute, self._report)
            if (poison := body.get("poison")) == "status" and not cls.table:
                hint = "name it as the `error` of a table under `statuses`"
                self._report.error(poison.span, f"`{cls.name}` has no status table", hint)
            if cls.deferred and self._catalog.output.single_module:
                message = f"`{cls.name}` derives from a feature's class, so it needs its own module"
                self._report.error(cls.span, message, "remove `layout: module`, or the feature")

    def find(self, name: Text, what: Literal["parent", "error", "target"]) -> ErrorClass | None:
        if what == "target" and name in self._cases:
            return self._cases[name]
        what = "error" if what == "target" else what
        if what != "error" and name in self._imported:
            return self._imported[name]
        if name not in self._classes and name not in self._refused:
            if what != "error" and ("." in name or builtin_exception(name)):
                hint = "an outside class goes under `bases`"
                hint = self._report.suggest(name, self._imported, hint)
            else:
                section = "errors" if what == "error" else "categories"
                hint = self._report.suggest(name, self._classes, f"declare it under `{section}`")
            self._report.error(name.span, f"unknown {what} `{name}`", hint)
        return self._classes.get(name)

    def exception_type(self, name: Text, classes: Collection[str] | None = None) -> str | None:
        """Resolve to a catalog name or a dotted one; builtins become `builtins.X`."""
        classes = self._classes if classes is None else classes
        if name in classes:
            return str(name)
        if found := builtin_exception(name):
            if found.__name__ not in _UNPORTABLE:
                return f"builtins.{found.__name__}"
            self._report.error(name.span, f"`{name}` is not in every Python from 3.10 on")
        elif "." in name and not name.startswith("builtins."):
            return str(name) if check_dotted(name, "a class", self._report) else None
        elif name in self._classes:
            hint = f"did you mean `parents: [{name}]`?"
            self._report.error(name.span, f"`{name}` is in this catalog, not outside it", hint)
        elif name not in self._refused:
            dotted = "an outside class goes by its dotted name, such as `json.JSONDecodeError`"
            hint = self._report.suggest(name, [*_BUILTIN_EXCEPTIONS, *classes], dotted)
            self._report.error(name.span, f"unknown exception class `{name}`", hint)
        return None

    def _declare(self, name: Text, kind: Kind, body: Any) -> bool:
        claimed = self._names.claim(name, "a class")
        if claimed or kind == "root":
            cls = self._classes[name] = ErrorClass(str(name), kind, name.span)
            self.bodies[cls] = body if isinstance(body, Table) else new_table(name.span)
        return claimed

    def _declare_cases(self, error: Text, cases: Table) -> None:
        for name, node in cases.items():
            if not check_identifier(name, "a case", self._report):
                continue
            private = new_text(f"_{error.lstrip('_')}_{name}", name.span)
            if not name[0].isupper() or keyword.iskeyword(name):
                message = f"`{name}` cannot be the name of a case"
                self._report.error(name.span, message, "a case is a class, so name it as one")
            elif self._declare(private, "case", case_body(error, node)):
                case = self._cases[f"{error}.{name}"] = self._classes[private]
                case.case_name = str(name)

    def _read_identity(self, cls: ErrorClass, body: Table) -> None:
        for key in ("message", "detail", "help", "guide", "doc"):
            if key in body:
                warn_of_cut_text(body.get(key), self._report)
        cls.doc = body.prose("doc")
        cls.guide = _read_guide(body.get("guide"), self._report) if "guide" in body else ""
        cls.number = body.get("number").integer if "number" in body else None
        cls.title = " ".join(body.prose("title").split()) or None
        cls.deprecated = body.prose("deprecated") or None
        if cls.deprecated and body.get("deprecated").truth is not None:
            hint = "for example `deprecated: Use NotFound instead.`"
            self._report.error(body.get("deprecated").span, "`deprecated` takes advice", hint)
        former = body.texts("renamed_from")
        cls.renamed_from = tuple(str(n) for n in former if self._names.claim(n, "a class"))
        if (code := body.get("code")) is None:
            return
        cls.code = str(code)
        if not code.isprintable() or not code or " " in code or len(code) > MAX_NAME:
            self._report.error(code.span, f"a code is one word of at most {MAX_NAME} characters")
        elif code in self._catalog.retired_codes:
            self._report.error(code.span, f"the code `{code}` is retired", "codes are never reused")
        elif code in self._codes:
            first = (self._codes[code].span, "it is first used here")
            self._report.error(code.span, f"the code `{code}` is used twice", related=first)
        self._codes.setdefault(code, code)

    def _read_ancestry(self, cls: ErrorClass, body: Table) -> None:
        named = [self.find(name, "parent") for name in body.texts("parents")]
        cls.parents = list(dict.fromkeys(parent for parent in named if parent))
        imported = [parent for parent in cls.parents if parent.imported]
        cls.parents = [parent for parent in cls.parents if not parent.imported]
        if body.flag("root") is False and cls.parents:
            hint = "only the topmost class outside the root needs it"
            self._report.error(body.key("root").span, "`root: false` goes with no parent", hint)
        if not cls.parents and cls.kind != "root" and body.flag("root") is not False:
            cls.parents = [next(iter(self.bodies))]
        if imported and not cls.parents:
            hint = "remove `root: false`, or name that class under `bases`"
            self._report.error(cls.span, "a class with an imported parent is under the root", hint)
        # This package's helpers must come first, as they know all that the class declares.
        cls.parents += imported
        bases = [self.exception_type(name, ()) for name in body.texts("bases")]
        cls.bases = tuple(base for base in bases if base)
        if not cls.parents and not cls.bases:
            cls.bases = ("builtins.Exception",)
        if "mixin" not in body:
            return
        mixin = long_form(body.get("mixin"), "class")
        if mixin.flag("post_init") is not None:
            cls.own["post_init"] = mixin.flag("post_init")
        name = mixin.get("class")
        if name is not None and "." not in name:
            hint = f"for example `my_library.mixins.{name}`"
            self._report.error(name.span, "a mixin goes by its dotted name", hint)
        elif name is not None and check_dotted(name, "a mixin", self._report):
            cls.mixin = Mixin(str(name), frozenset(map(str, mixin.texts("replaces"))))

    def _read_members(self, cls: ErrorClass, body: Table) -> None:
        cls.own_fields = read_fields(body, self.types, self._report)
        if cls.case_name or "cases" in body:
            cls.own_fields = tuple(map(clear_of_case, cls.own_fields))
        cls.extensions = read_extensions(body, self._report)
        if "attributes" in body:
            cls.attributes = read_constants(body.table("attributes"), self.types, self._report)
        cls.fixed = dict(body.get("fix", ()))
        cls.dropped, cls.order = tuple(body.texts("drop")), tuple(body.texts("order"))

    def _read_settings(self, cls: ErrorClass, body: Table) -> None:
        own = cls.own
        for key in body.keys() & {"exit", "http", "retryable", "location"}:
            own[str(key)] = body[key].integer if key in ("exit", "http") else body[key].truth
        if "help" in body:
            own["help"] = body.prose("help")
        if "detail" in body:
            own["detail"] = body.get("detail").meant
        if "args" in body:
            own["args"] = body.get("args")
        if "poison" in body:
            own["poison"] = str(body.get("poison")).replace("status", "source")
        if (feature := body.get("feature")) in self._catalog.features:
            own["feature"] = str(feature)
        elif feature is not None:
            hint = self._report.suggest(feature, self._catalog.features, "add it under `features`")
            self._report.error(feature.span, f"unknown feature `{feature}`", hint)
        if "source" in body:
            own["source"] = self._read_source(body)
        if cls.mixin and "constructor" in cls.mixin.replaces:
            own["handwritten_constructor"] = True
        elif any(key in body for key in ("fields", "source", "location", "fix", "drop")):
            own["handwritten_constructor"] = False

    def _read_source(self, owner: Table) -> Source:
        body = long_form(owner.get("source"), "type")
        if body.get("type") == []:
            self._report.error(body.get("type").span, "a source needs at least one type")
        types = [self.exception_type(name) for name in body.texts("type")]
        return Source(
            types=tuple(dict.fromkeys(name for name in types if name)),
            span=body.get("type", body).span,
            doc=body.prose("doc"),
            convert=bool(body.flag("convert")),
            optional=bool(body.flag("optional")),
        )

    def _settle_message(self, cls: ErrorClass, body: Table) -> None:
        """Set `own["message"]`: a template, "" for a mixin's, or None for the caller's."""
        replaces = cls.mixin.replaces if cls.mixin else frozenset()
        given = ["message"] if "message" in body else []
        given += [key for key in ("transparent", "freeform") if body.flag(key)]
        if len(given) > 1:
            message = f"`{cls.name}` has both `{given[0]}` and `{given[1]}`"
            self._report.error(body.key(given[1]).span, message, "its text comes from one of them")
        if "message" in given and "message" in replaces:
            message = "the mixin replaces this message"
            self._report.error(body.key("message").span, message, "remove one of them")
        if "message" in given:
            cls.own["message"] = body.get("message").meant
            if not cls.own["message"]:
                self._report.error(body.get("message").span, "this message is empty")
        elif "transparent" in given:
            cls.own["message"] = "{source}"
            if not cls.source and not body.mentions("source"):
                cls.own["source"] = Source(("builtins.Exception",), cls.span, "", False, False)
        elif "freeform" in given or ("constructor" in replaces and cls.freeform):
            cls.own["message"] = None
        elif "message" in replaces:
            cls.own["message"] = ""
        if "message" in cls.own:
            cls.own["transparent"] = given[:1] == ["transparent"]
        elif cls.kind == "error" and not _inherits_text(cls, body):
            cls.own["message"] = ""
            is_reported = body.refused & {"message", "transparent", "freeform"}
            if not is_reported and not _is_orphan(cls, body):
                hint = "add one; or `transparent: true` for a source's text, or `freeform: true`"
                self._report.error(cls.span, f"`{cls.name}` needs a `message`", hint)


def _read_guide(text: Text, report: Report) -> str:
    """One word that ends in `.md`, and is no address, names a file."""
    if not re.fullmatch(r"[^\s:]+\.md", text):
        return text.strip()
    path = Path(text.span.file.name).parent / text.replace("\\", "/")
    if not text.isprintable() or not path.is_file():
        report.error(text.span, f"there is no file `{text}`", "paths start from this file")
        return ""
    return (decode(str(path), read_bytes(path, MAX_BYTES), report) or "").strip()


def _give_slugs(classes: Collection[ErrorClass]) -> None:
    """Of two names with one slug, the one with fewer capitals keeps it, wherever it stands."""
    taken: set[str] = set()
    for cls in sorted(classes, key=lambda cls: (bool(cls.case_name), cls.name.swapcase())):
        cls.slug = snake_case(cls.name)
        if cls.case_name:
            cls.slug = f"{cls.parents[0].slug}__{snake_case(cls.case_name)}"
        while cls.slug in taken:
            cls.slug += "_"
        taken.add(cls.slug)


def _inherits_text(cls: ErrorClass, body: Table) -> bool:
    if cls.freeform and body.flag("freeform") is False:
        return False
    return any("message" in ancestor.own for ancestor in cls.lineage)


def _is_orphan(cls: ErrorClass, body: Table) -> bool:
    """Whether a parent that might have given the message could not be found."""
    known = {ancestor.name for ancestor in cls.lineage}
    return any(name not in known for name in body.texts("parents"))
