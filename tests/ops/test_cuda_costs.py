"""What can be known of speed without a GPU: the simulator's counts, at an 8B model's shapes."""

import numpy as np
import pytest

from faultbook_llm import load, open_device
from faultbook_llm.formats.layouts import (
    AFFINE_BITS,
    Affine,
    Dense,
    Fp4,
)
from faultbook_llm.ops.attention import attention
from faultbook_llm.ops.kv_cache import Heads, KvCache, Tokens
from faultbook_llm.ops.library import Library
from faultbook_llm.ops.linear import Output, linear
from faultbook_llm.ops.matrix import Matrix
from support.checkpoints import FIXTURES, greedy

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


def multiply(gpu, library, layout, rows, cols, tokens):
    matrix, device = Matrix(library, layout, rows, cols, gated=rows > 20_000), library.device
    weights = [part.zero() for part in (matrix._data, matrix._scales) if part]
    if matrix._row_scales:
        matrix._row_scales.zero()
    linear(
        matrix, device.buffer((tokens, cols)).zero(), Output(device.buffer((tokens, rows))), tokens
    )
    device.synchronize()
    return gpu.launches[-1], weights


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
    launch, weights = multiply(*counted(), layout, *shape, tokens=1)
    traffic = [launch.counters.of(part._address()) for part in weights]
    fewest = shape[0] * layout.row_bytes(shape[1]) / 32
    assert fewest <= sum(part.sectors_read for part in traffic) <= 1.05 * fewest
    assert traffic[0].load_widths == {16: weights[0].nbytes}
    assert launch.kernel == "gemv"
    assert launch.grid[0] >= MULTIPROCESSORS
    assert launch.counters.worst_bank_conflict == 1


@pytest.mark.slow
@pytest.mark.parametrize("layout", [BF16, FOUR_BIT, Fp4()], ids=str)
@pytest.mark.parametrize(
    ("arch", "tokens", "kernel"),
    [("sm_90", 64, "tensor_gemm"), ("sm_90", 16, "tensor_gemm_thin"), ("sm_75", 32, "gemm")],
)
def test_gemm_bank_conflicts(counted, layout, arch, tokens, kernel):
    # Every block does the same, so a few stand for the 8B model's hundreds.
    launch, _ = multiply(*counted(arch), layout, 256, 4096, tokens)
    assert launch.kernel == kernel
    assert any(access.space == "shared" for access in launch.counters.accesses)
    assert launch.counters.worst_bank_conflict <= 2


@pytest.mark.slow
@pytest.mark.parametrize(("count", "kernel"), [(1, "attention"), (64, "tensor_attention")])
def test_attention_bank_conflicts_and_splitting(counted, count, kernel):
    (gpu, library), heads, length = counted(), Heads(32, 8, 128), 4096 if count == 1 else 256
    device, cache = library.device, KvCache(library, heads, 1, 256, 1, 4096)
    cache._data.zero()
    cache.assign(0, list(range(256)), length)
    positions = device.upload(np.arange(length - count, length, dtype=np.int32))
    tokens = Tokens(count, positions, device.buffer(count, np.int32).zero())
    qkv = device.buffer((count, heads.qkv_width)).zero()
    attention(cache, 0, tokens, qkv, device.buffer((count, 4096)), 1.0)
    device.synchronize()
    launch = gpu.launches[-1]
    assert launch.kernel == kernel
    assert launch.counters.worst_bank_conflict <= 2
    if count == 1:
        assert np.prod(launch.grid) >= MULTIPROCESSORS
        assert launch.counters.of(cache._data._address()).sectors_read <= 1.05 * 4096 * 8 * 512 / 32


@pytest.mark.parametrize("name", ["llama", "gemma3-text", "mlx-affine-4bit"])
def test_a_decode_step_is_one_graph_launch_and_one_read(simulator, name):
    gpu = simulator()
    with load(FIXTURES / name, "cuda") as model, model.stream([1, 2], greedy()) as stream:
        stream._take()
        stream._take()
        calls, launches = len(gpu.calls), len(gpu.launches)
        stream._take()
        made = [call for call in gpu.calls[calls:] if not call.startswith("cuCtx")]
        kernels = [launch.kernel for launch in gpu.launches[launches:]]
    assert made == ["cuGraphLaunch", "cuMemcpyDtoHAsync", "cuStreamSynchronize"]
    layer = ["gemv", "rotate_and_store", "attention", "gemv", "gemv", "gemv"]
    assert [k for k in kernels if k != "angles"] == ["embed", *layer, *layer, "gemv", "sample"]
