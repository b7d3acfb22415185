"""A GGUF file's perplexity here and in llama.cpp, on Python's language reference.

Usage: python benchmarks/perplexity.py FILE.gguf
"""

import re
import sys
from pathlib import Path

import llama_cpp
import numpy as np

from faultbook_llm import load
from faultbook_llm.quantize.text import reference_text

WINDOWS, LENGTH = 8, 512
TEXT = reference_text()


def ours(file: Path) -> float:
    """As llama-perplexity does it: consecutive windows, each scored on its second half."""
    with load(file, "cpu") as model:
        ids, start, losses = model.encode(TEXT), model.encode(""), []
        for at in range(0, WINDOWS * LENGTH, LENGTH):
            window = start + ids[at + len(start) : at + LENGTH]
            logits = model.logits(window[:-1])[LENGTH // 2 :]
            logits -= logits.max(1, keepdims=True)
            totals = np.log(np.exp(logits).sum(1, dtype=np.float64))
            losses.append(totals - logits[np.arange(len(logits)), window[LENGTH // 2 + 1 :]])
    return float(np.exp(np.mean(losses)))


def theirs(file: Path) -> float:
    program, text = llama_cpp.program("llama-perplexity"), llama_cpp.WORK / "reference.txt"
    text.write_text(TEXT, encoding="utf-8")
    options = "-m", file, "-f", text, "-c", LENGTH, "-b", LENGTH, "--chunks", WINDOWS
    return float(re.findall(r"\[\d+\]([\d.]+)", llama_cpp.run(program, *options).output)[-1])


if __name__ == "__main__":
    here, there = (measure(Path(sys.argv[1])) for measure in (ours, theirs))
    print(f"{here:.4f} here, {there:.4f} in llama.cpp: {here / there - 1:+.2%}")
