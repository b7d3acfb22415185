"""Flattens a kernel: inlines its calls, resolves its names and lays out its memory."""

import itertools
import re
from collections import ChainMap
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from ..errors import InvalidPtx, Unsupported
from ..ptx.parser import parse_body, split_operands
from ..ptx.syntax import Function, Instruction, Label, Module, Scope, Variable, type_bits
from .operands import (
    SPECIAL_REGISTERS,
    Address,
    Group,
    Literal,
    Negated,
    Operand,
    Register,
    Sink,
    Special,
    Symbol,
    Target,
    parse_integer,
)

REGION_SHIFT = 20
_MAX_STEPS = 1 << 20  # an instruction's number must fit in an access word
_Names = ChainMap[str, Operand | Variable]


class Step(NamedTuple):
    name: str
    operands: tuple[Operand, ...]
    guard: Operand | None
    origin: Instruction


class Placed(NamedTuple):
    variable: Variable
    offset: int

    @property
    def end(self) -> int:
        return self.offset + self.variable.size


@dataclass
class Program:
    steps: list[Step | Target] = field(default_factory=list)
    parameters: list[Placed] = field(default_factory=list)
    shared: list[Placed] = field(default_factory=list)  # region 0 is the dynamic one; these follow
    local: list[Placed] = field(default_factory=list)
    symbols: list[str] = field(default_factory=list)  # the module's variables that it uses
    dynamic_alignment: int = 16

    @property
    def dynamic_offset(self) -> int:
        return _align(end_of(self.shared), self.dynamic_alignment)


def end_of(area: list[Placed]) -> int:
    return area[-1].end if area else 0


def _align(offset: int, alignment: int) -> int:
    return -(-offset // alignment) * alignment


def _place(area: list[Placed], variable: Variable) -> int:
    area.append(Placed(variable, _align(end_of(area), variable.alignment)))
    return area[-1].offset


def flatten(module: Module, kernel: Function) -> Program:
    return _Flattener(module).run(kernel)


class _Flattener:
    def __init__(self, module: Module) -> None:
        self._module = module
        self._program = Program()
        self._numbers = itertools.count()
        self._bodies: dict[Function, Scope] = {}
        self._statics: dict[Variable, Symbol] = {}
        self._calls: list[tuple[Function, Target]] = []

    def run(self, kernel: Function) -> Program:
        arguments = [
            Symbol("param", str(_place(self._program.parameters, variable)), variable.size)
            for variable in kernel.parameters
        ]
        self._inline(kernel, arguments)
        return self._program

    def _new_label(self) -> Target:
        return Target(f"L{next(self._numbers)}")

    def _inline(self, function: Function, arguments: Iterable[Operand]) -> None:
        if any(function is caller for caller, _ in self._calls):
            raise Unsupported(f"recursion ({function.name} calls itself)")
        if len(self._program.steps) >= _MAX_STEPS // 2:
            raise Unsupported(f"kernels of {_MAX_STEPS // 2:,} instructions, with calls inlined")
        if function not in self._bodies:
            self._bodies[function] = parse_body(function, self._module.files)
        formals = [variable.name for variable in function.results + function.parameters]
        names: _Names = ChainMap(dict(zip(formals, arguments, strict=True)))
        names.maps.append(dict(self._module.variables))
        self._calls.append((function, self._new_label()))
        self._walk(self._bodies[function], names)
        self._program.steps.append(self._calls.pop()[1])

    def _walk(self, scope: Scope, outer: _Names) -> None:
        labels = {s.name: self._new_label() for s in scope.statements if isinstance(s, Label)}
        names = outer.new_child(dict(labels))
        for statement in scope.statements:
            match statement:
                case Scope():
                    self._walk(statement, names)
                case Label():
                    self._program.steps.append(labels[statement.name])
                case Variable():
                    self._declare(statement, names)
                case Instruction():
                    self._add(statement, names)

    def _declare(self, variable: Variable, names: _Names) -> None:
        if variable.space == "reg":
            suffixes = [""] if variable.count is None else range(variable.count)
            bits = type_bits(variable.type)
            for suffix in suffixes:
                names[f"{variable.name}{suffix}"] = Register(next(self._numbers), bits)
        elif variable.space in ("local", "param"):
            offset = _place(self._program.local, variable)
            names[variable.name] = Symbol("local", str(offset), variable.size)
        elif variable.space == "branchtargets":
            names[variable.name] = Group(tuple(self._find(n, names) for n in variable.initializer))
        elif variable.space == "shared":
            names[variable.name] = variable
        else:
            raise Unsupported(f".{variable.space} variables declared inside a function")

    def _add(self, instruction: Instruction, names: _Names) -> None:
        guard = self._resolve(instruction.guard, names) if instruction.guard else None
        opcode = instruction.name.partition(".")[0]
        if opcode == "call":
            self._call(instruction, guard, names)
        elif opcode == "ret":
            self._program.steps.append(Step("bra", (self._calls[-1][1],), guard, instruction))
        else:
            try:
                operands = tuple(self._resolve(text, names) for text in instruction.operands)
            except Unsupported as missing:
                raise Unsupported(f"{missing}, in `{instruction}`") from None
            self._program.steps.append(Step(instruction.name, operands, guard, instruction))

    def _call(self, instruction: Instruction, guard: Operand | None, names: _Names) -> None:
        callee = next((text for text in instruction.operands if text[0] != "("), "")
        if callee in names:
            raise Unsupported("calls through function pointers")
        arguments = tuple(
            self._resolve(item, names)
            for text in instruction.operands
            if text[0] == "("
            for item in split_operands(text[1:-1])
        )
        function = self._module.functions.get(callee)
        if function is None:
            self._program.steps.append(Step(f"call.{callee}", arguments, guard, instruction))
            return
        if len(arguments) != len(function.results) + len(function.parameters):
            raise InvalidPtx(f"line {instruction.line} calls {callee} with the wrong arguments")
        after = self._new_label()
        if guard:
            self._program.steps.append(Step("bra", (after,), Negated(guard), instruction))
        self._inline(function, arguments)
        self._program.steps.append(after)

    def _resolve(self, text: str, names: _Names) -> Operand:
        if text[0] == "{":
            return Group(tuple(self._resolve(item, names) for item in text[1:-1].split(",")))
        if text[0] == "(":
            return self._resolve(text[1:-1], names)
        if text[0] == "!":
            return Negated(self._resolve(text[1:], names))
        if text[0] == "[":
            if "," in text:
                raise Unsupported("textures, surfaces and tensor maps")
            base, *offsets = re.split(r"\+|(?<!\+)(?=-)", text[1:-1])
            return Address(self._resolve(base, names), sum(map(parse_integer, offsets)))
        if text[0] in "-.0123456789":
            return Literal(text)
        if "|" in text:
            return Group(tuple(self._resolve(item, names) for item in text.split("|")))
        name, _, offset = text.partition("+")
        operand = self._find(name, names)
        if offset and isinstance(operand, Symbol):
            return replace(operand, offset=parse_integer(offset))
        if offset:
            raise Unsupported("constant expressions")
        return operand

    def _find(self, name: str, names: _Names) -> Operand:
        found = names.get(name)
        if isinstance(found, Variable):
            if found not in self._statics:
                self._statics[found] = self._allocate(found)
            return self._statics[found]
        if found is not None:
            return found
        if name == "_":
            return Sink()
        if name in SPECIAL_REGISTERS:
            return Special(SPECIAL_REGISTERS[name])
        if name in self._module.functions:
            raise Unsupported("function pointers")
        raise Unsupported(f"the operand {name}")

    def _allocate(self, variable: Variable) -> Symbol:
        program = self._program
        if variable.space != "shared":
            program.symbols.append(variable.name)
            return Symbol("global", f"t->place->symbols[{len(program.symbols) - 1}]", variable.size)
        if variable.external:
            program.dynamic_alignment = max(program.dynamic_alignment, variable.alignment)
            return Symbol("shared", f"{1 << REGION_SHIFT} + DYNAMIC_OFFSET", 0)
        offset = _place(program.shared, variable)
        region = len(program.shared)
        return Symbol("shared", str(((region + 1) << REGION_SHIFT) + offset), variable.size)
