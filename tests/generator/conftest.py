import importlib
import os
import runpy
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pytest

import faultbook
from faultbook import output
from faultbook.catalog.load import load
from faultbook.diagnostics import Report
from faultbook.render import render

SHOP = Path(__file__).parent / "shop"
WIRE = Path(__file__).parent / "wire"


class Project:
    """A scratch folder in which catalogs are written, generated and imported."""

    def __init__(self, folder):
        self.folder = folder
        self.out = folder / "generated"

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
        return path

    def catalog(self, text, name="catalog.yaml"):
        """The package is `demo` unless the text names one."""
        text = textwrap.dedent(text).lstrip("\n")
        return self.write(name, text if "package" in text else f"package: demo\n{text}")

    def generate(self, text=None):
        catalog = load(self.folder / "catalog.yaml" if text is None else self.catalog(text))
        files = render(catalog, Report())
        output.apply(output.plan(catalog.output.folder, catalog.package, files))
        return catalog

    def build(self, text=None):
        package = self.generate(text).package
        self.forget_modules()
        for folder in (self.folder, self.out):
            if str(folder) not in sys.path:
                sys.path.insert(0, str(folder))
        importlib.invalidate_caches()
        return importlib.import_module(package)

    def forget_modules(self):
        for name, module in list(sys.modules.items()):
            if str(vars(module).get("__file__")).startswith(str(self.folder)):
                del sys.modules[name]

    def close(self):
        self.forget_modules()
        sys.path[:] = [entry for entry in sys.path if not entry.startswith(str(self.folder))]

    def run(self, module, *arguments, python=sys.executable, **variables):
        roots = [self.folder, self.out, Path(faultbook.__file__).parent.parent]
        environment = os.environ | variables
        environment["PYTHONPATH"] = os.pathsep.join(map(str, roots))
        environment["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
        command = [python, "-m", module, *map(str, arguments)]
        return subprocess.run(
            command, cwd=self.folder, env=environment, capture_output=True, text=True, timeout=120
        )

    def files(self):
        paths = (p for p in self.out.rglob("*") if p.is_file() and "__pycache__" not in p.parts)
        return {p.relative_to(self.out).as_posix(): p.read_bytes() for p in paths}


@pytest.fixture
def project(tmp_path, monkeypatch):
    # A test may generate one package twice within the second that a cached file is trusted for.
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.chdir(tmp_path)
    made = Project(tmp_path)
    yield made
    made.close()


@pytest.fixture(scope="module")
def module_project(tmp_path_factory):
    made = Project(tmp_path_factory.mktemp("project"))
    yield made
    made.close()


@pytest.fixture
def command(project, monkeypatch, capsys):
    """Run `faultbook` in this process. Returns its status, output and error output."""
    from faultbook import cli

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["faultbook", *map(str, arguments)])
        monkeypatch.setattr(cli, "gc", mock.Mock())
        monkeypatch.setattr(cli, "signal", mock.Mock())
        with pytest.raises(SystemExit) as ended:
            cli.main()
        return (ended.value.code, *capsys.readouterr())

    return run


@pytest.fixture(scope="module", params=["package", "module"])
def shop_project(request, tmp_path_factory):
    """A catalog that uses the whole language, generated in each layout."""
    made = Project(tmp_path_factory.mktemp("shop"))
    shutil.copytree(SHOP, made.folder, dirs_exist_ok=True)
    text = (SHOP / "catalog.yaml").read_text(encoding="utf-8")
    if request.param == "module":
        text = text.replace("include: [statuses.yaml, features.yaml]", "include: statuses.yaml")
    helpers = "lookup, convert, problem, telemetry" + ", fastapi" * (request.param == "package")
    targets = "openapi: api, typescript: web, c: include"
    settings = f"layout: {request.param}, helpers: [{helpers}], targets: {{{targets}}}"
    made.write("catalog.yaml", f"{text}output: {{{settings}}}\n")
    made.errors = made.build()
    yield made
    made.close()


@pytest.fixture
def shop(shop_project):
    return shop_project.errors


@pytest.fixture(scope="module")
def wire_project(tmp_path_factory):
    """A catalog with types and wording, which every target can say."""
    made = Project(tmp_path_factory.mktemp("wire"))
    shutil.copy(WIRE / "catalog.yaml", made.folder)
    made.errors = made.build()
    yield made
    made.close()


@pytest.fixture
def wire(wire_project):
    return wire_project.errors


@pytest.fixture
def wire_cases():
    return SimpleNamespace(**runpy.run_path(str(WIRE / "cases.py")))
