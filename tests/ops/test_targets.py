"""Every CUDA kernel compiles for every supported GPU, and keeps its values in registers."""

import pytest

from faultbook_llm.device.backend import Source
from faultbook_llm.formats.layouts import AFFINE_BITS, Affine, Dense, Fp4, Fp8, Iq4, MxFp4
from faultbook_llm.kernels import tiles, variants
from faultbook_llm.kernels.declare import ENTRIES
from faultbook_llm.ops import attention
from faultbook_llm.ops.delta import DeltaHeads
from faultbook_llm.ops.kv_cache import Heads
from faultbook_llm.ops.library import KERNELS, sources
from faultbook_llm.ops.mamba import MambaHeads
from faultbook_sim.architectures import ARCHITECTURES

nvrtc = pytest.importorskip("faultbook_llm.device.cuda.nvrtc")

LAYOUTS = [
    *(Dense(dtype) for dtype in ("BF16", "F16", "F32")),
    *(Affine(bits, 64) for bits in AFFINE_BITS),
    *(Fp4(), MxFp4(), Iq4(), Fp8(), Fp8(128)),
    *(Affine(bits, group, dtype="F16", symmetric=True) for bits, group in [(6, 16), (4, 32)]),
    # The widest step of all.
    Affine(5, 32, dtype="F32"),
]
HEADS = [Heads(32, 8, 128), Heads(9, 3, 64), Heads(8, 4, 256), Heads(8, 1, 512), Heads(7, 1, 2)]
TOKENS = 1, 16, 1024
# Unless the sweep is whole, these share the layouts out among them.
OTHERS = [80, 86, 89, 100, 120]


def modules(capability, layouts=LAYOUTS):
    gpu = tiles.Gpu(capability, 1, ARCHITECTURES[f"sm_{capability}"].shared_per_block)
    for layout in layouts:
        defines = variants.layout_defines(layout, True)
        yield "matrix", defines
        for tile in tiles.tiles(gpu, layout):
            yield tile.kernel(defines)[::2]
    for heads in HEADS:
        for variant in (variants.attention(capability, heads.padded, n) for n in TOKENS):
            yield variant.name, attention.kernel(variant, heads).defines
        yield "rotary", (("ROUNDS", -(-heads.size // 64)),)
    yield "delta", DeltaHeads(16, 32, 128, 128, 4).defines
    yield from (("mamba", MambaHeads(8, 128, size, 64, 4).defines) for size in (128, 256))
    files = (file for file, _ in ENTRIES.values())
    yield from ((file, ()) for file in files if file not in ("matrix", "linear", "delta", "mamba"))


def test_no_kernel_file_is_left_out():
    assert {file for file, _ in modules(90)} == {path.stem for path in KERNELS.glob("cuda/*.cu")}


@pytest.mark.slow
@pytest.mark.parametrize("capability", [75, 90, *OTHERS])
def test_kernels_compile_without_spills(capability, request):
    spills, layouts = {}, LAYOUTS
    if capability in OTHERS and not request.config.getoption("--whole-sweep"):
        layouts = LAYOUTS[OTHERS.index(capability) :: len(OTHERS)]
    for file, defines in dict.fromkeys(modules(capability, layouts)):
        source = Source.of(*sources("cuda", file), dict(defines))
        build = nvrtc.build(source, nvrtc.target_for(capability))
        assert build.cubin and build.usages
        # The compiler may move such a load above the wait for the kernel that writes its data.
        assert not ("griddepcontrol" in build.ptx and "ld.global.nc" in build.ptx)
        for name, usage in build.usages.items():
            if usage.spilled_bytes or usage.local_bytes:
                spills[name, defines] = usage
    assert spills == {}
