"""Tests and times the runtime on a real GPU, in under ten minutes. It installs nothing.

Each stage runs in processes of its own, under a time limit, and writes its log as it goes. So a
hang or a crash costs that stage alone.
"""

import argparse
import importlib.util
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import IO

ROOT = Path(__file__).resolve().parents[1]
# Seconds, for the stages in order of value. They allow for compiling every kernel on 12 cores.
LIMITS = {"smoke": 150.0, "numbers": 130.0, "speed": 140.0, "sanitizer": 80.0, "peer": 60.0}
PROBE_LIMIT, EXIT_LIMIT = 20, 2
PROBE = "from faultbook_llm import open_device; print(open_device('cuda').description)"

Command = list[str | Path]


class Unavailable(Exception):
    """The machine lacks a tool that a stage needs."""


def tests(options: argparse.Namespace, *arguments: str) -> Command:
    # Each test is named as it ends, since a stage that is stopped prints no summary.
    command: Command = [sys.executable, "-m", "pytest", "--gpu", "-v", "-p", "no:cacheprovider"]
    if not options.rehearse and importlib.util.find_spec("xdist"):
        command += ["--numprocesses", str(min(os.cpu_count() or 1, 12))]
    return [*command, *arguments]


def smoke(options: argparse.Namespace) -> list[Command]:
    files = "tests/ops/test_rows.py", "tests/models/test_fixtures.py", "tests/device"
    few = ["-k", "test_gather or test_cuda_faults and illegal_address"] * options.rehearse
    return [tests(options, *files, *few)]


def numbers(options: argparse.Namespace) -> list[Command]:
    real = "tests/ops/test_real_sizes.py"
    if options.rehearse:
        commands = [tests(options, real, "-k", "down")]
    else:
        others = "tests/ops", "tests/engine/test_generation.py", "tests/models/test_vision.py"
        commands = [tests(options, real, "--real-sizes"), tests(options, *others, "--ignore", real)]
    if options.model:
        commands.insert(1, [sys.executable, ROOT / "scripts/compare_devices.py", options.model])
    return commands


def benchmark(options: argparse.Namespace, name: str) -> list[Command]:
    command: Command = [sys.executable, ROOT / "benchmarks" / name]
    return [[*command, "--times", options.out / "speed.json", *["--rehearse"] * options.rehearse]]


def speed(options: argparse.Namespace) -> list[Command]:
    return benchmark(options, "gpu.py")


def sanitizer(options: argparse.Namespace) -> list[Command]:
    toolkit = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "bin")
    program = shutil.which("compute-sanitizer") or shutil.which("compute-sanitizer", path=toolkit)
    if program is None:
        raise Unavailable("compute-sanitizer is not installed")
    selection = ["-k", "test_gather"] * options.rehearse
    kernels = tests(options, "tests/ops", *selection)
    # The runtime checks the status of every call itself, and expects some to fail.
    common: Command = [program, "--error-exitcode", "1", "--target-processes", "all"]
    return [
        [*common, "--tool", "memcheck", "--report-api-errors", "no", *kernels],
        [*common, "--tool", "racecheck", *kernels],
    ]


def peer(options: argparse.Namespace) -> list[Command]:
    if not importlib.util.find_spec("torch"):
        raise Unavailable("PyTorch is not installed")
    return benchmark(options, "gpu_peer.py")


STAGES = {stage.__name__: stage for stage in (smoke, numbers, speed, sanitizer, peer)}


def run(command: Command, log: IO[str], seconds: float) -> str:
    """Leaves no process of the command behind, so that none holds the GPU in the next stage."""
    print("$", *command, file=log, flush=True)
    process = subprocess.Popen(
        command, cwd=ROOT, stdin=subprocess.DEVNULL, stdout=log, stderr=log, process_group=0
    )
    try:
        status = process.wait(seconds)
    except subprocess.TimeoutExpired:
        return "timed out"
    finally:
        # One that is stuck in the driver may outlast even this, and is not waited for.
        with suppress(ProcessLookupError, subprocess.TimeoutExpired):
            os.killpg(process.pid, signal.SIGKILL)
            process.wait(EXIT_LIMIT)
    if status < 0:
        return f"crashed ({signal.strsignal(-status)})"
    return "failed" if status else "ok"


def run_stage(name: str, options: argparse.Namespace) -> str:
    """The first outcome that is not "ok". Later commands still run, while there is time."""
    try:
        commands = STAGES[name](options)
    except Unavailable as reason:
        return f"skipped ({reason})"
    deadline, outcome = time.monotonic() + options.limits[name], "ok"
    with (options.out / f"{name}.log").open("w") as log:
        for command in commands:
            left = deadline - time.monotonic()
            result = run(command, log, left) if left > 0 else "timed out"
            print(f"\n{result}", file=log, flush=True)
            outcome = result if outcome == "ok" else outcome
    return outcome


def record(folder: Path, name: str, result: dict[str, object]) -> None:
    path, draft = folder / "summary.json", folder / "summary.new"
    summary = json.loads(path.read_text()) if path.exists() else {}
    draft.write_text(json.dumps(summary | {name: result}, indent=2) + "\n")
    draft.replace(path)


def find_gpu(rehearsal: bool) -> str:
    try:
        done = subprocess.run(
            [sys.executable, "-c", PROBE], capture_output=True, text=True, timeout=PROBE_LIMIT
        )
    except subprocess.TimeoutExpired:
        sys.exit(f"gpu-check needs a GPU that works, and none opened in {PROBE_LIMIT} seconds")
    if done.returncode:
        sys.exit(f"gpu-check needs a GPU that works:\n{done.stderr}")
    if "Simulated" in done.stdout and not rehearsal:
        sys.exit("gpu-check needs a real GPU, and this is the simulator")
    return done.stdout.strip()


def stage_name(text: str) -> str:
    if text not in STAGES:
        raise argparse.ArgumentTypeError(f"{text!r} is not one of {', '.join(STAGES)}")
    return text


def stage_limit(text: str) -> tuple[str, float]:
    name, _, seconds = text.partition("=")
    if not seconds.isdecimal() or not int(seconds):
        raise argparse.ArgumentTypeError(f"{text!r} is not STAGE=SECONDS, as in speed=300")
    return stage_name(name), float(seconds)


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("stages", nargs="*", type=stage_name, help=f"by default {', '.join(STAGES)}")
    add("--out", type=Path, default=ROOT / "build/gpu-check", help="the folder for the results")
    add("--limit", type=stage_limit, action="append", default=[], metavar="STAGE=SECONDS")
    add("--model", type=Path, help="a checkpoint folder whose tokens to compare with the CPU's")
    add("--rehearse", action="store_true", help="a short run at tiny sizes, for the simulator")
    options = parser.parse_args()
    options.limits, options.out = LIMITS | dict(options.limit), options.out.resolve()
    options.model = options.model and options.model.resolve()
    return options


def main() -> int:
    options = parse()
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    paths = [str(ROOT / "generated"), str(ROOT / "runtime"), os.environ.get("PYTHONPATH")]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
    os.environ |= {"HF_HUB_OFFLINE": "1", "PYTHONUNBUFFERED": "1", "PYTHONFAULTHANDLER": "1"}
    # Later stages find the kernels that the tests have compiled.
    os.environ.setdefault("FAULTBOOK_CACHE_DIR", str(ROOT / "build/test-cache"))
    device = find_gpu(options.rehearse)
    options.out.mkdir(parents=True, exist_ok=True)
    print(f"checking {device}; the results go to {options.out}", flush=True)
    passed = True
    for name in options.stages or STAGES:
        start = time.monotonic()
        outcome, seconds = run_stage(name, options), round(time.monotonic() - start, 1)
        record(options.out, name, {"outcome": outcome, "seconds": seconds, "device": device})
        print(f"{name}: {outcome}, {seconds} s", flush=True)
        passed &= outcome.startswith(("ok", "skipped"))
    return int(not passed)


if __name__ == "__main__":
    sys.exit(main())
