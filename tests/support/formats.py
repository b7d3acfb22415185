"""A small chat template for each format of tool calls, with the habits of its models."""

from functools import cache

import numpy as np
from llguidance import LLMatcher, LLParserLimits

import faultbook_errors as errors
from faultbook_llm import Sampling
from faultbook_llm.api import chat
from faultbook_llm.api.transcript import Transcript
from faultbook_llm.checkpoint.container import Folder
from faultbook_llm.engine import matcher
from faultbook_llm.engine.sequence import Token
from faultbook_llm.text.processor import Processor

from .checkpoints import byte_tokenizer
from .prompts import adding, folder_of, token, write_folder

END = 2
ASKING = [{"role": "user", "content": "Go."}]


def template(calls, start="", opening="", before=""):
    """`calls` writes those of the message `m`, whose functions are `fs`."""
    return (
        before + "{% if tools %}<s>tools {{ tools | tojson }}</s>{% endif %}"
        "{% for m in messages %}" + start + "<s>{{ m.role }} {{ m.content }}{% if m.tool_calls %}"
        "{% set fs = m.tool_calls | map(attribute='function') | list %}" + calls + "{% endif %}</s>"
        "{% endfor %}{% if add_generation_prompt %}<s>assistant " + opening + "{% endif %}"
    )


_BARE = (
    "{% macro bare(v) %}{% if v is string %}<|\"|>{{ v }}<|\"|>{% elif v is mapping %}{{ '{' }}"
    "{% for k, x in v | dictsort %}{{ ',' if not loop.first }}{{ k }}:{{ bare(x) }}{% endfor %}}"
    "{% elif v is sequence %}[{% for x in v %}{{ ',' if not loop.first }}{{ bare(x) }}{% endfor %}]"
    "{% elif v is boolean %}{{ v | tojson }}{% else %}{{ v }}{% endif %}{% endmacro %}"
)
_THINKS = "{{ '<think>\\n' if enable_thinking }}{# </think> #}"
_BREAK = "{{ '\\n' if not loop.first }}"
_PAIR_TAGS = [
    f"<{end}{x}>" for x in ("tool_call", "arg_key", "arg_value", "think") for end in ("", "/")
]


def _pairs(gap):
    calls = (
        "{% for f in fs %}{{ gap if not loop.first }}<tool_call>{{ f.name + gap }}"
        "{% for k, v in f.arguments | items %}<arg_key>{{ k }}</arg_key>" + gap + "<arg_value>"
        "{{ v if v is string else v | tojson }}</arg_value>{{ gap }}{% endfor %}</tool_call>"
        "{% endfor %}"
    )
    return template(calls, before=f"{{% set gap = {gap!r} %}}")


# Each format's template, its special tokens, and its other added tokens.
FORMATS = {
    "Hermes": (
        template(
            "{% for f in fs %}"
            + _BREAK
            + "<tool_call>\n{{ f | tojson }}\n</tool_call>{% endfor %}",
            opening=_THINKS,
        ),
        [],
        ["<tool_call>", "</tool_call>", "<think>", "</think>"],
    ),
    "Qwen3-Coder": (
        template(
            "{% for f in fs %}" + _BREAK + "<tool_call>\n<function={{ f.name }}>\n"
            "{% for k, v in f.arguments | items %}<parameter={{ k }}>\n"
            "{{ v | tojson if v is iterable and v is not string else v }}\n</parameter>\n"
            "{% endfor %}</function>\n</tool_call>{% endfor %}",
            opening=_THINKS,
        ),
        [],
        ["<tool_call>", "</tool_call>", "<think>", "</think>"],
    ),
    "Gemma 4": (
        template(
            "{% for f in fs %}<|tool_call>call:{{ f.name }}{{ bare(f.arguments) }}<tool_call|>"
            "{% endfor %}",
            before=_BARE + "{# <|channel>thought #}",
        ),
        ["<|tool_call>", "<tool_call|>", '<|"|>', "<|channel>", "<channel|>"],
        [],
    ),
    "gpt-oss": (
        "{% for t in tools or [] %}{{ t.function.name + t.function.description }}{% endfor %}"
        "{% for m in messages if m.role != 'system' or m == messages[0] %}{% if m.tool_calls %}"
        "{{ raise_exception('text or thinking') if m.content and m.thinking }}"
        "{% if m.content or m.thinking %}<|start|>assistant<|channel|>analysis<|message|>"
        "{{ m.content or m.thinking }}<|end|>{% endif %}{% set f = m.tool_calls[0].function %}"
        "<|start|>assistant to=functions.{{ f.name }}<|channel|>commentary json<|message|>"
        "{{ f.arguments | tojson }}<|call|>{% else %}<|start|>{{ m.role }}"
        "{{ '<|channel|>final' if m.role == 'assistant' }}<|message|>{{ m.content }}<|end|>"
        "{% endif %}{% endfor %}{{ '<|start|>assistant' if add_generation_prompt }}",
        [f"<|{name}|>" for name in ("start", "end", "channel", "message", "call", "constrain")],
        [],
    ),
    "GLM-4.5": (_pairs("\n"), [], _PAIR_TAGS),
    # Here the arguments' tags are special tokens, so that both kinds are tried.
    "GLM-4.7": (_pairs(""), _PAIR_TAGS[2:6], _PAIR_TAGS[:2] + _PAIR_TAGS[6:]),
    "LFM2": (
        template(
            "<|tool_call_start|>[{% for f in fs %}{{ ', ' if not loop.first }}{{ f.name }}("
            "{% for k, v in f.arguments | items %}{{ ', ' if not loop.first }}{{ k }}="
            "{{ v | tojson if v is mapping else '%r' % (v,) }}"
            "{% endfor %}){% endfor %}]<|tool_call_end|>",
            before="{# <|im_start|> List of tools: #}",
        ),
        ["<|tool_call_start|>", "<|tool_call_end|>"],
        [],
    ),
    "Nemotron": (
        template("<TOOLCALL>{{ fs | tojson }}</TOOLCALL>", opening=_THINKS),
        [],
        ["<TOOLCALL>", "</TOOLCALL>", "<think>", "</think>"],
    ),
    "Granite 3": (template("<|tool_call|>{{ fs | tojson }}"), ["<|tool_call|>"], []),
    "Mistral": (template("[TOOL_CALLS]{{ fs | tojson }}"), ["[TOOL_CALLS]"], []),
    "Mistral Small": (
        template(
            "{% for f in fs %}[TOOL_CALLS]{{ f.name }}[ARGS]{{ f.arguments | tojson }}{% endfor %}",
            before="{# [THINK] #}",
        ),
        ["[TOOL_CALLS]", "[ARGS]", "[THINK]", "[/THINK]"],
        [],
    ),
    "Llama 3": (
        template(
            "{{ {'name': fs[0].name, 'parameters': fs[0].arguments} | tojson }}",
            before="{# ipython #}",
        ),
        ["<|python_tag|>"],
        [],
    ),
}


def tool(name="f", strict=False, **properties):
    return with_schema(name, {"type": "object", "properties": properties}, strict)


def with_schema(name, schema, strict=False):
    function = {"name": name, "description": "", "parameters": schema}
    return {"type": "function", "function": function | ({"strict": True} if strict else {})}


class Speaker:
    """The text layer of a model of some format, with no weights. A test says what it replies."""

    def __init__(self, path, name, source=None, **config):
        own, special, plain = FORMATS[name]
        added = [token(text, special=text in special) for text in special + plain]
        self.marks = special + plain
        files = folder_of(adding(byte_tokenizer(), *added), config)
        folder = Folder(write_folder(path, files, source or own))
        self.processor = Processor(folder, errors.UnsupportedVisionContract("none"), 1 << 20)
        self.tokenizer = self.processor.tokenizer
        self._table = cache(lambda: matcher._table(*self.tokenizer.vocabulary[:4], [END]))

    def prompt(self, messages, **options):
        ids = chat.encode(self.processor, messages, options)[0].ids
        return self.tokenizer.decode(ids, specials=True)

    def request(self, sampling=None, **options):
        return chat.prepare(self.processor, ASKING, sampling or Sampling(), options)

    def hear(self, request, reply, ending="stop"):
        """The completion of a reply, which is text or ids. Streamed or whole, it is the same."""
        ids = self.tokenizer.encode(reply, framed=False) if isinstance(reply, str) else reply
        ids, found = ids + [END] * (ending == "stop"), []
        for unread in False, True:
            stops = tuple(request.sampling.stop)
            parser = request.parser and request.parser()
            heard = Transcript(self.tokenizer, request.prompt.ids, stops, parser, request.one_call)
            for at, number in enumerate(ids, 1):
                heard.add(Token(number, None, ending if at == len(ids) else None), unread)
                if heard.completion:
                    break
            found.append(heard.completion)
        assert found[0] == found[1]
        return found[0]

    def written(self, calls):
        """What the template writes for these calls, as the model would reply."""
        entries = [{"id": "abcd12345", "function": {"name": n, "arguments": a}} for n, a in calls]
        turn = {"role": "assistant", "content": "", "tool_calls": entries}
        text = self.processor._template._render([turn], {}, False)
        return (
            text.removeprefix("<s>assistant ")
            .removeprefix("<|start|>assistant")
            .removesuffix("</s>")
        )

    def matcher(self, request):
        found = LLMatcher(
            self._table(),
            request.sampling._grammar,
            log_level=0,
            limits=LLParserLimits(verbose_errors=False),
        )
        found.compute_bitmask()
        if found.is_error():
            raise errors.InvalidConstraint(found.get_error())
        return found

    def allows(self, request, reply):
        walker = self.matcher(request)
        return walker.consume_tokens([*self.tokenizer.encode(reply, framed=False), END])

    def babble(self, request, dice, most=400, start=""):
        """Random ids that the grammar allows up to its end, or None if they run on too long."""
        walker, ids = self.matcher(request), self.tokenizer.encode(start, framed=False)
        assert walker.consume_tokens(ids), start
        closers = self.tokenizer.encode("\"')}]>,\n", framed=False)
        phrases = [*self.marks, "\n</parameter>\n", "</function>", "<parameter=a>", '{"name": "']
        while len(ids) < most:
            bits = np.unpackbits(
                np.frombuffer(walker.compute_bitmask(), np.uint8), bitorder="little"
            )
            assert not walker.get_error(), self.tokenizer.decode(ids, specials=True)
            allowed = np.flatnonzero(bits).tolist()
            if END in allowed and (len(allowed) == 1 or dice.random() < 0.2):
                return ids
            phrase = dice.choice(phrases)
            spelt = [i for c in phrase for i in self.tokenizer.encode(c, framed=False)]
            wanted = dice.choice(
                [spelt, self.tokenizer.encode(phrase, framed=False), [dice.choice(closers)]]
            )
            if dice.random() < 0.3 or not (
                bits[wanted[0]] and walker.validate_tokens(wanted) == len(wanted)
            ):
                wanted = [dice.choice([i for i in allowed if i != END])]
            walker.consume_tokens(wanted)
            ids += wanted
        return None
