"""What a followed constructor comes to in a catalog: fields, a message and `args`."""

import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from faultbook.catalog.names import is_identifier, python_name
from faultbook.catalog.values import type_of
from faultbook.tools.adopt.constructors import (
    ClassTemplate,
    Construction,
    Parameter,
    Rest,
    Template,
    Unfollowable,
    Value,
    as_template,
)
from faultbook.tools.adopt.spelling import can_spell, spelt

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
    computed: list[str] = field(default_factory=list)


def read_members(made: Construction, parent: Members, type_text: Callable[[Any], str]) -> Members:
    members = Members()
    for parameter in made.signature.parameters.values():
        if parameter.kind is not parameter.VAR_POSITIONAL:
            members.fields[parameter.name] = _field(
                parameter, type_text(made.annotations[parameter.name])
            )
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
            members.fields[name] |= (
                {} if attribute == python_name(name) else {"attribute": attribute}
            )
        elif isinstance(term, Rest) and is_inherited and not term.named:
            members.fields[holders[attribute]] = parent.fields[holders[attribute]]
        elif is_inherited and (
            isinstance(term, Template) or (isinstance(term, Value) and can_spell(term.value))
        ):
            members.fields[holders[attribute]] = parent.fields[holders[attribute]]
            members.fixed[holders[attribute]] = spelt(
                as_template(term) or getattr(term, "value", "")
            )
        elif isinstance(term, Value) and can_spell(term.value):
            members.attributes[attribute] = term.value
        else:
            members.computed.append(attribute)
    _read_text(members, made)
    return members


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
        name: body | ({"doc": docs[name]} if docs.get(name) else {}) for name, body in own.items()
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
    if parameter.default is not parameter.empty:
        if not can_spell(parameter.default):
            raise Unfollowable
        actual = str(type_of(parameter.default))
        if actual == "None" and kind != "Any" and not kind.endswith("None"):
            body["type"] = f"{kind} | None"
        elif actual not in kind.split(" | "):
            body["type"] = (
                actual if isinstance(parameter.default, tuple | set | frozenset | bytes) else "Any"
            )
        body["default"] = spelt(parameter.default)
    return body | ({"keyword_only": True} if parameter.kind is parameter.KEYWORD_ONLY else {})


def _read_text(members: Members, made: Construction) -> None:
    parameters = made.signature.parameters.values()
    star = next((p.name for p in parameters if p.kind is p.VAR_POSITIONAL), None)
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
    text = made.text or (args[0] if len(args) == 1 else None)
    members.message = text if isinstance(text, ClassTemplate) else as_template(text)
    if not members.message:
        raise Unfollowable
    names = [each.name for each in args if isinstance(each, Parameter)]
    is_text = args == [text] and (not names or members.fields[names[0]]["type"] == "str")
    if len(names) == len(args) and not is_text:
        members.args = "fields" if names == positional else names
