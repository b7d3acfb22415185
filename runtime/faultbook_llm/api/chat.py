"""A conversation made ready to answer: its prompt, its grammar, and a reader for the reply."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, TypedDict

from faultbook_errors import InvalidSetting, ToolsNotSupported

from ..request.encoded import Encoded
from ..request.sampling import Sampling
from ..text.messages import Message, as_text
from ..text.processor import Processor
from ..text.replies.grammar import reply_grammar
from ..text.replies.parser import ReplyParser
from ..text.tools import Tool, Tools

# The most of a prompt's last tokens that can belong to the reply.
_BEGUN_TOKENS = 4096


class ChatOptions(TypedDict, total=False):
    # Tools are written as in OpenAI's API.
    tools: Sequence[Tool]
    # "auto", "none", "required", or the name of the tool to call.
    tool_choice: str
    parallel_tool_calls: bool
    # Variables for the chat template, such as `enable_thinking`.
    chat_template_kwargs: Mapping[str, Any]
    # Go on with the last message, instead of answering it.
    continue_final_message: bool
    # Reasoning is closed for the model once it has taken this many tokens.
    max_reasoning_tokens: int | None


class ReasoningLimit(NamedTuple):
    tokens: int
    # The tokens with which the model would close its reasoning.
    closing: list[int]


class Request(NamedTuple):
    """All that is needed to start a stream, for a conversation or for a plain prompt."""

    prompt: Encoded
    sampling: Sampling
    # This makes the reply's parser. It is None if the reply can only be text.
    parser: Callable[[], ReplyParser] | None = None
    # Whether the reply ends at its first tool call.
    one_call: bool = False
    reasoning_limit: ReasoningLimit | None = None


def encode(
    processor: Processor, messages: Sequence[Message], options: ChatOptions
) -> tuple[Encoded, Tools]:
    """The conversation's prompt, and its checked tools."""
    if unknown := options.keys() - ChatOptions.__annotations__.keys():
        raise InvalidSetting.UnknownKeyword(
            repr(min(unknown)), ", ".join(ChatOptions.__annotations__)
        )
    choice, parallel = options.get("tool_choice", "auto"), options.get("parallel_tool_calls", True)
    tools = Tools(options.get("tools") or (), choice, bool(parallel))
    variables = options.get("chat_template_kwargs")
    continues = bool(options.get("continue_final_message"))
    return processor.encode_chat(messages, tools.shown, variables, continues), tools


def prepare(
    processor: Processor,
    messages: Sequence[Message],
    sampling: Sampling,
    options: ChatOptions,
) -> Request:
    """Encode a conversation, and add the parser and the grammar that its reply needs."""
    prompt, tools = encode(processor, messages, options)
    limit = _reasoning_limit(processor, options.get("max_reasoning_tokens"))
    template, tokenizer = processor.response_template, processor.required_tokenizer()
    if tools.schemas and not (template.calls or template.find("calls")):
        raise ToolsNotSupported()
    # A reply that can hold no calls, channels or reasoning needs no parser.
    if not (tools.schemas or template.start or template.find("reasoning")):
        return Request(prompt, sampling)
    # The prompt may hold the start of the reply, such as an opened reasoning block.
    begun = template.begun(tokenizer.decode(prompt.ids[-_BEGUN_TOKENS:], specials=True))
    if options.get("continue_final_message") and not template.start:
        begun = as_text(messages[-1].get("content") or "")
    answer_constraint = sampling._constraint
    # One grammar holds the whole reply, if either the answer or the calls must fit a form.
    enforced = bool(answer_constraint or tools.enforced)
    fields = template.fields_for(tools.schemas, enforced=enforced)
    constrained = bool(answer_constraint) and not tools.required
    parser = partial(
        ReplyParser, fields, tools.schemas, begun, constrained=constrained, enforced=enforced
    )
    if enforced:
        grammar = reply_grammar(parser(), template.calls, tools, answer_constraint, tokenizer)
        sampling = replace(sampling, json_schema=None, regex=None, grammar=grammar)
    return Request(prompt, sampling, parser, not tools.parallel, limit)


def _reasoning_limit(processor: Processor, tokens: int | None) -> ReasoningLimit | None:
    if tokens is None:
        return None
    if isinstance(tokens, bool) or not isinstance(tokens, int) or tokens < 1:
        raise InvalidSetting.Positive("max_reasoning_tokens", repr(tokens))
    if not (reasoning := processor.response_template.find("reasoning")):
        return None
    if not reasoning.closes:
        raise InvalidSetting.UnclosedReasoning(str(tokens))
    closing = reasoning.closes[0] + reasoning.after
    return ReasoningLimit(tokens, processor.required_tokenizer().encode(closing, framed=False))
