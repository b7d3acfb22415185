"""An inference runtime for CUDA devices and CPUs. Its errors are those of `faultbook_errors`."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .device import Buffer, Device, Graph, Kernel, KernelUsage, Module, open_device
    from .engine.loading import load
    from .engine.model import Model
    from .engine.registry import Registry
    from .engine.replies.parser import ToolCall
    from .engine.sampling import Sampling
    from .engine.sequence import TokenLogprobs
    from .engine.session import Session
    from .engine.stream import Stream
    from .engine.transcript import Completion, Delta

__all__ = [
    "Buffer",
    "Completion",
    "Delta",
    "Device",
    "Graph",
    "Kernel",
    "KernelUsage",
    "Model",
    "Module",
    "Registry",
    "Sampling",
    "Session",
    "Stream",
    "TokenLogprobs",
    "ToolCall",
    "load",
    "open_device",
]

# Names are imported when first used, so that `--help` is quick and the device layer needs
# nothing but NumPy.
_HOMES = dict.fromkeys(__all__, ".device") | {
    "Completion": ".engine.transcript",
    "Delta": ".engine.transcript",
    "ToolCall": ".engine.replies.parser",
    "Model": ".engine.model",
    "Registry": ".engine.registry",
    "Sampling": ".engine.sampling",
    "Session": ".engine.session",
    "Stream": ".engine.stream",
    "TokenLogprobs": ".engine.sequence",
    "load": ".engine.loading",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from ._extras import needs_extra

        with needs_extra("llm"):
            return getattr(import_module(_HOMES[name], __name__), name)

    def __dir__() -> list[str]:
        return __all__
