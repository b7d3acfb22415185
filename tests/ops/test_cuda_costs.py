"""What can be known of speed without a GPU: the simulator's counts, at an 8B model's shapes."""

import numpy as np
import pytest

from faultbook_llm import open_device
from faultbook_llm.device.backend import Source
from faultbook_llm.formats.layouts import (
    AFFINE_BITS,
    Affine,
    Dense,
    Fp4,
)
from faultbook_llm.ops.attention import attention
from faultbook_llm.ops.kv_cache import Heads, KvCache, Tokens
from faultbook_llm.ops.library import Library, sources
from faultbook_llm.ops.linear import Output, linear
from faultbook_llm.ops.matrix import Matrix

nvrtc = pytest.importorskip("faultbook_llm.device.cuda.nvrtc")

MULTIPROCESSORS = 132
BF16, FOUR_BIT = Dense("BF16"), Affine(4, 64)
# Q, K and V together; the attention's output; gate and up together; down.
LAYER = [(6144, 4096), (4096, 4096), (28672, 4096), (4096, 14336)]
OTHERS = [
    Dense("F16"),
    Dense("F32"),
    *(Affine(bits, 64) for bits in AFFINE_BITS if bits != 4),
    Affine(4, 32),
    Affine(4, 128),
]


@pytest.fixture
def counted(simulator, closing):
    def start(arch="sm_90"):
        gpu = simulator(arch=arch, counters=True, checks=())
        return gpu, Library(closing(open_device("cuda")))

    return start


def bytes_before_the_first_product(name):
    """The weights that a thread has asked for when it starts to multiply."""
    ptx = nvrtc.build(Source.of(*sources("cuda", name.file), dict(name.defines)), "sm_90").ptx
    return 16 * ptx.partition("mma.sync")[0].count("no_allocate")


def multiply(gpu, library, layout, rows, cols, tokens):
    matrix, device = Matrix(library, layout, rows, cols, gated=rows > 20_000), library.device
    for part in filter(None, (matrix._data, matrix._row_scales)):
        part.zero()
    linear(
        matrix, device.buffer((tokens, cols)).zero(), Output(device.buffer((tokens, rows))), tokens
    )
    device.synchronize()
    return gpu.launches[-1], matrix


@pytest.mark.slow
@pytest.mark.parametrize(
    ("layout", "shape"),
    [
        *((layout, shape) for layout in (BF16, FOUR_BIT, Fp4()) for shape in LAYER),
        *((layout, LAYER[1]) for layout in OTHERS),
        (FOUR_BIT, (128256, 4096)),
    ],
    ids=str,
)
def test_a_gemv_reads_its_weights_once_and_fills_the_gpu(counted, layout, shape):
    gpu, library = counted()
    launch, matrix = multiply(gpu, library, layout, *shape, tokens=1)
    traffic, codes = (
        launch.counters.of(matrix._data._address()),
        shape[0] * layout.code_bytes(shape[1]),
    )
    fewest = shape[0] * layout.row_bytes(shape[1]) / 32
    assert fewest <= traffic.sectors_read <= 1.05 * fewest
    streamed = [access for access in traffic.accesses if "no_allocate" in access.instruction]
    assert {access.width for access in streamed} == {16}
    assert sum(access.bytes for access in streamed) == codes
    assert launch.kernel == ("plain_gemm" if layout == Dense("F32") else "gemv")
    assert launch.counters.worst_bank_conflict == 1
    # Every multiprocessor has a block, and a block asks for this much before it waits for any.
    assert np.prod(launch.grid) >= MULTIPROCESSORS
    first = bytes_before_the_first_product(list(library._kernels)[-1])
    assert first * np.prod(launch.block) >= 15_000


@pytest.mark.slow
@pytest.mark.parametrize("layout", [BF16, FOUR_BIT, Fp4()], ids=str)
@pytest.mark.parametrize(
    ("arch", "tokens", "kernel"),
    [("sm_90", 64, "gemm"), ("sm_90", 16, "gemv"), ("sm_75", 32, "plain_gemm")],
)
def test_gemm_bank_conflicts(counted, layout, arch, tokens, kernel):
    # Every block does the same, so a few stand for the 8B model's hundreds.
    launch, _ = multiply(*counted(arch), layout, 256, 4096, tokens)
    assert launch.kernel == kernel
    assert any(access.space == "shared" for access in launch.counters.accesses)
    assert launch.counters.worst_bank_conflict <= 2


@pytest.mark.slow
@pytest.mark.parametrize(("count", "kernel"), [(1, "attention"), (64, "prefill_attention")])
def test_attention_bank_conflicts_and_splitting(counted, count, kernel):
    (gpu, library), heads, length = counted(), Heads(32, 8, 128), 4096 if count == 1 else 256
    device, cache = library.device, KvCache(library, [heads], 256, 1, 4096)
    cache.data.zero()
    cache.assign(0, list(range(256)), length)
    positions = device.upload(np.arange(length - count, length, dtype=np.int32))
    tokens = Tokens(count, positions, device.buffer(count, np.int32).zero())
    qkv = device.buffer((count, heads.qkv_width)).zero()
    attention(cache.layer(0), tokens, qkv, device.buffer((count, 4096)), 1.0)
    device.synchronize()
    launch = gpu.launches[-1]
    assert launch.kernel == kernel
    assert launch.counters.worst_bank_conflict <= 2
    if count == 1:
        assert np.prod(launch.grid) >= MULTIPROCESSORS
        assert launch.counters.of(cache.data._address()).sectors_read <= 1.05 * 4096 * 8 * 512 / 32
