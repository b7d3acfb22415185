"""Module images and their kernels. Parsing and translation are kept for the life of the process."""

import ctypes
import functools
import math
import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from ..architectures import DEFAULT_SHARED, MAX_THREADS, REGISTERS_PER_BLOCK
from ..engine.native import engine
from ..errors import InvalidPtx, Unsupported
from ..ptx import syntax
from ..ptx.cubin import ELF_MAGIC, Cubin
from ..ptx.parser import parse_module
from ..translate.kernel import Translation, translate
from ..translate.operands import literal_bits, parse_integer
from ..translate.program import end_of, function_address
from .allocations import DeviceMemory
from .status import Refusal, Status
from .work import Context, Resource

# Without a CUBIN, nothing says how many registers a kernel takes.
_ASSUMED_REGISTERS = 32
_ADDRESS = re.compile(r"(?:(0x[fF0]+)\()?(?:generic\()?([A-Za-z_$][\w$]*)\)?(?:\+(\d+))?\)?")


@contextmanager
def _untrusted_ptx() -> Iterator[None]:
    """Nothing has checked this PTX as ptxas would, so it can be wrong in any way."""
    try:
        yield
    except (LookupError, ValueError, ArithmeticError, RecursionError, struct.error) as error:
        raise InvalidPtx(f"the PTX is malformed ({error!r})") from error


@dataclass(eq=False)
class Image:
    ptx: syntax.Module
    cubin: Cubin | None
    _translations: dict[str, Translation] = field(default_factory=dict)

    def translation(self, name: str) -> Translation:
        if name not in self._translations:
            try:
                with _untrusted_ptx():
                    self._translations[name] = translate(self.ptx, self.ptx.functions[name])
            except Unsupported as missing:
                raise Unsupported(f"{missing} (used by kernel {name})") from None
        return self._translations[name]

    def trace(self, instruction: syntax.Instruction) -> syntax.Trace:
        """Where an instruction came from. If ptxas merged it away, its neighbour stands in."""
        if self.cubin is None:
            return instruction.trace
        nearby = (instruction.line + step for n in range(12) for step in (-n, n))
        return next((self.cubin.traces[line] for line in nearby if line in self.cubin.traces), ())


@functools.lru_cache(maxsize=512)
def parse_image(data: bytes) -> Image | None:
    """None for a CUBIN that carries no PTX."""
    if not data.startswith(ELF_MAGIC):
        if b".version" not in data:
            raise Refusal(Status.INVALID_IMAGE, "the image is neither a CUBIN nor PTX")
        with _untrusted_ptx():
            return Image(parse_module(data.decode(errors="replace")), None)
    try:
        cubin = Cubin(data)
        return Image(parse_module(cubin.ptx), cubin) if cubin.ptx else None
    except (struct.error, LookupError, ValueError, InvalidPtx) as error:
        raise Refusal(Status.INVALID_IMAGE, f"the CUBIN is damaged: {error}") from error


class Module(Resource):
    noun = "module"
    context: Context

    def __init__(self, context: Context, image: Image, *, owned: bool) -> None:
        super().__init__(context, owned=owned)
        self.image = image
        self.variables: dict[str, DeviceMemory] = {}
        self.functions: dict[str, Function] = {}
        self.loaded = True

    def describe(self) -> str:
        kernels = [
            name for name, function in self.image.ptx.functions.items() if function.is_kernel
        ]
        return f"module with {', '.join(kernels) or 'no kernels'}"

    def release(self) -> None:
        self.loaded = False

    @_untrusted_ptx()
    def initialize_variables(self) -> None:
        for name, memory in self.variables.items():
            variable = self.image.ptx.variables[name]
            width = syntax.type_bits(variable.type) // 8
            values = (self._value(text, variable.type) for text in variable.initializer)
            data = b"".join(value.to_bytes(width, "little") for value in values)
            ctypes.memmove(memory.host, data.ljust(memory.size, b"\0"), memory.size)
            engine().sim_mark_written(memory.native, 0, memory.size)

    def _value(self, text: str, type_: str) -> int:
        found = _ADDRESS.fullmatch(text)
        if not found:
            return literal_bits(text, type_)
        mask, name, offset = found.groups()
        address = int(offset or 0)
        if name in self.variables:
            address += self.variables[name].address
        elif name in self.image.ptx.functions:
            address += function_address(self.image.ptx, name)
        return address >> (parse_integer(mask).bit_length() - 8) & 0xFF if mask else address


class Function(Resource):
    noun = "function"
    context: Context

    def __init__(self, module: Module, name: str) -> None:
        super().__init__(module.context, owned=False)
        image = module.image
        self.module, self.name = module, name
        self.translation = image.translation(name)
        self.directives = image.ptx.functions[name].directives
        self.static_shared = end_of(self.translation.program.shared)
        self.max_dynamic_shared = DEFAULT_SHARED - self.static_shared
        self.carveout = -1
        known = image.cubin.registers if image.cubin else {}
        self.registers = known.get(name, _ASSUMED_REGISTERS)
        if self.max_dynamic_shared < 0:
            raise InvalidPtx(f"{name} has {self.static_shared} bytes of static shared memory")

    @property
    def warps_by_registers(self) -> int:
        """Registers go to a warp 256 at a time, out of four equal files."""
        per_warp = max(1, -(-self.registers // 8)) * 256
        return REGISTERS_PER_BLOCK // 4 // per_warp * 4

    @property
    def threads_by_registers(self) -> int:
        return min(MAX_THREADS, 32 * self.warps_by_registers)

    @property
    def threads_by_bounds(self) -> int:
        shape = self.directives.get("maxntid") or self.directives.get("reqntid")
        return math.prod(shape) if shape else MAX_THREADS
