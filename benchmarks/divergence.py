"""What quantizing costs a SmolLM2 model, beside llama.cpp's Q4_0 with an 8-bit embedding.

Usage: python benchmarks/divergence.py CALIBRATION_TEXT [SIZE]
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import llama_cpp

from faultbook_llm import load
from faultbook_llm.checkpoint.location import locate
from faultbook_llm.quantize.divergence import measure
from faultbook_llm.quantize.text import cut, reference_text

WINDOWS = 8


def main(text: str, size: str = "360M") -> None:
    location = locate(f"HuggingFaceTB/SmolLM2-{size}-Instruct")
    location.fetch_weights(progress=True)
    source = location.container.path
    with load(source, "cpu") as dense, tempfile.TemporaryDirectory() as scratch:
        windows = cut(dense, reference_text(), WINDOWS)

        def row(label: str, model: Path, file: Path) -> None:
            with load(model, "cpu") as packed:
                found = measure(dense, packed, windows)
            megabytes = file.stat().st_size / 1e6
            print(f"| {label} | {megabytes:.1f} MB | {found.mean:.3f} | {found.agreement:.1%} |")

        peer, options = Path(scratch, "peer.gguf"), ("--pure", "--token-embedding-type", "q8_0")
        original = llama_cpp.model(source, f"SmolLM2-{size}", "BF16")
        llama_cpp.run(llama_cpp.program("llama-quantize"), *options, original, peer, "Q4_0")
        row("llama.cpp's Q4_0", peer, peer)
        for i, own in enumerate([[], ["--calibrate", text]]):
            out = Path(scratch, str(i))
            command = [sys.executable, "-m", "faultbook_llm", "quantize", source, out, *own]
            subprocess.run([*command, "--no-measure"], check=True, stdout=subprocess.DEVNULL)
            row(" ".join(own) or "the default", out, out / "model.safetensors")


if __name__ == "__main__":
    main(*sys.argv[1:])
