"""Tensor-core instructions against CuTe's layouts, which are NVIDIA's own statement of them.

A mistake that kernel and simulator shared would pass a test of their product. Here the registers
are filled and read by cute/layouts.txt alone.
"""

import re
import subprocess
from importlib.metadata import PackageNotFoundError, distribution
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from cuda.bindings import driver as cu

from .host import Buffer, include_flags, load, status, upload

CUTE = Path(__file__).with_name("cute")
LAYOUTS = {
    name: rest for name, *rest in map(str.split, (CUTE / "layouts.txt").read_text().splitlines())
}
TYPES = {"F32": "f4", "TF32": "f4", "F16": "f2", "S32": "i4", "S8": "i1", "U8": "u1", "S4": "i1"}
TYPES |= {"BF16": "bfloat16", "E4M3": "float8_e4m3fn", "E5M2": "float8_e5m2"}


def indices(layout):
    """A layout as a [lane, value] table. Coordinates count with their first extent fastest."""
    shape, strides = ([int(n) for n in re.findall(r"\d+", part)] for part in layout.split(":"))
    return np.tensordot(strides, np.indices(shape), 1).reshape((32, -1), order="F")


def registers(matrix, layout, type_):
    held = np.ascontiguousarray(matrix.ravel("F")[indices(layout)], TYPES[type_]).view(np.uint8)
    if type_ == "S4":
        held = held[:, ::2] & 15 | held[:, 1::2] << 4
    return np.pad(held, ((0, 0), (0, 16 - held.shape[1])))


@pytest.mark.parametrize("atom", [name for name in LAYOUTS if name.endswith("_TN")])
def test_mma(gpu, atom):
    _, shape, types, _ = atom.split("_")
    m, n, k = map(int, shape.split("x"))
    _, *types = re.findall(r"E\dM\d|\D+\d+", types)
    draw = np.random.default_rng(k)
    # Small whole numbers are exact in every element type, so the result must be too.
    a, b, c = (draw.integers(-7, 8, size) for size in ((m, k), (n, k), (m, n)))
    a = a % 256 if types[0] == "U8" else a
    operands = [upload(held) for held in map(registers, (a, b, c), LAYOUTS[atom], types)]
    load("fragments.cu").run(atom, 1, 32, *operands)
    np.testing.assert_array_equal(
        operands[2].read(), registers(a @ b.T + c, LAYOUTS[atom][2], types[2])
    )


def transfer(kernel, given):
    out = Buffer((32, 8), np.uint16)
    load("fragments.cu").run(kernel, 1, 32, upload(given.astype(np.uint16)), out)
    return out.read()


@pytest.mark.parametrize("atom", [name for name in LAYOUTS if "SM_" in name])
def test_ldmatrix_and_stmatrix(gpu, atom):
    # These layouts count bits. Each 16-bit element is given its own index as its value.
    source, destination = (indices(layout)[:, ::16] // 16 for layout in LAYOUTS[atom])
    lanes = 32 if "LDSM" in atom else (destination.max() + 1) // 8
    got = transfer(atom, np.pad(source, ((0, 0), (0, 8 - source.shape[1]))))
    np.testing.assert_array_equal(got[:lanes, : destination.shape[1]], destination[:lanes])


def test_movmatrix(gpu):
    matrix = np.arange(64).reshape(8, 8)
    got = transfer("transpose", np.pad(matrix.reshape(32, 2), ((0, 0), (0, 6))))
    np.testing.assert_array_equal(got[:, :2].reshape(8, 8), matrix.T)


@pytest.mark.parametrize(
    ("kernel", "m", "n", "element", "total"),
    [
        ("square", 16, 16, np.float16, np.float32),
        ("tall", 32, 8, ml_dtypes.bfloat16, np.float32),
        ("wide", 8, 32, np.float16, np.float16),
        ("bytes", 16, 16, np.int8, np.int32),
    ],
)
def test_wmma(gpu, kernel, m, n, element, total):
    draw = np.random.default_rng(m)
    a, b, c = (draw.integers(-7, 8, size) for size in ((m, 16), (n, 16), (m, n)))
    out = upload(c.astype(total))
    load("wmma.cu").run(kernel, 1, 32, upload(a.astype(element)), upload(b.astype(element)), out)
    np.testing.assert_array_equal(out.read(), a @ b.T + c)


def test_wmma_needs_an_aligned_matrix(gpu):
    zeros = upload(np.zeros(512, np.float32))
    load("wmma.cu").start("square", 1, 32, np.uint64(zeros.address + 16), zeros, zeros)
    assert status(cu.cuCtxSynchronize()) == 716


@pytest.mark.slow
def test_the_layouts_are_what_cute_prints(tmp_path):
    try:
        headers = distribution("nvidia-cutlass").locate_file("cutlass_library/source/include")
    except PackageNotFoundError:
        pytest.skip("needs CuTe's headers: pip install --no-deps nvidia-cutlass")
    program, flags = (
        tmp_path / "print_layouts",
        ["-std=c++17", "-w", f"-I{headers}", *include_flags()],
    )
    subprocess.run(["c++", *flags, CUTE / "print_layouts.cpp", "-o", program], check=True)
    assert subprocess.check_output(program, text=True) == (CUTE / "layouts.txt").read_text()
