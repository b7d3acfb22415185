"""Turns a device spec into an open device."""

import contextlib
import logging
import re
import warnings
from pathlib import Path

from faultbook_errors import DeviceUnavailable, FaultbookError, InvalidDevice

from .._extras import needs_extra
from .._libcuda import driver_library
from .backend import Backend
from .cpu.backend import CpuBackend
from .device import Device

logger = logging.getLogger(__name__)

_SPEC = re.compile(r"auto|cpu|(?:cuda|gpu)(?::(?P<ordinal>[0-9]{1,9}))?", re.ASCII | re.IGNORECASE)


def open_device(device: str = "auto", *, threads: int | None = None) -> Device:
    """Open `auto`, `cpu`, `cuda[:N]` or `gpu[:N]`. Only `auto` ever falls back to the CPU.

    `threads` is for the CPU, and defaults to the physical cores that the process may use.
    """
    spec = _SPEC.fullmatch(device) if isinstance(device, str) else None
    if spec is None:
        raise InvalidDevice(str(device))
    if device.lower() == "auto":
        opened = _choose(threads)
    elif device.lower() == "cpu":
        opened = Device(CpuBackend(threads), "it was asked for")
    else:
        opened = Device(_open_cuda(int(spec["ordinal"] or 0)), "it was asked for")
    logger.info("using %s (%s), because %s", opened.name, opened.description, opened.reason)
    return opened


def gpu_is_present() -> bool:
    """Asks the PCI bus, because NVIDIA's library creates /dev/nvidiactl even with no GPU."""
    for vendor in Path("/sys/bus/pci/devices").glob("*/vendor"):
        # A device that this process may not look at is no use to it either.
        with contextlib.suppress(OSError):
            display = vendor.with_name("class").read_text().startswith("0x03")
            if display and vendor.read_text().strip() == "0x10de":
                return True
    return False


def _open_cuda(ordinal: int) -> Backend:
    with needs_extra("cuda"):
        from .cuda.backend import CudaBackend
    return CudaBackend(ordinal)


def _choose(threads: int | None) -> Device:
    if driver_library() is None:
        reason = "there is no NVIDIA driver"
        if gpu_is_present():
            warnings.warn(
                "an NVIDIA GPU is present, but libcuda.so.1 cannot be loaded, so the CPU is used. "
                "Run `faultbook-llm doctor`; in a container, start it with `--gpus all`.",
                RuntimeWarning,
                stacklevel=3,
            )
        return Device(CpuBackend(threads), reason)
    try:
        return Device(_open_cuda(0), "it is the first CUDA device")
    except DeviceUnavailable:
        reason = "the NVIDIA driver sees no GPU"
    except FaultbookError as error:
        reason = "the GPU is unusable"
        warnings.warn(
            f"using the CPU, because {reason}: {error}. {error.help} "
            "Run `faultbook-llm doctor` for more.",
            RuntimeWarning,
            stacklevel=3,
        )
    return Device(CpuBackend(threads), reason)
