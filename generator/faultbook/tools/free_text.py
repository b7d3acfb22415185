"""Finding sentences that code passes to an error, and that belong in the catalog."""

import ast
import re

_WORD = re.compile(r"(?<![^\s(])[A-Za-z']{2,}(?![^\s,:;.)])")
_VALUE = "\0"


def is_prose(node: ast.expr, scopes: list[ast.AST]) -> bool:
    """Whether it spells two words, or a word beside a value. Names are looked up in `scopes`."""
    for text in _spellings(node, scopes, set()):
        words = len(_WORD.findall(text))
        if words + (_VALUE in text) >= 2 and words and re.search(r"\s", text.strip()):
            return True
    return False


def _spellings(node: ast.expr, scopes: list[ast.AST], seen: set[str]) -> list[str]:
    """The texts that an expression may come to, as far as the source spells them."""
    match node:
        case ast.Constant(str() as text):
            return [text]
        case ast.JoinedStr(parts):
            inner = [p.value for p in parts if isinstance(p, ast.FormattedValue)]
            whole = "".join(str(p.value) if isinstance(p, ast.Constant) else _VALUE for p in parts)
            return [whole, *(text for each in inner for text in _spellings(each, scopes, seen))]
        case ast.BinOp(left, _, right):
            texts = [text for each in (left, right) for text in _spellings(each, scopes, seen)]
            return [f"{text} {_VALUE}" if text != text.strip() else text for text in texts]
        case ast.IfExp(_, first, second):
            choices = [first, second]
        case ast.BoolOp(_, values):
            choices = values
        case ast.Call(ast.Attribute(template, "format")):
            return [re.sub(r"\{[^{}]*\}", _VALUE, t) for t in _spellings(template, scopes, seen)]
        case ast.Name(name) if name not in seen:
            seen.add(name)
            choices = _assigned(name, scopes)
        case _:
            choices = []
    return [text for each in choices for text in _spellings(each, scopes, seen)]


def _assigned(name: str, scopes: list[ast.AST]) -> list[ast.expr]:
    """What the nearest scope that has the name assigns to it."""
    for scope in scopes:
        nodes = scope.body if isinstance(scope, ast.Module) else list(ast.walk(scope))
        values = [
            node.value
            for node in nodes
            if isinstance(node, ast.Assign | ast.AnnAssign | ast.AugAssign | ast.NamedExpr)
            for target in getattr(node, "targets", None) or [getattr(node, "target", None)]
            if node.value and getattr(target, "id", None) == name
        ]
        if values or any(isinstance(node, ast.arg) and node.arg == name for node in nodes):
            return values
    return []
