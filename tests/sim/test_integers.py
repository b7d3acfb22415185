"""Integer instructions against Python's own arithmetic."""

import random

import numpy as np
import pytest

from .cases import COUNT, evaluate


def signed(x, bits=32):
    x %= 1 << bits
    return x - (x >> bits - 1 << bits)


def quotient(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def remainder(a, b):
    return 0 if b in (0, -1) else a - b * quotient(a, b)


def clamp(x, low, high):
    return max(low, min(x, high))


def parts(x, bits, sign=False):
    values = [x >> shift & (1 << bits) - 1 for shift in range(0, 32, bits)]
    return [signed(value, bits) for value in values] if sign else values


def join(values, bits):
    return sum(value % (1 << bits) << bits * i for i, value in enumerate(values))


def each(function, bits, *words, sign=False):
    return join(map(function, *(parts(word, bits, sign) for word in words)), bits)


def field(a, start, length, sign):
    start, length = start & 255, length & 255
    fill = a >> min(start + length - 1, 31) & 1 if sign and length else 0
    return join(
        [a >> start + i & 1 if i < length and start + i < 32 else fill for i in range(32)], 1
    )


def permute(a, b, selectors):
    chosen = [((b << 32 | a) >> 8 * (s & 7) & 255, s & 8) for s in parts(selectors, 4)[:4]]
    return join([-(byte >> 7) if sign else byte for byte, sign in chosen], 8)


def nth_bit(mask, base, n):
    return [*(i for i in range(base, 32) if mask >> i & 1), *[-1] * n][n - 1]


WORDS = {
    "mad": lambda a, b, c: a * b + c,
    "mulhi_u": lambda a, b, c: a * b >> 32,
    "mulhi_s": lambda a, b, c: signed(a) * signed(b) >> 32,
    "wide_s": lambda a, b, c: signed(a) * signed(b),
    "mul24_s": lambda a, b, c: signed(a, 24) * signed(b, 24),
    "mul24_hi": lambda a, b, c: (a & 0xFFFFFF) * (b & 0xFFFFFF) >> 16,
    "div_u": lambda a, b, c: a // b if b else 0,
    "div_s": lambda a, b, c: 0 if signed(b) in (0, -1) else quotient(signed(a), signed(b)),
    "rem_s": lambda a, b, c: remainder(signed(a), signed(b)),
    "div_by_seven": lambda a, b, c: quotient(signed(a), 7),
    "min_s": lambda a, b, c: min(signed(a), signed(b)),
    "max_u": lambda a, b, c: max(a, b),
    "abs": lambda a, b, c: abs(signed(a)),
    "sad": lambda a, b, c: abs(signed(a) - signed(b)) + c,
    "add_sat": lambda a, b, c: clamp(signed(a) + signed(b), -(2**31), 2**31 - 1),
    "shl": lambda a, b, c: a << min(b, 32),
    "shr_u": lambda a, b, c: a >> b,
    "shr_s": lambda a, b, c: signed(a) >> b,
    "funnel_l": lambda a, b, c: (b << 32 | a) << c % 32 >> 32,
    "funnel_rc": lambda a, b, c: (b << 32 | a) >> min(c, 32),
    "popc": lambda a, b, c: a.bit_count(),
    "clz": lambda a, b, c: 32 - a.bit_length(),
    "ffs": lambda a, b, c: (a & -a).bit_length(),
    "brev": lambda a, b, c: int(f"{a:032b}"[::-1], 2),
    "bfind_s": lambda a, b, c: max(signed(a), ~signed(a)).bit_length() - 1,
    "fns": lambda a, b, c: nth_bit(a, b % 32, c % 4 + 1),
    "bfe_u": lambda a, b, c: field(a, b, c, sign=False),
    "bfe_s": lambda a, b, c: field(a, b, c, sign=True),
    "bfi": lambda a, b, c: b & ~(127 << c % 256) | (a & 127) << c % 256,
    "bmsk": lambda a, b, c: (1 << min(b, 32)) - 1 << min(a, 32),
    "szext": lambda a, b, c: signed(a, b % 32) if b % 32 else 0,
    "prmt": permute,
    "prmt_f4e": lambda a, b, c: (b << 32 | a) >> 8 * (c & 3),
    "lop3": lambda a, b, c: a & b | c,
    "lop3_select": lambda a, b, c: a & b | ~a & c,
    "dp4a": lambda a, b, c: c + int(np.dot(parts(a, 8), parts(b, 8, True))),
    "dp2a": lambda a, b, c: c + int(np.dot(parts(a, 16, True), parts(b, 8, True)[2:])),
    "borrow": lambda a, b, c: c - (a < b),
    "narrow_sat": lambda a, b, c: clamp(signed(a), -128, 127),
    "pack_sat": lambda a, b, c: c << 16 | clamp(signed(a), 0, 255) << 8 | clamp(signed(b), 0, 255),
    "set": lambda a, b, c: -(signed(a) < signed(b)),
    "slct": lambda a, b, c: a if signed(c) >= 0 else b,
    "short_product": lambda a, b, c: signed(a, 16) * signed(b, 8) & 0xFFFF,
    "bytes_add": lambda a, b, c: each(lambda x, y: x + y, 8, a, b),
    "bytes_subtract_sat": lambda a, b, c: each(
        lambda x, y: clamp(x - y, -128, 127), 8, a, b, sign=True
    ),
    "bytes_difference": lambda a, b, c: each(lambda x, y: abs(x - y), 8, a, b),
    "bytes_distance": lambda a, b, c: sum(parts(each(lambda x, y: abs(x - y), 8, a, b), 8)),
    "bytes_compare": lambda a, b, c: each(lambda x, y: -(x > y), 8, a, b),
    "halves_max": lambda a, b, c: each(max, 16, a, b, sign=True),
    "halves_add": lambda a, b, c: each(lambda x, y: x + y, 16, a, b),
    "halves_add_max": lambda *abc: each(
        lambda x, y, z: max(signed(x + y, 16), z, 0), 16, *abc, sign=True
    ),
    "max3": lambda a, b, c: max(signed(a), signed(b), signed(c), 0),
}
DOUBLE_WORDS = {
    "mad": lambda a, b, c: a * b + c,
    "mulhi_u": lambda a, b, c: a * b >> 64,
    "mulhi_s": lambda a, b, c: signed(a, 64) * signed(b, 64) >> 64,
    "div_u": lambda a, b, c: a // b if b else 0,
    "rem_s": lambda a, b, c: remainder(signed(a, 64), signed(b, 64)),
    "shr_s": lambda a, b, c: signed(a, 64) >> b % 64,
    "clz": lambda a, b, c: 64 - a.bit_length(),
    "brev": lambda a, b, c: int(f"{a:064b}"[::-1], 2),
    "carry": lambda a, b, c: c + (a + b >> 64),
}


def operands(bits):
    draw = random.Random(bits)
    edges = [0, 1, 31, 32, 33, 2**bits - 1, 2 ** (bits - 1), 2 ** (bits - 1) - 1]

    def one():
        return draw.choice([draw.choice(edges), draw.randrange(40), draw.getrandbits(bits)])

    return [[one() for _ in range(COUNT)] for _ in range(3)]


# NVRTC has one compiler for GPUs up to sm_90 and another for later ones, and their PTX differs.
@pytest.mark.parametrize("arch", ["sm_90", "sm_120"])
@pytest.mark.parametrize(
    ("bits", "references"), [(32, WORDS), (64, DOUBLE_WORDS)], ids=["32", "64"]
)
def test_integer_instructions(arch, bits, references):
    inputs = operands(bits)
    results = evaluate("integers.cu", f"integers{bits}", np.array(inputs, np.uint64), arch)
    assert results.keys() == references.keys()
    wrong = {
        name: (abc, got)
        for name, reference in references.items()
        for got, *abc in zip(results[name].tolist(), *inputs, strict=True)
        if got != reference(*abc) % 2 ** (64 if name == "wide_s" else bits)
    }
    assert not wrong
