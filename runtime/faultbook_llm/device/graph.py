"""Launches that are recorded once and replayed many times."""

from __future__ import annotations

from collections.abc import Sequence

from faultbook_errors import InvalidState, NotAllocated

from .backend import Launch, Recording
from .handle import Handle


class Graph:
    """What `Device.capture` returns. It keeps the buffers that it uses alive."""

    def __init__(self, device: Handle, launches: Sequence[Launch], recording: Recording) -> None:
        self._device = device
        self._recording: Recording | None = recording
        self._allocations = {s for launch in launches for s in launch.arguments.allocations}
        self._releases_seen = -1

    def replay(self) -> None:
        with self._device._backend as backend:
            backend.outside_capture("replay()")
            if self._recording is None:
                raise InvalidState.Closed("graph")
            # The addresses are baked in, so a released buffer would be a use after free.
            if self._releases_seen != backend.releases:
                if any(allocation.released for allocation in self._allocations):
                    raise NotAllocated()
                self._releases_seen = backend.releases
            self._recording.replay()

    def close(self) -> None:
        """This cannot fail, as the driver is told only at the device's next capture or its end."""
        recording, self._recording, self._allocations = self._recording, None, set()
        if recording is not None:
            self._device._backend.discarded.append(recording)

    __del__ = close
