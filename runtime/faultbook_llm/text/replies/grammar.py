"""The grammar of a whole reply: free reasoning, and then tool calls or an answer of some form."""

from faultbook_errors import ToolsNotEnforceable

from ...request.grammar import Grammar, Serialized
from ...request.schemas import enforceable
from ..tokenizer import Tokenizer
from ..tools import Tools
from .formats import CallFormat
from .parser import ReplyParser
from .rules import ANY_TEXT, Rules, either, without


def reply_grammar(
    parser: ReplyParser,
    form: CallFormat | None,
    tools: Tools,
    answer: Grammar | None,
    tokenizer: Tokenizer,
) -> Serialized:
    """`parser` has read what the prompt holds of the reply."""
    if tools.schemas and form is None:
        raise ToolsNotEnforceable()
    rules, endings, optional = Rules(tokenizer), [], None
    headers = (f.opens[0] for f in parser.fields if f.kind == "text" and f.opens)
    header = "" if parser.has_answered else next(headers, "")
    if answer and not tools.required:
        endings.append(f"{rules.marks(header)} {rules.include(answer)}")
    if form and tools.schemas:
        opening = "".join(form.parts[:2])
        mark, token = rules.first(opening)
        is_free = not (answer or tools.required)
        start = rules.until(opening) if is_free and not header else rules.marks(opening)
        endings.append(f"{start} {_calls(rules, form, tools)}")
        if is_free:
            endings.append(
                f"{rules.marks(header)} {rules.terminal(f'{ANY_TEXT} & {without(mark)}')}"
            )
        elif not (tools.required or header):
            optional = token
    start = either(endings)
    reasoning = next((field for field in parser.fields if field.kind == "reasoning"), None)
    if reasoning and reasoning.opens and reasoning.closes:
        rest = rules.until(reasoning.closes[0] + reasoning.after)
        if parser.is_reasoning:
            start = f"{rest} {start}"
        elif not (parser.has_reasoned or parser.has_answered):
            start = f"({rules.marks(reasoning.opens[0])} {rest})? {start}"
    grammar = rules.finish(start)
    grammar.optional = optional
    return grammar


def _calls(rules: Rules, form: CallFormat, tools: Tools) -> str:
    """One call or more, from the first one's name on."""
    _, before, between, after, end = form.parts
    options = [
        f"{rules.marks(between, after=name)} {form.syntax.rule(rules, enforceable(schema))}"
        for name, schema in tools.allowed.items()
    ]
    call, more = rules.rule(f"{either(options)} {rules.marks(after)}"), ""
    if tools.parallel and form.separator is not None:
        more = f"({rules.marks(form.separator + before)} {call})*"
    return f"{call} {more} {rules.marks(end)}"
