"""Memory, copies, launches and graphs on one GPU."""

import ctypes
import os
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, cast

from numpy.typing import NDArray

from faultbook_errors import (
    NOTE_CLEANING_UP,
    FaultbookError,
    IncompatibleDriver,
    UnsupportedDevice,
    allocating,
    general,
    launching,
    opening,
    replaying,
    transferring,
)

from ..backend import Backend, Launch, Memory, Recording, Source
from ..cpu import host
from . import nvrtc
from .driver import Driver, api
from .limits import DeviceLimits
from .pinned import PinnedMemory
from .program import CudaEntry, CudaProgram

OLDEST_CAPABILITY = 75


class CudaBackend(Backend):
    kind = "cuda"

    def __init__(self, ordinal: int) -> None:
        super().__init__(f"cuda:{ordinal}")
        self.driver = Driver(ordinal)
        self._sync_launches = os.environ.get("FAULTBOOK_SYNC_LAUNCHES", "0") not in ("", "0")
        # The call that gives each resource back, in the order that they were taken.
        self._owned: dict[tuple[str, int], object] = {}
        self._pinned = PinnedMemory(self.driver, self.own)
        self._depth = 0
        self._context = self._stream = None
        try:
            self._open(ordinal)
        except BaseException as error:
            self.close(error)
            raise

    def _open(self, ordinal: int) -> None:
        with opening(ordinal=ordinal):
            self.driver("cuInit", 0)
            self._device = self.driver("cuDeviceGet", ordinal)
            number = self.driver("cuDriverGetVersion")
            self.version = number // 1000, number % 1000 // 10
            self.limits = DeviceLimits.query(self.driver, self._device)
            name = self.driver("cuDeviceGetName", 256, self._device).partition(b"\0")[0]
            self.description = f"{name.decode(errors='replace')}, sm_{self.limits.capability}"
            self.capability = self.limits.capability
            self.parallelism = self.limits.multiprocessors
            self.shared_memory = self.limits.shared_on_request
            self.target = self._choose_target()
            self._context = self.driver("cuDevicePrimaryCtxRetain", self._device)
        with self, general():
            flags = api.CUstream_flags.CU_STREAM_NON_BLOCKING
            self._stream = self.own("cuStreamDestroy", self.driver("cuStreamCreate", flags))

    def _choose_target(self) -> str:
        capability = self.limits.capability
        known = [c for c in nvrtc.capabilities() if c >= OLDEST_CAPABILITY]
        if capability < min(known):
            raise UnsupportedDevice(self.description, ", ".join(f"sm_{c}" for c in known))
        if self.version[0] < nvrtc.version()[0]:
            raise IncompatibleDriver(
                *(".".join(map(str, v)) for v in (self.version, nvrtc.version()))
            )
        if capability in known:
            return nvrtc.target_for(capability)
        return f"compute_{max(c for c in known if c < capability)}"

    @property
    def poisoned(self) -> bool:
        return self.driver.poisoned

    def check_usable(self) -> None:
        if not self.forked:
            self.driver.check()
        super().check_usable()

    def _activate(self) -> None:
        # Pushing and popping leaves alone whatever context other code has current on this thread.
        if self._depth == 0:
            with general():
                self.driver("cuCtxPushCurrent", self._context)
        self._depth += 1

    def _deactivate(self, earlier: BaseException | None) -> None:
        self._depth -= 1
        if self._depth == 0:
            self._clean_up([partial(self.driver.undo, "cuCtxPopCurrent")], earlier)

    def own(self, undo: str, handle: Any) -> Any:
        self._owned[undo, int(handle)] = handle
        return handle

    def _disown(self, undo: str, handle: Any) -> None:
        # If this fails, the resource stays on the books for `close` to try again.
        self.driver.undo(undo, self._owned[undo, int(handle)])
        del self._owned[undo, int(handle)]

    def _clean_up(self, steps: list[Callable[[], None]], earlier: BaseException | None) -> None:
        """Take every step. The first error stays the one that is raised; later ones are notes."""
        first = earlier
        for step in steps:
            if self.poisoned:
                break
            try:
                step()
            except FaultbookError as error:
                if first is None:
                    first = error
                else:
                    first.add_note(NOTE_CLEANING_UP.format(error=error))
        if first is not None and first is not earlier:
            raise first

    def _shut_down(self, earlier: BaseException | None) -> None:
        if self._context is None:
            return
        calls: list[tuple[Any, ...]] = [("cuCtxPushCurrent", self._context)]
        if self._stream is not None:
            calls.append(("cuStreamSynchronize", self._stream))
        calls += [(undo, handle) for (undo, _), handle in reversed(self._owned.items())]
        calls += [("cuCtxPopCurrent",), ("cuDevicePrimaryCtxRelease", self._device)]
        self._clean_up([partial(self.driver.undo, *call) for call in calls], earlier)
        self.driver.finished = self.driver.launched.copy()

    def memory(self) -> Memory:
        with general():
            free, total = self.driver("cuMemGetInfo")
        if self.limits.integrated:
            # The driver counts the page cache as taken, though the system would give it up.
            free = min(max(free, host.memory().free), total)
        return Memory(free, total)

    def allocate(self, size: int) -> int:
        with allocating(requested=size):
            return int(self.own("cuMemFree", self.driver("cuMemAlloc", size)))

    def free(self, address: int) -> None:
        # Queued kernels may still use the block.
        self.synchronize()
        self._disown("cuMemFree", address)

    def upload(self, address: int, array: NDArray[Any]) -> None:
        self._pinned.upload(address, array, self._stream)

    def download(self, address: int, array: NDArray[Any]) -> None:
        with transferring():
            if size := array.nbytes:
                self.driver("cuMemcpyDtoHAsync", array.ctypes.data, address, size, self._stream)
            self._wait()

    def download_later(self, address: int, array: NDArray[Any]) -> Callable[[], None]:
        copied = self._pinned.download(address, array, self._stream)
        queued = self.driver.launched.copy()

        def finish() -> None:
            copied()
            self.driver.finished |= queued

        return finish

    def copy(self, target: int, source: int, size: int) -> None:
        with transferring():
            self.driver("cuMemcpyDtoDAsync", target, source, size, self._stream)

    def zero(self, address: int, size: int) -> None:
        with transferring():
            self.driver("cuMemsetD8Async", address, 0, size, self._stream)

    def load(self, source: Source) -> CudaProgram:
        return CudaProgram(self, source)

    def launch(self, launch: Launch) -> None:
        self._enqueue(launch)
        self.driver.launched[launch.entry.name] += 1
        if self._sync_launches:
            with launching(kernel=launch.entry.name):
                self._wait()

    def _enqueue(self, launch: Launch, overlaps: bool = False) -> None:
        entry = cast(CudaEntry, launch.entry)
        data = ctypes.create_string_buffer(launch.arguments.data)
        addresses = [ctypes.addressof(data) + offset for offset in launch.arguments.offsets]
        pointers = (ctypes.c_void_p * len(addresses))(*addresses)
        values = ctypes.addressof(pointers) if addresses else 0
        with launching(kernel=entry.name):
            if overlaps and entry.starts_early:
                self.driver(
                    "cuLaunchKernelEx", self._overlapping(launch), entry.function, values, 0
                )
            else:
                shape = *launch.grid, *launch.block, launch.shared
                self.driver("cuLaunchKernel", entry.function, *shape, self._stream, values, 0)

    def _overlapping(self, launch: Launch) -> object:
        """The settings of a programmatic dependent launch."""
        config, attribute = api.CUlaunchConfig(), api.CUlaunchAttribute()
        attribute.id = api.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION
        attribute.value.programmaticStreamSerializationAllowed = 1
        config.gridDimX, config.gridDimY, config.gridDimZ = launch.grid
        config.blockDimX, config.blockDimY, config.blockDimZ = launch.block
        config.sharedMemBytes, config.hStream = launch.shared, self._stream
        config.attrs, config.numAttrs = [attribute], 1
        return config

    def record(self, launches: Sequence[Launch]) -> Recording:
        if self._sync_launches:

            def one_by_one() -> None:
                for launch in launches:
                    self.launch(launch)

            return Recording(one_by_one, lambda: None)
        executable = self._instantiate(launches)
        counts = Counter(launch.entry.name for launch in launches)
        kernels = ", ".join(counts)

        def replay() -> None:
            with replaying(kernels=kernels):
                self.driver("cuGraphLaunch", executable, self._stream)
            self.driver.launched.update(counts)

        return Recording(replay, partial(self._disown, "cuGraphExecDestroy", executable))

    def _instantiate(self, launches: Sequence[Launch]) -> Any:
        # Relaxed, so that other threads and finalizers may go on calling the driver.
        mode = api.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
        with general():
            self.driver("cuStreamBeginCapture", self._stream, mode)
            try:
                for launch in launches:
                    self._enqueue(launch, overlaps=True)
                graph = self.own("cuGraphDestroy", self.driver("cuStreamEndCapture", self._stream))
            except BaseException as error:
                self._clean_up([self._abandon_capture], error)
                raise
            executable = self.driver("cuGraphInstantiate", graph, 0)
            self.own("cuGraphExecDestroy", executable)
        self._disown("cuGraphDestroy", graph)
        return executable

    def _abandon_capture(self) -> None:
        """Take the stream out of capture mode, where it would swallow all later work."""
        with general():
            status = self.driver("cuStreamIsCapturing", self._stream)
            if status != api.CUstreamCaptureStatus.CU_STREAM_CAPTURE_STATUS_NONE:
                self.own("cuGraphDestroy", self.driver("cuStreamEndCapture", self._stream))

    def synchronize(self) -> None:
        with general():
            self._wait()

    def _wait(self) -> None:
        self.driver("cuStreamSynchronize", self._stream)
        self.driver.finished = self.driver.launched.copy()
