"""`faultbook-llm doctor`."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

import typer

import faultbook_llm
from faultbook_errors import DeviceUnavailable, FaultbookError, RuntimeFailure

from .._extras import needs_extra
from .._libcuda import installed_driver
from . import terminal
from .sizes import format_size

Verdict = Literal["ok", "absent", "FAILED"]


class Report:
    def __init__(self) -> None:
        self.failed = False

    def line(self, verdict: Verdict, part: str, text: str, remedy: str | None = None) -> None:
        self.failed |= verdict == "FAILED"
        print(f"{verdict:<7} {part:<11} {terminal.printable(text)}", flush=True)
        if remedy:
            print(f"{'':<19} {remedy}")

    @contextmanager
    def checking(self, part: str, verdict: Verdict = "FAILED") -> Iterator[None]:
        try:
            yield
        except FaultbookError as error:
            self.line(verdict, part, f"[{error.code}] {error}", _remedy(part, error))


def _remedy(part: str, error: FaultbookError) -> str | None:
    """Many errors send the user here, and must not send them round again."""
    if "faultbook-llm doctor" not in (error.help or ""):
        return error.help
    if part in ("C compiler", "cpu"):
        return "Install the C library's headers, or set CC to a GCC or Clang that works."
    if part == "NVRTC":
        return "Install the CUDA extra again, in a new environment."
    return "See what `nvidia-smi` and `dmesg` say. Then reboot, or reinstall the NVIDIA driver."


def doctor() -> None:
    """Check this machine, and say how to mend what is wrong.

    It covers the cache, the compilers, the driver and each device.
    """
    with needs_extra("llm"):
        from ..device.cpu.compiler import find_compiler

    report = Report()
    _check_cache(report)
    with report.checking("C compiler"):
        compiler = find_compiler()
        report.line("ok", "C compiler", f"{' '.join(compiler.command)}: {compiler.version}")
        with report.checking("cpu"):
            _try_device(report, "cpu")
    _check_cuda(report)
    raise typer.Exit(int(report.failed))


def _check_cache(report: Report) -> None:
    from ..device import cache

    if problem := cache.probe():
        remedy = "Set FAULTBOOK_CACHE_DIR to a folder that you can write to."
        report.line("FAILED", "cache", f"kernels are compiled on every run: {problem}", remedy)
    else:
        report.line("ok", "cache", str(cache.folder()))


def _check_cuda(report: Report) -> None:
    from ..device.opening import gpu_is_present

    version = installed_driver()
    if version is None:
        report.line(
            "FAILED" if gpu_is_present() else "absent",
            "driver",
            "libcuda.so.1 cannot be loaded, so only the CPU can be used",
            "To use a GPU, install NVIDIA's driver; in a container, start it with `--gpus all`.",
        )
    else:
        report.line("ok", "driver", "serves CUDA {}.{}".format(*version))
    found = False
    with report.checking("NVRTC", "FAILED" if version else "absent"), needs_extra("cuda"):
        from ..device.cuda import nvrtc

        targets = " ".join(f"sm_{capability}" for capability in nvrtc.capabilities())
        report.line("ok", "NVRTC", "{}.{}, for {}".format(*nvrtc.version(), targets))
        found = True
    if version and found:
        _check_gpus(report)


def _check_gpus(report: Report) -> None:
    from faultbook_errors import opening

    from ..device.cuda.driver import Driver

    with report.checking("GPUs"):
        try:
            with opening(ordinal=0):
                driver = Driver(0)
                driver("cuInit", 0)
                count = driver("cuDeviceGetCount")
        except DeviceUnavailable:
            count = 0
        if not count:
            remedy = "If there is one, check `nvidia-smi -L` and CUDA_VISIBLE_DEVICES."
            report.line("absent", "GPUs", "the driver sees none", remedy)
        for ordinal in range(count):
            with report.checking(f"cuda:{ordinal}"):
                _try_device(report, f"cuda:{ordinal}")


def _try_device(report: Report, name: str) -> None:
    import numpy as np

    from ..ops.library import Library
    from ..ops.rows import cast

    with faultbook_llm.open_device(name) as device:
        values = np.arange(1000, dtype=np.float16)
        out = device.buffer(values.shape)
        cast(Library(device), device.upload(values), "F16", out, offset=1.0)
        if not np.array_equal(out.read(), values + 1):
            raise RuntimeFailure.WrongResult(name)
        free, total = map(format_size, device.memory())
        report.line("ok", name, f"{device.description}; {free} of {total} free; ran a kernel")
