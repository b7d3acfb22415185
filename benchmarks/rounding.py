"""The divergence that int8 activations add to 8-bit weights, against the same weights as floats."""

import json
import shutil
import tempfile
from pathlib import Path

import numpy as np
from cpu import prepare
from safetensors.numpy import save_file

from faultbook_llm.checkpoint.location import locate
from faultbook_llm.models.contents import read_contents
from faultbook_llm.models.problems import Problems
from faultbook_llm.quantize.divergence import compare


def widen(packed: Path, out: Path) -> None:
    contents, tensors = read_contents(locate(packed).container, Problems()), {}
    for stored in (contents.weights.outer, *contents.weights.layers):
        tensors |= {v.tensor.name: v.tensor.map() for v in stored.vectors.values()}
    for _, projection in contents.projections():
        tensors |= {f"{p.name}.weight": p.layout.decode(p.map()) for p in projection.parts}
    shutil.copytree(packed, out, dirs_exist_ok=True)
    save_file({k: v.astype(np.float32) for k, v in tensors.items()}, out / "model.safetensors")
    config = json.loads((out / "config.json").read_text())
    dense = {key: value for key, value in config.items() if not key.startswith("quantization")}
    (out / "config.json").write_text(json.dumps(dense))


def main() -> None:
    packed, _ = prepare("135M", "8-bit")
    with tempfile.TemporaryDirectory() as folder:
        widen(packed, Path(folder))
        found = compare(Path(folder), packed, [])
    print(f"int8 activations add a divergence of {found.mean:.5f}, over {found.tokens} tokens")


if __name__ == "__main__":
    main()
