"""Every CUDA kernel compiles for every supported GPU, and keeps its values in registers."""

from types import SimpleNamespace

import pytest

from faultbook_llm.device.backend import Source
from faultbook_llm.formats.layouts import (
    AFFINE_BITS,
    Affine,
    Dense,
    Fp4,
)
from faultbook_llm.ops import attention, linear
from faultbook_llm.ops.kv_cache import Heads
from faultbook_llm.ops.library import KERNELS, sources
from faultbook_llm.ops.matrix import storage_defines

nvrtc = pytest.importorskip("faultbook_llm.device.cuda.nvrtc")

LAYOUTS = [
    *((Dense(dtype), 4096) for dtype in ("BF16", "F16", "F32")),
    *((Affine(bits, 64), 4096) for bits in AFFINE_BITS),
    (Fp4(), 4096),
    (Dense("BF16"), 77),
]
HEADS = [Heads(32, 8, 128), Heads(9, 3, 64), Heads(8, 4, 256), Heads(7, 1, 2)]


def modules(capability):
    gpu = SimpleNamespace(kind="cuda", capability=capability)
    for layout, cols in LAYOUTS:
        yield "matrix", storage_defines(True, layout, cols)
        yield from ((name.file, name.defines) for name in linear.kernels(gpu, layout, cols)[:2])
    for heads in HEADS:
        yield from ((name.file, name.defines) for name in attention.kernels(gpu, heads))
    yield from ((file, ()) for file in ("rows", "rotary", "experts", "sample", "vision"))


def test_no_kernel_file_is_left_out():
    assert {file for file, _ in modules(90)} == {path.stem for path in KERNELS.glob("cuda/*.cu")}


@pytest.mark.slow
@pytest.mark.parametrize("capability", [75, 80, 86, 89, 90, 100, 120])
def test_kernels_compile_without_spills(capability):
    for file, defines in modules(capability):
        source = Source.of(*sources("cuda", file), dict(defines))
        build = nvrtc.build(source, f"sm_{capability}")
        assert build.cubin and build.usages
        for name, usage in build.usages.items():
            assert (usage.spilled_bytes, usage.local_bytes) == (0, 0), (name, defines)
