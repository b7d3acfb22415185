"""Calls, parameters, module variables and printf, in every form that NVRTC gives them."""

import numpy as np
import pytest
from cuda.bindings import driver as cu

from .host import Buffer, load, ok, status, upload

PAIR = np.array(
    (5, [1.0, 10.0, 100.0]), np.dtype([("tag", "i1"), ("weights", "f8", 3)], align=True)
)


@pytest.fixture(
    params=[
        pytest.param(
            (arch, *flags), marks=pytest.mark.sim_gpu(arch=arch), id="".join([arch, *flags])
        )
        for arch, *flags in (("sm_75",), ("sm_120",), ("sm_90", "-G"))
    ]
)
def module(request, gpu):
    arch, *flags = request.param
    return load("language.cu", *flags, arch=arch, lineinfo=not flags)


def test_structures_and_generic_pointers_pass_through_calls(module):
    out = Buffer(3, np.float64)
    module.run("calls", 1, 1, np.int16(1), PAIR, upload(np.int32(0)), out)
    assert out.read().tolist() == [9, 25, 205]
    module.run("index_parameter", 1, 3, PAIR, out)
    assert out.read().tolist() == [100, 10, 1]


def test_module_variables_are_initialized_and_shared_with_the_host(module):
    out, count = Buffer(4, np.float32), np.zeros(1, np.int32)
    module.run("variables", 1, 4, out)
    assert out.read().tolist() == [1, 2.5, -3, 0]
    address, size = ok(cu.cuModuleGetGlobal(module.handle, b"launches"))
    ok(cu.cuMemcpyDtoH(count, address, size))
    assert count == 41


def test_three_dimensional_launches(module):
    out = Buffer((24, 42), np.int32)
    module.run("coordinates", (2, 3, 4), (7, 3, 2), out)
    block, thread = np.indices((24, 42))
    np.testing.assert_array_equal(out.read(), 1000 * block + 100 * (thread // 32) + thread % 32)


def test_printf(module, capfd):
    module.run("print", 1, 1, 1)
    assert capfd.readouterr().out == "one  3.14 -7 |10000000000 x   12 100%\n"


def test_recursion(module):
    values = upload(np.arange(12, dtype=np.int32))
    module.run("recursion", 1, 12, values)
    assert values.read().tolist() == [0, 1, 1, 2, 3, 5, 8, 13, 21, 34, 55, 89]


def test_endless_recursion_overflows_the_stack(gpu):
    load("language.cu").start("recursion", 1, 1, upload(np.int32(1 << 30)))
    assert status(cu.cuCtxSynchronize()) == 700
    assert gpu.faults[0].kind == "stack-overflow"


def test_virtual_functions_and_function_pointers(module):
    values = upload(np.full(4, 6, np.int32))
    module.run("indirect", 1, 4, values)
    assert values.read().tolist() == [-36, -18, 37, 19]


@pytest.mark.parametrize(
    ("kernel", "missing"),
    [
        ("texture", "textures"),
        ("unusual", "the instruction pmevent, the instruction fence.proxy.alias"),
    ],
)
def test_what_cannot_be_run_is_refused_by_name(gpu, capsys, kernel, missing):
    module = load("language.cu")
    assert status(cu.cuModuleGetFunction(module.handle, kernel.encode())) == 801
    message = capsys.readouterr().err
    assert f"the simulator lacks {missing}" in message
    assert f"kernel {kernel}" in message
    module.run("variables", 1, 4, Buffer(4, np.float32))
