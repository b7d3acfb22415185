"""The generator's speed, and that of the code it writes. Run with `make bench-generator`.

Each ratio comes from runs that alternate between its two sides.
"""

import argparse
import json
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
IMPORT = """\
import sys, time
sys.path.insert(0, sys.argv[1])
start = time.perf_counter()
import faultbook_errors
print(time.perf_counter() - start)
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


def generate(catalog: Path) -> tuple[float, float]:
    """Wall and CPU seconds of the whole command, into an empty folder."""
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-m", "faultbook", "generate", str(catalog), "--out", out]
        start, used = time.perf_counter(), children_cpu()
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        return time.perf_counter() - start, children_cpu() - used


def children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def generation(rounds: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        small, large = (write_catalog(Path(folder), count) for count in (2_000, 20_000))
        runs = [(*generate(small), *generate(large)) for _ in range(rounds)]
    small_wall, small_cpu, large_wall, large_cpu = map(statistics.median, zip(*runs, strict=True))
    return {
        "generate 2,000 errors, s": small_wall,
        "generate 2,000 errors, CPU s": small_cpu,
        "20,000 errors / 2,000": large_wall / small_wall,
        "20,000 errors / 2,000, CPU": large_cpu / small_cpu,
    }


def import_milliseconds() -> float:
    """In an interpreter with no `site`, so that nothing is loaded already. Bytecode is cached."""
    root = Path(errors.__file__).parent.parent
    command = [sys.executable, "-I", "-S", "-c", IMPORT, str(root)]
    return 1000 * statistics.median(float(subprocess.check_output(command)) for _ in range(21))


def ratio(ours: str, theirs: str) -> float:
    names = {**globals(), **vars(errors), "OK": Status.SUCCESS}
    clock: Callable[[], float] = time.process_time
    first, second = (timeit.Timer(code, timer=clock, globals=names) for code in (ours, theirs))
    return statistics.median(first.timeit(20_000) / second.timeit(20_000) for _ in range(31))


def calls() -> dict[str, float]:
    raising = "try: raise {}('lm_head.weight', 4096, 2048)\nexcept ValueError: pass"
    ours, theirs = raising.format("InvalidTensorSize"), raising.format("HandWritten")
    return {
        "import faultbook_errors, ms": import_milliseconds(),
        "raise and catch / hand-written": ratio(ours, theirs),
        "checked(op, 0) / empty call": ratio("checked('op', 0)", "empty('op', 0)"),
        "checked(op, IntEnum) / empty call": ratio("checked('op', OK)", "empty('op', OK)"),
        "with launching(...) / empty call": ratio("with launching('k'): pass", "empty('op', 0)"),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="of generation; 0 leaves it out")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    figures = (generation(options.rounds) if options.rounds else {}) | calls()
    table = "\n".join(f"{name:<36}{value:8.2f}" for name, value in figures.items())
    print(json.dumps(figures) if options.json else table)


if __name__ == "__main__":
    main()
