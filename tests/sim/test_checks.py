"""Each planted bug is caught, and blamed on its kernel, thread and source line."""

import numpy as np
import pytest
from cuda.bindings import driver as cu

from faultbook_sim import simulated_gpu

from .host import KERNELS, Buffer, Module, build, load, ok, open_context, pinned, status, upload

BUGS = [
    ("write_past_end", "out-of-bounds", 700, 63, "write of 4 bytes at offset 256 of the alloc"),
    ("read_before_start", "out-of-bounds", 700, 0, "4 bytes before the allocation of 256 bytes"),
    ("atomic_past_end", "out-of-bounds", 700, 63, "an atomic update"),
    ("past_device_variable", "out-of-bounds", 700, 8, "variable table of 32 bytes"),
    ("past_constant", "out-of-bounds", 700, 8, "variable constants of 32 bytes"),
    ("null_pointer", "out-of-bounds", 700, 0, "a null pointer"),
    ("misaligned_vector", "misaligned", 716, 0, "16 bytes at offset 4"),
    ("past_shared_into_neighbour", "out-of-bounds", 700, 63, "shared variable first of 256"),
    ("past_dynamic_shared", "out-of-bounds", 700, 16, "64 bytes of dynamic shared memory"),
    ("misaligned_shared", "misaligned", 716, 0, "at offset 1 of"),
    ("past_local_array", "out-of-bounds", 700, 8, "32 bytes of local memory"),
    ("uninitialized_shared", "uninitialized", 719, 23, "offset 160 of the shared variable tile"),
    ("loop_on_uninitialized", "uninitialized", 719, 0, "offset 0 of the shared variable counts"),
    ("read_before_write", "race", 719, 32, "thread (0, 0, 0)'s read"),
    ("read_after_write", "race", 719, 32, "thread (0, 0, 0)'s write"),
    ("write_after_read", "race", 719, 1, "thread (0, 0, 0)'s read"),
    ("write_after_wide_read", "race", 719, 63, "'s read"),
    ("wide_read_after_write", "race", 719, 1, "thread (0, 0, 0)'s write"),
    ("write_after_write", "race", 719, 1, "thread (0, 0, 0)'s write"),
    ("shuffle_is_no_fence", "race", 719, 0, "thread (1, 0, 0)'s write"),
    ("half_warp_fence", "race", 719, 0, "thread (16, 0, 0)'s write"),
    ("atomic_against_plain", "race", 719, 1, "an atomic update"),
    ("copy_not_awaited", "race", 719, 0, "has waited for its cp.async"),
    ("copy_awaited_without_barrier", "race", 719, 1, "thread (0, 0, 0)'s write"),
    ("barrier_in_branch", "divergent-barrier", 719, 0, "thread (32, 0, 0) exited"),
    ("two_barriers", "divergent-barrier", 719, 0, "thread (16, 0, 0) waits at a different"),
    ("shuffle_against_barrier", "deadlock", 719, 0, "thread (16, 0, 0)"),
    ("shuffle_from_exited", "divergent-warp", 719, 40, "reads lane 16"),
    ("mask_without_self", "divergent-warp", 715, 0, "0xfffffffe leaves out"),
    ("partial_ldmatrix", "divergent-warp", 719, 0, "lane 16 does not"),
    ("failed_assert", "assert", 710, 37, "!= 37 * one` failed"),
    ("trap", "trap", 719, 5, "trapped"),
]
SOURCE = KERNELS / "bugs.cu"


def marked_line(kernel):
    lines = SOURCE.read_text().splitlines()
    start = lines.index(f"KERNEL({kernel}) {{")
    return next(i + 1 for i in range(start, len(lines)) if lines[i].endswith("// here"))


def run(kernel, data=None, form="cubin"):
    data = upload(np.arange(64, dtype=np.int32)) if data is None else data
    Module(getattr(build("bugs.cu"), form)).start(kernel, 1, 64, data, 1, shared=64)
    return status(cu.cuCtxSynchronize())


@pytest.mark.parametrize("form", ["cubin", "ptx"])
@pytest.mark.parametrize(
    ("kernel", "kind", "code", "thread", "words"), BUGS, ids=[b[0] for b in BUGS]
)
def test_planted_bug(gpu, capsys, form, kernel, kind, code, thread, words):
    assert run(kernel, form=form) == code
    (fault,) = gpu.faults
    assert (fault.kind, fault.status, fault.kernel) == (kind, code, kernel)
    assert (fault.block, fault.thread) == ((0, 0, 0), (thread, 0, 0))
    assert (fault.file, fault.line) == (str(SOURCE), marked_line(kernel))
    assert words in fault.message
    assert capsys.readouterr().err == f"faultbook-sim: {fault}\n"


@pytest.mark.parametrize("kernel", [bug[0] for bug in BUGS if bug[1] == "race"])
def test_a_race_is_found_in_any_order(kernel):
    for seed in range(5):
        with simulated_gpu(seed=seed) as gpu:
            open_context()
            assert run(kernel) == 719
            assert gpu.faults[0].kind == "race"


def test_a_race_names_both_lines(gpu):
    run("read_after_write")
    line = marked_line("read_after_write")
    assert f"at {SOURCE}:{line}\n" in str(gpu.faults[0])
    assert f"thread (0, 0, 0) was\n    at {SOURCE}:{line - 2}\n" in str(gpu.faults[0])


@pytest.mark.parametrize(
    ("check", "kernel"),
    [
        ("races", "read_after_write"),
        ("uninitialized", "uninitialized_shared"),
        ("barriers", "barrier_in_branch"),
        ("shuffles", "shuffle_from_exited"),
    ],
)
def test_each_check_has_its_own_switch(check, kernel):
    others = {"races", "uninitialized", "barriers", "shuffles"} - {check}
    for checks, expected in (([check], 719), (others, 0)):
        with simulated_gpu(checks=checks) as gpu:
            open_context()
            assert run(kernel) == expected
        if expected and check != "races":
            assert str(gpu.faults[0]).endswith(f"leave `{check}` out of --checks")


@pytest.mark.parametrize(
    ("checks", "code"), [("all", 719), ("none", 0), ("barriers, races", 719), ("barriers", 0)]
)
def test_checks_may_be_given_as_on_the_command_line(checks, code):
    with simulated_gpu(checks=checks):
        open_context()
        assert run("read_after_write") == code


@pytest.mark.sim_gpu(checks=())
@pytest.mark.parametrize(("kernel", "code"), [("write_past_end", 700), ("misaligned_shared", 716)])
def test_bounds_and_alignment_cannot_be_switched_off(gpu, kernel, code):
    assert run(kernel) == code


def test_freed_memory_is_not_mistaken_for_its_successor(gpu):
    data = upload(np.zeros(64, np.int32))
    ok(cu.cuMemFree(data.address))
    upload(np.zeros(64, np.int32))
    assert run("increment", data) == 700
    assert (gpu.faults[0].kind, gpu.faults[0].line) == ("use-after-free", marked_line("increment"))


def test_one_unwritten_byte_is_found(gpu):
    data = Buffer(64, np.int32)
    ok(cu.cuMemsetD8(data.address + 103, 0, 153))
    ok(cu.cuMemsetD8(data.address, 0, 102))
    assert run("increment", data) == 719
    assert (gpu.faults[0].kind, gpu.faults[0].thread) == ("uninitialized", (25, 0, 0))
    assert "offset 102 " in gpu.faults[0].message


def test_a_copy_of_unwritten_memory_is_unwritten(gpu):
    blank, data = Buffer(4, np.int32), upload(np.zeros(64, np.int32))
    ok(cu.cuMemcpyDtoD(data.address + 40, blank.address, 16))
    assert run("increment", data) == 719
    assert gpu.faults[0].thread == (10, 0, 0)


def test_what_a_kernel_wrote_counts_as_written(gpu):
    data, basics = Buffer(64, np.int32), load("basics.cu")
    for i in reversed(range(64)):
        basics.start("store", 1, 1, np.uint64(data.address + 4 * i), i)
    assert run("increment", data) == 0
    assert data.read().tolist() == list(range(1, 65))


def test_kernels_reach_pinned_memory_but_not_pageable(gpu):
    mapped, pageable = pinned(64), np.zeros(64, np.int32)
    assert run("increment", np.uint64(mapped.ctypes.data)) == 0
    assert mapped.tolist() == [1] * 64
    assert run("increment", np.uint64(pageable.ctypes.data)) == 700
    assert "neither device nor pinned" in gpu.faults[0].message


@pytest.mark.sim_gpu(devices=2)
def test_another_devices_memory_is_out_of_reach(gpu):
    data = upload(np.zeros(64, np.int32))
    assert run("increment", data) == 0
    open_context(1)
    assert run("increment", data) == 700
    assert "another context" in gpu.faults[0].message


def test_the_first_faulty_block_is_the_one_reported(gpu):
    load("basics.cu").start("add", 5000, 32, upload(np.zeros(32 * 1234 + 7, np.int32)), 1)
    assert status(cu.cuCtxSynchronize()) == 700
    assert (gpu.faults[0].block, gpu.faults[0].thread) == ((1234, 0, 0), (7, 0, 0))


@pytest.mark.sim_gpu(timeout=0.05)
def test_an_endless_kernel_times_out(gpu):
    load("basics.cu").start("spin", 4, 32, upload(np.zeros(1, np.int32)))
    assert status(cu.cuCtxSynchronize()) == 702
    assert (gpu.faults[0].kind, gpu.faults[0].kernel) == ("timeout", "spin")


def tickets(seed):
    with simulated_gpu(seed=seed):
        open_context()
        drawn = Buffer((16, 4, 32), np.int32)
        load("basics.cu").run("take_tickets", 16, 128, upload(np.zeros(1, np.int32)), drawn)
        return drawn.read()


def test_a_seed_shuffles_blocks_warps_and_lanes_repeatably():
    drawn = tickets(1)
    assert sorted(drawn.flat) == list(range(drawn.size))
    for order in (drawn[:, 0, 0], drawn[:, :, 0], drawn[0, 0]):
        assert (np.diff(order) < 0).any()
    assert (drawn == tickets(1)).all()
    assert (drawn != tickets(2)).any()
