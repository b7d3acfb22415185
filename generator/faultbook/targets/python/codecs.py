"""The calls that compose a field's reader and its writer, from its type tree."""

from faultbook.literals import literal
from faultbook.shapes import Tree

_READERS = {
    **{kind: f"_{kind}" for kind in ("none", "bool", "int", "float", "str", "bytes", "location")},
    "any": "_any",
    **{kind: f'_time("{kind}")' for kind in ("date", "datetime", "time")},
    "timedelta": "_duration",
    "error": "_exception",
    "exception": "_exception",
}
# Within a union, JSON's own types go first, and those that read any text or any data go last.
_FIRST, _LAST = ("none", "bool", "int", "str", "literal"), ("float", "bytes", "outside", "any")


def reader(tree: Tree) -> str:
    kind, name, args = tree["kind"], tree["name"], tree["args"]
    if kind == "union":
        tags = [f'_tagged("${each}", _{each})' for each in tree["tagged"]]
        members = [_outside(each) or reader(each) for each in sorted(args, key=_greed)]
        if len(records := [each for each in args if each["kind"] == "record"]) > 1:
            nearest = _call("_nearest_record", *(literal(each["name"]) for each in records))
            members = [nearest, *(each for each in members if each not in map(reader, records))]
        is_open = any(each["kind"] == "outside" for each in args)
        return _call("_union", *tags, *members, *["_mapping(_any, _any)"] * is_open)
    if kind == "outside":
        # An object stays data if its class refuses it, as it does one that lost a hidden field.
        return _call("_union", _outside(tree), "_mapping(_any, _any)")
    if kind in ("enum", "record"):
        return _call("_declared_type", literal(name))
    if kind == "literal":
        return _call("_one_of", *map(literal, tree["choices"]))
    if kind in ("list", "set"):
        return _call("_array", name, reader(args[0]))
    if kind == "tuple":
        return _call("_places", *map(reader, args))
    if kind == "dict":
        return _call("_mapping", _key_reader(args[0]), reader(args[1]))
    return _READERS.get(kind) or _call("_made", *map(literal, name.split(".")))


def _outside(tree: Tree) -> str:
    is_outside = tree["kind"] == "outside"
    return _call("_outside", literal(tree["name"]), "_exception") if is_outside else ""


def _key_reader(tree: Tree) -> str:
    if tree["kind"] in ("str", "any"):
        return "_any"
    if tree["kind"] == "enum":
        return reader(tree)
    # Bytes are spelt as in Python there, and the reader of literals tags them.
    options = tree["args"] if tree["kind"] == "union" else [tree]
    if any(each["kind"] == "bytes" for each in options):
        tree = {"kind": "union", "name": "|", "args": options, "tagged": ["bytes"]}
    return _call("_literal_key", reader(tree))


def _greed(tree: Tree) -> int:
    if tree["kind"] in _LAST:
        return 2 + _LAST.index(tree["kind"])
    return -1 if tree["kind"] in ("enum", "record") else 0 if tree["kind"] in _FIRST else 1


def writer(tree: Tree) -> str | None:
    """What prepares a value for the encoder. Most types need nothing."""
    kind, args = tree["kind"], tree["args"]
    inside = [*map(writer, args)]
    steps = []
    if kind == "union":
        steps += [*filter(None, inside)]
        steps += [_call("_tag", *tree["tagged"])] if tree["tagged"] else []
    elif kind == "dict":
        steps += [_call("_each", "dict", inside[1])] if inside[1] else []
        if args[0]["kind"] not in ("str", "int", "any", "enum"):
            steps.append(_call("_keys", f"mixed={args[0]['kind'] in ('union', 'literal')}"))
    elif any(inside) and kind != "outside":
        steps.append(_call("_each", tree["name"], *map(str, inside)))
    while steps[1:]:
        steps[:2] = [_call("_both", *steps[:2])]
    return steps[0] if steps else None


def kinds_in(tree: Tree) -> set[str]:
    return {tree["kind"]}.union(*map(kinds_in, tree["args"]))


def is_typed(tree: Tree) -> bool:
    """Whether it holds an enum or a record."""
    return tree["kind"] in ("enum", "record") or any(map(is_typed, tree["args"]))


def _call(function: str, *arguments: str) -> str:
    return f"{function}({', '.join(arguments)})"
