"""PTX that people write by hand and NVRTC does not emit. ptxas must accept each piece too."""

import itertools

import numpy as np
import pytest

from .host import Buffer, load, upload


def run(kernel, inputs, count):
    inputs = np.array(inputs, np.uint64)
    out = Buffer((len(inputs), count), np.uint64)
    load("forms.cu").run(kernel, len(inputs), 1, upload(inputs), out)
    return out.read().tolist()


def with_carry(name, a, b, flag, bits):
    """The result, and the flag after it: set by a carry, and cleared by a borrow."""
    if name.startswith("sub"):
        total = a - b - (1 - flag if name == "subc" else 0)
        return total % 2**bits, int(total >= 0)
    total = (a * 3 % 2**bits if name.startswith("mad") else a) + b + flag * name.endswith("c")
    return total % 2**bits, total >> bits


@pytest.mark.parametrize("bits", [32, 64])
def test_every_mix_of_carry_and_borrow(gpu, bits):
    inputs = list(itertools.product([0, 1, 2 ** (bits - 1), 2**bits - 1], repeat=4))
    mixes = list(itertools.product(["add", "sub", "mad"], ["addc", "subc", "madc"]))
    for (a, b, c, d), got in zip(inputs, run(f"carries{bits}", inputs, 27), strict=True):
        expected = []
        for first, second in mixes:
            low, flag = with_carry(first, a, b, 0, bits)
            expected += [low, *with_carry(second, c, d, flag, bits)]
        assert got == expected


def test_the_flag_after_a_subtraction_is_as_on_hardware(gpu):
    assert run("flag_after_subtracting", [[0, 0], [0, 1]], 1) == [[1], [0]]


def test_vector_registers(gpu):
    assert run("vectors", [[1, 2, 3, 4]], 4) == [[2, 1, 5, 3]]


def test_a_register_plus_a_constant(gpu):
    assert run("offset_operands", [[41]], 2) == [[42, 39]]


def test_a_global_variable_inside_a_function_lasts_between_launches(gpu):
    module, out = load("forms.cu"), Buffer(1, np.uint64)
    for expected in (8, 9):
        module.run("count_launches", 1, 1, out, out)
        assert out.read() == expected


def test_video_shifts(gpu):
    inputs = list(itertools.product([5, 2**31 + 9, 2**32 - 1], [0, 1, 31, 32, 33], [7]))
    for (a, n, c), got in zip(inputs, run("video_shifts", inputs, 5), strict=True):
        signed = a - (a >> 31 << 32)
        expected = [(a >> min(n, 32)) + c, signed >> n % 32, max(signed >> min(n, 32), 0)]
        expected += [min(a >> n % 32, c), (a << min(n, 32)) + c]
        assert got == [value % 2**32 for value in expected]
