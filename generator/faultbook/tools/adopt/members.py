"""What a followed constructor comes to in a catalog: fields, a message and `args`."""

import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from faultbook.catalog.names import ASSIGNABLE, is_identifier, python_name
from faultbook.catalog.values import type_of
from faultbook.tools.adopt.constructors import (
    ClassTemplate,
    Construction,
    Parameter,
    Rest,
    Template,
    Term,
    Unfollowable,
    Value,
    as_template,
)
from faultbook.tools.adopt.spelling import can_spell, is_value_of, spelt

_DOCUMENTED = re.compile(r"(?m)^:(?:param|ivar) (\w+):(.*(?:\n[ \t]+\S.*)*)")


@dataclass
class Members:
    """A class as it is once it has inherited, so that a child can say what differs."""

    fields: dict[str, dict[str, Any]] = field(default_factory=dict)
    fixed: dict[str, Any] = field(default_factory=dict)
    # None for a freeform class.
    message: str | ClassTemplate | None = None
    args: str | list[str] = "message"
    attributes: dict[str, object] = field(default_factory=dict)
    # Attributes that the constructor works out.
    computed: dict[str, Term] = field(default_factory=dict)


def read_members(
    made: Construction, parent: Members, type_text: Callable[[str], str], *, quotes: bool
) -> Members:
    """With `quotes`, the class shows the repr of its text, as a KeyError does."""
    members = Members()
    for parameter in made.parameters:
        if parameter.kind is not parameter.VAR_POSITIONAL:
            kind = type_text(made.annotations.get(parameter.name, "Any"))
            members.fields[parameter.name] = _field(parameter, kind)
    for absent, text in made.if_none.items():
        members.fields[absent]["if_none"] = text
    for secret in made.unshown & members.fields.keys():
        members.fields[secret]["sensitive"] = True
    holders = {body.get("attribute", name): name for name, body in parent.fields.items()}
    kept = set()
    for attribute, term in made.stored.items():
        name = term.name if isinstance(term, Parameter) else getattr(term, "parameter", None)
        is_inherited = attribute in holders and holders[attribute] not in members.fields
        if (
            name in members.fields
            and name not in kept
            and (attribute == name or made.stored.get(name) != term)
        ):
            kept.add(name)
            if attribute != python_name(name):
                members.fields[name]["attribute"] = attribute
            inherited = parent.fields.get(name, {}).get("doc")
            if doc := made.docs.get(attribute, inherited):
                members.fields[name]["doc"] = doc
        elif isinstance(term, Rest) and is_inherited and not term.named:
            members.fields[holders[attribute]] = parent.fields[holders[attribute]]
        elif is_inherited and _can_fix(term):
            _fix(members, holders[attribute], term, parent)
        elif isinstance(term, Value) and can_spell(term.value):
            members.attributes[attribute] = term.value
        else:
            members.computed[attribute] = term
    _read_text(members, made, quotes)
    _keep_message(members, made, parent)
    return members


def _can_fix(term: Term) -> bool:
    return isinstance(term, Template) or (isinstance(term, Value) and can_spell(term.value))


def _fix(members: Members, name: str, term: Term, parent: Members) -> None:
    members.fields[name] = parent.fields[name]
    members.fixed[name] = spelt(as_template(term) or getattr(term, "value", ""))


def _keep_message(members: Members, made: Construction, parent: Members) -> None:
    """A child that passes its text to the parent's constructor only fixes that field."""
    if not isinstance(text := parent.message, str) or text == members.message:
        return
    passed = {
        name: made.passed[name]
        for name in parent.fields.keys() & made.passed.keys() - {p.name for p in made.parameters}
        if f"{{{name}}}" in text and as_template(made.passed[name])
    }
    for name, term in passed.items():
        text = text.replace(f"{{{name}}}", str(as_template(term)))
    if text == members.message:
        members.message = parent.message
        for name in sorted(passed):
            _fix(members, name, passed[name], parent)


def differences(members: Members, parent: Members, doc: str) -> dict[str, Any]:
    """The keys that make `members` of a class that inherits `parent`."""
    docs = {name: " ".join(text.split()) for name, text in _DOCUMENTED.findall(doc)}
    own = {name: body for name, body in members.fields.items() if parent.fields.get(name) != body}
    own |= {
        name: members.fields[name]
        for name in parent.fixed.keys() & members.fields.keys() - members.fixed.keys()
    }
    retyped = [
        name for name in own if parent.fields.get(name, own[name])["type"] != own[name]["type"]
    ]
    dropped = [name for name in parent.fields if name not in members.fields] + retyped
    described = {
        name: body | {"doc": docs[name]} if docs.get(name) and "doc" not in body else body
        for name, body in own.items()
    }
    positional = [
        n for n, body in members.fields.items() if _is_positional(body) and n not in members.fixed
    ]
    inherited_order = [name for name in {**parent.fields, **own} if name in positional]
    inherited_order.sort(key=lambda name: "default" in members.fields[name])
    is_new_text = members.message != parent.message or (members.message and dropped)
    return {
        "message": members.message if isinstance(members.message, str) and is_new_text else None,
        "args": members.args if members.args != parent.args else None,
        "fields": {
            name: body if len(body) > 1 else body["type"] for name, body in described.items()
        },
        "fix": {
            name: value
            for name, value in members.fixed.items()
            if parent.fixed.get(name, ...) != value
        },
        "drop": dropped,
        "order": positional if positional != inherited_order else None,
    }


def _is_positional(body: dict[str, Any]) -> bool:
    return not (body.get("keyword_only") or body.get("extra"))


def _field(parameter: inspect.Parameter, kind: str) -> dict[str, Any]:
    if not is_identifier(parameter.name):
        raise Unfollowable
    if parameter.kind is parameter.VAR_KEYWORD:
        return {"type": f"dict[str, {kind}]", "extra": True}
    body: dict[str, Any] = {"type": kind}
    if parameter.name in ASSIGNABLE:
        body["attribute"] = parameter.name  # Or the keyword would gain an underscore.
    if parameter.default is not parameter.empty:
        if not can_spell(parameter.default):
            raise Unfollowable
        actual = str(type_of(parameter.default))
        if actual == "None" and kind != "Any" and not kind.endswith("None"):
            body["type"] = f"{kind} | None"
        elif not is_value_of(parameter.default, kind):
            body["type"] = (
                actual if isinstance(parameter.default, tuple | set | frozenset | bytes) else "Any"
            )
        body["default"] = spelt(parameter.default)
    return body | ({"keyword_only": True} if parameter.kind is parameter.KEYWORD_ONLY else {})


def _read_text(members: Members, made: Construction, quotes: bool) -> None:
    star = next((p.name for p in made.parameters if p.kind is p.VAR_POSITIONAL), None)
    positional = [
        name
        for name, body in members.fields.items()
        if _is_positional(body) and name not in members.fixed
    ]
    if star:
        if positional or made.args not in ([Rest(star)], None) or made.text:
            raise Unfollowable
        return
    # Python keeps the positional arguments, unless the builtin's constructor is given others.
    args = [Parameter(name) for name in positional] if made.args is None else made.args
    names = [each.name for each in args if isinstance(each, Parameter)]
    text = made.text or (args[0] if len(args) == 1 else None)
    if not (text or args or members.fields):
        return  # It has no text, and so is freeform.
    if text is None and len(names) == len(args) > 1:
        text = Template(f"({', '.join(f'{{{name}!r}}' for name in names)})")
    elif quotes and not made.text and (template := as_template(text)):
        if not names:
            names, args = ["message"], [Parameter("message")]
            if members.fields.setdefault("message", {"type": "str"})["type"] != "str":
                raise Unfollowable
            members.fixed["message"] = spelt(template)
        text = Template(f"{{{names[0]}!r}}")
    members.message = text if isinstance(text, ClassTemplate) else as_template(text)
    if not members.message:
        raise Unfollowable
    is_text = args == [text] and (not names or members.fields[names[0]]["type"] == "str")
    if len(names) == len(args) and not is_text:
        members.args = "fields" if names == positional else names
