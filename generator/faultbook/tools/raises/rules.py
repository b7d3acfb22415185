"""The rules of `lint` that hold what code says of its errors against what it may raise."""

import ast
import re
from collections.abc import Iterator
from typing import NamedTuple

from docstring_parser import parse

from faultbook.diagnostics import listed
from faultbook.tools.modules import Module
from faultbook.tools.raises import values as v
from faultbook.tools.raises.analysis import Analysis, Answer


class Finding(NamedTuple):
    module: Module
    rule: str
    node: ast.expr
    message: str
    hint: str
    # Where the finding may be allowed, if not at `node`.
    owner: v.Definition | None = None


def check(analysis: Analysis) -> Iterator[Finding]:
    for name, answers in analysis.answers.items():
        for answer in answers:
            yield from _check_docstring(analysis, name, answer)
            yield from _check_responses(analysis, name, answer)
    for module in analysis.modules:
        yield from _check_handlers(analysis, module)


def _check_docstring(analysis: Analysis, name: str, answer: Answer) -> Iterator[Finding]:
    program, node = analysis.program, answer.node
    text, first = ast.get_docstring(node) or "", node.body[0]
    # The colons of a link, as in :exc:`Gone`, would be taken for the end of an entry's name.
    text = re.sub(r":(?:py:)?(?:class|exc|obj):(?=`)", "", text)
    entries = parse(text).raises if "raise" in text.lower() else []
    if not entries or not isinstance(first, ast.Expr):
        return
    # A name may be dotted, or in the markup of a link, and one entry may have several.
    words = re.findall(r"\w[\w.]*", " ".join(each.type_name or "" for each in entries))
    known = {each.rpartition(".")[2]: each for e in answer.errors for each in program.ancestors(e)}
    known |= {program.label(each): each for each in program.members if program.is_followed(each)}
    known |= {label: program.name_of(cls) for label, cls in program.labelled.items()}
    named = {
        word: known[label]
        for word in words
        for label in (word.rpartition(".")[2], ".".join(word.split(".")[-2:]))
        if label in known
    }
    places = dict.fromkeys(named.values(), first.value)
    yield from _compare(analysis, name, answer, "raises-doc", first.value, {*places}, places)


def _check_responses(analysis: Analysis, name: str, answer: Answer) -> Iterator[Finding]:
    program, module = analysis.program, answer.module
    calls = [
        node
        for decorator in answer.node.decorator_list
        for node in ast.walk(decorator)
        if isinstance(node, ast.Call)
        if program.symbols.resolve(module, node.func) == f"{program.package}.fastapi.responses"
    ]
    shared = [
        keyword.value
        for decorator in answer.node.decorator_list
        for keyword in getattr(decorator, "keywords", ())
        if keyword.arg == "responses"
    ]
    if not answer.responses or v.UNKNOWN in answer.responses:
        return
    # A list that several routes share, or a router's, need not fit each of them exactly.
    arguments = (argument for call in calls for argument in call.args)
    own = {
        program.canonical(program.symbols.resolve(module, each) or ""): each for each in arguments
    }
    place = [*calls, *shared, *answer.node.decorator_list][0]
    declared = {*v.class_names(answer.responses)}
    yield from _compare(analysis, name, answer, "responses", place, declared, own)


def _compare(
    analysis: Analysis,
    name: str,
    answer: Answer,
    rule: str,
    place: ast.expr,
    declared: set[str],
    own: dict[str, ast.expr],
) -> Iterator[Finding]:
    """A class covers those below it, and a case covers its error."""
    program, short = analysis.program, answer.node.name
    where = "its docstring" if rule == "raises-doc" else "its `responses`"
    labels = {*map(program.label, declared)}
    missing = {
        program.label(error)
        for error in answer.errors
        if not program.ancestors(error) & declared and program.label(error) not in labels
    }
    if missing:
        message = f"`{short}` may raise {listed(sorted(missing))}, missing from {where}"
        hint = f"to see how, run `faultbook raises` with `--why {name} {min(missing)}`"
        yield Finding(answer.module, rule, place, message, hint, answer.node)
    # What a method documents is also the promise of those that override it.
    answers = [answer, *analysis.overrides(answer)]
    possible = {each for a in answers for error in a.errors for each in program.ancestors(error)}
    for cls, node in own.items() if all(each.complete for each in answers) else ():
        if program.is_followed(cls) and cls not in possible:
            message = f"`{short}` cannot raise `{_label(analysis, cls)}`, named in {where}"
            yield Finding(answer.module, rule, node, message, "remove it", answer.node)


def _check_handlers(analysis: Analysis, module: Module) -> Iterator[Finding]:
    program = analysis.program
    for handler in module.parents:
        if isinstance(handler, ast.ExceptHandler) and handler.type:
            for node in getattr(handler.type, "elts", [handler.type]):
                cls = program.canonical(program.symbols.resolve(module, node) or "")
                if program.is_followed(cls) and analysis.flow.handlers[handler].get(cls) is False:
                    message = f"nothing in this block can raise `{_label(analysis, cls)}`"
                    hint = (
                        "remove it; an error inside a group, as from a task group, needs `except*`"
                    )
                    yield Finding(module, "never-caught", node, message, hint)


def _label(analysis: Analysis, name: str) -> str:
    cls = analysis.program.declared.get(name)
    return cls.label if cls else analysis.program.label(name)
