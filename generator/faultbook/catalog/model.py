"""A checked catalog: what the targets and the tools read."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from faultbook.catalog.names import ASSIGNABLE, python_name
from faultbook.catalog.tree import Node, Text
from faultbook.catalog.types import Declared, Type
from faultbook.diagnostics import Diagnostic, Span

Kind = Literal["root", "category", "error", "case"]

NO_DEFAULT: Any = object()

# What generated code shows in place of a sensitive value.
REDACTED = "<redacted>"


# Never changed once made. It is not frozen, as that makes each one slow to build.
@dataclass(slots=True)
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
    internal: bool = False
    header: str | None = None
    # The attribute that holds it, if that is not its own name.
    stored_as: str | None = None
    # It is no parameter: it always has its default, or it takes the other keywords.
    fixed: bool = False
    extra: bool = False
    # Its fixed value is a template over the other fields.
    is_template: bool = False
    # Its class has cases, or is one.
    beside_cases: bool = False
    in_record: bool = False
    extensions: dict[str, Any] = field(default_factory=dict, compare=False)

    # Its names as a parameter and as an attribute.
    python_name: str = field(init=False)
    attribute: str = field(init=False)

    def __post_init__(self) -> None:
        usual = f"{self.name}_" if self.beside_cases else python_name(self.name, self.in_record)
        self.attribute = self.stored_as or usual
        self.python_name = self.name if self.stored_as and self.name in ASSIGNABLE else usual

    @property
    def required(self) -> bool:
        return self.default is NO_DEFAULT

    @property
    def public(self) -> bool:
        """Whether problem details have it. A sensitive one is there, but redacted."""
        return self.role == "field" and not self.internal


@dataclass(frozen=True)
class Constant:
    """A class attribute, or a constant of the module."""

    name: str
    value: Any
    type: Type | None
    span: Span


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
    """The root, a category, an error or a case."""

    name: str
    kind: Kind
    span: Span
    doc: str = ""
    guide: str = ""
    code: str | None = None
    title: str | None = None
    number: int | None = None
    # For a case, whose `name` is the private one of its class.
    case_name: str | None = None
    # The case's message is its `reason`, which the error's own message shows.
    fills_reason: bool = False
    deprecated: str | None = None
    renamed_from: tuple[str, ...] = ()
    parents: list["ErrorClass"] = field(default_factory=list, repr=False)
    children: list["ErrorClass"] = field(default_factory=list, repr=False)
    bases: tuple[str, ...] = ()
    mixin: Mixin | None = None
    own_fields: tuple[Field, ...] = ()
    # What it changes of the fields that it inherits.
    fixed: dict[Text, Node] = field(default_factory=dict)
    dropped: tuple[Text, ...] = ()
    order: tuple[Text, ...] = ()
    attributes: tuple[Constant, ...] = ()
    extensions: dict[str, Any] = field(default_factory=dict)
    # It belongs to another catalog, and goes by its dotted name.
    imported: bool = False
    # The inheritable settings that this class itself gives.
    own: dict[str, Any] = field(default_factory=dict)
    # Those, over the ones that it inherits.
    settings: dict[str, Any] = field(default_factory=dict, repr=False)
    # Itself, then its catalog ancestors, in Python's method resolution order.
    lineage: list["ErrorClass"] = field(default_factory=list, repr=False)
    builtin_ancestors: tuple[type, ...] = ()
    # Constructor order, with inherited fields, the source and the location.
    fields: tuple[Field, ...] = ()
    example: dict[str, Any] = field(default_factory=dict)
    # The fields whose values in `example` nobody gave.
    made_up: set[str] = field(default_factory=set)
    example_args: tuple[Any, ...] = ()
    example_source: "Specimen | None" = None
    # The name in snake case, made unique.
    slug: str = ""

    def inherit(self) -> None:
        """Bring `settings` up to date with the lineage."""
        self.settings = {}
        for cls in reversed(self.lineage):
            self.settings.update(cls.own)

    @property
    def label(self) -> str:
        """What users call it."""
        return f"{self.parents[0].name}.{self.case_name}" if self.case_name else self.name

    @property
    def cases(self) -> list["ErrorClass"]:
        return [child for child in self.children if child.case_name]

    @property
    def message(self) -> str | None:
        """The template: None if the caller passes the text, empty if a mixin writes it."""
        message: str | None = self.settings.get("message")
        return message

    @property
    def help(self) -> str | None:
        template: str | None = self.settings.get("help")
        return template

    @property
    def detail(self) -> str | None:
        template: str | None = self.settings.get("detail")
        return template

    @property
    def freeform(self) -> bool:
        return self.settings.get("message") is None

    @property
    def transparent(self) -> bool:
        return bool(self.settings.get("transparent"))

    @property
    def source(self) -> Source | None:
        source: Source | None = self.settings.get("source")
        return source

    @property
    def table(self) -> "StatusTable | None":
        table: StatusTable | None = self.settings.get("table")
        return table

    @property
    def exit(self) -> int:
        return int(self.settings.get("exit", 1))

    @property
    def http(self) -> int:
        return int(self.settings.get("http", 500))

    @property
    def retryable(self) -> bool:
        return bool(self.settings.get("retryable"))

    @property
    def poison(self) -> str:
        return str(self.settings.get("poison", "source"))

    @property
    def poison_rule(self) -> str:
        """`poison`, with the default spelt out as what it comes to for this class."""
        return "status" if self.poison == "source" and self.table else self.poison

    @property
    def outside_ancestors(self) -> list[str]:
        return list({base: None for cls in self.lineage for base in cls.bases})

    @property
    def handwritten_constructor(self) -> bool:
        return bool(self.settings.get("handwritten_constructor"))

    @property
    def mixin_writes_text(self) -> bool:
        return self.mixin is not None and "message" in self.mixin.replaces

    @property
    def deferred(self) -> bool:
        """Whether defining the class would import a feature's dependency."""
        return "feature" in self.settings and any(
            cls.settings.get("feature") and (cls.mixin or any("." in base for base in cls.bases))
            for cls in self.lineage
        )

    @property
    def parameters(self) -> list[Field]:
        return [f for f in self.fields if not (f.fixed or f.extra)]

    @property
    def positional(self) -> list[Field]:
        return [] if self.freeform else [f for f in self.fields if not f.keyword_only]

    @property
    def extra(self) -> Field | None:
        for each in self.fields:
            if each.extra:
                return each
        return None

    @property
    def specimen(self) -> "Specimen":
        return Specimen(self.name, self, self.example)

    def field_named(self, name: str) -> Field | None:
        for each in self.fields:
            if each.name == name:
                return each
        return None


@dataclass(slots=True)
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
class Placement:
    """A target, by its name or by a user's folder, and where below `dir` it writes."""

    target: str | Path
    folder: str


@dataclass(frozen=True)
class Output:
    """What is generated, and where. `code` and `tests` are below `folder`, or None."""

    folder: Path
    code: str | None
    tests: str | None
    placements: tuple[Placement, ...]
    # None where the catalog names none, and so gets all the usual ones.
    helpers: tuple[str, ...] | None
    module: str | None
    message_attribute: str | None
    reexports: tuple[Text, ...]
    single_module: bool
    line_length: int
    templates: Path | None


@dataclass(eq=False)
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
    # The code whose functions the errors' pages list.
    sources: tuple[Path, ...]
    retired_codes: tuple[str, ...]
    features: dict[str, Feature]
    # Each comes after those that it holds.
    types: dict[str, Declared] = field(default_factory=dict)
    # Parents come before their children, so the root is first.
    classes: dict[str, ErrorClass] = field(default_factory=dict)
    tables: dict[str, StatusTable] = field(default_factory=dict)
    boundaries: dict[str, Boundary] = field(default_factory=dict)
    conversions: tuple[Rule, ...] = ()
    constants: tuple[Constant, ...] = ()
    # Each name at the top of the package, as it is written in the catalog.
    names: dict[str, Text] = field(default_factory=dict)
    warnings: list[Diagnostic] = field(default_factory=list)

    @property
    def root(self) -> ErrorClass:
        return next(iter(self.classes.values()))

    @property
    def errors(self) -> list[ErrorClass]:
        return [cls for cls in self.classes.values() if cls.kind == "error"]

    @property
    def fields(self) -> list[Field]:
        """Those of all its classes, boundaries and records."""
        owners: list[Any] = [
            *self.classes.values(),
            *self.boundaries.values(),
            *self.types.values(),
        ]
        return [field for owner in owners for field in owner.fields]

    @property
    def raisable(self) -> list[ErrorClass]:
        """The errors and their cases."""
        return [cls for cls in self.classes.values() if cls.kind in ("error", "case")]

    @property
    def numbered(self) -> list[ErrorClass]:
        return [cls for cls in self.classes.values() if cls.number]
