"""What an example error must show, to its own program and to a client.

The text is worked out here with plain `str.format`, apart from the generated code, so that a
contract test compares two independent answers.
"""

from numbers import Number
from string import Formatter
from typing import Any

from faultbook.catalog.model import REDACTED, Catalog, Field, Specimen, Status
from faultbook.catalog.names import builtin_exception
from faultbook.catalog.values import RecordValue, parts_of

EXAMPLE_FILE, EXAMPLE_LINE = "app.py", 42
MAX_SOURCE_DEPTH = 4
MAX_LISTED = 10

_FORMATTER = Formatter()
_SOURCE_TEXT = "the underlying failure"
# These do not show their one argument as it is.
_OWN_TEXT = (KeyError, SyntaxError, UnicodeDecodeError, UnicodeEncodeError, UnicodeTranslateError)


def specimen_of(catalog: Catalog, name: str, **values: Any) -> Specimen:
    if cls := catalog.classes.get(name):
        return Specimen(name, cls, cls.example | values)
    return Specimen(name, text=_SOURCE_TEXT)


def text_of(specimen: Specimen, depth: int = 0) -> str | None:
    """What `str` gives, or None if hand-written code decides."""
    cls = specimen.error
    if cls is None:
        return repr(specimen.text) if specimen.type == "builtins.KeyError" else specimen.text
    if cls.handwritten_constructor or cls.settings.get("post_init"):
        return None
    if any(each.mixin_writes_text for each in cls.lineage):
        return None
    if cls.message is not None:
        return _render(cls.message, specimen, depth)
    plain = all(builtin_exception(base) for base in cls.outside_ancestors)
    plain &= set(cls.builtin_ancestors).isdisjoint(_OWN_TEXT)
    return str(cls.example_args[0]) if plain and len(cls.example_args) == 1 else None


def detail_of(specimen: Specimen) -> str | None:
    """The `detail` of its problem details, or None if that is the title or is not known."""
    cls = specimen.error
    if cls is None or not (template := cls.detail or cls.message) or cls.handwritten_constructor:
        return None
    text = None if cls.settings.get("post_init") else _render(template, specimen, public=True)
    return None if text in ("", REDACTED) else text


def _status_of(specimen: Specimen) -> Status | None:
    table = specimen.error.table if specimen.error else None
    return table.values.get(specimen.values.get("status", 0)) if table else None


def help_of(specimen: Specimen, *, public: bool = False) -> str | None:
    template, status = specimen.error.help if specimen.error else None, _status_of(specimen)
    if status and status.help:
        return status.help
    return None if template is None else _render(template, specimen, public=public)


def is_poisoned(specimen: Specimen | None, depth: int = 0) -> bool:
    cls = specimen.error if specimen else None
    if specimen is None or cls is None or cls.poison == "never":
        return False
    status = _status_of(specimen)
    if cls.poison == "always" or (status and status.poison):
        return True
    return is_poisoned(source_of(specimen, depth), depth + 1)


def source_of(specimen: Specimen, depth: int) -> Specimen | None:
    """An error may wrap its own kind, so a chain of examples has to be cut somewhere."""
    source = specimen.error.example_source if specimen.error else None
    if source and depth >= MAX_SOURCE_DEPTH:
        return Specimen("builtins.Exception", text=_SOURCE_TEXT)
    return source


def _render(template: str, specimen: Specimen, depth: int = 0, public: bool = False) -> str | None:
    pieces = []
    for text, name, spec, conversion in _FORMATTER.parse(template):
        pieces.append(text)
        if name is not None:
            piece = _placeholder(specimen, name, spec or "", conversion, depth, public)
            if piece is None:
                return None
            pieces.append(piece)
    return "".join(pieces)


def _placeholder(
    specimen: Specimen, name: str, spec: str, conversion: str | None, depth: int, public: bool
) -> str | None:
    if (cls := specimen.error) is None:
        return None
    field = cls.field_named(name)
    value = specimen.values.get(name)
    if field is None and cls.extra and not (cls.table and name == "status_name"):
        if cls.extra.sensitive or name not in specimen.values[cls.extra.name]:
            return None
        value = specimen.values[cls.extra.name][name]
    elif field is None:
        status, number = _status_of(specimen), cls.field_named("status")
        if number and (number.sensitive or (public and number.internal)):
            return None
        value = status.name if status else "an unknown status"
    elif field.sensitive or (public and not field.public):
        return format(REDACTED, spec if conversion else "")
    elif field.is_template:
        if (value := _render(field.default, specimen, depth, public)) is None:
            return None
    elif field.role != "field" and conversion in ("r", "a"):
        return None
    elif field.role == "location":
        value = f"{EXAMPLE_FILE}:{EXAMPLE_LINE}"
    elif field.role == "source":
        source = source_of(specimen, depth)
        if source is None or (value := text_of(source, depth + 1)) is None:
            return None
    elif value is None and field.if_none is not None:
        return format(field.if_none, spec if conversion else "")
    if isinstance(value, str | int):
        return _formatted(value, spec, conversion)
    return None if _varies(value) else _formatted(_shown(value, public), spec, conversion)


class _Record:
    """Shows as the generated class does."""

    def __init__(self, value: RecordValue, public: bool) -> None:
        self._declared, self._public = value.declared, public
        self._values = {name: _shown(item, public) for name, item in value.items()}

    def __str__(self) -> str:
        if self._declared.message is None:
            return repr(self)
        fields, pieces = {field.name: field for field in self._declared.fields}, []
        for text, name, spec, conversion in _FORMATTER.parse(self._declared.message):
            pieces += [text, self._member(fields[name], spec or "", conversion) if name else ""]
        return "".join(pieces)

    def __repr__(self) -> str:
        pairs = []
        for field in self._declared.fields:
            value = self._values[field.name]
            value = REDACTED if field.sensitive and value is not None else value
            if field.public or not self._public:
                pairs.append(f"{field.attribute}={value!r}")
        return f"{self._declared.name.rpartition('.')[2]}({', '.join(pairs)})"

    def _member(self, field: Field, spec: str, conversion: str | None) -> str:
        value = self._values[field.name]
        stand_in = field.if_none if value is None else None
        stand_in = REDACTED if field.sensitive or (self._public and field.internal) else stand_in
        if stand_in is not None:
            return format(stand_in, spec if conversion else "")
        return _formatted(value, spec, conversion)


def _shown(value: Any, public: bool) -> Any:
    if isinstance(value, RecordValue):
        return _Record(value, public)
    if isinstance(value, dict):
        return {key: _shown(item, public) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return type(value)(_shown(item, public) for item in value)
    return value


def _formatted(value: Any, spec: str, conversion: str | None) -> str:
    try:
        return format(_FORMATTER.convert_field(value, conversion), spec)
    except (TypeError, ValueError, OverflowError):
        is_collection = isinstance(value, list | tuple | set | frozenset | dict)
    if spec in ("and", "or") and is_collection:
        items = [*map(str, value)] or ["none"]
        items[MAX_LISTED:] = [f"{len(items) - MAX_LISTED} more"] if items[MAX_LISTED:] else []
        return f"{', '.join(items[:-1])} {spec} {items[-1]}" if items[1:] else items[0]
    if "|" in spec and (is_collection or isinstance(value, Number)):
        count = len(value) if is_collection else value
        return spec.split("|")[count != 1].replace("#", str(count))
    return str(value)


def _varies(value: object) -> bool:
    """Whether a value shows differently from one run to the next."""
    return any(isinstance(each, set | frozenset) and len(each) > 1 for each in parts_of(value))
