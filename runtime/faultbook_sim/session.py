"""The simulated GPU inside the current process."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

from .options import CHECKS, Options, parse_checks, parse_size
from .records import Fault, Launch

if TYPE_CHECKING:
    from .driver.state import Driver


class SimulatedGpu:
    """A view of the driver that `simulated_gpu` put in place. It stays readable afterwards."""

    def __init__(self, driver: "Driver") -> None:
        self._driver = driver

    @property
    def calls(self) -> list[str]:
        """The entry points called so far, in order, without version suffixes."""
        return self._driver.log.calls

    @property
    def faults(self) -> list[Fault]:
        return self._driver.log.faults

    @property
    def launches(self) -> list[Launch]:
        """The kernels that have run. Work runs when it is waited for, so synchronize first."""
        return self._driver.log.launches

    def fail(self, failure: str) -> None:
        """Arms OP:STATUS[:NTH[+]], counting calls from now."""
        from .failures import parse_failure

        self._driver.injector.arm(parse_failure(failure))

    def unfired(self) -> list[str]:
        """Describes each failure that was armed and has not happened, with the reason."""
        return self._driver.injector.unfired()

    def leaks(self) -> list[str]:
        """Describes each thing that the program made or retained and has not given back."""
        return self._driver.leaks()


@contextmanager
def simulated_gpu(
    *,
    arch: str = Options.arch,
    memory: int | str = Options.memory,
    devices: int = Options.devices,
    fail: Iterable[str] = (),
    seed: int | None = None,
    refuse_cubins: bool = False,
    driver_version: str | None = None,
    checks: Iterable[str] = CHECKS,
    counters: bool = False,
    timeout: float | None = None,
    children: bool = False,
) -> Iterator[SimulatedGpu]:
    """Makes a fresh simulated GPU the CUDA driver of this process, for the length of the block.

    The arguments are the options of the `faultbook-sim` command. With `children`, processes that
    are started in the block get a simulated GPU too. Raises ValueError for a bad option, and
    SimulatorError if NVIDIA's driver is already loaded or there is no C compiler.
    """
    # Imported late, as pytest imports this module in every project that has it installed.
    from .driver.dispatch import installed
    from .failures import parse_failure
    from .launcher import inherited, shared_files

    options = Options(
        arch=arch,
        memory=parse_size(memory),
        devices=devices,
        fail=tuple(map(parse_failure, [fail] if isinstance(fail, str) else fail)),
        seed=seed,
        refuse_cubins=refuse_cubins,
        driver_version=driver_version,
        checks=parse_checks(checks),
        counters=counters,
        timeout=timeout,
    )
    with ExitStack() as stack:
        if children:
            options = stack.enter_context(shared_files(options))
        driver = stack.enter_context(installed(options))
        if children:
            stack.enter_context(inherited(options))
        yield SimulatedGpu(driver)
