"""Replies in each family's own format parse the same, however they are cut into pieces."""

import itertools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import faultbook_errors as errors
from faultbook_llm import ToolCall
from faultbook_llm.checkpoint.config import Config
from faultbook_llm.text.replies.parser import ReplyParser
from faultbook_llm.text.replies.template import read_template

SCHEMAS = {"f": {"properties": {"n": {"type": "integer"}, "s": {"type": "string"}}}, "g": {}}
F, G = ToolCall("f", {"n": 2, "s": "7"}), ToolCall("g", {})
F_JSON, G_JSON = '{"name": "f", "arguments": {"n": 2, "s": "7"}}', '{"name": "g", "arguments": {}}'
QWEN, XML = "<tool_call> </think>", "<tool_call><function=<parameter="
HARMONY = "<|channel|>analysis <|channel|>final <|channel|>commentary"
ANALYSIS = "<|channel|>analysis<|message|>Hm<|end|><|start|>assistant"
CALL = {"type": "function", "function": {"name": "{name}", "arguments": "{content}"}}
CHANNELS = {
    "start_anchor": "<|start|>",
    "fields": {
        "thinking": {"open": "<|ch|>analysis<|m|>", "close": "<|end|>"},
        "content": {"open": "<|ch|>final<|m|>", "close": ["<|end|>", "<|end|>!"]},
        "tool_calls": {
            "open_pattern": r"<\|ch\|>to=(?P<name>\w+).*?<\|m\|>",
            "close": "<|call|>",
            "content": "json",
            "content_args": {"unquoted_keys": True, "string_delims": [["«", "»"]]},
            "transform": CALL,
            "repeats": True,
        },
    },
}


def own(**calls):
    return {
        "start_anchor": "A:",
        "fields": {"content": {"close_pattern": "$"}, "tool_calls": calls},
    }


PYTHON = own(
    open="<c>",
    close="</c>",
    content="python-call-list",
    transform_each=True,
    transform={"name": "{name}", "arguments": "{arguments}"},
)
LINES = own(open_pattern=r"@(?P<name>\w+)\n", close="@.", content="kv-lines", transform=CALL)

# The chat template or the response template, the reply, and its reasoning, text and calls.
CASES = {
    "qwen": (
        QWEN,
        f"<think>\nHm <b>.\n</think>\n\nOn it.\n<tool_call>\n{F_JSON}\n</tool_call>\n"
        f"<tool_call>\n{G_JSON}\n</tool_call>",
        "Hm <b>.",
        "On it.",
        [F, G],
    ),
    "qwen, text alone": (QWEN, "a < b <tool <thin\n\nc\n", "", "a < b <tool <thin\n\nc", []),
    "qwen, a call while thinking": (QWEN, "<think>use <tool_call>", "use <tool_call>", "", []),
    "qwen, not JSON": (
        QWEN,
        "See <tool_call>{oops}</tool_call> it",
        "",
        "See <tool_call>{oops}</tool_call> it",
        [],
    ),
    "qwen, cut short": (QWEN, '<tool_call>{"name": "f"', "", '<tool_call>{"name": "f"', []),
    "qwen, NaN": (QWEN, t := '<tool_call>{"name": "f", "arguments": {"n": NaN}}', "", t, []),
    "granite 4, arguments as text": (
        "<tool_call>",
        '<tool_call>{"name": "g", "arguments": "{}"}</tool_call>',
        "",
        "",
        [G],
    ),
    "qwen coder": (
        XML,
        "<tool_call>\n<function=f>\n<parameter=n>\n2\n</parameter>\n<parameter=s>\n7\n</parameter>\n</function>\n</tool_call>",
        "",
        "",
        [F],
    ),
    "granite 3": ("<|tool_call|>", f"<|tool_call|>[{F_JSON}, {G_JSON}]", "", "", [F, G]),
    "mixtral": ("[TOOL_CALLS]", f"[TOOL_CALLS] [{F_JSON}, {G_JSON}]", "", "", [F, G]),
    "mistral": (
        "[TOOL_CALLS] [ARGS] [THINK]",
        '[THINK]Hm[/THINK]Yes[TOOL_CALLS]f[ARGS]{"n": 2, "s": "7"}[TOOL_CALLS]g[CALL_ID]a1[ARGS]{}',
        "Hm",
        "Yes",
        [F, G],
    ),
    "llama": ("ipython", F_JSON.replace("arguments", "parameters"), "", "", [F]),
    "llama, tagged": ("ipython", f"<|python_tag|>{G_JSON}", "", "", [G]),
    "llama, other JSON": ("ipython", 'So {"name": "Ann"}', "", 'So {"name": "Ann"}', []),
    "gemma": ("nothing", "<think>a</think> <tool_call>", "", "<think>a</think> <tool_call>", []),
    "gemma 4": (
        "<|channel>thought <|tool_call>call:",
        '<|channel>thought\nHm<channel|>Ok<|tool_call>call:f{n:2,s:<|"|>7<|"|>}<tool_call|>',
        "Hm",
        "Ok",
        [F],
    ),
    "gpt-oss": (HARMONY, f"{ANALYSIS}<|channel|>final<|message|>Ok", "Hm", "Ok", []),
    "gpt-oss, at once": (HARMONY, "<|channel|>final<|message|>Go to it", "", "Go to it", []),
    "gpt-oss, a call": (
        HARMONY,
        f"{ANALYSIS}<|channel|>commentary<|message|>On it<|end|><|start|>assistant"
        "<|channel|>commentary to=functions.g <|constrain|>json<|message|>{}",
        "Hm",
        "On it",
        [G],
    ),
    "gpt-oss, a call as its template writes one": (
        HARMONY,
        f"{ANALYSIS} to=functions.g<|channel|>commentary json<|message|>{{}}<|call|>",
        "Hm",
        "",
        [G],
    ),
    "own, channels": (
        CHANNELS,
        "<|ch|>analysis<|m|>Hm<|end|>bot<|ch|>to=f json<|m|>"
        "{n:2,s:«7»}<|call|><|ch|>final<|m|>Ok<|end|>!",
        "Hm",
        "Ok",
        [F],
    ),
    "own, Python": (PYTHON, "A\n<c>[f(n=2, s='7'), g()]</c> B\n", "", "A\n B", [F, G]),
    "own, Python code": (PYTHON, "<c>[f(n=open('x'))]</c>", "", "<c>[f(n=open('x'))]</c>", []),
    "own, lines": (LINES, "@f\nn: 2\ns: 7\n@.", "", "", [F]),
}


def template_of(source, folder):
    own = {"response_template": source} if isinstance(source, dict) else {}
    return read_template(Config(own, folder), "" if own else source)


def parsed(template, pieces, begun="", schemas=SCHEMAS):
    parser = ReplyParser(template.fields_for(schemas), schemas, begun)
    parts = [parser.add(piece) for piece in pieces] + [parser.add("", last=True)]
    calls = [call for part in parts for call in part.calls]
    return "".join(p.reasoning for p in parts), "".join(p.text for p in parts), calls


@pytest.mark.parametrize("name", CASES)
def test_a_reply_parses_the_same_however_it_is_cut(name, tmp_path):
    source, reply, *wanted = CASES[name]
    template = template_of(source, tmp_path)
    assert parsed(template, [reply]) == parsed(template, reply) == tuple(wanted)

    @settings(derandomize=True, deadline=None, max_examples=25, database=None)
    @given(st.sets(st.integers(0, len(reply))), st.integers(0, len(reply)))
    def check(cuts, end):
        pieces = [reply[a:b] for a, b in itertools.pairwise([0, *sorted(cuts), len(reply)])]
        assert parsed(template, pieces) == tuple(wanted)
        assert parsed(template, reply[:end]) == parsed(template, [reply[:end]])

    check()


def test_text_is_passed_on_as_soon_as_it_is_certain(tmp_path):
    parser = ReplyParser(template_of(QWEN, tmp_path).fields_for(SCHEMAS), SCHEMAS, "")
    assert [parser.add(piece).text for piece in ("Hi <to", "p", " x")] == ["Hi", " <top", " x"]
    assert parser.add(f"<tool_call>{G_JSON}</tool_call>").calls == [G]


def test_the_prompt_may_have_begun_the_reasoning(tmp_path):
    template = template_of(QWEN, tmp_path)
    for prompt, wanted in {
        "user: <think> bot:<think>\n": ("a", "b", []),
        "bot:<think>\n\n</think>\n\n": ("", "a</think>b", []),
        "user: <think> bot:": ("", "a</think>b", []),
    }.items():
        assert parsed(template, "a</think>b", template.begun(prompt)) == wanted


def test_without_tools_a_call_is_text(tmp_path):
    reply = f"<tool_call>{G_JSON}</tool_call>"
    assert parsed(template_of(QWEN, tmp_path), reply, schemas={}) == ("", reply, [])


@pytest.mark.parametrize(
    "fields",
    [
        None,
        {"content": 3},
        {"content": {"open_pattern": "("}},
        {"content": {"content": "toml"}},
        {"content": {"opens": "x"}},
    ],
    ids=str,
)
def test_a_response_template_that_cannot_be_followed_is_refused(fields, tmp_path):
    with pytest.raises(errors.ModelError) as caught:
        template_of({"start_anchor": "A", "fields": fields}, tmp_path)
    assert caught.value.key == "response_template"


def test_a_special_token_that_quotes_strings_reaches_the_parser(tmp_path):
    parser = ReplyParser(template_of("<|tool_call>call:", tmp_path).fields_for(SCHEMAS), SCHEMAS)
    assert parser.needs("<|tool_call>") and not parser.needs("<turn|>")
    parser.add("<|tool_call>call:f{s:")
    assert parser.needs('<|"|>')
