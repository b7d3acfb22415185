"""Records each shape of step once, and replays it from then on."""

from collections import OrderedDict
from collections.abc import Callable, Hashable

from ..device import Device, Graph

# The CPU does not pad its steps, so they have many shapes. Those used longest ago go.
_MOST_GRAPHS = 128


class Graphs:
    def __init__(self, device: Device) -> None:
        self._device = device
        self._graphs: OrderedDict[Hashable, Graph] = OrderedDict()

    def run(self, key: Hashable, launch: Callable[[], object]) -> None:
        graphs = self._graphs
        if key not in graphs:
            graphs[key] = self._device.capture(launch)
        graphs.move_to_end(key)
        if len(graphs) > _MOST_GRAPHS:
            graphs.popitem(last=False)[1].close()
        graphs[key].replay()

    def close(self) -> None:
        while self._graphs:
            self._graphs.popitem()[1].close()
