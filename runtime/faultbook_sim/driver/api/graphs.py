"""Stream capture, and the graphs that it makes."""

import ctypes

from ..entry import Int, entry, get, put, put_optional
from ..state import CAPTURE_RELAXED, Driver
from ..status import Refusal, Status, require
from ..work import Capture, Context, Graph, Operation, Resource, in_order
from .user_objects import release_all, retain_all


class ExecutableGraph(Resource):
    noun = "executable graph"

    def __init__(self, context: Context, graph: Graph) -> None:
        super().__init__(context)
        self.nodes, self.held = list(graph.nodes), graph.held.copy()


@entry("cuStreamBeginCapture_v2", since=10010)
def begin_capture(driver: Driver, handle: int, mode: Int) -> None:
    stream = driver.stream(handle)
    require(0 <= mode <= CAPTURE_RELAXED, "no such mode")
    require(
        not stream.is_legacy,
        "the legacy stream cannot be captured",
        Status.STREAM_CAPTURE_UNSUPPORTED,
    )
    require(not stream.capture, "the stream is being captured already", Status.ILLEGAL_STATE)
    stream.capture = Capture(stream, mode, frontiers={stream: []})
    driver.captures.append(stream.capture)
    driver.add(stream.capture.graph)


@entry("cuStreamEndCapture")
def end_capture(driver: Driver, handle: int, graph: int) -> None:
    stream = driver.stream(handle)
    capture = stream.capture
    if capture is None:
        raise Refusal(Status.ILLEGAL_STATE, "the stream is not being captured")
    put(graph, "Q", 0)
    if capture.origin is not stream:
        raise capture.spoil(Status.STREAM_CAPTURE_UNMATCHED, "the capture began on another stream")
    if capture.mode != CAPTURE_RELAXED and not capture.began_on_this_thread:
        raise capture.spoil(
            Status.STREAM_CAPTURE_WRONG_THREAD, "the capture began on another thread"
        )
    driver.end_capture(capture)
    capture.check()
    joined = len(list(in_order(capture.frontiers[stream], None))) == len(capture.graph.nodes)
    require(joined, "a forked stream was not joined", Status.STREAM_CAPTURE_UNJOINED)
    capture.graph.owned = True
    put(graph, "Q", driver.add(capture.graph))


@entry("cuStreamIsCapturing")
def is_capturing(driver: Driver, handle: int, status: int) -> None:
    stream = driver.stream(handle)
    entangled = stream.is_legacy and any(s.capture and s.blocking for s in stream.context.streams)
    require(not entangled, "a blocking stream is being captured", Status.STREAM_CAPTURE_IMPLICIT)
    put(status, "i", 1 + stream.capture.spoilt if stream.capture else 0)


def _node_handles(nodes: list[Operation]) -> list[int]:
    return [1 + node.number for node in nodes]


@entry("cuStreamGetCaptureInfo_v3", since=12030)
def get_capture_info(
    driver: Driver,
    handle: int,
    status: int,
    number: int,
    graph: int,
    nodes: int,
    edges: int,
    count: int,
) -> None:
    is_capturing(driver, handle, status)
    stream = driver.stream(handle)
    if capture := stream.capture:
        frontier = _node_handles(capture.frontiers[stream])
        # The second half is the edges' data, which is all zeros for ordinary edges.
        capture.lent = array = (ctypes.c_uint64 * (2 * len(frontier)))(*frontier)
        start = ctypes.addressof(array)
        put_optional("Q", (number, capture.graph.handle), (graph, capture.graph.handle))
        put_optional(
            "Q", (nodes, start), (edges, start + 8 * len(frontier)), (count, len(frontier))
        )


@entry("cuStreamGetCaptureInfo_v2", since=11030)
def get_capture_info_v2(
    driver: Driver, handle: int, status: int, number: int, graph: int, nodes: int, count: int
) -> None:
    get_capture_info(driver, handle, status, number, graph, nodes, 0, count)


@entry("cuGraphGetNodes")
def get_nodes(driver: Driver, handle: int, nodes: int, count: int) -> None:
    handles = _node_handles(driver.find(Graph, handle).nodes)
    if nodes:
        (room,) = get(count, "Q")
        handles = handles[:room]
        put(nodes, f"{room}Q", *handles, *[0] * (room - len(handles)))
    put(count, "Q", len(handles))


@entry("cuThreadExchangeStreamCaptureMode")
def exchange_capture_mode(driver: Driver, mode: int) -> None:
    (wanted,) = get(mode, "i")
    require(0 <= wanted <= CAPTURE_RELAXED, "no such mode")
    put(mode, "i", driver.thread.capture_mode)
    driver.thread.capture_mode = wanted


@entry("cuGraphInstantiateWithFlags")
@entry("cuGraphInstantiate", since=12000)
def instantiate(driver: Driver, executable: int, handle: int, flags: int) -> None:
    context, graph = driver.current(), driver.find(Graph, handle)
    require(executable, "the pointer for the result is null")
    retain_all(driver, graph.held)
    put(executable, "Q", driver.add(ExecutableGraph(context, graph)))


@entry("cuGraphInstantiateWithParams")
def instantiate_with_parameters(
    driver: Driver, executable: int, handle: int, parameters: int
) -> None:
    instantiate(driver, executable, handle, *get(parameters, "Q"))
    put(parameters + 16, "Qi", 0, 0)  # no node is at fault, and the result is success


@entry("cuGraphLaunch")
def launch(driver: Driver, handle: int, stream: int) -> None:
    graph = driver.find(ExecutableGraph, handle)

    def run() -> None:
        for node in in_order(graph.nodes, driver.random):
            if node.action:
                target.context.history.run(node, node.action)
        release_all(driver, graph.held)

    target = driver.stream(stream)
    if target.capture:
        raise target.capture.spoil(
            Status.STREAM_CAPTURE_UNSUPPORTED, "a launch of a graph cannot be captured"
        )
    target.submit(run)
    retain_all(driver, graph.held)


@entry("cuGraphUpload")
def upload(driver: Driver, handle: int, stream: int) -> None:
    driver.find(ExecutableGraph, handle)
    driver.stream(stream).submit(None)


@entry("cuGraphDestroy")
def destroy(driver: Driver, handle: int) -> None:
    graph = driver.find(Graph, handle)
    require(graph.owned, "the graph is still being captured", Status.ILLEGAL_STATE)
    driver.remove(graph)
    release_all(driver, graph.held)


@entry("cuGraphExecDestroy")
def destroy_executable(driver: Driver, handle: int) -> None:
    graph = driver.find(ExecutableGraph, handle)
    driver.remove(graph)
    release_all(driver, graph.held)
