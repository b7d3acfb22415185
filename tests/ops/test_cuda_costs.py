"""What can be known of speed without a GPU: the simulator's counts, at an 8B model's shapes."""

import numpy as np
import pytest

from faultbook_llm import open_device
from faultbook_llm.formats.layouts import (
    AFFINE_BITS,
    Affine,
    Dense,
    Fp4,
)
from faultbook_llm.kernels import tiles
from faultbook_llm.ops.attention import attention
from faultbook_llm.ops.kv_cache import Heads, KvCache, Tokens
from faultbook_llm.ops.library import Library
from faultbook_llm.ops.linear import Output, linear
from faultbook_llm.ops.matrix import Matrix

pytest.importorskip("faultbook_llm.device.cuda.nvrtc")

MULTIPROCESSORS = 132
H100 = tiles.Gpu(90, MULTIPROCESSORS, 227 << 10)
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
def test_one_token_reads_its_weights_once_and_fills_the_gpu(counted, layout, shape):
    gpu, library = counted()
    launch, matrix = multiply(gpu, library, layout, *shape, tokens=1)
    traffic = launch.counters.of(matrix._data._address())
    fewest = shape[0] * layout.row_bytes(shape[1]) / 32
    assert fewest <= traffic.sectors_read <= 1.05 * fewest
    assert set(traffic.load_widths) == {16}
    assert launch.kernel == ("plain_gemm" if layout == Dense("F32") else "gemm")
    assert launch.counters.worst_bank_conflict == 1
    # The blocks ask for enough to cover the memory's latency before they wait for any of it.
    tile = tiles.cut(H100, layout, *shape, 1, 1).tile
    ahead = max(tile.ahead, 1) * tile.parts * tile.lines * layout.row_bytes(matrix.step)
    assert np.prod(launch.grid) * ahead >= MULTIPROCESSORS * 15_000


@pytest.mark.slow
@pytest.mark.parametrize("layout", [BF16, FOUR_BIT, Fp4()], ids=str)
@pytest.mark.parametrize(
    ("arch", "tokens", "kernel"),
    [
        ("sm_90", 64, "gemm"),
        ("sm_90", 32, "gemm"),
        ("sm_89", 64, "gemm"),
        ("sm_89", 8, "gemm"),
        ("sm_75", 32, "plain_gemm"),
    ],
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
