"""Reading a catalog as it was at a git commit."""

import fnmatch
import glob
import os
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

from faultbook.catalog.load import load
from faultbook.catalog.model import Catalog
from faultbook.diagnostics import CatalogFailure, FaultbookFailure

# Manifests, guides and most catalogs. An include or an import with another name is fetched later.
_SUFFIXES = (".yaml", ".yml", ".json", ".md")


def load_at(path: Path, ref: str) -> Catalog:
    """The working tree and its index are left alone."""
    root = Path(_git(path.parent, "rev-parse", "--show-toplevel").rstrip("\n")).resolve()
    name = (path.parent.resolve() / path.name).relative_to(root)
    unknown = f"git knows no commit `{ref}`; a shallow clone must fetch it first"
    wanted = ["--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}"]
    commit = _git(root, "rev-parse", *wanted, otherwise=unknown).strip()
    with TemporaryDirectory() as folder:
        tree, index = Path(folder, "tree"), Path(folder, "index")
        _git(root, "read-tree", "--no-sparse-checkout", commit, index=index)
        names = _git(root, "ls-files", "-z", index=index).split("\0")[:-1]

        def check_out(files: list[str]) -> None:
            if given := "\0".join(each for each in files if not os.path.lexists(tree / each)):
                options = ["-z", "--stdin", f"--prefix={tree}/"]
                _git(root, "checkout-index", *options, given=given, index=index)

        def fetch(start: Path, pattern: str) -> None:
            within = Path(glob.escape(os.path.relpath(start, tree)), pattern)
            check_out(fnmatch.filter(names, os.path.normpath(within)))

        check_out([each for each in names if each.endswith((*_SUFFIXES, path.name))])
        if not (tree / name).is_file():
            raise FaultbookFailure(f"there is no {name.as_posix()} at {ref}")
        try:
            return load(tree / name, fetch)
        except CatalogFailure as failure:
            faults = str(failure).replace(f"{tree}{os.sep}", f"{ref}:")
            raise FaultbookFailure(f"the catalog at {ref} has faults\n\n{faults}") from None


def _git(
    folder: Path, *arguments: str, given: str = "", index: Path | None = None, otherwise: str = ""
) -> str:
    environment = os.environ | ({"GIT_INDEX_FILE": str(index)} if index else {})
    command = ["git", "-C", str(folder), *arguments]
    done = subprocess.run(command, input=os.fsencode(given), capture_output=True, env=environment)
    if done.returncode:
        raise FaultbookFailure(otherwise or f"git failed: {os.fsdecode(done.stderr).strip()}")
    return os.fsdecode(done.stdout)
