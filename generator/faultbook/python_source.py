"""Parsing a user's Python file, with places that diagnostics can show."""

import ast
import warnings
from collections.abc import Callable
from importlib.util import decode_source
from pathlib import Path

from faultbook.diagnostics import SourceFile, Span


def parse_python(
    path: Path, complain: Callable[[Span, str], None]
) -> tuple[SourceFile, ast.Module | None]:
    file = SourceFile(str(path), [])
    try:
        text = decode_source(path.read_bytes())
        file = SourceFile(str(path), text.split("\n"))
        with warnings.catch_warnings(action="ignore"):
            return file, ast.parse(text)
    except SyntaxError as error:
        line, column = max((error.lineno or 1) - 1, 0), max((error.offset or 1) - 1, 0)
        complain(Span(file, line, column, line, column + 1), f"cannot parse this: {error.msg}")
    except (ValueError, RecursionError, OSError) as error:
        complain(Span(file, 0, 0, 0, 1), f"cannot read this file: {error}")
    return file, None


def span_of(file: SourceFile, node: ast.stmt | ast.expr | ast.keyword | ast.alias) -> Span:
    line, end_line = node.lineno - 1, (node.end_lineno or node.lineno) - 1
    # Python counts columns in bytes.
    column = len(file.lines[line].encode()[: node.col_offset].decode())
    end_column = len(file.lines[end_line].encode()[: node.end_col_offset].decode())
    return Span(file, line, column, end_line, end_column)
