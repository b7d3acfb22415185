"""Runs the device tests and the benchmarks on a real GPU. It downloads and installs nothing."""

import argparse
import importlib.util
import os
import subprocess
import sys
from pathlib import Path

from faultbook_errors import FaultbookError
from faultbook_llm import Sampling, load, open_device

ROOT = Path(__file__).parents[1]
# A first difference is excused where the CPU's two best logits are this close.
NEAR_TIE = 0.3


def tests(rehearsal: bool) -> bool:
    files = ["tests/device", "tests/ops", "tests/engine/test_generation.py"]
    files += [f"tests/models/test_{name}.py" for name in ("fixtures", "vision")]
    command = [sys.executable, "-m", "pytest", "-q", "--gpu", *files]
    if rehearsal:
        command += ["-k", "real_faults or test_rows"]
    elif importlib.util.find_spec("xdist"):
        command += ["--numprocesses", str(min(os.cpu_count() or 1, 8))]
    return subprocess.run(command, cwd=ROOT, check=False).returncode == 0


def agrees_with_the_cpu(folder: str) -> bool:
    policy = Sampling(temperature=0, max_tokens=32, ignore_eos=True, logprobs=2)
    prompts = [list(range(3, 3 + length)) for length in (1, 9, 300)]
    answers = []
    for device in ("cpu", "cuda"):
        with load(folder, device) as model:
            answers.append([model.generate(prompt, policy) for prompt in prompts])
    agrees = True
    for cpu, gpu in zip(*answers, strict=True):
        pairs = enumerate(zip(cpu.token_ids, gpu.token_ids, strict=True))
        step, verdict = next((i for i, (a, b) in pairs if a != b), None), "the same tokens"
        if step is not None:
            best, second = cpu.logprobs[step].top.values()
            agrees &= best - second < NEAR_TIE
            verdict = f"parts from the CPU at token {step}, where the margin is {best - second:.3f}"
        print(f"{folder}, prompt of {cpu.prompt_tokens}: {verdict}")
    return agrees


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--model", help="a checkpoint folder whose tokens to compare with the CPU's"
    )
    parser.add_argument("--rehearse", action="store_true", help="a short run on the simulator")
    options = parser.parse_args()
    with open_device("cuda") as device:
        print(f"checking {device.description}", flush=True)
    if "Simulated" in device.description and not options.rehearse:
        sys.exit("gpu-check needs a real GPU, and this is the simulator")
    results = {"tests": tests(options.rehearse)}
    if options.model:
        results["model"] = agrees_with_the_cpu(options.model)
    benchmark = [sys.executable, ROOT / "benchmarks/gpu.py", *["--rehearse"] * options.rehearse]
    results["benchmarks"] = subprocess.run(benchmark, check=False).returncode == 0
    print(", ".join(f"{name}: {'ok' if ok else 'FAILED'}" for name, ok in results.items()))
    return int(not all(results.values()))


if __name__ == "__main__":
    os.environ["HF_HUB_OFFLINE"] = "1"
    try:
        sys.exit(main())
    except FaultbookError as error:
        sys.exit(f"gpu-check needs a GPU that works: [{error.code}] {error}")
