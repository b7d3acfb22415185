"""Time to the first token and peak memory, each in a new process with warm caches."""

import json
import statistics
import subprocess
import sys
import time

MODELS = [
    "HuggingFaceTB/SmolLM2-135M-Instruct",
    "HuggingFaceTB/SmolLM2-360M-Instruct",
    "ibm-granite/granite-3.1-1b-a400m-instruct",
]


def child(name: str) -> None:
    from faultbook_llm import Sampling, load

    with load(name, "cpu") as model:
        model.generate("The capital of France is", Sampling(temperature=0, max_tokens=1))
        first = time.time()
        model.generate(list(range(600)), Sampling(temperature=0, max_tokens=32, ignore_eos=True))
    # Unlike getrusage, this does not inherit the parent's peak.
    with open("/proc/self/status") as status:  # noqa: PTH123
        peak = next(int(line.split()[1]) for line in status if line.startswith("VmHWM"))
    print(json.dumps([first, peak * 1024]))


def output(*arguments: str) -> str:
    return subprocess.run([sys.executable, *arguments], stdout=subprocess.PIPE, check=True).stdout


def main() -> None:
    print("| Model | Weights | Process start to first token | Peak memory, after 632 tokens |")
    print("|---|---:|---:|---:|")
    for name in sys.argv[1:] or MODELS:
        runs = []
        for _ in range(4):
            start = time.time()
            first, peak = json.loads(output(__file__, "--child", name))
            runs.append((first - start, peak))
        seconds, peak = map(statistics.median, zip(*runs[1:], strict=True))
        report = json.loads(
            output("-m", "faultbook_llm", "inspect", name, "--device=cpu", "--json")
        )
        sizes = (f"{size / 1e6:,.0f} MB" for size in (report["weight_bytes"], peak))
        print(
            "| {} | {} | {:.2f} s | {} |".format(name.split("/")[-1], next(sizes), seconds, *sizes)
        )


if __name__ == "__main__":
    child(sys.argv[2]) if sys.argv[1:2] == ["--child"] else main()
