"""A kernel launch: checked and frozen when it is queued, and run when it is waited for."""

import ctypes
import math
import os
from collections import defaultdict
from contextlib import nullcontext
from typing import Any

from ..architectures import MAX_BLOCK, MAX_GRID, MAX_THREADS
from ..engine import native
from ..engine.structures import CHECK_FLAGS, READ, SITE_SHIFT, SPACES, WRITE, RawLaunch, Tally
from ..records import Access, Counters, Dim3, Fault, Launch
from .diagnosis import diagnose, user_line
from .images import Function
from .state import Driver
from .status import Status, require


def _check_shape(function: Function, grid: Dim3, block: Dim3, dynamic_shared: int) -> None:
    for name, shape, limits in (("grid", grid, MAX_GRID), ("block", block, MAX_BLOCK)):
        fits = all(0 < n <= limit for n, limit in zip(shape, limits, strict=True))
        require(fits, f"the {name} {shape} is not between (1, 1, 1) and {limits}")
    threads, most = math.prod(block), min(MAX_THREADS, function.threads_by_bounds)
    require(threads <= most, f"the block has {threads} threads, and may have {most}")
    if required := function.directives.get("reqntid"):
        require(block == (*required, 1, 1)[:3], f"the kernel needs a block of {required}")
    require(
        dynamic_shared <= function.max_dynamic_shared,
        f"{dynamic_shared} bytes of dynamic shared memory exceed the function's limit of "
        f"{function.max_dynamic_shared}",
    )
    require(
        threads <= function.threads_by_registers,
        f"{threads} threads of {function.registers} registers each do not fit a multiprocessor",
        Status.LAUNCH_OUT_OF_RESOURCES,
    )


class KernelRun:
    def __init__(
        self,
        driver: Driver,
        function: Function,
        grid: Dim3,
        block: Dim3,
        dynamic_shared: int,
        parameters: bytes,
    ) -> None:
        _check_shape(function, grid, block, dynamic_shared)
        self._driver, self._function, self._grid, self._block = driver, function, grid, block
        self._shared_bytes = function.static_shared + dynamic_shared
        translation, options = function.translation, driver.options
        program, variables = translation.program, function.module.variables
        shared_end = program.dynamic_offset + dynamic_shared
        regions = [program.dynamic_offset, shared_end]
        regions += [edge for placed in program.shared for edge in (placed.offset, placed.end)]
        symbols = [variables[name].address for name in program.symbols]
        self._buffers: list[ctypes.Array[Any]] = [
            ctypes.create_string_buffer(parameters),
            (ctypes.c_uint64 * len(symbols))(*symbols),
            (ctypes.c_uint32 * len(regions))(*regions),
        ]
        self._raw = RawLaunch(
            native.load_kernel(translation.source),
            *(ctypes.addressof(buffer) for buffer in self._buffers),
            context=function.context.handle,
            grid=grid,
            block=block,
            param_size=len(parameters),
            register_size=translation.register_size,
            local_size=program.local_size,
            dynamic_shared=dynamic_shared,
            total_shared=shared_end,
            region_count=len(regions) // 2,
            sites=len(translation.sites) + 1,
            granule_shift=min(translation.shared_granule, 16).bit_length() - 1,
            checks=sum(CHECK_FLAGS[check] for check in set(options.checks)),
            counting=options.counters,
            shuffled=options.seed is not None,
            # A seed promises a run that can be repeated, which a second thread would spoil.
            workers=len(os.sched_getaffinity(0)) if options.seed is None else 1,
        )

    def __call__(self) -> None:
        driver, function, raw = self._driver, self._function, self._raw
        if not function.module.loaded:
            message = f"a graph launched {function.name} after its module was unloaded"
            fault = Fault(
                kind="use-after-free",
                status=Status.ILLEGAL_ADDRESS,
                message=message,
                kernel=function.name,
            )
            raise driver.report(function.context, fault)
        if driver.random:
            raw.seed = driver.random.getrandbits(64)
        tracks = raw.checks & CHECK_FLAGS["global-races"]
        try:
            with function.context.history.tracking(function) if tracks else nullcontext():
                native.run(raw, driver.options.timeout)
        except BaseException:
            # Interrupted half way, so what is in memory now cannot be trusted.
            function.context.device.sticky = Status.LAUNCH_TIMEOUT
            raise
        driver.log.launch(
            Launch(
                kernel=function.name,
                grid=self._grid,
                block=self._block,
                shared_bytes=self._shared_bytes,
                counters=self._counters() if raw.counting else None,
            )
        )
        if raw.fault.kind:
            raise driver.report(function.context, diagnose(raw, function, driver.memory))

    def _counters(self) -> Counters:
        groups: dict[tuple[int, int, int], list[Tally]] = defaultdict(list)
        for tally in native.last_tallies():
            groups[tally.access >> SITE_SHIFT, tally.space, tally.allocation].append(tally)
        return Counters(tuple(self._access(*key, groups[key]) for key in sorted(groups)))

    def _access(self, site: int, space: int, allocation: int, tallies: list[Tally]) -> Access:
        instruction = self._function.translation.sites[site - 1]
        source = user_line(self._function.module.image.trace(instruction))
        return Access(
            instruction=instruction.name,
            file=source.file if source else None,
            line=source.line if source else None,
            space=SPACES[space],
            reads=bool(tallies[0].access & READ),
            writes=bool(tallies[0].access & WRITE),
            width=max(tally.access & 0xFF for tally in tallies),
            allocation=allocation or None,
            requests=sum(tally.requests for tally in tallies),
            bytes=sum(tally.bytes for tally in tallies),
            sectors=sum(tally.sectors for tally in tallies),
            bank_conflicts=sum(tally.conflicts for tally in tallies),
            worst_bank_conflict=max(1, *(tally.worst_ways for tally in tallies)),
        )
