"""Writing a first catalog."""

import re
import tomllib
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path

from faultbook.catalog.schema import schema_text
from faultbook.diagnostics import FaultbookFailure

SCHEMA_FILE = "catalog.schema.json"


def start_catalog(path: Path, modules: list[str]) -> list[str]:
    """Write the catalog, and the schema beside it. Returns how it differs from `modules`."""
    if path.exists():
        raise FaultbookFailure(f"{path} already exists; name another file, or remove it")
    if not path.parent.is_dir():
        raise FaultbookFailure(f"there is no folder {path.parent}; create it first")
    if path.suffix.lower() == ".json":
        raise FaultbookFailure(f"a first catalog is YAML, so name it {path.with_suffix('.yaml')}")
    differences: list[str] = []
    if not modules:
        text = files("faultbook").joinpath("starter.yaml").read_text(encoding="utf-8")
        text = text.replace("my_errors", _package_name(path.parent))
    elif any(name.endswith(".rs") for name in modules):
        if not (find_spec("tree_sitter") and find_spec("tree_sitter_rust")):
            raise FaultbookFailure("reading Rust needs an extra: pip install 'faultbook[rust]'")
        from faultbook.tools.rust.draft import draft_from_rust

        text, differences = draft_from_rust([*map(Path, modules)], _package_name(path.parent))
    else:
        from faultbook.tools.adopt import draft_catalog

        text, differences = draft_catalog(modules)
    with path.open("x", encoding="utf-8", newline="\n") as file:
        file.write(f"# yaml-language-server: $schema={SCHEMA_FILE}\n\n{text}")
    schema = path.with_name(SCHEMA_FILE)
    if not schema.exists():
        schema.write_text(schema_text(), encoding="utf-8", newline="\n")
    return differences


def _package_name(folder: Path) -> str:
    name = re.sub(r"[^a-z0-9]+", "_", _project_name(folder).lower()).strip("_")[:60]
    return f"{name}_errors" if name[:1].isalpha() else "my_errors"


def _project_name(folder: Path) -> str:
    try:
        settings = tomllib.loads((folder / "pyproject.toml").read_text(encoding="utf-8-sig"))
        return str(settings["project"]["name"])
    except (OSError, ValueError, KeyError, TypeError):
        # The name is only a suggestion, so any trouble with the file leaves the folder's.
        return folder.resolve().name
