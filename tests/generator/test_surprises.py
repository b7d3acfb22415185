"""Catalogs and targets that could be misread in silence."""

import inspect
import json
import shutil
import subprocess
import sys
import typing

import pytest

from faultbook.diagnostics import CatalogFailure
from faultbook.templates import BUILT_IN


def field(text):
    return f"fields: {{a: {text}}}"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (field("""'Literal["a", "b"]'"""), field("""'Literal["b", "a"]'""")),
        (field("""'Literal["a", "b"]'"""), field("""'Literal["a"] | Literal["b"]'""")),
        (field("OSError"), field("IOError")),
        (field("'typing.Sequence[int]'"), field("'collections.abc.Sequence[int]'")),
        (field("{type: int, header: Retry-After}"), field("{type: int, header: retry-after}")),
        (field("int") + ", args: fields", field("int") + ", args: [a]"),
        ("attributes: {d: {value: {a: 1, b: 2}}}", "attributes: {d: {value: {b: 2, a: 1}}}"),
    ],
)
def test_another_spelling_is_no_breaking_change(project, command, old, new):
    paths = [
        project.catalog(f"errors: {{A: {{message: m, {keys}}}}}", f"{n}.yaml")
        for n, keys in enumerate((old, new))
    ]
    assert command("diff", *paths)[0] == 0


def test_a_renamed_error_keeps_its_page_and_diff_speaks_of_its_clients(project, command):
    old = project.catalog("url: https://example.org\nerrors: {Missing: {message: m}}", "old.yaml")
    project.generate(
        "url: https://example.org\nerrors: {Gone: {message: m, renamed_from: Missing}}"
    )
    assert "(Gone.md)" in (project.out / "docs/errors/Missing.md").read_text()
    status, output, _ = command("diff", old, "catalog.yaml")
    assert (status, 'now get "error": "Gone"' in output) == (1, True)


def test_text_is_kept_as_it_is_written(project):
    demo = project.build("""
        output: {targets: {openapi: api}}
        errors:
          A: {message: "cannot clone\\n", attributes: {state: 08003}, x-state: 08003}
    """)
    schema = json.loads(project.files()["api/openapi.json"])["components"]["schemas"]["A"]
    assert (str(demo.A()), demo.A.state, schema["x-state"]) == ("cannot clone\n", "08003", "08003")


def test_two_catalogs_can_fill_one_folder_at_once(project):
    names = ["one", "two", "three"]
    for name in names:
        output = f"output: {{docs: {name}_docs, tests: false}}"
        project.catalog(f"package: {name}\n{output}\nerrors: {{A: {{message: m}}}}", name)
    runs = [subprocess.Popen([sys.executable, "-m", "faultbook", "generate", n]) for n in names]
    assert [run.wait() for run in runs] == [0, 0, 0]
    assert sorted(json.loads(project.files()[".faultbook.json"])["packages"]) == sorted(names)


@pytest.mark.parametrize("target", ["c", "typescript", "openapi"])
def test_a_copy_of_a_built_in_target_gives_the_same_bytes(shop_project, target, tmp_path):
    made = shop_project
    shutil.copytree(BUILT_IN / target, made.folder / f"own_{target}")
    assert not list((made.folder / f"own_{target}").rglob("*.py"))
    start, _, targets = (made.folder / "catalog.yaml").read_text().rpartition("targets:")
    text = f"{start}targets:" + targets.replace(f"{target}: ", f"./own_{target}: ")
    result = made.run("faultbook", "generate", made.write("own.yaml", text), "--out", tmp_path)
    assert (result.returncode, f"./own_{target}" in text) == (0, True), result.stderr
    ours = made.files()
    assert {name: (tmp_path / name).read_bytes() for name in ours} == ours


@pytest.mark.parametrize(
    "text",
    [
        "{{ errors.pop().name }}",
        "{{ errors[0].fields.append(1) }}",
        "{{ (errors | attr('clear'))() }}",
        "{{ errors[0]['update'](name=1) }}",
        '{% include "link.jinja" %}',
    ],
)
def test_a_template_changes_no_data_and_reads_no_other_folder(project, command, text):
    project.write("own/target.yaml", "files: [{template: a.jinja, path: a}]")
    project.write("own/a.jinja", text)
    if "link" in text:
        (project.folder / "own/link.jinja").symlink_to(project.write("private.txt", "private"))
    project.catalog("output: {targets: {./own: own}}\nerrors: {A: {message: m}}")
    status, _, errors = command("generate")
    assert (status, ".jinja:1:" in errors, project.files()) == (2, True, {})


def test_no_file_is_written_through_a_link(project, command):
    (project.folder / "elsewhere").mkdir()
    project.out.mkdir()
    (project.out / "docs").symlink_to(project.folder / "elsewhere")
    project.catalog("errors: {A: {message: m}}")
    status, _, errors = command("generate")
    assert (status, "docs is a link" in errors) == (2, True)
    assert not list((project.folder / "elsewhere").iterdir())


def test_one_setting_cannot_be_given_in_both_spellings(project):
    with pytest.raises(CatalogFailure, match="are one setting"):
        project.generate("output: {code: a, targets: {python: b}}\nerrors: {A: {message: m}}")


def test_no_c_name_depends_on_the_order_of_the_catalog(project, command):
    start, first = "output: {targets: {c: c}}\nerrors:\n", "  IoError: {message: m, number: 1}\n"
    second, old = "  IOError: {message: m, number: 2}\n", project.catalog(start + first, "old.yaml")
    for errors in (first + second, second + first):
        project.generate(start + errors)
        assert b"demo_raise_io_error(" not in project.files()["c/errors.h"]
        assert "breaking: IoError: C name changed" in command("diff", old, "catalog.yaml")[1]


def test_types_stay_right_for_checkers_and_at_run_time(project):
    demo = project.build("""
        errors:
          Timeout: {message: m, deprecated: Use Fetch.}
          Fetch:
            message: m
            source: Timeout
            attributes: {bytes: 4}
            fields: {data: bytes, anything: Any, day: datetime.date}
            cases: {Timeout: {message: late, fields: {case: str}}}
    """)
    assert "case_" in inspect.signature(demo.Fetch.Timeout).parameters
    hints = typing.get_type_hints(demo.Fetch.__init__)
    assert [hints[name] for name in ("data", "anything", "source")] == [
        *(bytes, typing.Any, demo.Timeout)
    ]
    assert "Timeout" in typing.get_type_hints(demo.Fetch.Timeout)
    project.write("usage.py", "import demo\n\ndemo.Timeout()  # type: ignore[deprecated]\n")
    options = ["--strict", "--enable-error-code", "deprecated"]
    result = project.run("mypy", *options, "usage.py", MYPYPATH="generated")
    assert result.returncode == 0, result.stdout


def test_an_example_has_the_type_of_its_field(project):
    text = """
        errors:
          A: {message: 'due {t:FORM}', fields: {t: datetime.date}, example: {t: 2027-01-02}}
    """
    project.generate(text.replace("FORM", "%d %B"))
    assert b"due 02 January" in project.files()["docs/errors/A.md"]
    with pytest.raises(CatalogFailure, match="does not fit `t`"):
        project.generate(text.replace("FORM", ".2f"))
