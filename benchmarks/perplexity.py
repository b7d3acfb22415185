"""What quantizing costs SmolLM2-135M, on the language reference that ships with Python."""

import subprocess
import sys
import tempfile
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np

from faultbook_llm import load

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
WINDOWS, LENGTH = 12, 512
FORMATS = [f"--bits {bits}" for bits in (8, 6, 5, 4, 3)] + [
    "--bits 4 --group-size 32",
    "--format nvfp4",
]


def perplexity(name: str | Path) -> float:
    with load(name, "cpu") as model:
        ids, losses = np.array(model.encode("\n".join(topics[key] for key in sorted(topics)))), []
        for start in np.linspace(0, len(ids) - LENGTH, WINDOWS, dtype=int):
            window = ids[start : start + LENGTH]
            logits = model.logits(window[:-1])
            logits -= logits.max(1, keepdims=True)
            totals = np.log(np.exp(logits).sum(1, dtype=np.float64))
            losses.append(totals - logits[np.arange(LENGTH - 1), window[1:]])
    return float(np.exp(np.mean(losses)))


def main() -> None:
    dense = perplexity(MODEL)
    print(
        f"| Format | Size | Perplexity | Change |\n|---|---:|---:|---:|\n| bf16 | | {dense:.2f} | |"
    )
    for options in FORMATS:
        with tempfile.TemporaryDirectory() as out:
            command = [sys.executable, "-m", "faultbook_llm", "quantize", MODEL, out]
            subprocess.run([*command, *options.split()], check=True, stdout=subprocess.DEVNULL)
            size, value = Path(out, "model.safetensors").stat().st_size, perplexity(out)
        change = f"{value / dense - 1:+.1%}"
        print(f"| `{options}` | {size / 1e6:.0f} MB | {value:.2f} | {change} |", flush=True)


if __name__ == "__main__":
    main()
