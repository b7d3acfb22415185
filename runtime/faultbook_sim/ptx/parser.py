"""PTX text to the parts in `syntax`. Operands stay text until the translator resolves them."""

import math
import re
from collections.abc import Iterator
from dataclasses import replace

from ..errors import InvalidPtx, Unsupported
from .syntax import (
    Function,
    Instruction,
    Label,
    Module,
    Scope,
    SourceLine,
    Trace,
    Variable,
    type_bits,
)

_NAME = r"[A-Za-z_$%][\w$]*"
_STRING = r'"(?:[^"\\\n]|\\.)*"'
_COMMENT = re.compile(rf"({_STRING})|//[^\n]*|/\*.*?\*/", re.S)
_HEADER = re.compile(r"\s*\.version\s+(\d+)\.(\d+)\s+\.target\s+(?:sm|compute)_(\d+[af]?)[^\n]*")
_TOP_LEVEL = re.compile(
    rf"""\s*(?:
      \.file\s+(?P<file>\d+)\s+(?P<path>{_STRING})[^\n]*
    | \.address_size\s+64 | \.section\s[^{{]*\{{[^}}]*\}} | \.pragma\s[^;]*;
    | (?:\.(?:visible|extern|weak)\s+)* \.(?P<kind>entry|func)\b \s* (?:\((?P<results>[^)]*)\))?
      \s* (?P<name>{_NAME}) \s* (?:\((?P<parameters>[^)]*)\))?
      (?P<directives>(?:\.pragma\s[^;]*;|[^{{;])*) (?P<end>[{{;])
    | (?P<variable>\.[^;]+);
    | \Z)""",
    re.X,
)
_STATEMENT = re.compile(
    rf"""\s*(?:
      (?P<brace>[{{}}])
    | \.loc\s+(?P<position>\d+\s+\d+\s+\d+)(?:[^\n]*inlined_at\s+(?P<caller>\d+\s+\d+\s+\d+))?[^\n]*
    | \.pragma\s[^;]*; | ;
    | {_NAME}\s*:\s*\.(?:callprototype|calltargets)[^;]*;
    | (?P<table>{_NAME})\s*:\s*\.branchtargets(?P<targets>[^;]*);
    | (?P<label>{_NAME})\s*:(?!:)
    | (?P<variable>\.[^;]+);
    | (?:@(?P<guard>!?{_NAME})\s+)? (?P<name>[a-z][\w.:]*) (?P<operands>[^;]*);
    | \Z)""",
    re.X,
)
_DECLARATION = re.compile(
    r"\s*(?P<words>(?:\.(?:align\s+\d+|attribute\s*\([^)]*\)|\w+)\s*)+)"
    r"(?P<names>[^=]+)(?:=(?P<values>.*))?",
    re.S,
)
_DECLARATOR = re.compile(rf"\s*({_NAME})\s*(?:<(\d{{1,7}})>)?\s*((?:\[\s*\d*\s*\]\s*)*)")
_TYPE = re.compile(r"pred|[bsuf](?:8|16|32|64|128)|f16x2|bf16(?:x2)?")
_SPACES = ("reg", "param", "global", "const", "shared", "local")
_STATIC = re.compile(r"\.(?<![\w:]\.)(?:global|const)\s[^;]+")
_OPERAND = re.compile(r"(?:[^,\[{(]|\[[^\]]*\]|\{[^}]*\}|\([^)]*\))+")


def split_operands(text: str) -> tuple[str, ...]:
    return tuple(_OPERAND.findall("".join(text.split())))


def parse_module(text: str) -> Module:
    text = _COMMENT.sub(lambda found: found[1] or "\n" * found[0].count("\n"), text)
    header = _HEADER.match(text)
    if not header:
        raise InvalidPtx("the text does not begin with .version and .target")
    module = Module((int(header[1]), int(header[2])), header[3], {}, {}, {})
    position = header.end()
    while position < len(text):
        found = _match(_TOP_LEVEL, text, position, 1)
        position = found.end()
        if found["file"]:
            module.files[int(found["file"])] = found["path"][1:-1]
        elif found["variable"]:
            module.variables |= {v.name: v for v in _declare(found["variable"])}
        elif found["end"] == "{":
            end = _closing_brace(text, position)
            line = 1 + text.count("\n", 0, position)
            module.functions[found["name"]] = _function(found, text[position:end], line)
            _adopt_statics(module, module.functions[found["name"]])
            position = end + 1
    return module


def _adopt_statics(module: Module, function: Function) -> None:
    """Global variables that a function declares are the module's, as `function.name`."""
    for found in _STATIC.finditer(function.body):
        for variable in _declare(found[0]):
            name = f"{function.name}.{variable.name}"
            if name in module.variables:
                raise Unsupported(f"two variables called {variable.name} in one function")
            module.variables[name] = replace(variable, name=name)


def parse_body(function: Function, files: dict[int, str]) -> Scope:
    text, scopes = function.body, [Scope()]
    position, counted, line = 0, 0, function.line
    trace: Trace = ()
    traces: dict[str | None, Trace] = {}
    while position < len(text):
        found = _match(_STATEMENT, text, position, function.line)
        position = found.end()
        statements = scopes[-1].statements
        if found["name"]:
            line += text.count("\n", counted, found.start("name"))
            counted = found.start("name")
            operands = split_operands(found["operands"])
            statements.append(Instruction(found["name"], operands, found["guard"], line, trace))
        elif found["position"]:
            file, source_line, _ = map(int, found["position"].split())
            # Line 0 is code that the compiler merged from several lines.
            if source_line:
                trace = (SourceLine(files.get(file, "?"), source_line),)
                trace += traces.get(found["caller"], ())
            traces[found["position"]] = trace
        elif found["label"]:
            statements.append(Label(found["label"]))
        elif found["table"]:
            targets = split_operands(found["targets"])
            statements.append(Variable(found["table"], "branchtargets", "u32", 0, 1, targets))
        elif found["variable"]:
            statements.extend(_declare(found["variable"]))
        elif found["brace"] == "{":
            scopes.append(Scope())
            statements.append(scopes[-1])
        elif found["brace"]:
            scopes.pop()
    return scopes[0]


def _match(pattern: re.Pattern[str], text: str, position: int, first_line: int) -> re.Match[str]:
    if found := pattern.match(text, position):
        return found
    rest = text[position:].lstrip()
    line = first_line + text.count("\n", 0, len(text) - len(rest))
    raise InvalidPtx(f"line {line} cannot be parsed: {rest.splitlines()[0][:80]!r}")


def _closing_brace(text: str, position: int) -> int:
    depth = 1
    for brace in re.compile("[{}]").finditer(text, position):
        depth += 1 if brace[0] == "{" else -1
        if not depth:
            return brace.start()
    raise InvalidPtx("the text ends inside a function")


def _function(found: re.Match[str], body: str, line: int) -> Function:
    def declare_all(text: str | None) -> list[Variable]:
        return [v for part in (text or "").split(",") if part.strip() for v in _declare(part)]

    directives = {
        name: tuple(map(int, re.findall(r"\d+", values)))
        for name, values in re.findall(r"\.(\w+)([\d\s,]*)", found["directives"])
    }
    results, parameters = declare_all(found["results"]), declare_all(found["parameters"])
    is_kernel = found["kind"] == "entry"
    return Function(found["name"], is_kernel, results, parameters, directives, body, line)


def _declare(text: str) -> Iterator[Variable]:
    problem = InvalidPtx(f"the declaration {' '.join(text.split())[:80]!r} cannot be parsed")
    found = _DECLARATION.fullmatch(text)
    if not found:
        raise problem
    # What follows `.ptr` describes the memory pointed to, not the parameter.
    attributes = found["words"].partition(".ptr")[0]
    words = re.findall(r"\.(\w+)", attributes)
    space = next((word for word in words if word in _SPACES), None)
    type_ = next((word for word in words if _TYPE.fullmatch(word)), None)
    if space is None or type_ is None:
        raise problem
    components = next((n for n in (2, 4, 8) if f"v{n}" in words), 1)
    element = -(-type_bits(type_) // 8) * components
    aligned = re.search(r"\.align\s+(\d+)", attributes)
    values = split_operands(re.sub("[{}]", "", found["values"] or ""))
    for name in found["names"].split(","):
        declarator = _DECLARATOR.fullmatch(name)
        if not declarator:
            raise problem
        extents = [int(n or len(values)) for n in re.findall(r"\[\s*(\d*)", declarator[3])]
        yield Variable(
            name=declarator[1],
            space=space,
            type=type_,
            size=element * math.prod(extents),
            alignment=max(1, int(aligned[1])) if aligned else element,
            initializer=values,
            external="extern" in words,
            count=int(declarator[2]) if declarator[2] else None,
            components=components,
        )
