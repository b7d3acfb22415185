"""Stream order, events and graph capture."""

import ctypes
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from cuda.bindings import driver as cu

from .host import NON_BLOCKING, launch, load, new_stream, ok, order, pinned, status, upload

GLOBAL, THREAD_LOCAL, RELAXED = map(cu.CUstreamCaptureMode, range(3))


@pytest.fixture
def basics(gpu):
    return load("basics.cu")


@pytest.fixture
def cell(gpu):
    return upload(np.int32(1))


def elsewhere(function):
    context = ok(cu.cuCtxGetCurrent())
    with ThreadPoolExecutor(initializer=cu.cuCtxSetCurrent, initargs=[context]) as pool:
        return pool.submit(function).result()


def test_a_read_back_without_synchronization_is_stale(basics, cell):
    stream, host = new_stream(), pinned(1)
    basics.start("add", 1, 1, cell, 4, stream=stream)
    ok(cu.cuMemcpyDtoHAsync(host, cell.address, 4, stream))
    assert host == 0
    ok(cu.cuStreamSynchronize(stream))
    assert host == 5


@pytest.mark.parametrize(("is_pinned", "arrives"), [(True, 8), (False, 7)])
def test_only_pageable_memory_may_be_reused_straight_after_an_upload(cell, is_pinned, arrives):
    host = pinned(1) if is_pinned else np.zeros(1, np.int32)
    host[0] = 7
    ok(cu.cuMemcpyHtoDAsync(cell.address, host, 4, 0))
    host[0] = 8
    assert cell.read() == arrives


def test_a_read_back_to_pageable_memory_waits(basics, cell):
    stream, host = new_stream(), np.zeros(1, np.int32)
    basics.start("add", 1, 1, cell, 4, stream=stream)
    ok(cu.cuMemcpyDtoHAsync(host, cell.address, 4, stream))
    assert host == 5


@pytest.mark.parametrize(("flags", "seen"), [(0, 5), (NON_BLOCKING, 1)])
def test_the_legacy_stream_waits_for_blocking_streams_only(basics, cell, flags, seen):
    basics.start("add", 1, 1, cell, 4, stream=new_stream(flags))
    assert cell.read() == seen


@pytest.mark.sim_gpu(checks=())
@pytest.mark.parametrize(("ordered", "result"), [(True, 30), (False, 12)])
def test_a_missing_event_between_streams_shows(basics, cell, ordered, result):
    first, second = new_stream(), new_stream()
    basics.start("add", 1, 1, cell, 2, stream=first)
    if ordered:
        ok(order(first, second))
    basics.start("multiply", 1, 1, cell, 10, stream=second)
    ok(cu.cuCtxSynchronize())
    assert cell.read() == result


def test_an_event_covers_the_work_before_it_and_no_more(basics, cell, gpu):
    stream, (start, end) = new_stream(), (ok(cu.cuEventCreate(0)) for _ in range(2))
    assert status(cu.cuEventElapsedTime(start, end)) == 400
    for event in (start, end):
        ok(cu.cuEventRecord(event, stream))
        basics.start("add", 1, 1, cell, 1, stream=stream)
    assert status(cu.cuEventElapsedTime(start, end)) == 600
    ok(cu.cuEventSynchronize(end))
    assert cell.read() == 2
    assert ok(cu.cuEventElapsedTime(start, end)) > 0


def test_polling_ends(basics, cell):
    stream = new_stream()
    basics.start("add", 1, 1, cell, 1, stream=stream)
    assert [status(cu.cuStreamQuery(stream)) for _ in range(2)] == [600, 0]
    assert cell.read() == 2


def test_work_outlives_its_stream_and_precedes_a_free(basics, cell, gpu):
    stream = new_stream()
    basics.start("add", 1, 1, cell, 1, stream=stream)
    ok(cu.cuStreamDestroy(stream))
    assert status(cu.cuStreamSynchronize(stream)) == 400
    ok(cu.cuMemFree(cell.address))
    assert (len(gpu.launches), gpu.faults) == (1, [])


def test_a_long_queue_drains(cell):
    for value in range(10_000):
        ok(cu.cuMemsetD32Async(cell.address, value, 1, 0))
    assert cell.read() == 9999


def test_stream_ordered_free(basics, gpu):
    stream = new_stream()
    address = np.uint64(int(ok(cu.cuMemAllocAsync(4, stream))))
    basics.start("store", 1, 1, address, 1, stream=stream)
    ok(cu.cuMemFreeAsync(int(address), stream))
    basics.start("store", 1, 1, address, 1, stream=stream)
    assert status(cu.cuStreamSynchronize(stream)) == 700
    assert (len(gpu.launches), gpu.faults[0].kind) == (2, "use-after-free")


def test_a_host_function_runs_in_order_and_may_not_call_the_driver(basics):
    host, seen = pinned(1), []
    callback = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(
        lambda _: seen.append((int(host[0]), status(cu.cuCtxSynchronize())))
    )
    basics.start("store", 1, 1, np.uint64(host.ctypes.data), 3)
    ok(cu.cuLaunchHostFunc(0, cu.CUhostFn(ctypes.cast(callback, ctypes.c_void_p).value), 0))
    ok(cu.cuCtxSynchronize())
    assert seen == [(3, 800)]


def finish_capture(stream):
    graph = ok(cu.cuStreamEndCapture(stream))
    executable = ok(cu.cuGraphInstantiate(graph, 0))
    ok(cu.cuGraphDestroy(graph))
    return executable


def test_a_graph_freezes_arguments_but_reads_memory_afresh(basics, cell, gpu):
    stream, given, taken = new_stream(), pinned(1), pinned(1)
    ok(cu.cuStreamBeginCapture(stream, GLOBAL))
    ok(cu.cuMemsetD8Async(cell.address, 0, 4, stream))
    ok(cu.cuMemcpyHtoDAsync(cell.address, given, 1, stream))
    basics.start("multiply", 1, 1, cell, 10, stream=stream)
    ok(cu.cuMemcpyDtoHAsync(taken, cell.address, 4, stream))
    graph = finish_capture(stream)
    ok(cu.cuCtxSynchronize())
    assert gpu.launches == []
    for value in (3, 4):
        given[0] = value
        ok(cu.cuGraphLaunch(graph, stream))
        ok(cu.cuStreamSynchronize(stream))
        assert taken == 10 * value


@pytest.mark.parametrize("joined", [True, False])
def test_a_capture_may_fork_but_must_join(basics, cell, joined):
    main, side = new_stream(), new_stream()
    ok(cu.cuStreamBeginCapture(main, GLOBAL))
    ok(order(main, side))
    basics.start("add", 1, 1, cell, 2, stream=side)
    if not joined:
        assert status(cu.cuStreamEndCapture(main)) == 904
        return
    ok(order(side, main))
    basics.start("multiply", 1, 1, cell, 10, stream=main)
    ok(cu.cuGraphLaunch(finish_capture(main), 0))
    assert cell.read() == 30


def test_a_capture_can_be_inspected(basics, cell):
    stream = new_stream()
    ok(cu.cuStreamBeginCapture(stream, GLOBAL))
    for _ in range(3):
        basics.start("add", 1, 1, cell, 1, stream=stream)
    state, _, graph, *_, frontier_size = ok(cu.cuStreamGetCaptureInfo(stream))
    assert (int(state), frontier_size) == (1, 1)
    assert int(ok(cu.cuStreamEndCapture(stream))) == int(graph)
    assert ok(cu.cuGraphGetNodes(graph))[1] == 3


def test_a_user_object_lives_until_the_last_launch_that_holds_it_has_run(gpu):
    stream, destroyed = new_stream(), []
    destructor = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(destroyed.append)
    function = cu.CUhostFn(ctypes.cast(destructor, ctypes.c_void_p).value)
    ok(cu.cuStreamBeginCapture(stream, GLOBAL))
    graph = ok(cu.cuStreamGetCaptureInfo(stream))[2]
    ok(cu.cuGraphRetainUserObject(graph, ok(cu.cuUserObjectCreate(7, function, 1, 1)), 1, 1))
    executable = finish_capture(stream)
    ok(cu.cuGraphLaunch(executable, stream))
    ok(cu.cuGraphExecDestroy(executable))
    assert destroyed == []
    ok(cu.cuStreamSynchronize(stream))
    assert destroyed == [7]


def captured_event(stream):
    event = ok(cu.cuEventCreate(0))
    ok(cu.cuEventRecord(event, stream))
    return event


def merge_with_another(stream):
    other = new_stream()
    ok(cu.cuStreamBeginCapture(other, RELAXED))
    return order(other, stream)


@pytest.mark.parametrize(
    ("call", "code"),
    [
        pytest.param(cu.cuStreamSynchronize, 900, id="synchronize"),
        pytest.param(cu.cuStreamQuery, 900, id="query"),
        pytest.param(lambda _: cu.cuCtxSynchronize(), 900, id="synchronize-context"),
        pytest.param(lambda _: cu.cuMemAlloc(4), 900, id="allocate"),
        pytest.param(lambda _: cu.cuMemHostAlloc(4, 0), 900, id="pin"),
        pytest.param(lambda _: cu.cuStreamSynchronize(0), 906, id="legacy-stream"),
        pytest.param(lambda s: cu.cuEventSynchronize(captured_event(s)), 907, id="captured-event"),
        pytest.param(lambda s: order(new_stream(), s), 905, id="outside-event"),
        pytest.param(merge_with_another, 902, id="merge"),
        pytest.param(lambda s: elsewhere(lambda: cu.cuStreamEndCapture(s)), 908, id="other-thread"),
    ],
)
def test_what_a_capture_forbids_spoils_it(basics, cell, call, code):
    stream = new_stream(0)
    ok(cu.cuStreamBeginCapture(stream, GLOBAL))
    assert status(call(stream)) == code
    assert status(launch(basics["add"], 1, 1, cell, 1, stream=stream)) == 901
    assert status(cu.cuStreamEndCapture(stream)) == 901
    basics.start("add", 1, 1, cell, 1, stream=stream)
    assert cell.read() == 2


@pytest.mark.parametrize(
    ("mode", "other", "own"), [(GLOBAL, 900, 900), (THREAD_LOCAL, 0, 900), (RELAXED, 0, 0)]
)
def test_the_capture_mode_says_who_may_allocate(gpu, mode, other, own):
    ok(cu.cuStreamBeginCapture(new_stream(), mode))
    assert (status(elsewhere(lambda: cu.cuMemAlloc(4))), status(cu.cuMemAlloc(4))) == (other, own)


def test_captures_begin_and_end_once_and_not_on_the_legacy_stream(gpu):
    stream = new_stream()
    assert status(cu.cuStreamBeginCapture(0, GLOBAL)) == 900
    assert status(cu.cuStreamEndCapture(stream)) == 401
    assert [status(cu.cuStreamBeginCapture(stream, GLOBAL)) for _ in range(2)] == [0, 401]


@pytest.mark.parametrize("node", ["kernel", "fill", "module"])
def test_a_graph_that_outlives_what_it_uses_faults(basics, cell, gpu, node):
    stream = new_stream()
    ok(cu.cuStreamBeginCapture(stream, GLOBAL))
    if node == "fill":
        ok(cu.cuMemsetD8Async(cell.address, 0, 4, stream))
    else:
        basics.start("add", 1, 1, cell, 1, stream=stream)
    graph = finish_capture(stream)
    ok(cu.cuModuleUnload(basics.handle) if node == "module" else cu.cuMemFree(cell.address))
    ok(cu.cuGraphLaunch(graph, stream))
    assert status(cu.cuStreamSynchronize(stream)) == 700
    assert gpu.faults[0].kind == "use-after-free"
