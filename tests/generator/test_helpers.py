"""A package holds the helpers that its catalog names or needs, and no others."""

import ast
import copy
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from faultbook.diagnostics import CatalogFailure
from faultbook.targets.python.needs import HELPERS

THREE = """
output: {helpers: []}
errors:
  Gone: {code: A1, message: "no {name}", fields: {name: str}, bases: [KeyError]}
  Full: {code: A2, message: "{path} has {left:,} left", fields: {path: Path, left: int}}
  Late: {code: A3, message: "{host}: {errno}", fields: {host: str, errno: int}, bases: [OSError]}
"""
SHOP = Path(__file__).parent / "shop"


def lean(project, text):
    return project.build(f"output: {{helpers: []}}\n{text}")


def test_three_errors_are_one_short_file_that_imports_nothing(project):
    demo = project.build(THREE)
    assert demo.__all__ == ["Error", "Full", "Gone", "Late"]
    [path] = (project.out / "demo").glob("*.py")
    assert len([line for line in path.read_text().splitlines() if line]) <= 100
    script = (
        "import sys; old = set(sys.modules); import demo; print(*sorted(sys.modules.keys() - old))"
    )
    loaded = subprocess.check_output([sys.executable, "-Sc", script], cwd=project.out, text=True)
    assert loaded.split() == ["__future__", "demo"]


def test_the_classes_alone_format_copy_and_pickle(project):
    demo = project.build(THREE)
    error = demo.Late(host="a", errno=110)
    error.add_note("a note")
    for twin in (pickle.loads(pickle.dumps(error)), copy.copy(error), copy.deepcopy(error)):
        assert (twin.args, twin.errno, twin.code, twin.__notes__) == (
            ("a: 110",),
            110,
            "A3",
            ["a note"],
        )
    assert (str(demo.Gone("a")), repr(demo.Gone("a"))) == ("no a", "Gone(name='a')")
    assert str(demo.Full(Path("a"), None)) == "a has None left"
    error.args = ("reworded",)
    assert str(pickle.loads(pickle.dumps(error))) == "reworded"


def test_a_root_that_declares_nothing_is_the_base_itself(project):
    assert project.build(THREE).Error.__bases__ == (Exception,)


def test_a_method_that_a_template_adds_to_the_root_can_call_the_bases(project):
    project.write(
        "templates/code/class.py.jinja",
        """
        {% extends "faultbook/code/class.py.jinja" %}
        {% block body %}
        {% if error.kind == "root" %}
            def __str__(self) -> str:
                return super().__str__().upper()
        {% endif %}
        {% endblock %}
        """,
    )
    demo = project.build(THREE.replace("[]", "[], templates: templates"))
    assert str(demo.Gone("tea")) == "NO TEA"


@pytest.mark.parametrize(("field", "name"), [("int", "Error"), ("{type: int, default: 1}", "Few")])
def test_only_a_default_makes_up_for_a_field_that_was_not_sent(project, field, name):
    demo = project.build(f"errors: {{Few: {{message: m, fields: {{count: {field}}}}}}}")
    error = demo.from_dict({"error": "Few", "code": None, "message": "m", "fields": {}})
    assert type(error).__name__ == name


def test_classes_with_nothing_to_declare_are_a_line_and_a_docstring(project):
    lean(project, "base: {freeform: true}\nerrors: {Gone: {doc: It is gone.}}")
    *_, root, gone = ast.parse((project.out / "demo/__init__.py").read_text()).body
    assert ast.unparse(root) == "class Error(Exception):\n    pass"
    assert ast.unparse(gone) == 'class Gone(Error):\n    """It is gone."""'


@pytest.mark.parametrize(
    ("helper", "names"),
    [
        ("lookup", "by_code exit_code http_status is_retryable status_name"),
        ("convert", "Boundary context converting"),
        ("wire", "from_dict"),
        ("problem", "from_dict from_problem http_headers to_problem"),
        ("pickle", ""),
    ],
)
def test_a_helper_exports_its_own_names(project, helper, names):
    demo = project.build(THREE.replace("[]", f"[{helper}]"))
    assert set(demo.__all__) - {"Error", "Full", "Gone", "Late"} == set(names.split())
    assert hasattr(demo.Gone, "to_dict") == ("from_dict" in names)


def test_what_a_declaration_needs_comes_along(project):
    demo = lean(
        project,
        """errors:
  Denied: {message: "{pin!r}", help: "Not {pin}.", fields: {pin: {type: str, sensitive: true}}}
  Unread: {transparent: true, source: {type: OSError, convert: true}, location: true}
  Broken: {message: m, poison: always}""",
    )
    denied = pickle.loads(pickle.dumps(demo.Denied("1234")))
    assert (str(denied), denied.help, denied.pin) == ("<redacted>", "Not <redacted>.", "1234")
    with pytest.raises(demo.Unread) as caught, demo.converting():
        raise OSError("no")
    assert (caught.value.location.file, demo.Broken().poisoned) == (__file__, True)
    assert not {"from_dict", "by_code"} & set(dir(demo))


def test_the_whole_language_is_sound_with_any_one_helper(project):
    shutil.copytree(SHOP, project.folder, dirs_exist_ok=True)
    text = (SHOP / "catalog.yaml").read_text().replace("convert: true", "convert: false")
    for helper in ["", *HELPERS]:
        output = f"output: {{helpers: [{helper}], dir: out/with_{helper}, docs: false}}\n"
        project.generate(text.replace("shop_errors", f"shop_{helper}") + output)
    project.generate(THREE.replace("[]", "[], dir: out/three"))
    contracts = sorted(project.folder.glob("out/*/tests/test_contracts.py"))
    for tool in (
        ["ruff", "check", "--isolated", "--no-cache", "--select", "E,F,I,RUF", "out"],
        ["ruff", "format", "--isolated", "--no-cache", "--diff", "out"],
        ["pytest", "-q", "--import-mode=importlib", *contracts],
    ):
        result = project.run(*tool)
        assert result.returncode == 0, result.stdout


def test_a_name_that_a_helper_has_is_refused(project):
    with pytest.raises(CatalogFailure, match=r"yaml:3:10: error: .* needs the name `_Fault`"):
        lean(project, "errors: {_Fault: {message: m}}")
