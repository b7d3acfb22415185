"""One simulated driver: its devices, contexts and the objects that handles stand for."""

import ctypes
import itertools
import random
import threading
from dataclasses import dataclass, field
from typing import TypeVar

from ..architectures import ARCHITECTURES
from ..options import Options
from ..records import Fault
from .allocations import AddressSpace
from .injection import Injector
from .log import Log
from .status import Refusal, Status, require
from .work import Capture, Context, Device, Resource, Stream

R = TypeVar("R", bound=Resource)

_LEGACY_STREAM, _PER_THREAD_STREAM = 1, 2
_DEFAULT_VERSION = 13090
CAPTURE_GLOBAL, CAPTURE_THREAD_LOCAL, CAPTURE_RELAXED = range(3)


@dataclass
class ThreadState(threading.local):
    contexts: list[Context] = field(default_factory=list)
    streams: dict[Context, Stream] = field(default_factory=dict)
    capture_mode: int = CAPTURE_GLOBAL


class Driver:
    # Chosen when the bindings look up their entry points, once for the process.
    per_thread_default_stream = False

    def __init__(self, options: Options, *, keep_log: bool) -> None:
        self.options = options
        self.architecture = ARCHITECTURES[options.arch]
        major, _, minor = str(options.driver_version or "").partition(".")
        self.version = 1000 * int(major) + 10 * int(minor) if major else _DEFAULT_VERSION
        self.devices = [Device(ordinal, options.memory) for ordinal in range(options.devices)]
        self.memory = AddressSpace()
        self.injector = Injector(options.fail, options.rule_file)
        self.log = Log(options, keep=keep_log)
        self.random = None if options.seed is None else random.Random(options.seed)
        self.thread = ThreadState()
        self.captures: list[Capture] = []
        self.initialized = self.forked = self.in_callback = False
        self._contexts: dict[int, Context] = {}
        self._resources: dict[int, Resource] = {}
        self._abandoned: list[str] = []

    def device(self, ordinal: int) -> Device:
        require(0 <= ordinal < len(self.devices), f"no device {ordinal}", Status.INVALID_DEVICE)
        return self.devices[ordinal]

    def new_context(self, device: Device) -> Context:
        context = Context(device)
        self._contexts[context.handle] = context
        return context

    def context(self, handle: int) -> Context:
        require(handle in self._contexts, "no such context", Status.INVALID_CONTEXT)
        return self._contexts[handle]

    def current(self, handle: int = 0) -> Context:
        """The calling thread's context, or the one named, if it can take work."""
        require(handle or self.thread.contexts, "no context is current", Status.INVALID_CONTEXT)
        context = self.context(handle) if handle else self.thread.contexts[-1]
        context.check()
        return context

    def add(self, resource: Resource) -> int:
        self._resources[resource.handle] = resource
        return resource.handle

    def remove(self, resource: Resource) -> None:
        del self._resources[resource.handle]
        resource.release()

    def lookup(self, handle: int) -> Resource | None:
        return self._resources.get(handle)

    def find(self, kind: type[R], handle: int) -> R:
        resource = self._resources.get(handle)
        if not isinstance(resource, kind):
            self.current()
            raise Refusal(Status.INVALID_HANDLE, f"{handle:#x} is not a live {kind.noun}")
        if resource.context:
            resource.context.check()
        return resource

    def stream(self, handle: int) -> Stream:
        if handle > _PER_THREAD_STREAM:
            return self.find(Stream, handle)
        context = self.current()
        if handle == _LEGACY_STREAM or not (handle or self.per_thread_default_stream):
            context.legacy = context.legacy or Stream(context, legacy=True)
            return context.legacy
        if self.thread.streams.get(context) not in context.streams:
            self.thread.streams[context] = Stream(context)
        return self.thread.streams[context]

    def refuse_while_capturing(self) -> None:
        """For calls that a graph could not replay, such as allocation and synchronization."""
        if self.thread.capture_mode == CAPTURE_RELAXED:
            return
        for capture in self.captures:
            own = capture.began_on_this_thread and capture.mode != CAPTURE_RELAXED
            if own or capture.mode == self.thread.capture_mode == CAPTURE_GLOBAL:
                raise capture.spoil(Status.STREAM_CAPTURE_UNSUPPORTED, "not allowed in a capture")

    def end_capture(self, capture: Capture) -> None:
        self.captures.remove(capture)
        self.remove(capture.graph)
        for stream in capture.frontiers:
            stream.capture = None

    def call_back(self, function: int, data: int) -> None:
        """Runs a function of the program's, which may not call the driver in turn."""
        self.in_callback = True
        try:
            ctypes.CFUNCTYPE(None, ctypes.c_void_p)(function)(data)
        finally:
            self.in_callback = False

    def report(self, context: Context, fault: Fault) -> Refusal:
        context.device.sticky = fault.status
        self.log.fault(fault)
        return Refusal(fault.status, fault.message)

    def poison_current(self, status: int) -> None:
        contexts = self.thread.contexts
        for device in [contexts[-1].device] if contexts else self.devices:
            device.sticky = device.sticky or status

    def destroy_context(self, context: Context) -> None:
        for resource in [r for r in self._resources.values() if r.context is context]:
            if resource.owned:
                self._abandoned.append(f"{resource.describe()}, left to its context")
            del self._resources[resource.handle]
            resource.abandon()
        self.captures = [c for c in self.captures if c.origin.context is not context]
        context.clear()

    def leaks(self) -> list[str]:
        contexts = (c.describe() for c in self._contexts.values() if c.references)
        live = (resource.describe() for resource in self._resources.values() if resource.owned)
        return list(itertools.chain(self._abandoned, live, contexts))

    def close(self) -> None:
        """Gives the host's memory back. `leaks` answers as before."""
        self.injector.close()
        for resource in self._resources.values():
            resource.abandon()
