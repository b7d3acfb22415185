"""Finding sentences that code passes to an error, and that belong in the catalog."""

import ast
import logging
import re
from collections import defaultdict
from collections.abc import Iterator

from faultbook.tools.calls import bound
from faultbook.tools.modules import FUNCTIONS, Module
from faultbook.tools.symbols import Symbols

_WORD = re.compile(r"(?<![^\s(])[A-Za-z']{2,}(?![^\s,:;.)])")
_VALUE = "\0"
# A method with one of these names is most likely not the linted code's, unless `self` has it.
_COMMON_METHODS = {name for cls in (str, list, dict, set, logging.Logger) for name in dir(cls)}

# A value that reaches an error, with the module that spells it and the name that takes it.
Sink = tuple[Module, str, ast.expr]


def find_prose(sinks: list[Sink], modules: list[Module], symbols: Symbols) -> Iterator[Sink]:
    """Those that hold a sentence. Where one holds a parameter, its function's callers count."""
    calls: dict[str, list[tuple[Module, ast.Call]]] = defaultdict(list)
    for module in modules:
        for node in module.parents:
            if isinstance(node, ast.Call):
                name = symbols.resolve(module, node.func) or _last_name(node.func)
                calls[name.rpartition(".")[2]].append((module, node))
    followed = set()
    for module, key, value in sinks:  # The list grows as it is walked.
        reader = _Reader(module, symbols, value)
        if any(map(_is_sentence, reader.spellings(value))):
            yield module, key, value
        for function, parameter in reader.parameters:
            if (function, parameter) not in followed:
                followed.add((function, parameter))
                names = [each.arg for each in (*function.args.posonlyargs, *function.args.args)]
                names = names[1:] if names[:1] in (["self"], ["cls"]) else names
                for caller, call in calls[function.name]:
                    given = bound(call, names).get(parameter)
                    if given and _may_call(caller, call, module, function, symbols):
                        sinks.append((caller, parameter, given))


def _last_name(node: ast.expr) -> str:
    return getattr(node, "id", None) or getattr(node, "attr", "")


def _may_call(
    caller: Module, call: ast.Call, owner: Module, function: ast.AST, symbols: Symbols
) -> bool:
    name, target = _last_name(call.func), symbols.resolve(caller, call.func)
    if not isinstance(owner.parents[function], ast.ClassDef):
        is_local = caller is owner and isinstance(call.func, ast.Name)
        return is_local if target is None else target.rpartition(".")[0] == owner.name
    if target is not None:
        return target.startswith(f"{owner.name}.")
    # The type of a variable is not known, so a method goes by its name.
    receiver = getattr(call.func, "value", None)
    return receiver is not None and (name not in _COMMON_METHODS or _last_name(receiver) == "self")


def _is_sentence(text: str) -> bool:
    """Two words, or a word beside a value."""
    words = len(_WORD.findall(text))
    return bool(words and words + (_VALUE in text) >= 2 and re.search(r"\s", text.strip()))


class _Reader:
    def __init__(self, module: Module, symbols: Symbols, value: ast.expr) -> None:
        self._module, self._symbols = module, symbols
        enclosing = module.enclosing(value)
        self._scopes = [node for node in enclosing if isinstance(node, (*FUNCTIONS, ast.Module))]
        self._seen: set[str] = set()
        # The parameters whose text it met.
        self.parameters: list[tuple[ast.FunctionDef | ast.AsyncFunctionDef, str]] = []

    def spellings(self, node: ast.expr) -> list[str]:
        """The texts that an expression may come to, as far as the source spells them."""
        match node:
            case ast.Constant(str() as text):
                return [text]
            case ast.JoinedStr(parts):
                inner = [part.value for part in parts if isinstance(part, ast.FormattedValue)]
                pieces = [str(p.value) if isinstance(p, ast.Constant) else _VALUE for p in parts]
                return ["".join(pieces), *self._of_all(inner)]
            case ast.BinOp(left, _, right):
                texts = self._of_all([left, right])
                return [f"{text} {_VALUE}" if text != text.strip() else text for text in texts]
            case ast.IfExp(_, first, second):
                return self._of_all([first, second])
            case ast.BoolOp(_, values):
                return self._of_all(values)
            case ast.Call(ast.Attribute(template, "format")):
                return [re.sub(r"\{[^{}]*\}", _VALUE, text) for text in self.spellings(template)]
            case ast.Call(function, arguments) if self._is_outside_exception(function):
                return self._of_all(arguments)
            case ast.Name(name) if name not in self._seen:
                self._seen.add(name)
                return self._of_all(self._assigned(name))
        return []

    def _of_all(self, nodes: list[ast.expr]) -> list[str]:
        return [text for node in nodes for text in self.spellings(node)]

    def _is_outside_exception(self, node: ast.expr) -> bool:
        name = self._symbols.resolve(self._module, node) or ""
        is_exception = "builtins.BaseException" in self._symbols.ancestors(name)
        is_ours = any(map(self._symbols.member, self._symbols.ancestors(name)))
        return (is_exception or name.endswith(("Error", "Exception"))) and not is_ours

    def _assigned(self, name: str) -> list[ast.expr]:
        """What the nearest scope that has the name assigns to it."""
        for scope in self._scopes:
            nodes = scope.body if isinstance(scope, ast.Module) else list(ast.walk(scope))
            values = [
                node.value
                for node in nodes
                if isinstance(node, ast.Assign | ast.AnnAssign | ast.AugAssign | ast.NamedExpr)
                for target in getattr(node, "targets", None) or [getattr(node, "target", None)]
                if node.value and getattr(target, "id", None) == name
            ]
            is_parameter = any(isinstance(node, ast.arg) and node.arg == name for node in nodes)
            if is_parameter and isinstance(scope, FUNCTIONS) and not scope.name.startswith("__"):
                self.parameters.append((scope, name))
            if values or is_parameter:
                return values
        return []
