"""Removes each fence and barrier from the CUDA kernels in turn, and expects a test to fail.

It works on a copy of the runtime, and exits with 1 if a removal goes unnoticed without a reason.
"""

import argparse
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
KERNELS = "faultbook_llm/kernels/cuda"
CALL = re.compile(
    r"(__syncthreads|__syncwarp|__threadfence\w*|wait_for_copies<[^>]*>)\(\);"
    r'|asm volatile\("(bar\.sync) .*;'
)
ON_CUDA = "not cpu and not portable"
ATTENTION = "test_prefill_then_decode"
# Words that choose the tests, among those of tests/ops. Any other file gets them all.
TESTS = {
    "attention.cu": f"{ATTENTION} and False",
    "common.cuh": f"test_layer_norm or {ATTENTION} and 299-None-False",
    "experts.cu": "test_routed_experts and 71",
    "epilogue.cuh": "test_each_tensor_core_tile and BF16",
    "gemm.cu": "test_each_tensor_core_tile and BF16",
    "logits.cuh": "test_sampling",
    "plain_gemm.cu": "test_a_product_leaves and F32",
    "plain_softmax.cuh": f"{ATTENTION} and plain_cuda",
    "prefill_attention.cu": f"{ATTENTION} and not plain_cuda",
    "sample.cu": "test_sampling",
}
# By the start of the line.
NOT_FOR_ORDER = {"INLINE void keep_loads_apart": "it only steers the compiler's scheduling"}


def first_failure(runtime: Path, words: str) -> str | None:
    paths = " ".join(map(str, (runtime, ROOT / "generated", ROOT / "tests")))
    command = [sys.executable, "-m", "pytest", "-qx", "-p", "no:cacheprovider", "tests/ops"]
    command += ["-o", f"pythonpath={paths}", "-m", "not slow", "-k", f"{ON_CUDA} and ({words})"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    if not done.returncode:
        return None
    # A kernel that no longer compiles would prove nothing.
    test = re.search(r"^FAILED \S+::(\w+)", done.stdout, re.M)
    cause = re.search(r"^faultbook-sim: ([\w-]+)|^E +(assert) ", done.stdout, re.M)
    if not (test and cause):
        sys.exit(f"pytest failed for another reason:\n{done.stdout[-3000:]}{done.stderr}")
    return f"{test[1]} ({cause[1] or 'wrong result'})"


def unnoticed(runtime: Path, path: Path) -> list[str]:
    source, words, missed = path.read_text(), TESTS.get(path.name, "test"), []
    calls = list(CALL.finditer(source))
    if calls and (failure := first_failure(runtime, words)):
        sys.exit(f"{failure} fails before anything is removed")
    for call in calls:
        number = source.count("\n", 0, call.start())
        line, place = source.splitlines()[number], f"{path.name}:{number + 1} {call[1] or call[2]}"
        path.write_text(f"{source[: call.start()]};{source[call.end() :]}")
        failure = first_failure(runtime, words)
        path.write_text(source)
        reason = next((why for start, why in NOT_FOR_ORDER.items() if line.startswith(start)), None)
        verdict = f"fails {failure}" if failure else f"needless: {reason or 'NO TEST NOTICES'}"
        print(f"{place:52}{verdict}", flush=True)
        missed += [place] * (not failure and not reason)
    return missed


def main() -> int:
    names = sorted(path.name for path in (ROOT / "runtime" / KERNELS).glob("*.cu*"))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", help="such as gemm.cu; by default all")
    files = parser.parse_args().files
    if unknown := set(files) - set(names):
        parser.error(f"{', '.join(sorted(unknown))} is not among {', '.join(names)}")
    with tempfile.TemporaryDirectory() as folder:
        runtime = Path(shutil.copytree(ROOT / "runtime", Path(folder, "runtime")))
        missed = [
            p for name in files or names for p in unnoticed(runtime, runtime / KERNELS / name)
        ]
    if missed:
        print(f"Remove these, or write the test that needs them: {', '.join(missed)}")
    return int(bool(missed))


if __name__ == "__main__":
    sys.exit(main())
