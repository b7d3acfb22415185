"""Any valid catalog gives importable code with the right messages, and no catalog crashes."""

import json
import keyword
import os
import pickle
import re
import subprocess
from pathlib import Path

import markdown
import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from faultbook.catalog.load import load
from faultbook.diagnostics import CatalogFailure, Report
from faultbook.render import render

pytestmark = pytest.mark.slow

SCALE = int(os.environ.get("FAULTBOOK_PROPERTY_SCALE", "1"))
RESERVED = ["self", "args", "code", "help", "poisoned", "to_dict", "add_note", "with_traceback"]
NAMES = [*RESERVED, "class", "None", "name", "message", "str", "source", "errno", "a", "n" * 40]

texts = st.text(
    st.sampled_from("ab {}\"'\\#:|<%\n\t\x85") | st.characters(codec="utf-8"), max_size=12
)
long_texts = texts | st.lists(texts, min_size=12, max_size=20).map(" ".join)
# Each type, with its values and the placeholder endings that fit it.
TYPES = {
    "str": (texts, ["", "!r", "!a", ":>6", "!r:.3"]),
    "int": (st.integers(), ["", ":,", ":#x", ":+05"]),
    "float": (st.floats(allow_nan=False, allow_infinity=False), ["", ":.2f", ":e"]),
    "bool": (st.booleans(), ["", ":d"]),
    "str | None": (st.none() | texts, ["", "!r"]),
    "list[int]": (st.lists(st.integers(), max_size=3), ["", "!s:>9"]),
    "dict[str, float | None]": (st.dictionaries(texts, st.none(), max_size=2), [""]),
    'Literal["a\\"]", 1]': (st.sampled_from(['a"]', 1]), ["", ":>4"]),
}


def seeded(examples):
    return settings(
        max_examples=examples * SCALE,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )


@st.composite
def errors(draw):
    """An error's declaration, and the values of its fields."""
    fields, values, pieces = {}, {}, ["x"]
    for name in draw(st.lists(st.sampled_from(NAMES), unique=True, max_size=4)):
        kind = draw(st.sampled_from(list(TYPES)))
        values[name] = draw(TYPES[kind][0])
        fields[name] = {"type": kind, "doc": draw(texts)}
        if draw(st.booleans()):
            fields[name] |= {"default": draw(TYPES[kind][0]), "keyword_only": True}
        pieces.append(f"{{{name}{draw(st.sampled_from(TYPES[kind][1]))}}}")
        pieces.append(re.sub("[{}]", r"\g<0>\g<0>", draw(long_texts)))
    message = "".join(pieces) + "."
    bases = draw(st.sampled_from([[], ["KeyError"], ["OSError", "ValueError"], ["ImportError"]]))
    body = {"message": message, "help": message, "doc": draw(long_texts), "fields": fields}
    return body | {"bases": bases, "example": values}, values


@seeded(25)
@given(st.lists(errors(), min_size=1, max_size=3), st.booleans(), st.booleans())
def test_a_valid_catalog_gives_the_right_messages(project, declared, as_json, one_module):
    catalog = {
        "package": "demo",
        "output": {"layout": "module" if one_module else "package"},
        "errors": {f"Error{n}": body for n, (body, _) in enumerate(declared)},
    }
    if as_json:
        text = json.dumps(catalog, ensure_ascii=one_module)
    else:
        text = yaml.safe_dump(catalog, sort_keys=False)
    (project.folder / "catalog.yaml").write_text(text, encoding="utf-8")
    demo = project.build()
    for n, (body, values) in enumerate(declared):
        escaped = {k + "_" * (k in RESERVED or keyword.iskeyword(k)): v for k, v in values.items()}
        error = getattr(demo, f"Error{n}")(**escaped)
        sent = demo.from_dict(json.loads(json.dumps(error.to_dict())))
        for each in (error, pickle.loads(pickle.dumps(error)), sent):
            assert str(each) == each.help == body["message"].format_map(values)
            assert {name: getattr(each, name) for name in escaped} == escaped


HOSTILE = [
    "*/",
    "/*",
    "??/",
    "\\",
    "\n#error",
    "\u2028",
    "${a}",
    "`",
    '"',
    "<b>",
    "[a](b)",
    "@ts-ignore",
]
hostile_texts = st.lists(st.sampled_from(HOSTILE) | texts, min_size=1, max_size=6).map("".join)


def hostile_catalog(project, found):
    """Each text stands wherever a catalog takes one."""
    errors = {}
    for n, text in enumerate(found):
        fields = {"a": {"type": "str", "doc": text, "default": text}}
        fields["b"] = {"type": f"Literal[{text!r}]", "default": text}
        code = f"{n}{''.join(filter(str.isprintable, text)).replace(' ', '')}"
        keys = dict.fromkeys(["doc", "title", "deprecated"], f"x{text}")
        errors[f"E{n}"] = keys | {"code": code, "number": n + 1, "message": "m", "fields": fields}
    output = {"targets": {"openapi": "api", "typescript": "web", "c": "c"}, "docs": False}
    project.generate(
        json.dumps({"package": "demo", "doc": found[0], "output": output, "errors": errors})
    )
    return errors


def code_of(source):
    """What is left of C or TypeScript without its comments and its strings."""
    return re.sub(r'(?s)"(?:[^"\\\n]|\\.)*"|/\*.*?\*/|//[^\n\u2028\u2029]*', "", source).split()


@seeded(12)
@given(st.lists(hostile_texts, min_size=4, max_size=4))
def test_text_stays_text_in_every_target(project, found):
    paths = [project.out / "web/errors.ts", project.out / "c/errors.h"]
    hostile_catalog(project, ["a"] * 4)
    harmless = [code_of(path.read_text()) for path in paths]
    errors = hostile_catalog(project, [f"a{text}" for text in found])
    assert [code_of(path.read_text()) for path in paths] == harmless
    options = ["-std=c11", "-Wall", "-Werror", "-Wno-unused-function", "-fsyntax-only"]
    subprocess.run(["cc", *options, paths[1]], check=True)
    schemas = json.loads((project.out / "api/openapi.json").read_text())["components"]["schemas"]
    for name, error in errors.items():
        properties = schemas[name]["properties"]
        assert properties["code"]["const"] == error["code"]
        assert properties["fields"]["properties"]["b"]["enum"] == [error["fields"]["b"]["default"]]
        shown = markdown.markdown(schemas[name]["description"])
        assert set(re.findall(r"</?(\w+)", shown)) <= {"p", "code"}


def places(node):
    for key in list(node) if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places(node[key])


SHOP = Path(__file__).parent / "shop"
PARTS = [
    yaml.safe_load((SHOP / f"{n}.yaml").read_bytes()) for n in ("catalog", "statuses", "features")
]
WHOLE = PARTS[2] | PARTS[1] | PARTS[0] | {"include": []}
WHOLE["errors"] = {name: body for part in PARTS for name, body in part["errors"].items()}
WHOLE["output"] = {
    "helpers": ["fastapi", "convert", "lookup"],
    "targets": {"openapi": "api", "typescript": "web", "c": "include"},
}
JUNK = [
    None,
    "",
    True,
    False,
    -1,
    "a b",
    "{",
    "{x}",
    [],
    [[]],
    {},
    {"a": {}},
    "OSError",
    "Wrapped",
    "ShopError",
    "TillError",
    "source",
    "int",
]


@seeded(100)
@given(st.randoms(use_true_random=False))
def test_a_damaged_catalog_is_refused_or_compiles(project, random):
    catalog = json.loads(json.dumps(WHOLE))
    for _ in range(random.randint(1, 3)):
        parent, key = random.choice(list(places(catalog)))
        action = random.choice(["remove", "rename", "replace", "replace"])
        value = parent.pop(key)
        if action == "rename" and isinstance(parent, dict):
            parent[str(random.choice(JUNK))] = value
        elif action == "replace" and isinstance(parent, dict):
            parent[key] = json.loads(json.dumps(random.choice(JUNK)))
    path = project.write("catalog.json", json.dumps(catalog, indent=1))
    try:
        files = render(load(path), Report())
    except CatalogFailure as failure:
        assert re.match(r".*catalog\.json:\d+:\d+: ", str(failure))
    else:
        sources = {name: text for name, text in files.items() if name.endswith(".py")}
        assert all(compile(text, name, "exec") for name, text in sources.items())
