import multiprocessing
import os
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
KERNELS = Path(__file__).parent / "kernels"
# All but global-races, which costs most.
WHOLE_MODEL_CHECKS = "races,uninitialized,barriers,shuffles"


@contextmanager
def fresh_simulator(**options):
    """A new simulated GPU stands for a new process, so earlier poison is forgotten."""
    pytest.importorskip("cuda.bindings")
    from faultbook_llm.device.cuda import driver
    from faultbook_sim import simulated_gpu

    driver._latches.clear()
    with simulated_gpu(**{"checks": WHOLE_MODEL_CHECKS} | options) as gpu:
        yield gpu


def examples(device):
    """A module of small kernels, in the device's own language."""
    path = KERNELS / ("examples.cu" if device.kind == "cuda" else "examples.c")
    return device.compile(path.read_text(), path.name)


def scale(device, x, factor=2.0):
    shape = {"grid": x.size} if device.kind == "cpu" else {"grid": -(-x.size // 64), "block": 64}
    examples(device).kernel("scale").launch(x, factor, x.size, **shape)


def launch_scale(device, factor=2.0, count=4, **shape):
    """With arguments and a shape that may be wrong."""
    x = device.buffer(4).zero()
    examples(device).kernel("scale").launch(x, factor, count, **{"grid": 1} | shape)


def script(folder, commands, shell="/bin/sh"):
    path = folder / "script"
    path.write_text(f"#!{shell}\n{commands}\n")
    path.chmod(0o755)
    return str(path)


def python(*arguments, simulate=None, stdin=None, **environment):
    """Run Python in a new process; under faultbook-sim if `simulate` lists its options."""
    roots = (str(ROOT / name) for name in ("generated", "runtime", "tests"))
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(roots)} | environment
    simulator = [sys.executable, "-m", "faultbook_sim", "--checks", WHOLE_MODEL_CHECKS]
    wrapper = [] if simulate is None else [*simulator, *simulate, "--"]
    command = [*wrapper, sys.executable, *map(str, arguments)]
    return subprocess.run(
        command, env=environment, input=stdin, capture_output=True, text=True, timeout=240
    )


def command(*arguments, **options):
    return python("-m", "faultbook_llm", *arguments, **options)


def in_new_process(function, *arguments, start="spawn"):
    with ProcessPoolExecutor(1, multiprocessing.get_context(start)) as pool:
        return pool.submit(function, *arguments).result()


def has_driver():
    return python("-c", "import ctypes; ctypes.CDLL('libcuda.so.1')").returncode == 0
