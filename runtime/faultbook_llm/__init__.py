"""An inference runtime for CUDA devices and CPUs. Its errors are those of `faultbook_errors`."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .api.loading import load
    from .api.model import Model
    from .api.registry import Registry
    from .api.session import Session
    from .api.stream import Stream
    from .api.transcript import Completion, Delta
    from .device import Buffer, Device, Graph, Kernel, KernelUsage, Module, open_device
    from .engine.sequence import TokenLogprobs
    from .request.sampling import Sampling
    from .text.replies.fields import ToolCall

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
    "Completion": ".api.transcript",
    "Delta": ".api.transcript",
    "ToolCall": ".text.replies.fields",
    "Model": ".api.model",
    "Registry": ".api.registry",
    "Sampling": ".request.sampling",
    "Session": ".api.session",
    "Stream": ".api.stream",
    "TokenLogprobs": ".engine.sequence",
    "load": ".api.loading",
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
