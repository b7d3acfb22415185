"""DWARF line tables as ptxas writes them, with NVIDIA's opcode for inlined calls."""

import posixpath
import struct
from collections.abc import Iterator
from typing import NamedTuple

from .syntax import SourceLine, Trace

_COPY, _ADVANCE_PC, _ADVANCE_LINE, _SET_FILE, _CONST_ADD_PC, _FIXED_ADVANCE_PC = 1, 2, 3, 4, 8, 9
_END_SEQUENCE, _SET_ADDRESS, _INLINED_AT = 1, 2, 0x90


class Row(NamedTuple):
    anchor: int  # the offset of the relocation that names the function
    address: int
    trace: Trace


class _Reader:
    def __init__(self, data: bytes) -> None:
        self.data = data
        self.position = 0

    def unpack(self, layout: str) -> tuple[int, ...]:
        values = struct.unpack_from(layout, self.data, self.position)
        self.position += struct.calcsize(layout)
        return values

    def number(self, *, signed: bool = False) -> int:
        value, shift, byte = 0, 0, 0x80
        while byte & 0x80:
            (byte,) = self.unpack("B")
            value |= (byte & 0x7F) << shift
            shift += 7
        return value - (1 << shift) if signed and byte & 0x40 else value

    def text(self) -> str:
        start, self.position = self.position, self.data.index(0, self.position) + 1
        return self.data[start : self.position - 1].decode(errors="replace")


def read_line_table(section: bytes) -> Iterator[Row]:
    reader = _Reader(section)
    while reader.position < len(section):
        end = reader.unpack("<I")[0] + reader.position
        yield from _read_unit(reader, end)
        reader.position = end


def _read_files(reader: _Reader) -> dict[int, str]:
    folders = ["", *iter(reader.text, "")]
    files = {}
    for number, name in enumerate(iter(reader.text, ""), 1):
        folder, _time, _size = reader.number(), reader.number(), reader.number()
        files[number] = posixpath.join(folders[folder], name)
    return files


def _read_unit(reader: _Reader, end: int) -> Iterator[Row]:
    program = reader.unpack("<2xI")[0] + reader.position
    step, line_base, line_range, first_special = reader.unpack("<BxbBB")
    operand_counts = reader.unpack(f"{first_special - 1}B")
    files = _read_files(reader)
    reader.position = program

    anchor, address, file, line = 0, 0, 1, 1
    caller: Trace = ()
    traces: list[Trace] = [()]  # an inlined row names its caller's row, counting from one
    while reader.position < end:
        (opcode,) = reader.unpack("B")
        if opcode >= first_special:
            address += (opcode - first_special) // line_range * step
            line += line_base + (opcode - first_special) % line_range
        if opcode >= first_special or opcode == _COPY:
            traces.append((SourceLine(files.get(file, "?"), line), *caller))
            yield Row(anchor, address, traces[-1])
        elif opcode == _ADVANCE_PC:
            address += reader.number() * step
        elif opcode == _ADVANCE_LINE:
            line += reader.number(signed=True)
        elif opcode == _SET_FILE:
            file = reader.number()
        elif opcode == _CONST_ADD_PC:
            address += (255 - first_special) // line_range * step
        elif opcode == _FIXED_ADVANCE_PC:
            address += reader.unpack("<H")[0]
        elif opcode:
            for _ in range(operand_counts[opcode - 1]):
                reader.number()
        else:
            following = reader.number() + reader.position
            (extended,) = reader.unpack("B")
            if extended == _SET_ADDRESS:
                anchor, address = reader.position, reader.unpack("<Q")[0]
            elif extended == _INLINED_AT:
                index = reader.number()
                caller = traces[index] if index < len(traces) else ()
            elif extended == _END_SEQUENCE:
                file, line, caller, traces = 1, 1, (), [()]
            reader.position = following
