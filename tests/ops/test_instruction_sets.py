"""The CPU's products on each instruction set that this machine has, or can emulate."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from faultbook_llm import load, open_device
from faultbook_llm.device.cpu import isa
from faultbook_llm.formats.layouts import Affine, Dense, Fp4, Fp8, HostMatrix, Iq4, MxFp4
from faultbook_llm.kernels.arguments import header
from faultbook_llm.kernels.variants import layout_defines
from faultbook_llm.ops.experts import Routing
from faultbook_llm.ops.library import KERNELS, Library
from faultbook_llm.ops.matrix import Matrix
from support.checkpoints import FIXTURES
from support.matrices import activations, assert_close, normal, product, random_matrix, random_rows

slow = pytest.mark.slow
NAMES = [each.name for each in isa.ISAS]
# The first have the fullest int16 sums, and levels that only VNNI takes unsigned.
QUICK = [Affine(4, 64), Affine(8, 32)]
OTHERS = [
    *(Dense("BF16"), Dense("F16"), Fp8(32), Fp4(), MxFp4(), Iq4()),
    *(Affine(2, 16, dtype="F16"), Affine(3, 64), Affine(5, 64), Affine(8, 64, symmetric=True)),
    Affine(6, 16, dtype="F16", symmetric=True),
]
LAYOUTS = [*QUICK, *(pytest.param(layout, marks=slow) for layout in OTHERS)]


@pytest.fixture(params=NAMES)
def library(request, monkeypatch, closing):
    name = request.param
    with open_device("cpu") as best:
        if name == "avx-vnni" and best.isa.startswith("avx512"):
            # AVX-512 has the same 256-bit instruction, in another encoding.
            flags = isa.ISAS[NAMES.index(name)].flags.replace("avxvnni", "avx512vnni -mavx512vl")
            monkeypatch.setattr(isa, "choose", lambda _: isa.Isa(name, name, 8, flags))
    monkeypatch.setenv("FAULTBOOK_CPU_ISA", name)
    if (device := closing(open_device("cpu", threads=1))).isa != name:
        pytest.skip(f"this machine has no {name}")
    return Library(device)


@pytest.mark.slow
@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
def test_every_tile_gives_the_same_bits(library, layout):
    rng = np.random.default_rng(0)
    (matrix, (w,)), x = random_matrix(rng, library, layout, 171, 192), normal(rng, 50, 192)
    whole = product(matrix, x)
    assert_close(whole, activations(matrix, x) @ w.T, 2e-6)
    for tokens in range(1, 10):
        assert np.array_equal(product(matrix, x[:tokens]), whole[:tokens])


@pytest.mark.parametrize("layout", QUICK, ids=str)
def test_a_lone_token_reads_several_panels_of_a_gated_expert(library, layout):
    rng = np.random.default_rng(0)
    matrix, _ = random_matrix(rng, library, layout, 2 * 83, 192, 3, gated=True)
    x, scores = normal(rng, 5, 192), library.device.upload(np.float32([[0, 2, 1]] * 5))

    def first_token(tokens):
        routing = Routing(library, 3, 1, tokens, normalize=True)
        routing.choose(scores, tokens)
        return product(matrix, x[:tokens], routing=routing, spread=True)[0]

    assert np.array_equal(first_token(1), first_token(5))


@pytest.mark.parametrize(("name", "rounds"), [("llama", True), ("granite-moe", False)])
def test_a_model_with_experts_keeps_float32_activations(cpu, monkeypatch, name, rounds):
    if cpu.isa != "avx512-bf16":
        pytest.skip("this machine has no avx512-bf16")
    monkeypatch.setenv("FAULTBOOK_CPU_ISA", "avx512-vnni")
    with load(FIXTURES / name, cpu) as usual, load(FIXTURES / name, "cpu") as finer:
        assert np.array_equal(usual.logits([1, 2, 3]), finer.logits([1, 2, 3])) != rounds


@pytest.mark.parametrize(
    "layout", [p for p in LAYOUTS if p in QUICK or p.values[0].packed], ids=str
)
def test_the_largest_products_overflow_no_sum(library, layout):
    """Each row repeats one byte of codes, and every activation is 127 or -127."""
    host, _ = random_rows(np.random.default_rng(0), layout, 4, 192)
    repeated = np.uint8([0x00, 0x77, 0x80, 0xFE if layout == Fp8(32) else 0xFF])
    codes = repeated[:, None].repeat(layout.code_bytes(192), axis=1)
    host = HostMatrix(codes, host.scales, host.biases, host.global_scale)
    matrix, x = Matrix(library, layout, 4, 192), np.float32([[1], [-1]]).repeat(192, axis=1)
    matrix.fill(host)
    assert_close(product(matrix, x), x @ layout.decode(host).T, 1e-5)


@pytest.mark.parametrize(
    ("host", "cap", "chosen"),
    [
        (NAMES, "", "avx512-bf16"),
        (NAMES, "avx2", "avx2"),
        (["portable", "avx2", "avx512-vnni"], "avx-vnni", "avx2"),
        (["portable", "avx2"], "avx512-bf16", "avx2"),
        (["portable", "sdot"], "auto", "sdot"),
        (["portable", "sdot"], "portable", "portable"),
    ],
)
def test_the_setting_is_a_cap(monkeypatch, host, cap, chosen):
    monkeypatch.setenv("FAULTBOOK_CPU_ISA", cap)
    assert isa.choose(sum(1 << NAMES.index(name) for name in host)).name == chosen


@slow
@pytest.mark.parametrize("name", ["portable", "sdot"])
@pytest.mark.parametrize("layout", [*QUICK, Dense("BF16"), Fp8(32), Fp4(), Iq4()], ids=str)
def test_arm_under_qemu(portable, tmp_path, layout, name):
    compiler, qemu = map(shutil.which, ("aarch64-linux-gnu-gcc", "qemu-aarch64"))
    if not (compiler and qemu):
        pytest.skip("needs Debian's gcc-aarch64-linux-gnu and qemu-user")
    (tmp_path / "arguments.h").write_text(header())
    options = [
        *isa.ISAS[NAMES.index(name)].flags.split(),
        *(f"-D{key}={value}" for key, value in layout_defines(layout, False)),
        *(f"-I{folder}" for folder in (tmp_path, KERNELS / "cpu", Path(isa.__file__).parent)),
    ]
    source, program = Path(__file__).parents[1] / "support/kernels/one_product.c", tmp_path / "run"
    flags = "-O3", "-ffp-contract=off", "-static"
    subprocess.run([compiler, *flags, *options, source, "-o", program, "-lm"], check=True)

    rng = np.random.default_rng(0)
    (host, w), x = random_rows(rng, layout, 21, 192), normal(rng, 11, 192)
    whole = np.full(21, host.global_scale, np.float32)
    parts = np.int32([21, 192, 11]), whole, host.codes, host.scales, host.biases, x
    given = b"".join(part.tobytes() for part in parts if part is not None)
    out = subprocess.run([qemu, program], input=given, stdout=subprocess.PIPE, check=True).stdout
    wanted = activations(Matrix(Library(portable), layout, 21, 192), x) @ w.T
    assert_close(np.frombuffer(out, np.float32).reshape(11, 21), wanted, 2e-6)
