"""A checked catalog: what the emitters and the tools read."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from faultbook.catalog.names import python_name
from faultbook.catalog.tree import Text
from faultbook.catalog.types import Type
from faultbook.diagnostics import Diagnostic, Span

NO_DEFAULT: Any = object()


@dataclass(frozen=True)
class Field:
    name: str
    type: Type
    span: Span = field(compare=False)
    doc: str = field(default="", compare=False)
    default: Any = NO_DEFAULT
    keyword_only: bool = False
    sensitive: bool = False
    if_none: str | None = None
    role: Literal["field", "source", "location"] = "field"

    @cached_property
    def python_name(self) -> str:
        return python_name(self.name)

    @property
    def required(self) -> bool:
        return self.default is NO_DEFAULT


@dataclass(frozen=True)
class Source:
    types: tuple[str, ...]
    span: Span
    doc: str
    convert: bool
    optional: bool


@dataclass(frozen=True)
class Mixin:
    name: str
    replaces: frozenset[str]


@dataclass(eq=False)
class ErrorClass:
    """The root, a category or an error."""

    name: str
    kind: Literal["root", "category", "error"]
    span: Span
    doc: str = ""
    code: str | None = None
    deprecated: str | None = None
    renamed_from: tuple[str, ...] = ()
    parents: list["ErrorClass"] = field(default_factory=list, repr=False)
    children: list["ErrorClass"] = field(default_factory=list, repr=False)
    bases: tuple[str, ...] = ()
    mixin: Mixin | None = None
    own_fields: tuple[Field, ...] = ()
    # The inheritable settings that this class itself gives.
    own: dict[str, Any] = field(default_factory=dict)
    # Itself, then its catalog ancestors, in Python's method resolution order.
    lineage: list["ErrorClass"] = field(default_factory=list, repr=False)
    builtin_ancestors: tuple[type, ...] = ()
    # Constructor order, with inherited fields, the source and the location.
    fields: tuple[Field, ...] = ()
    example: dict[str, Any] = field(default_factory=dict)
    example_args: tuple[Any, ...] = ()
    example_source: "Specimen | None" = None
    # The name in snake case, made unique.
    slug: str = ""

    def setting(self, key: str, default: Any = None) -> Any:
        for cls in self.lineage:
            if key in cls.own:
                return cls.own[key]
        return default

    @property
    def message(self) -> str | None:
        """The template: None if the caller passes the text, empty if a mixin writes it."""
        message: str | None = self.setting("message")
        return message

    @property
    def freeform(self) -> bool:
        return self.message is None

    @property
    def transparent(self) -> bool:
        return bool(self.setting("transparent"))

    @property
    def source(self) -> Source | None:
        source: Source | None = self.setting("source")
        return source

    @property
    def table(self) -> "StatusTable | None":
        table: StatusTable | None = self.setting("table")
        return table

    @property
    def exit(self) -> int:
        return int(self.setting("exit", 1))

    @property
    def http(self) -> int:
        return int(self.setting("http", 500))

    @property
    def retryable(self) -> bool:
        return bool(self.setting("retryable"))

    @property
    def poison(self) -> str:
        return str(self.setting("poison", "source"))

    @property
    def poison_rule(self) -> str:
        """`poison`, with the default spelt out as what it comes to for this class."""
        return "status" if self.poison == "source" and self.table else self.poison

    @property
    def outside_ancestors(self) -> list[str]:
        return list(dict.fromkeys(base for cls in self.lineage for base in cls.bases))

    @property
    def handwritten_constructor(self) -> bool:
        return bool(self.setting("handwritten_constructor"))

    @property
    def mixin_writes_text(self) -> bool:
        return self.mixin is not None and "message" in self.mixin.replaces

    @property
    def deferred(self) -> bool:
        """Whether defining the class would import a feature's dependency."""
        return any(
            cls.setting("feature") and (cls.mixin or any("." in base for base in cls.bases))
            for cls in self.lineage
        )

    @property
    def positional(self) -> list[Field]:
        return [] if self.freeform else [f for f in self.fields if not f.keyword_only]

    @property
    def specimen(self) -> "Specimen":
        return Specimen(self.name, self, self.example)

    def field_named(self, name: str) -> Field | None:
        return next((each for each in self.fields if each.name == name), None)


@dataclass(frozen=True)
class Specimen:
    """An example exception: a catalog error with its fields, or an outside one with its text."""

    type: str
    error: ErrorClass | None = None
    values: dict[str, Any] = field(default_factory=dict)
    text: str = ""


@dataclass(frozen=True)
class Target:
    error: ErrorClass
    texts: dict[Text, Text]
    span: Span


@dataclass
class Status:
    number: int
    name: str
    doc: str = ""
    help: str = ""
    poison: bool = False
    becomes: Target | None = None


@dataclass(eq=False)
class StatusTable:
    name: str
    doc: str
    error: ErrorClass
    check: str
    # None where every status from zero up is a success.
    success: tuple[int, ...] | None
    values: dict[int, Status]
    poisoned: Target | None = None

    def is_success(self, number: int) -> bool:
        return number >= 0 if self.success is None else number in self.success


@dataclass(frozen=True)
class Rule:
    """One conversion. Among those for the same source, the first that fits is taken."""

    source: str
    target: Target
    statuses: tuple[int, ...] = ()
    if_poisoned: bool = False


@dataclass(frozen=True)
class Boundary:
    name: str
    doc: str
    fields: tuple[Field, ...]
    rules: tuple[Rule, ...]


@dataclass(frozen=True)
class Feature:
    name: str
    doc: str
    requires: tuple[str, ...]


@dataclass(frozen=True)
class Output:
    """Where things go. `code`, `docs` and `tests` are below `folder`; None leaves one out."""

    folder: Path
    code: str | None
    docs: str | None
    tests: str | None
    single_module: bool
    line_length: int
    templates: Path | None


@dataclass
class Catalog:
    path: Path
    package: str
    title: str
    doc: str
    url: str
    output: Output
    triggers: str
    missing_triggers: str
    skip_frames: tuple[str, ...]
    retired_codes: tuple[str, ...]
    features: dict[str, Feature]
    # Parents come before their children, so the root is first.
    classes: dict[str, ErrorClass] = field(default_factory=dict)
    tables: dict[str, StatusTable] = field(default_factory=dict)
    boundaries: dict[str, Boundary] = field(default_factory=dict)
    conversions: tuple[Rule, ...] = ()
    warnings: list[Diagnostic] = field(default_factory=list)

    @property
    def root(self) -> ErrorClass:
        return next(iter(self.classes.values()))

    @property
    def errors(self) -> list[ErrorClass]:
        return [cls for cls in self.classes.values() if cls.kind == "error"]
