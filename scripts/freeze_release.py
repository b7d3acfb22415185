"""Keeps samples of what this version writes in released/, for every later one to be tested on."""

import base64
import builtins
import inspect
import json
import pickle
import re
import shutil
import sys
from operator import attrgetter
from pathlib import Path

import numpy as np

import faultbook_errors
from faultbook import __version__
from faultbook.catalog import specimens
from faultbook.catalog.load import load as load_catalog
from faultbook.catalog.model import Specimen
from faultbook.catalog.names import short_name
from faultbook_llm import load
from faultbook_llm.cli.quantize import Format, quantize

ROOT = Path(__file__).resolve().parents[1]
PROMPT = [1, 3, 141, 40, 13, 60, 181, 63]


def build(specimen: Specimen, depth: int = 0) -> BaseException:
    """The error that a class's example describes, with its chain of sources."""
    if specimen.error is None:
        outside: type[Exception] = getattr(builtins, short_name(specimen.type), Exception)
        return outside(specimen.text)
    fields = dict(specimen.values)
    if source := specimens.source_of(specimen, depth):
        fields["source"] = build(source, depth + 1)
    cls: type[Exception] = attrgetter(specimen.error.label)(faultbook_errors)
    # A case works some of its error's fields out itself.
    taken = inspect.signature(cls.__init__).parameters
    return cls(**{name: value for name, value in fields.items() if name in taken})


def freeze_errors(path: Path) -> None:
    with path.open("w", encoding="utf-8") as file:
        for cls in load_catalog(ROOT / "catalog.yaml").raisable:
            error = build(cls.specimen)
            if "location" in vars(error):
                place = specimens.EXAMPLE_FILE, specimens.EXAMPLE_LINE
                error.location = faultbook_errors.Location(*place)
            pickled = base64.b64encode(pickle.dumps(error)).decode()
            print(json.dumps({"dict": error.to_dict(), "pickle": pickled}), file=file)


def freeze_checkpoint(layout: Format, folder: Path) -> None:
    quantize(str(ROOT / "tests/fixtures/llama"), folder, layout)
    with load(folder, "cpu") as model:
        np.savez(folder / "expected.npz", prompt=PROMPT, logits=model.logits(PROMPT))


def freeze_examples(root: Path, folder: Path) -> None:
    """The manual's pages, with nothing but their code blocks."""
    for page in [root / "README.md", *root.glob("docs/**/*.md")]:
        if blocks := re.findall(r"(?ms)^```\w.*?^```\n", page.read_text(encoding="utf-8")):
            path = folder / page.relative_to(root)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text("\n".join(blocks), encoding="utf-8")


def main() -> None:
    folder = ROOT / "released" / __version__
    if folder.exists():
        sys.exit(f"released/{__version__} exists already; raise the version first")
    folder.mkdir()
    freeze_errors(folder / "errors.jsonl")
    for layout in Format:
        freeze_checkpoint(layout, folder / layout)
    freeze_examples(ROOT, folder / "examples")
    shutil.copy(ROOT / "catalog.yaml", folder.parent)


if __name__ == "__main__":
    main()
