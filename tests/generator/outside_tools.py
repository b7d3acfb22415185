"""Generated files, before tools that `make test-example` installs and `make test` does not."""

import json
import sys


def test_pyright_in_strict_mode_finds_nothing(shop_project):
    lean = "package: lean\noutput: {helpers: [], dir: more}\nerrors: {A: {code: A1, message: m}}"
    shop_project.run("faultbook", "generate", shop_project.write("lean.yaml", lean))
    shop_project.write("usage.py", "import lean\n\ncode: str = lean.A().code\n")
    code = next(shop_project.out.glob("shop_errors*"))
    settings = {
        "typeCheckingMode": "strict",
        "pythonVersion": "3.10",
        "extraPaths": ["generated", "more"],
        "include": [f"generated/{code.name}", "more/lean", "usage.py"],
    }
    shop_project.write("pyrightconfig.json", json.dumps(settings))
    result = shop_project.run(
        "pyright", "--warnings", "--pythonpath", sys.executable, PYRIGHT_PYTHON_IGNORE_WARNINGS="1"
    )
    assert result.returncode == 0, result.stdout
