"""Text to tree, with what YAML refuses or misreads explained in the catalog's terms."""

import re

import yaml

from faultbook.catalog.compose import Budget, Composer, Unreadable
from faultbook.catalog.encoding import source_file, span_at
from faultbook.catalog.events import LOADER
from faultbook.catalog.tree import Node, Text
from faultbook.diagnostics import Report, SourceFile, Span

# Each repair parses the file again, so their number is bounded by the text that they cost.
REPAIR_BYTES = 4 * 1024 * 1024
MAX_REPAIRS = 50

PROSE_KEYS = ("message", "detail", "help", "guide", "doc", "title", "deprecated")

_PROSE = re.compile(rf"(\s*(?:- )?(?:{'|'.join(PROSE_KEYS)}): +)([^\s|>].*)")
# A real comment has a space after its mark, and seldom opens with a number.
_CUT = re.compile(r" +#\S| # \d")
_BRACKETED_TYPE = re.compile(r"(?<=: )[\w. |]+\[[^{}:]*\](?: *\| *[\w.]+)*(?= *[,}])")
# What commonly lies behind a syntax error, by its sign on that line or the one before.
_SIGNS = {
    r"(?m)^ *\t(?![\t ]*[\"\]}])": "indent with spaces, not tabs",
    "\xa0": "there is a no-break space here or on the line above; use a plain one",
    r"(?i)\\ud[89ab]": "write the character itself, not its two escapes",
    r"(?m)^```": "remove the Markdown fence",
    r"(?m)^\s*/[/*]": "JSON has no comments, and YAML's start with `#`",
}


def parse(name: str, text: str, budget: Budget, report: Report) -> Node | None:
    """Return None, after a diagnostic, if the text holds no readable document."""
    file = source_file(name, text)
    spent = budget.nodes, budget.text
    for _ in range(1 + min(MAX_REPAIRS, REPAIR_BYTES // (len(text) + 1))):
        budget.nodes, budget.text = spent
        try:
            node = Composer(text, file, budget, report).document()
        except Unreadable:
            return None
        except yaml.reader.ReaderError as error:
            code = error.character
            hint = f"remove it, or write \\u{code:04x} between double quotes"
            span = span_at(name, text, text.find(chr(code)))
            report.error(span, f"YAML does not allow the character U+{code:04X}", hint)
            return None
        except yaml.MarkedYAMLError as error:
            repaired = _explain(error, source_file(name, text).lines, file, report)
            if repaired is None:
                return None
            text = "\n".join(repaired)
            continue
        if node is None:
            hint = "remove it; `faultbook init` writes a catalog to start from"
            report.error(Span(file, 0, 0, 0, 1), "this file is empty", hint)
        return node
    return None


def warn_of_cut_text(text: Text, report: Report) -> None:
    """`message: expert #3 is missing` is valid YAML, but means `message: expert`."""
    span = text.span
    line = span.file.lines[span.end_line] if text.plain else ""
    if _CUT.match(line, span.end_column):
        rest = line[span.end_column :]
        start = span.end_column + rest.index("#")
        comment = Span(span.file, span.end_line, start, span.end_line, len(line))
        hint = f"if it is part of the text, quote it: {quoted(text + rest.rstrip())}"
        report.warning(comment, "YAML takes the rest of this line as a comment", hint)


def _explain(
    error: yaml.MarkedYAMLError, lines: list[str], file: SourceFile, report: Report
) -> list[str] | None:
    """Report the error. If quotes would mend it, return the mended lines, to look further."""
    mark = error.problem_mark or error.context_mark
    number, column = (mark.line, mark.column) if mark else (0, 0)
    line = lines[number] if number < len(lines) else ""
    prose = _PROSE.fullmatch(line.rstrip())
    if prose and column >= prose.start(2) and not _is_scalar(prose.group(2)):
        start, end, what = *prose.span(2), "text"
    elif (typed := _BRACKETED_TYPE.search(line)) and typed.start() <= column <= typed.end():
        start, end, what = *typed.span(), "type"
    else:
        span = Span(file, number, column, number, column + 1)
        related = None
        if (opening := error.context_mark) and opening.line != number and error.context:
            place = Span(file, opening.line, opening.column, opening.line, opening.column + 1)
            related = (place, f"{error.context} that starts here")
        nearby = "\n".join(lines[max(0, number - 1) : number + 1])
        hint = next((hint for sign, hint in _SIGNS.items() if re.search(sign, nearby)), "")
        report.error(span, f"this is not valid YAML: {error.problem}", hint, related)
        return None
    value = line[start:end]
    if what == "text" and len(value) > 1 and value[0] == value[-1] == '"':
        value = value[1:-1]
    safe = quoted(value)
    span = Span(file, number, start, number, end)
    report.error(span, f"YAML cannot read this {what} as it is written", f"quote it: {safe}")
    return [*lines[:number], line[:start] + safe + line[end:], *lines[number + 1 :]]


def _is_scalar(value: str) -> bool:
    """Eight events are a stream, a document and a mapping around one key and one value."""
    try:
        return len(list(yaml.parse(f"key: {value}", Loader=LOADER))) == 8
    except yaml.YAMLError:
        return False


def quoted(text: str) -> str:
    if '"' in text or "\\" in text:
        return "'" + text.replace("'", "''") + "'"
    return f'"{text}"'
