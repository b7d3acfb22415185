"""A simulated GPU: a stand-in CUDA driver that executes PTX and reports what it does wrong."""

from .errors import SimulatorError
from .records import Access, Counters, Fault, Launch
from .session import SimulatedGpu, simulated_gpu

__all__ = [
    "Access",
    "Counters",
    "Fault",
    "Launch",
    "SimulatedGpu",
    "SimulatorError",
    "simulated_gpu",
]
