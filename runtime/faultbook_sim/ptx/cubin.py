"""What the simulator reads of a CUBIN: its target, its PTX, register counts and source lines."""

import struct
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cached_property

from .line_table import Row, read_line_table
from .syntax import Trace

ELF_MAGIC = b"\x7fELF"
_HEADER = struct.Struct("<8xB9xH12xQQI2xHHHHH")
_SECTION = struct.Struct("<II16xQQ24x")
_SYMBOL = struct.Struct("<I20x")
_CUDA_MACHINE = 190
_NO_BITS = 8
_SIZED_ATTRIBUTE, _REGISTER_COUNT = 4, 0x2F


def read_image(read: Callable[[int], bytes]) -> bytes:
    """The whole ELF file, given a way to read its first n bytes: the driver is told no size."""
    _, machine, segments, sections, _, segment_size, segment_count, _, count, _ = _HEADER.unpack(
        read(_HEADER.size)
    )
    if machine != _CUDA_MACHINE:
        raise ValueError("the ELF file is not for a GPU")
    return read(max(sections + count * _SECTION.size, segments + segment_count * segment_size))


class Cubin:
    def __init__(self, image: bytes) -> None:
        abi, _, _, start, flags, _, _, _, count, names_index = _HEADER.unpack_from(image)
        headers = list(_SECTION.iter_unpack(image[start : start + count * _SECTION.size]))
        names_start = headers[names_index][2]
        self.capability: int = (flags >> 8 if abi >= 8 else flags) & 0xFF
        self._sections = {
            _text_at(image, names_start + name): image[offset : offset + size]
            for name, kind, offset, size in headers
            if kind != _NO_BITS
        }
        strings = self._sections[".strtab"]
        self._symbols = [
            _text_at(strings, name) for (name,) in _SYMBOL.iter_unpack(self._sections[".symtab"])
        ]
        self.registers = self._register_counts()

    @property
    def ptx(self) -> str | None:
        """Present when built with -lineinfo. Lines keep their numbers, but `.loc` is blanked."""
        text = self._sections.get(".nv_debug_ptx_txt")
        return text.replace(b"\0", b"\n").decode(errors="replace") if text else None

    def _register_counts(self) -> dict[str, int]:
        info, position, counts = self._sections.get(".nv.info", b""), 0, {}
        while position < len(info):
            layout, attribute, size = struct.unpack_from("<BBH", info, position)
            if attribute == _REGISTER_COUNT:
                symbol, count = struct.unpack_from("<II", info, position + 4)
                counts[self._symbols[symbol]] = count
            position += 4 + (size if layout == _SIZED_ATTRIBUTE else 0)
        return counts

    @cached_property
    def traces(self) -> dict[int, Trace]:
        """Source lines by PTX line, by joining the two tables that map machine code to each."""
        events: dict[str, list[tuple[int, bool, Row]]] = defaultdict(list)
        try:
            for is_ptx, name in ((False, "debug_line"), (True, "nv_debug_line_sass")):
                for function, row in self._rows(name):
                    events[function].append((row.address, is_ptx, row))
        except (LookupError, ValueError, ArithmeticError, struct.error):
            return {}  # a fault is still worth reporting, "at an unknown line"
        traces: dict[int, Trace] = {}
        for rows in events.values():
            trace: Trace = ()
            for _, is_ptx, row in sorted(rows, key=lambda event: event[:2]):
                if not is_ptx:
                    trace = row.trace
                elif trace:
                    # The last is taken: an instruction's operands are made ready before it runs.
                    traces[row.trace[0].line] = trace
        return traces

    def _rows(self, name: str) -> Iterator[tuple[str, Row]]:
        targets: dict[int, int] = {}
        for prefix, layout in ((".rela.", "<Q4xI8x"), (".rel.", "<Q4xI")):
            relocations = self._sections.get(prefix + name, b"")
            targets |= dict(struct.iter_unpack(layout, relocations))
        for row in read_line_table(self._sections.get("." + name, b"")):
            if row.anchor in targets:
                yield self._symbols[targets[row.anchor]], row


def _text_at(data: bytes, offset: int) -> str:
    return data[offset : data.index(0, offset)].decode(errors="replace")
