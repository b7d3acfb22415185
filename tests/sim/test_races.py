"""Races in global memory, each beside its correct twin."""

import os

import numpy as np
import pytest
from cuda.bindings import driver as cu

from faultbook_sim import simulated_gpu

from .host import KERNELS, load, new_stream, ok, open_context, order, pinned, status, upload

SOURCE = KERNELS / "races.cu"
# What each value of `planted` leaves out, from 1 on.
RACES = {
    "last_block_merges": [
        "its fence",
        "the barrier before its atomic",
        "the second fence",
        "a fence of device scope",
        "a sequential fence, which another thread's flag needs",
    ],
    "one_thread_fences": ["the barrier", "the first fence", "the second fence"],
    "last_block_reads_a_total": ["its fence"],
    "add": ["an atomic"],
    "store": ["equal values"],
    "neighbouring_bytes": ["a byte each"],
    "wide_over_narrow": ["room between them"],
    "write_after_many_reads": ["a place of its own"],
    "within_a_block": ["a barrier for both warps", "any barrier"],
    "counter_cleared_too_late": ["an earlier launch"],
    "atomic_scope": ["a scope that holds both"],
    "release_and_acquire": ["acquire", "release"],
    "lock": ["a fence after taking it", "a fence before giving it back"],
    "another_flag": ["the same flag"],
}


def marked(kernel, mark):
    lines = SOURCE.read_text().splitlines()
    start = lines.index(f"KERNEL({kernel}) {{")
    return next(i + 1 for i in range(start, len(lines)) if mark in lines[i].partition("//")[2])


def buffers():
    return upload(np.zeros(512, np.int32)), upload(np.zeros(2, np.uint32))


def run(kernel, planted):
    load("races.cu").start(kernel, 4, 64, *buffers(), planted)
    return status(cu.cuCtxSynchronize())


def check_report(gpu, first, second):
    (fault,) = gpu.faults
    own, _, other = str(fault).partition(" was\n")
    assert (fault.kind, fault.status) == ("race", 719)
    assert f"at {SOURCE}:{second}\n" in own
    assert f"at {SOURCE}:{first}\n" in other


@pytest.mark.parametrize(
    ("kernel", "planted"),
    [
        pytest.param(kernel, planted, id=f"{kernel} without {missing}")
        for kernel, omissions in RACES.items()
        for planted, missing in enumerate(omissions, 1)
    ],
)
def test_a_race_is_reported_with_both_lines_and_its_twin_passes(gpu, kernel, planted):
    assert run(kernel, 0) == 0
    assert run(kernel, planted) == 719
    check_report(gpu, marked(kernel, "first"), marked(kernel, "second"))


# The others wait for an earlier block, which a seed may put last.
@pytest.mark.parametrize("kernel", sorted(RACES.keys() - {"release_and_acquire", "another_flag"}))
def test_the_order_of_threads_changes_no_verdict(kernel):
    for seed in range(3):
        for planted in range(len(RACES[kernel]) + 1):
            with simulated_gpu(seed=seed):
                open_context()
                assert run(kernel, planted) == (719 if planted else 0)


@pytest.mark.parametrize(("checks", "code"), [("global-races", 719), ("races,uninitialized", 0)])
def test_the_check_has_its_own_switch(checks, code):
    with simulated_gpu(checks=checks) as gpu:
        open_context()
        assert run("store", 1) == code
    if code:
        assert gpu.faults[0].block == (1, 0, 0)
        assert "not ordered with block (0, 0, 0), thread (0, 0, 0)'s write" in str(gpu.faults[0])


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="one block would run at a time")
@pytest.mark.sim_gpu(timeout=60)
def test_a_block_that_spins_lets_another_run(gpu):
    assert run("wait_for_a_later_block", 0) == 0


def no_order(first, second):
    pass


def by_event(first, second):
    ok(order(first, second))


def by_a_third_stream(first, second):
    third = new_stream()
    ok(order(first, third))
    ok(order(third, second))


def by_the_host(first, second):
    ok(cu.cuStreamSynchronize(first))


@pytest.mark.parametrize("between", [no_order, by_event, by_a_third_stream, by_the_host])
def test_a_kernel_reads_what_one_on_another_stream_writes(gpu, between):
    module, operands, first, second = load("races.cu"), buffers(), new_stream(), new_stream()
    module.start("produce", 4, 64, *operands, 0, stream=first)
    between(first, second)
    module.start("consume", 4, 64, *operands, 0, stream=second)
    # Waiting for the writer first gives the right answer, by luck.
    ok(cu.cuStreamSynchronize(first))
    assert status(cu.cuStreamSynchronize(second)) == (719 if between is no_order else 0)
    if between is no_order:
        check_report(gpu, marked("produce", "first"), marked("consume", "second"))
        assert "a write by kernel produce on another stream" in gpu.faults[0].message


def test_an_event_does_not_cover_the_work_after_it(gpu):
    module, operands, first, second = load("races.cu"), buffers(), new_stream(), new_stream()
    module.start("produce", 4, 64, *operands, 0, stream=first)
    by_event(first, second)
    module.start("consume", 4, 64, *operands, 0, stream=second)
    module.start("produce", 4, 64, *operands, 0, stream=first)
    assert status(cu.cuCtxSynchronize()) == 719


@pytest.mark.parametrize("between", [no_order, by_event])
def test_branches_of_a_graph_need_an_edge(gpu, between):
    module, operands, first, second = load("races.cu"), buffers(), new_stream(), new_stream()
    ok(cu.cuStreamBeginCapture(first, cu.CUstreamCaptureMode(0)))
    by_event(first, second)
    module.start("produce", 4, 64, *operands, 0, stream=first)
    between(first, second)
    module.start("consume", 4, 64, *operands, 0, stream=second)
    by_event(second, first)
    graph = ok(cu.cuGraphInstantiate(ok(cu.cuStreamEndCapture(first)), 0))
    for _ in range(2):
        ok(cu.cuGraphLaunch(graph, first))
    assert status(cu.cuStreamSynchronize(first)) == (719 if between is no_order else 0)
    if between is no_order:
        check_report(gpu, marked("consume", "second"), marked("produce", "first"))


@pytest.mark.parametrize("between", [no_order, by_event])
@pytest.mark.parametrize("runs_first", [0, 1])
@pytest.mark.parametrize("work", ["upload", "fill", "download"])
def test_copies_and_fills_race_with_kernels(gpu, work, runs_first, between):
    (data, flag), streams, host = buffers(), (new_stream(), new_stream()), pinned(3)
    if work == "upload":
        ok(cu.cuMemcpyHtoDAsync(data.address + 13, host, 11, streams[0]))
    elif work == "fill":
        ok(cu.cuMemsetD8Async(data.address + 1023, 1, 1, streams[0]))
    else:
        ok(cu.cuMemcpyDtoHAsync(host, data.address + 1024, 12, streams[0]))
    between(*streams)
    load("races.cu").start("consume", 4, 64, data, flag, 0, stream=streams[1])
    ok(cu.cuStreamSynchronize(streams[runs_first]))
    assert status(cu.cuCtxSynchronize()) == (719 if between is no_order else 0)
    if between is no_order:
        assert "by a copy or fill" in gpu.faults[0].message
        assert f"at {SOURCE}:{marked('consume', 'second')}\n" in str(gpu.faults[0])
