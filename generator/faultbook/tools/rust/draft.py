"""A catalog from Rust's error types, with a note for each thing that it cannot say."""

import re
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory
from textwrap import shorten
from typing import Any

from tree_sitter import Node

from faultbook.catalog.load import load
from faultbook.catalog.namespace import is_available
from faultbook.diagnostics import CatalogFailure, FaultbookFailure
from faultbook.tools.adopt import with_notes
from faultbook.tools.adopt.modules import Note
from faultbook.tools.rust.syntax import Item, Tokens, read_items, string, text

_SCALARS = {
    "str": "String|str|char|OsString|OsStr|CString",
    "int": r"(NonZero)?[iuIU](8|16|32|64|128|size)",
    "float": "f32|f64",
    "bool": "bool",
    "Path": "Path|PathBuf",
}
_GENERICS = {
    "{}": "Box|Arc|Rc|Cow",
    "{} | None": "Option",
    "list[{}]": "Vec|VecDeque",
    "set[{}]": "HashSet|BTreeSet",
    "dict[{}, {}]": "HashMap|BTreeMap",
}
# The kind of a value that the caller passes as its text, which `{:?}` must not quote.
_TEXT = "text"
_PLACEHOLDER = re.compile(r"\{\{|\}\}|\{(?:r#)?(\w*)\s*(?::([^{}]*))?\}")
_SPEC = re.compile(r"(?s)((?:.?[<^>])?\+?)(#?)(\d*)(\.\d+)?([?xXobeE]?)")
# An argument that shows a field as it is.
_PLAIN = re.compile(
    r"[&*]*(?:self\.|\.)?(?:r#|_(?=\d))?(\w+)(?:\.(?:display|to_string(_lossy)?|as_str|as_ref)\(\))*"
)


def draft_from_rust(paths: list[Path], package: str) -> tuple[str, list[str]]:
    """Return the catalog's text, and the lines that say what it lacks."""
    if others := [path for path in paths if path.suffix != ".rs"]:
        raise FaultbookFailure(f"`{others[0]}` is no Rust file; draft one language at a time")
    items = [item for path in dict.fromkeys(paths) for item in read_items(path)]
    if not any(item.is_error for item in items):
        raise FaultbookFailure(f"{paths[0]} has no type that derives thiserror's Error or Snafu")
    draft = _Draft(items)
    document = {"package": package, **draft.document()}
    with TemporaryDirectory() as folder:
        trial = Path(folder, "catalog.yaml")
        trial.write_text(with_notes(document, {})[0], encoding="utf-8")
        try:
            load(trial)
        except CatalogFailure as failure:
            draft.notes += [("to mend", each.message) for each in failure.diagnostics]
    return with_notes(document, {"Not carried over:": draft.notes})


class _Draft:
    """Each variant is an error. A lone enum is the root, and each of several is a category."""

    def __init__(self, items: list[Item]) -> None:
        self.notes: list[Note] = []
        self._items = [item for item in items if item.is_error]
        enums = [item for item in self._items if item.is_enum]
        self._root = enums[0] if len(self._items) == 1 and enums else None
        self._taken = set[str]() if self._root else {"Error"}
        self._names = {id(item): self._free(item.name, "Any") for item in self._items}
        counts = Counter(item.name for item in self._items)
        self._classes = {i.name: self._names[id(i)] for i in self._items if counts[i.name] == 1}
        # A variant may take the name of a builtin.
        self._spelt = {each.name for item in self._items for each in (item, *item.members)}
        self._features: dict[str, None] = {}
        self._converted: set[str] = set()

    def document(self) -> dict[str, Any]:
        categories, errors = {}, {}
        for item in self._items:
            name = self._names[id(item)]
            if not item.is_enum:
                errors[name] = self._error(name, item, item)
                continue
            categories[name] = {"doc": item.doc} if item.doc else {}
            for variant in item.members:
                own = self._free(variant.name, item.name.removesuffix("Error") or "Any")
                parents = {} if self._root else {"parents": name}
                errors[own] = parents | self._error(own, variant, item)
        root = self._root and self._names[id(self._root)]
        head = {"base": root and {"name": root, **categories.pop(root)}, "features": self._features}
        return head | {"categories": categories, "errors": errors}

    def _free(self, name: str, prefix: str) -> str:
        free = name if name not in self._taken and is_available(name) else prefix + name
        while free in self._taken:
            free += "Error"
        if free != name:
            self.notes.append((free, f"its name, as `{name}` is taken"))
        self._taken.add(free)
        return free

    def _error(self, name: str, variant: Item, owner: Item) -> dict[str, Any]:
        body: dict[str, Any] = {"doc": variant.doc} if variant.doc else {}
        is_transparent = _is_transparent(variant) or (
            "error" not in variant.attributes and _is_transparent(owner)
        )
        # To snafu, a struct of one unnamed field is an opaque wrapper.
        is_wrapper = [member.name for member in owner.members] == ["0"]
        is_transparent |= is_wrapper and _is_snafu(owner)
        fields: dict[str, Any] = {}
        # What a placeholder calls each member, and its type.
        shown: dict[str, tuple[str, str]] = {}
        source = next((m for m in variant.members if _is_marked_source(m)), None)
        source = source or next((m for m in variant.members if _is_named_source(m)), None)
        source = source or (variant.members[0] if is_transparent and variant.members else None)
        for member in variant.members:
            spelt = text([member.type]) if member.type else ""
            if member is source:
                shown[member.name] = "source", "Exception"
            elif re.search(r"\bBacktrace\b", spelt):
                self.notes.append((name, "its backtrace; Python has a traceback of its own"))
            elif _is_location(member, spelt):
                body["location"], shown[member.name] = True, ("location", "str")
            else:
                own = _field_name(member.name, len(variant.members) - bool(source))
                while own in fields:
                    own += "_"
                known = _python_type(member.type)
                if (kind := known) is None:
                    kind = "str | None" if spelt.startswith("Option<") else "str"
                    self.notes.append((f"{name}.{own}", f"the type `{spelt}`; it is text here"))
                fields[own] = {"type": kind, "doc": member.doc} if member.doc else kind
                shown[member.name] = own, known or _TEXT
        if is_transparent:
            body["transparent"] = True
        else:
            body["message"] = self._message(name, _format_of(variant, owner), shown, fields)
        if source:
            body["source"] = self._source(name, source, variant, bool(fields))
        if (advice := variant.attributes.get("deprecated")) is not None:
            notes = [string(each[-1:]) for each in advice if text(each[:1]) != "since"]
            body["deprecated"] = next(filter(None, notes), "Do not use it.")
        conditions = [*owner.attributes["cfg"], *variant.attributes.get("cfg", ())]
        for condition in dict.fromkeys(map(text, conditions)):
            feature = re.fullmatch(r'feature ?= ?"([A-Za-z][\w-]*)"', condition)
            if feature and "feature" not in body:
                body["feature"] = feature[1].replace("-", "_")
                self._features[body["feature"]] = None
            else:
                self.notes.append((name, f"the condition `cfg({condition})`"))
        return body | ({"fields": fields} if fields else {})

    def _source(self, name: str, member: Item, variant: Item, has_fields: bool) -> Any:
        spelt = text([member.type]) if member.type else ""
        inner = re.sub(r"^(?:\w+::)*(?:Option|Box|Arc)<(.*)>$", r"\1", spelt)
        kind = self._classes.get(inner, "Exception")
        if re.search(r"\bio::Error$|^IoError$", inner) and inner not in self._classes:
            kind = "OSError"
        elif re.search(r"\b(Parse(Int|Float|Bool)|(From)?Utf8|TryFromInt)Error$", inner):
            kind = "ValueError"
        elif kind == "Exception" and "dyn " not in inner:
            self.notes.append((name, f"the source's type `{inner}`; it is any Exception here"))
        if inner not in self._classes and kind in self._spelt:
            kind = f"builtins.{kind}"
        source: dict[str, Any] = {"type": kind} | ({"doc": member.doc} if member.doc else {})
        if spelt.startswith("Option<"):
            source["optional"] = True
        is_bare = [*map(text, variant.option("snafu", "context") or ())] == ["false"]
        is_bare |= variant.option("snafu", "transparent") is not None
        if "from" in member.attributes or is_bare:
            if has_fields or kind in self._converted or kind.endswith("Exception"):
                advice = "give the source a type of its own, and `convert: true`"
                self.notes.append((name, f"the conversion from its source; {advice}"))
            else:
                source["convert"] = True
                self._converted.add(kind)
        return source if len(source) > 1 else kind

    def _message(
        self,
        name: str,
        written: tuple[str | None, list[Tokens]],
        shown: dict[str, tuple[str, str]],
        fields: dict[str, Any],
    ) -> str:
        template, rest = written
        if not template:
            self.notes.append((name, "its text, which code makes; write a `message`"))
            return name
        named = {text(each[:1]): text(each[2:]) for each in rest if _is_named(each)}
        unnamed = [text(each) for each in rest if not _is_named(each)]
        following = iter(unnamed)

        def placeholder(found: re.Match[str]) -> str:
            if (key := found[1]) is None:
                return found[0]
            if ".*" in (found[2] or ""):
                next(following, "")  # The precision comes before the value.
            code = named.get(key, key) if key else next(following, "")
            if key.isdecimal() and key not in shown:
                code = dict(enumerate(unnamed)).get(int(key), key)
            plain = _PLAIN.fullmatch(code.replace(" ", ""))
            if plain and plain[1] in shown:
                own, kind = shown[plain[1]]
            else:
                own, kind = key if key[:1].isalpha() else "text", _TEXT
                while own in fields or own in ("source", "location"):
                    own += "_text"
                fields[own] = "str"
                self.notes.append((f"{name}.{own}", f"`{shorten(code, 60)}`; pass its text"))
            if kind == "Path" and found[2] == "?":
                return f'"{{{own}}}"'
            return f"{{{own}{self._spec(name, found[2] or '', kind)}}}"

        return _PLACEHOLDER.sub(placeholder, template)

    def _spec(self, name: str, spec: str, kind: str) -> str:
        if kind == _TEXT and spec.endswith("?"):
            return ""
        found = _SPEC.fullmatch(spec)
        if found is None or (found[5] not in ("", "?") and kind not in ("int", "float")):
            self.notes.append((name, f"the format `{spec}`"))
            return ""
        start, alternate, width, precision, letter = found.groups("")
        if letter == "?" and kind not in ("int", "float"):
            self.notes.append((name, "the look of `{:?}`; Python's `!r` quotes in its own way"))
            return "!r" + (f":{start}{width}" if width else "")
        letter = letter.strip("?") or ("f" if precision and kind == "float" else "")
        inside = f"{start}{alternate * bool(letter)}{width}{precision * (kind != 'int')}{letter}"
        return inside and f"{'' if kind in ('str', 'int', 'float', _TEXT) else '!s'}:{inside}"


def _is_named(argument: Tokens) -> bool:
    return text(argument[1:2]) == "="


def _is_transparent(item: Item) -> bool:
    return any(item.option(each, "transparent") is not None for each in ("error", "snafu"))


def _is_marked_source(member: Item) -> bool:
    option = member.option("snafu", "source")
    is_snafus = option is not None and "false" not in map(text, option)
    return is_snafus or bool(member.attributes.keys() & {"source", "from"})


def _is_named_source(member: Item) -> bool:
    return member.name == "source" and member.option("snafu", "source") is None


def _is_location(member: Item, spelt: str) -> bool:
    is_implicit = member.name == "location" or member.option("snafu", "implicit") is not None
    return bool(re.search(r"\bLocation\b", spelt)) and (is_implicit or "'static" in spelt)


def _format_of(variant: Item, owner: Item) -> tuple[str | None, list[Tokens]]:
    """The format string and its arguments. Snafu falls back on the doc, and then the name."""
    given = variant.attributes.get("error") or owner.attributes.get("error")
    if given := given or variant.option("snafu", "display"):
        return string(given[0]), given[1:]
    summary = " ".join(variant.doc.partition("\n\n")[0].split())
    return summary or (variant.name if _is_snafu(owner) else None), []


def _is_snafu(item: Item) -> bool:
    return any(text(each[-1:]) == "Snafu" for each in item.attributes.get("derive", ()))


def _field_name(name: str, count: int) -> str:
    if name.isdecimal():
        return "value" if count == 1 else f"value{name}"
    return f"{name}_name" if name == "source" else name.lstrip("_")


def _python_type(node: Node | None, depth: int = 0) -> str | None:
    if node is None or depth > 6:
        return None
    parts = node.child_by_field_name("type_arguments") or node
    inside = [each for each in parts.named_children if each.type != "lifetime"]
    if node.type == "reference_type":
        return _python_type(node.child_by_field_name("type"), depth)
    if node.type == "array_type":
        name, inside = "Vec", inside[:1]
    else:
        name = text([node]).partition("<")[0].rpartition("::")[2]
    if name == "Vec" and text(inside) == "u8":
        return "bytes"
    forms = {
        form: 1 + form.count(",") for form, names in _GENERICS.items() if re.fullmatch(names, name)
    }
    if node.type == "tuple_type":
        forms = {f"tuple[{', '.join(['{}'] * len(inside))}]": len(inside)}
    for form, count in forms.items():
        kinds = [_python_type(each, depth + 1) for each in inside]
        return form.format(*kinds) if all(kinds) and len(kinds) == count else None
    return next((kind for kind, names in _SCALARS.items() if re.fullmatch(names, name)), None)
