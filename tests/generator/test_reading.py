"""Catalogs as people save them, and the limits on what is read."""

import json
import tracemalloc

import pytest
import yaml

from faultbook.catalog import compose, encoding
from faultbook.catalog.load import load
from faultbook.diagnostics import CatalogFailure, FaultbookFailure, Report
from faultbook.render import render

CLEAN = """\
package: demo
errors:
  Gone:
    doc: |
      Two
      lines.
    message: "café 😀 {name}"
    exit: 3
    retryable: true
    fields: {name: {type: str | None, default: null}}
  Lost:
    message: lost
    exit: 3
    retryable: true
"""
MERGED = CLEAN.replace(
    "errors:", "x-usual: &usual {exit: 3, retryable: yes, message: other}\nerrors:"
)
DATA = yaml.safe_load(CLEAN)
FORMS = {
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16-be": "\ufeff".encode("utf-16-be") + CLEAN.encode("utf-16-be"),
    "unmarked utf-16": CLEAN.encode("utf-16-le"),
    "utf-32": CLEAN.encode("utf-32"),
    "crlf": CLEAN.replace("\n", "\r\n").encode(),
    "cr": CLEAN.replace("\n", "\r").encode(),
    "three boms": f"\ufeff\ufeff{CLEAN}".encode("utf-8-sig"),
    "two boms": f"\ufeff{CLEAN}".encode("utf-8-sig"),
    "ctrl-z": f"{CLEAN}\x1a".encode(),
    "no final newline": CLEAN.rstrip().encode(),
    "document marks": f"%YAML 1.1\n---\n{CLEAN}...\n---\n".encode(),
    "merge keys": MERGED.replace("    exit: 3\n    retryable: true", "    <<: *usual").encode(),
    "json": json.dumps(DATA).encode(),
    "json with tabs": json.dumps(DATA, indent="\t", ensure_ascii=False).encode(),
    "json with crlf": json.dumps(DATA, indent=1).replace("\n", "\r\n").encode("utf-16"),
    "json with a last comma": f"{json.dumps(DATA)[:-1]},}}".encode(),
    "json with comments": (json.dumps(DATA, indent=1) + "\n").replace("\n", ' # ",]\n').encode(),
    "json with two boms": f"\ufeff{json.dumps(DATA)}".encode("utf-8-sig"),
    "json with bare words": json.dumps(DATA).replace('"package": "demo"', "package: demo").encode(),
    "json with single quotes": json.dumps(DATA).replace('"lost"', "'lost'").encode(),
    "minified json": json.dumps(DATA, separators=(",", ":")).encode(),
}


def compiled(project, data):
    path = project.folder / "catalog.yaml"
    path.write_bytes(data)
    return render(load(path), Report())


@pytest.mark.parametrize("form", FORMS)
def test_every_saved_form_gives_the_same_files(project, form):
    assert compiled(project, FORMS[form]) == compiled(project, CLEAN.encode())


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ('"a\x7f \u2028 #b\tc" # d\n', "a\x7f \u2028 #b\tc"),
        ("'it''s \\n'", "it's \\n"),
        ("two  words#1 # three\n", "two  words#1"),
        ("two\n lines", "two lines"),
        ("https://example.org", "https://example.org"),
        ('"\\x41"', "A"),
    ],
)
def test_yaml_within_json_keeps_its_meaning(project, written, meant):
    assert load(project.catalog(f'{{"package": "demo", "doc": {written}}}')).doc == meant


def test_a_split_catalog_gives_the_same_files(project):
    first, rest = CLEAN.split("  Lost:")
    project.write("more/lost.yaml", f"errors:\n  Lost:{rest}")
    split = compiled(project, f"{first}include: more/*.yaml\n".encode())
    assert split == compiled(project, CLEAN.encode())


@pytest.mark.parametrize(
    ("data", "text"),
    [
        ("package: demo\ndoc: café\n".encode("cp1252"), "yaml:2:9: error: this is not UTF-8 text"),
        (
            b"package: demo\ndoc: a\x07\n",
            "yaml:2:7: error: YAML does not allow the character U+0007",
        ),
        (b'{"package": "demo", "doc": null}', "yaml:1:21: error: `doc` has no value"),
        (b'{"package": "demo", "doc": "\\ud83d"}', "yaml:1:31: error: this is not valid YAML"),
    ],
)
def test_text_that_cannot_be_read_is_refused_at_its_place(project, data, text):
    with pytest.raises(CatalogFailure) as caught:
        compiled(project, data)
    assert text in str(caught.value)


def laughs(first):
    levels = [f"x-{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]" for n in range(1, 30)]
    return "\n".join([f"x-0: &a0 {first}", *levels])


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        (laughs("[1]"), "2,000,000 values"),
        (laughs("x" * 100_000), "64 MiB"),
        ("x-a: " + "[" * 40 + "]" * 40, f"{compose.MAX_DEPTH} levels"),
        ("x-a: " + "[" * 100_000, "nest"),
        (
            "x-0: &a0 []\n" + "".join(f"x-{n}: &a{n} [*a{n - 1}]\n" for n in range(1, 99)),
            "32 levels",
        ),
        ("x-a: &a [*a]", "no anchor"),
        (
            "categories:\n  C0:\n"
            + "".join(f"  C{n}: {{category: C{n - 1}}}\n" for n in range(1, 999)),
            "64 ancestors",
        ),
        (
            f"errors: {{A: {{message: m, fields: {{a: '{'list[' * 20}int{']' * 20}'}}}}}}",
            "8 levels",
        ),
        (f"errors: {{A: {{message: m, fields: {{a: '{'int|' * 9999}int'}}}}}}", "1000 characters"),
        (
            json.dumps({"errors": {"A": {"fields": {f"f{n}": "int" for n in range(201)}}}})[1:-1],
            "200 fields",
        ),
    ],
    ids=lambda value: value[:16],
)
def test_limits(project, text, limit):
    with pytest.raises(CatalogFailure, match=limit):
        load(project.catalog(text))


def test_a_file_past_the_size_limit_is_not_parsed(project):
    with (project.folder / "catalog.yaml").open("wb") as file:
        file.truncate(encoding.MAX_BYTES + 1)
    with pytest.raises(FaultbookFailure, match="32 MiB"):
        load(project.folder / "catalog.yaml")


def test_countless_faults_give_a_short_list_in_little_memory(project):
    path = project.catalog("".join(f"key{n}: 1\n" for n in range(20_000)))
    with pytest.raises(CatalogFailure):
        load(project.catalog("a: 1", "first.yaml"))  # Loads what reporting needs.
    tracemalloc.start()
    with pytest.raises(CatalogFailure, match="more than 100 errors") as caught:
        load(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(caught.value.diagnostics) == 101
    assert peak < 40 * path.stat().st_size


def test_a_code_may_be_as_long_as_a_name(project):
    code = "A_LONG.CODE" * 18
    assert project.build(f"errors: {{A: {{code: {code}, message: m}}}}").by_code(code).code == code


def test_json_that_gained_an_anchor_keeps_its_escaped_emoji(project):
    demo = project.build('{"package": "demo", "errors": {"A": &a {"message": "\\ud83d\\ude00"}}}')
    assert str(demo.A()) == "\U0001f600"
