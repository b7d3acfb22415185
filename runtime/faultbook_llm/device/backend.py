"""What a kind of device must provide, and the guard that every use of it passes through."""

from __future__ import annotations

import os
import threading
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from types import TracebackType
from typing import Any, ClassVar, Literal, NamedTuple, Protocol, Self

from numpy.typing import NDArray

from faultbook_errors import ForkedProcess, InvalidState

from .allocator import Allocator
from .registry import KernelUsage

Dim3 = tuple[int, int, int]

# This process's id, kept here because every use of a device asks for it.
_process = [os.getpid()]
os.register_at_fork(after_in_child=lambda: _process.__setitem__(0, os.getpid()))


class Memory(NamedTuple):
    free: int
    total: int


@dataclass(frozen=True)
class Source:
    name: str
    text: str
    headers: tuple[tuple[str, str], ...]
    defines: tuple[tuple[str, str], ...]

    @classmethod
    def of(
        cls, name: str, text: str, headers: Mapping[str, str], defines: Mapping[str, object]
    ) -> Source:
        macros = {key: str(int(v) if isinstance(v, bool) else v) for key, v in defines.items()}
        return cls(name, text, tuple(sorted(headers.items())), tuple(sorted(macros.items())))


class Parameter(NamedTuple):
    size: int
    kind: str  # "integer" (pointers too), "float" or "struct"

    def __str__(self) -> str:
        return f"{self.kind or 'value'} ({self.size} bytes)"


class Allocated(Protocol):
    released: bool
    # An array whose own memory it uses.
    borrowed: NDArray[Any] | None

    def address(self) -> int: ...


class Number(NamedTuple):
    """A Python int or float among the arguments, where 2 is easily written for 2.0."""

    kind: str
    # The argument that it is or belongs to, and its first byte among all of them.
    position: int
    offset: int


class Arguments(NamedTuple):
    """The values as one C struct, where each lies in it, and the memory that they point to."""

    data: bytes
    offsets: list[int]
    parameters: list[Parameter]
    allocations: list[Allocated]
    numbers: list[Number]


@dataclass(frozen=True, slots=True)
class Launch:
    entry: Entry
    grid: Dim3
    block: Dim3
    shared: int
    arguments: Arguments


class Entry(ABC):
    """A kernel that has been found in a loaded program."""

    name: str

    @abstractmethod
    def check(self, launch: Launch) -> None:
        """Refuse a launch whose shape or arguments do not fit."""


class Program(ABC):
    """Compiled source, loaded on a device."""

    @abstractmethod
    def find(self, name: str) -> Entry: ...

    @abstractmethod
    def usage(self, name: str, capability: int | None) -> KernelUsage: ...


class Recording(NamedTuple):
    replay: Callable[[], None]
    destroy: Callable[[], None]


class Backend(ABC):
    """Raw operations on addresses. Callers hold `with backend:` around each."""

    kind: ClassVar[Literal["cpu", "cuda"]]
    description: str
    # Threads on the CPU; multiprocessors on a GPU.
    parallelism: int
    # The CPU's instruction set, as FAULTBOOK_CPU_ISA names it. A GPU has none.
    isa = ""
    # Floats in the widest vector on the CPU; threads in one warp on a GPU.
    lanes = 32
    # Compute capability, as in 89 for 8.9. The CPU has none.
    capability = 0
    # The most bytes of shared memory that a GPU's block can have.
    shared_memory = 0

    def __init__(self, name: str) -> None:
        self.name = name
        self.allocator = Allocator(self)
        # Collects launches in place of running them, while a graph is being captured.
        self.captured: list[Launch] | None = None
        # Counts explicit releases, so that graphs know when to check their buffers again.
        self.releases = 0
        self.discarded: deque[Recording] = deque()
        self.closed = False
        self._pid = os.getpid()
        self._lock = threading.RLock()

    def __enter__(self) -> Self:
        # Also checked before locking, because a forked child may have inherited the lock held.
        self.check_usable()
        self._lock.acquire()
        try:
            self.check_usable()
            self._activate()
        except BaseException:
            self._lock.release()
            raise
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        try:
            self._deactivate(error)
        finally:
            self._lock.release()

    @property
    def forked(self) -> bool:
        return self._pid != _process[0]

    @property
    def usable(self) -> bool:
        return not (self.closed or self.forked or self.poisoned)

    @property
    def poisoned(self) -> bool:
        return False

    def check_usable(self) -> None:
        if self.forked:
            raise ForkedProcess(self._pid, os.getpid())
        if self.closed:
            raise InvalidState.DeviceClosed(self.name)

    def outside_capture(self, action: str) -> None:
        if self.captured is not None:
            raise InvalidState.Capturing(action)

    def destroy_discarded(self) -> None:
        while self.discarded:
            self.discarded.popleft().destroy()

    def close(self, earlier: BaseException | None = None) -> None:
        """Give everything back. A failure is only noted on `earlier`, if that is propagating."""
        if self.forked:
            return
        with self._lock:
            if not self.closed:
                self.closed = True
                self._shut_down(earlier)

    def host_memory(self, allocation: Allocated) -> NDArray[Any] | None:
        """The bytes themselves, where the host can address them."""
        return None

    def download_later(self, address: int, array: NDArray[Any]) -> Callable[[], None]:
        """Queue a copy. The function waits for it, but not for work that was queued later."""
        self.download(address, array)
        return lambda: None

    def _activate(self) -> None:  # noqa: B027
        """Make the device current on this thread."""

    def _deactivate(self, earlier: BaseException | None) -> None:  # noqa: B027
        """Undo `_activate`."""

    @abstractmethod
    def _shut_down(self, earlier: BaseException | None) -> None: ...

    @abstractmethod
    def memory(self) -> Memory: ...

    @abstractmethod
    def allocate(self, size: int) -> int: ...

    @abstractmethod
    def free(self, address: int) -> None: ...

    @abstractmethod
    def upload(self, address: int, array: NDArray[Any]) -> None: ...

    @abstractmethod
    def download(self, address: int, array: NDArray[Any]) -> None: ...

    @abstractmethod
    def copy(self, target: int, source: int, size: int) -> None: ...

    @abstractmethod
    def zero(self, address: int, size: int) -> None: ...

    @abstractmethod
    def load(self, source: Source) -> Program: ...

    @abstractmethod
    def launch(self, launch: Launch) -> None: ...

    @abstractmethod
    def record(self, launches: Sequence[Launch]) -> Recording: ...

    @abstractmethod
    def synchronize(self) -> None: ...
