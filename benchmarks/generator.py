"""The generator's speed, and that of the code it writes. Run with `make bench-generator`.

Each ratio comes from runs that alternate between its two sides.
"""

import argparse
import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable
from enum import IntEnum
from pathlib import Path

import faultbook_errors as errors

ERROR = """\
  Failure{n}:
    code: E{n:05}
    category: Group{group}
    doc: The {n}th way in which an operation can fail.
    message: "item {{name!r}} needs {{expected:,}} bytes, but has {{actual}} (case {n})"
    help: Give {{name}} more room.
    fields:
      name: str
      expected: {{type: int, doc: Bytes needed.}}
      actual: int
    bases: [ValueError]
    example: {{name: buffer, expected: 4096, actual: {n}}}
"""
THREE = """\
package: three_errors
output: {helpers: []}
errors:
  NotFound: {code: E1, message: "no {name!r} in {folder}", fields: {name: str, folder: Path}}
  TooLarge: {code: E2, message: "{size:,} is over {limit:,}", fields: {size: int, limit: int}}
  Refused: {code: E3, message: "{host} closed port {port}", fields: {host: str, port: int}}
"""
IMPORT = """\
import sys, time
sys.path.insert(0, sys.argv[1])
start = time.process_time()
__import__(sys.argv[2])
print(time.process_time() - start)
"""


class HandWritten(ValueError):
    def __init__(self, name: str, expected: int, actual: int) -> None:
        super().__init__(f"tensor {name} needs {expected} bytes, but the file holds {actual}")
        self.name = name
        self.expected = expected
        self.actual = actual


class Status(IntEnum):
    SUCCESS = 0


def empty(op: str, status: int) -> None:
    pass


def write_catalog(folder: Path, count: int) -> Path:
    groups = "".join(f"  Group{n}:\n    doc: One group of errors.\n" for n in range(count // 50))
    body = "".join(ERROR.format(n=n, group=n // 50) for n in range(count))
    path = folder / f"catalog{count}.yaml"
    path.write_text(f"package: big_errors\ncategories:\n{groups}errors:\n{body}")
    return path


def generate(catalog: Path, out: Path) -> tuple[float, float]:
    """Wall and CPU seconds of the whole command."""
    command = [sys.executable, "-m", "faultbook", "generate", str(catalog), "--out", str(out)]
    # An installed package has its bytecode.
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
    start, used = time.perf_counter(), children_cpu()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, env=environment)
    return time.perf_counter() - start, children_cpu() - used


def children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def generation(folder: Path, rounds: int) -> dict[str, float]:
    small, large = (write_catalog(folder, count) for count in (2_000, 20_000))
    runs = [
        (*generate(small, folder / f"small{n}"), *generate(large, folder / f"large{n}"))
        for n in range(rounds)
    ]
    small_wall, small_cpu, large_wall, large_cpu = map(statistics.median, zip(*runs, strict=True))
    before = stamps(folder / "small0")
    again, _ = generate(small, folder / "small0")
    return {
        "generate 2,000 errors, s": small_wall,
        "generate 2,000 errors, CPU s": small_cpu,
        "20,000 errors / 2,000": large_wall / small_wall,
        "20,000 errors / 2,000, CPU": large_cpu / small_cpu,
        "2,000 with nothing to change, s": again,
        "2,000 with nothing to change, files touched": len(before ^ stamps(folder / "small0")),
    }


def stamps(folder: Path) -> set[tuple[Path, int]]:
    return {(path, path.stat().st_mtime_ns) for path in folder.rglob("*")}


def sizes(folder: Path) -> dict[str, float]:
    """Lines of Python, blank ones too."""
    service = Path(__file__).with_name("service.yaml").read_text()
    catalogs = {
        "three errors": THREE,
        "three errors with no Path": THREE.replace("Path", "str"),
        "three errors, one with a source": THREE.replace("E3,", "E3, source: OSError,"),
        "the same with no Path": THREE.replace("E3,", "E3, source: OSError,").replace(
            "Path", "str"
        ),
        "a service's 15 errors, with fastapi": service,
    }
    paths = {name: folder / f"size{n}.yaml" for n, name in enumerate(catalogs)}
    for name, text in catalogs.items():
        paths[name].write_text(text)
    draft = paths["the draft of jinja2.exceptions"] = folder / "draft.yaml"
    command = [sys.executable, "-m", "faultbook", "init", draft, "--from", "jinja2.exceptions"]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    figures: dict[str, float] = {}
    for name, path in paths.items():
        generate(path, out := path.with_suffix(""))
        code = [each for each in out.glob("*/*.py") if each.parent.name != "tests"]
        figures[f"{name}, lines"] = sum(each.read_text().count("\n") for each in code)
    figures["import three errors, ms"] = import_milliseconds(folder / "size0", "three_errors")
    return figures


def import_milliseconds(root: Path, package: str) -> float:
    """CPU time, with cached bytecode and with no `site`, so that nothing is loaded already."""
    command = [sys.executable, "-I", "-S", "-c", IMPORT, str(root), package]
    return 1000 * statistics.median(float(subprocess.check_output(command)) for _ in range(21))


def ratio(ours: str, theirs: str, count: int = 20_000) -> float:
    names = {**globals(), **vars(errors), "OK": Status.SUCCESS}
    names["plain"] = errors.InvalidTensorSize("lm_head.weight", 4096, 2048)
    names["wrapper"] = errors.CheckpointIo(FileNotFoundError(2, "No such file", "config.json"))
    clock: Callable[[], float] = time.process_time
    first, second = (timeit.Timer(code, timer=clock, globals=names) for code in (ours, theirs))
    return statistics.median(first.timeit(count) / second.timeit(count) for _ in range(31))


def calls() -> dict[str, float]:
    root = Path(errors.__file__).parent.parent
    raising = "try: raise {}('lm_head.weight', 4096, 2048)\nexcept ValueError: pass"
    ours, theirs = raising.format("InvalidTensorSize"), raising.format("HandWritten")
    return {
        "import faultbook_errors, ms": import_milliseconds(root, errors.__name__),
        "raise and catch / hand-written": ratio(ours, theirs),
        "to_problem / to_dict": ratio("to_problem(plain)", "plain.to_dict()", 500),
        "the same, with a source": ratio("to_problem(wrapper)", "wrapper.to_dict()", 500),
        "checked(op, 0) / empty call": ratio("checked('op', 0)", "empty('op', 0)"),
        "checked(op, IntEnum) / empty call": ratio("checked('op', OK)", "empty('op', OK)"),
        "with launching(...) / empty call": ratio("with launching('k'): pass", "empty('op', 0)"),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="of generation; 0 leaves it out")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        figures = sizes(Path(folder)) | calls()
        figures |= generation(Path(folder), options.rounds) if options.rounds else {}
    table = "\n".join(f"{name:<46}{value:8.4g}" for name, value in figures.items())
    print(json.dumps(figures) if options.json else table)


if __name__ == "__main__":
    main()
