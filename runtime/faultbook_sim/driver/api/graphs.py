"""Stream capture, and the graphs that it makes."""

from ..entry import Int, entry, get, put
from ..resources import Context, Resource
from ..state import CAPTURE_RELAXED, Driver
from ..status import Refusal, Status, require
from ..work import Capture, Operation, in_order


class Graph(Resource):
    noun = "graph"

    def __init__(self, context: Context | None, nodes: list[Operation]) -> None:
        super().__init__(context)
        self.nodes = nodes


class ExecutableGraph(Resource):
    noun = "executable graph"

    def __init__(self, context: Context, nodes: list[Operation]) -> None:
        super().__init__(context)
        self.nodes = nodes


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
    joined = len(list(in_order(capture.frontiers[stream], None))) == len(capture.nodes)
    require(joined, "a forked stream was not joined", Status.STREAM_CAPTURE_UNJOINED)
    put(graph, "Q", driver.add(Graph(None, capture.nodes)))


@entry("cuStreamIsCapturing")
def is_capturing(driver: Driver, handle: int, status: int) -> None:
    stream = driver.stream(handle)
    entangled = stream.is_legacy and any(s.capture and s.blocking for s in stream.context.streams)
    require(not entangled, "a blocking stream is being captured", Status.STREAM_CAPTURE_IMPLICIT)
    put(status, "i", 1 + stream.capture.spoilt if stream.capture else 0)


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
    put(executable, "Q", driver.add(ExecutableGraph(context, graph.nodes)))


@entry("cuGraphLaunch")
def launch(driver: Driver, handle: int, stream: int) -> None:
    nodes = driver.find(ExecutableGraph, handle).nodes

    def run() -> None:
        for node in in_order(nodes, driver.random):
            if node.action:
                node.action()

    driver.stream(stream).submit(run)


@entry("cuGraphUpload")
def upload(driver: Driver, handle: int, stream: int) -> None:
    driver.find(ExecutableGraph, handle)
    driver.stream(stream).submit(None)


@entry("cuGraphDestroy")
def destroy(driver: Driver, handle: int) -> None:
    driver.remove(driver.find(Graph, handle))


@entry("cuGraphExecDestroy")
def destroy_executable(driver: Driver, handle: int) -> None:
    driver.remove(driver.find(ExecutableGraph, handle))
