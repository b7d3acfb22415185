"""Flattens a kernel: inlines its calls, resolves its names and lays out its memory.

A function that cannot be inlined, being recursive or called through a pointer, follows the kernel
as a subroutine. Its frame, on a stack in local memory, holds where to return to, its results and
parameters, and then its variables and registers.
"""

import itertools
import re
from collections import ChainMap
from collections.abc import Iterable
from dataclasses import replace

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
    Sum,
    Symbol,
    Target,
    evaluate,
)
from .program import (
    FRAME_ALIGNMENT,
    REGION_SHIFT,
    FlatInstruction,
    Placed,
    Program,
    function_address,
    place,
)

_MAX_STEPS = 1 << 20  # an instruction's number must fit in an access word
_COMPONENTS = tuple("xyzwrgba")
_Names = ChainMap[str, Operand | Variable]


def _signature(function: Function) -> list[int]:
    return [variable.size for variable in function.results + function.parameters]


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
        self._subroutines: dict[Function, Target] = {}

    def run(self, kernel: Function) -> Program:
        arguments = [
            Symbol("param", str(place(self._program.parameters, variable)), variable.size)
            for variable in kernel.parameters
        ]
        self._inline(kernel, arguments)
        self._step("exit", (), None, Instruction("ret", (), None, kernel.line, ()))
        while len(self._program.frames) <= len(self._subroutines):
            self._add_subroutine(*list(self._subroutines.items())[len(self._program.frames) - 1])
        return self._program

    def _step(
        self, name: str, operands: tuple[Operand, ...], guard: Operand | None, origin: Instruction
    ) -> None:
        self._program.steps.append(
            FlatInstruction(name, operands, guard, origin, len(self._program.frames) - 1)
        )

    def _add_subroutine(self, function: Function, start: Target) -> None:
        self._program.frames.append([Placed(Variable("return", "reg", "u32", 4, 4), 0)])
        formals = function.results + function.parameters
        arguments = [self._local(replace(formal, alignment=FRAME_ALIGNMENT)) for formal in formals]
        self._program.steps.append(start)
        self._inline(function, arguments)
        self._step("return", (), None, Instruction("ret", (), None, function.line, ()))

    def _subroutine(self, function: Function) -> Target:
        start = Target(self._new_label().label, function_address(self._module, function.name))
        return self._subroutines.setdefault(function, start)

    def _local(self, variable: Variable) -> Symbol:
        frames = self._program.frames
        base = f"{'t->frame + ' if len(frames) > 1 else ''}{place(frames[-1], variable)}"
        return Symbol("local", base, variable.size)

    def _register(self, variable: Variable) -> Register | Group:
        if (count := variable.components) > 1:
            component = replace(variable, size=variable.size // count, components=1)
            return Group(tuple(self._register(component) for _ in range(count)))
        frames = self._program.frames
        offset = place(frames[-1], variable) if len(frames) > 1 else None
        return Register(next(self._numbers), type_bits(variable.type), offset)

    def _new_label(self) -> Target:
        return Target(f"L{next(self._numbers)}")

    def _inline(self, function: Function, arguments: Iterable[Operand]) -> None:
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
            for suffix in suffixes:
                names[f"{variable.name}{suffix}"] = self._register(variable)
        elif variable.space in ("local", "param"):
            names[variable.name] = self._local(variable)
        elif variable.space == "branchtargets":
            names[variable.name] = Group(tuple(self._find(n, names) for n in variable.initializer))
        elif variable.space == "shared":
            names[variable.name] = variable
        else:
            function, _ = self._calls[-1]
            names[variable.name] = self._module.variables[f"{function.name}.{variable.name}"]

    def _add(self, instruction: Instruction, names: _Names) -> None:
        guard = self._resolve(instruction.guard, names) if instruction.guard else None
        opcode = instruction.name.partition(".")[0]
        if opcode == "call":
            self._call(instruction, guard, names)
        elif opcode == "ret":
            self._step("bra", (self._calls[-1][1],), guard, instruction)
        else:
            try:
                operands = tuple(self._resolve(text, names) for text in instruction.operands)
            except Unsupported as missing:
                raise Unsupported(f"{missing}, in `{instruction}`") from None
            self._step(instruction.name, operands, guard, instruction)

    def _call(self, instruction: Instruction, guard: Operand | None, names: _Names) -> None:
        callee = next((text for text in instruction.operands if text[0] != "("), "")
        arguments = tuple(
            self._resolve(item, names)
            for text in instruction.operands
            if text[0] == "("
            for item in split_operands(text[1:-1])
        )
        function = self._module.functions.get(callee)
        if callee in names or any(function is caller for caller, _ in self._calls):
            sizes = [argument.size for argument in arguments if isinstance(argument, Symbol)]
            candidates = [function] if function else self._module.functions.values()
            starts = [
                self._subroutine(f)
                for f in candidates
                if not f.is_kernel and _signature(f) == sizes
            ]
            operands = (self._find(callee, names), Group(tuple(starts)), *arguments)
            self._step("invoke", operands, guard, instruction)
            return
        if function is None:
            self._step(f"call.{callee}", arguments, guard, instruction)
            return
        if len(arguments) != len(function.results) + len(function.parameters):
            raise InvalidPtx(f"line {instruction.line} calls {callee} with the wrong arguments")
        after = self._new_label()
        if guard:
            self._step("bra", (after,), Negated(guard), instruction)
        count = len(function.results)
        values = zip(function.parameters, arguments[count:], strict=True)
        passed = [self._pass(formal, value, instruction) for formal, value in values]
        self._inline(function, [*arguments[:count], *passed])
        self._program.steps.append(after)

    def _pass(self, formal: Variable, value: Operand, call: Instruction) -> Operand:
        """A register is passed as a copy, as the callee may change it, or return into it."""
        if formal.space != "reg":
            return value
        copy = self._register(formal)
        vector = f".v{formal.components}" if formal.components > 1 else ""
        self._step(f"mov{vector}.{formal.type}", (copy, value), None, call)
        return copy

    def _resolve(self, text: str, names: _Names) -> Operand:
        if text[0] == "{":
            return Group(tuple(self._resolve(item, names) for item in text[1:-1].split(",")))
        if re.fullmatch(r"-?[\d.][\w.]*([eE][-+]\d+)?", text):
            return Literal(text)
        if text[0] in "(~-0123456789":
            return Literal(str(evaluate(text)))
        if text[0] == "!":
            return Negated(self._resolve(text[1:], names))
        if text[0] == "[":
            if "," in text:
                raise Unsupported("textures, surfaces and tensor maps")
            base, *offsets = re.split(r"\+|(?<!\+)(?=-)", text[1:-1])
            return Address(self._resolve(base, names), sum(map(evaluate, offsets)))
        if "|" in text:
            return Group(tuple(self._resolve(item, names) for item in text.split("|")))
        name, _, offset = text.partition("+")
        operand = self._find(name, names)
        if offset and isinstance(operand, Symbol):
            return replace(operand, offset=evaluate(offset))
        if offset and isinstance(operand, Register):
            return Sum(operand, evaluate(offset))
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
        vector, _, component = name.rpartition(".")
        if isinstance(whole := names.get(vector), Group) and component in _COMPONENTS:
            return whole.items[_COMPONENTS.index(component) % 4]
        if name == "_":
            return Sink()
        if name in SPECIAL_REGISTERS:
            return Special(SPECIAL_REGISTERS[name])
        if name in self._module.functions:
            return Literal(str(function_address(self._module, name)))
        raise Unsupported(f"the operand {name}")

    def _allocate(self, variable: Variable) -> Symbol:
        program = self._program
        if variable.space != "shared":
            program.symbols.append(variable.name)
            return Symbol("global", f"t->place->symbols[{len(program.symbols) - 1}]", variable.size)
        if variable.external:
            program.dynamic_alignment = max(program.dynamic_alignment, variable.alignment)
            return Symbol("shared", f"{1 << REGION_SHIFT} + DYNAMIC_OFFSET", 0)
        offset = place(program.shared, variable)
        region = len(program.shared)
        return Symbol("shared", str(((region + 1) << REGION_SHIFT) + offset), variable.size)
