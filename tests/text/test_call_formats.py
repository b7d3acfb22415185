"""Each format's parser undoes its template, and reads whatever its grammar allows."""

import json
import random
import re
from functools import partial

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import faultbook_errors as errors
from faultbook_llm import Sampling, ToolCall
from faultbook_llm.text import lark
from faultbook_llm.text.replies.formats import CALL_FORMATS
from faultbook_llm.text.tools import FreeText
from support.agents import NOTHING
from support.formats import ASKING, FORMATS, Speaker, template, tool, with_schema

TEXT, WHOLE = {"type": "string"}, {"type": "integer"}
SAVE = [tool("save", path=TEXT, body=TEXT, n=WHOLE)]
SCHEMA = {
    "type": "object",
    "$defs": {
        "Level": {"type": "string", "enum": ["1", "3.10", "true"]},
        "Node": {
            "type": "object",
            "properties": {"a: b": TEXT, "next": {"$ref": "#/$defs/Node"}},
            "additionalProperties": False,
        },
    },
    "properties": {
        "text": TEXT,
        "max-age": {"type": "integer", "minimum": -5, "maximum": 500},
        "level": {"anyOf": [{"$ref": "#/$defs/Level"}, {"type": "null"}]},
        "Node": {"allOf": [{"$ref": "#/$defs/Node"}]},
        "list": {"type": "array", "items": {"type": ["string", "boolean"]}, "maxItems": 3},
        "share": {"type": "number", "minimum": 0, "maximum": 1},
        "pick": {"enum": [1, 2, [3, "x"], {"k": None}]},
        "yes": {"const": True},
    },
    "required": ["text", "max-age"],
    "additionalProperties": False,
}
MORE = {
    "type": "object",
    "properties": {
        "code": {"type": "string", "pattern": "^[A-C]{2}\\d/$"},
        "day": {"type": "string", "format": "date"},
        "short": {"type": ["string", "null"], "minLength": 1, "maxLength": 2},
        "either": {"anyOf": [TEXT, {"type": "integer", "minimum": 5, "maximum": 9}]},
        "pair": {
            "type": "array",
            "prefixItems": [{"const": "a"}, {"type": "null"}],
            "items": False,
        },
        "many": {"type": "array", "items": {"enum": [1, 12]}, "minItems": 2, "maxItems": 4},
        "map": {"type": "object", "additionalProperties": {"type": "boolean"}},
        "both": {"allOf": [{"type": "integer", "minimum": 1}, {"minimum": 3, "maximum": 4}]},
    },
    "additionalProperties": False,
}


@pytest.fixture(scope="module")
def speakers(tmp_path_factory):
    return {name: Speaker(tmp_path_factory.mktemp("format"), name) for name in FORMATS}


@pytest.fixture(params=CALL_FORMATS)
def speaker(request, speakers):
    return speakers[request.param]


def heard(speaker, reply, tools=SAVE, ending="stop", sampling=None, **options):
    out = speaker.hear(speaker.request(sampling, tools=tools, **options), reply, ending)
    return out.reasoning, out.text, [(call.name, call.arguments) for call in out.tool_calls]


def arguments_for(speaker):
    """Tags and Gemma's quotes have no escapes, so a few runs of their marks can mean two things."""
    marks = [*speaker.marks, "</parameter>", "<parameter=text>", "</function>", "<parameter=x>"]
    pieces = [*(f"{mark} x" for mark in marks), *" \n\"'\\{}[]()=,:é🌞2", "null"]
    text = st.lists(st.sampled_from(pieces), max_size=5).map("".join)
    node = st.recursive(
        st.fixed_dictionaries({}, optional={"a: b": text}),
        lambda inner: st.fixed_dictionaries({"next": inner}),
        max_leaves=2,
    )
    optional = {
        "level": st.sampled_from(["1", "3.10", "true", None]),
        "Node": node,
        "list": st.lists(text | st.booleans(), max_size=3),
        "share": st.floats(0, 1),
        "pick": st.sampled_from(SCHEMA["properties"]["pick"]["enum"]),
        "yes": st.just(True),
    }
    return st.fixed_dictionaries({"text": text, "max-age": st.integers(-5, 500)}, optional=optional)


def test_what_the_template_writes_parses_back_and_no_cut_loses_an_argument(speaker):
    request = speaker.request(tools=[with_schema("f.g", SCHEMA)])
    most = 1 if speaker.processor.response_template.calls.separator is None else 2

    @settings(derandomize=True, deadline=None, max_examples=25, database=None)
    @given(st.lists(arguments_for(speaker), min_size=1, max_size=most))
    def check(given):
        reply, calls = (
            speaker.written([("f.g", a) for a in given]),
            [ToolCall("f.g", a) for a in given],
        )
        out = speaker.hear(request, reply)
        assert (out.text, repr_of(out.tool_calls)) == ("", repr_of(calls))
        for end in range(len(given[0]) % 3, len(reply), 3):
            parts = request.parser().add(reply[:end], last=True, cut=True)
            assert parts.calls == calls[: len(parts.calls)]
            assert parts.calls or "{" not in reply[:end] or parts.text == reply[:end].strip()

    check()


def repr_of(calls):
    """Equality would take 1 for True."""
    return [json.dumps([call.name, call.arguments], sort_keys=True) for call in calls]


@pytest.mark.parametrize("choice", ["required", "auto"])
def test_whatever_the_grammar_allows_parses_to_valid_arguments(speaker, choice):
    schemas = {"f": SCHEMA, "f2": MORE}
    tools = [with_schema(name, schema, strict=True) for name, schema in schemas.items()]
    request, dice, names = speaker.request(tools=tools, tool_choice=choice), random.Random(0), []
    # Left to chance, a reply that is free to be text seldom opens a call.
    opening = speaker.written([("f2", {})]).partition("f2")[0]
    # gpt-oss writes a new call's channel first, unlike its template.
    opening = re.sub("^(?= to=)", "<|channel|>commentary", opening)
    for start in ["", opening if choice == "auto" else ""] * 10:
        if (ids := speaker.babble(request, dice, start=start)) is None:
            continue
        out = speaker.hear(request, ids)
        assert choice == "auto" or (out.tool_calls and not out.text), out
        for call in out.tool_calls:
            jsonschema.validate(
                call.arguments, schemas[call.name], format_checker=jsonschema.FormatChecker()
            )
            names.append(call.name)
    assert set(names) == {"f", "f2"}


@pytest.mark.parametrize("name", [x for x in FORMATS if x not in ("gpt-oss", "Llama 3")])
def test_the_grammar_allows_what_the_template_writes(speakers, name):
    speaker, optional = speakers[name], {"anyOf": [TEXT, {"type": "null"}]}
    listed = {"anyOf": [TEXT, {"type": "array", "items": TEXT}]}
    tools = [tool(a=optional, b=optional, c=listed, d={"type": "boolean"}, e=TEXT)]
    given = {"a": "<b>\nx", "b": "", "c": ["y"], "d": False, "e": "a </tool_call> b"}
    request = speaker.request(tools=tools, tool_choice="required")
    assert speaker.allows(request, speaker.written([("f", given), ("f", {})]))
    assert not speaker.allows(request, speaker.written([("f", {"d": 1})]))


@pytest.mark.parametrize(
    ("schema", "named"),
    [
        ({"type": "array", "uniqueItems": True}, "uniqueItems"),
        ({"not": TEXT}, "not"),
        ({"type": "integer", "minimum": 2, "maximum": 1}, "Unsatisfiable"),
    ],
)
def test_no_format_passes_over_a_keyword(speaker, schema, named):
    parameters = {"type": "object", "properties": {"x": schema}, "required": ["x"]}
    with pytest.raises(errors.InvalidConstraint, match=named):
        speaker.matcher(speaker.request(tools=[with_schema("f", parameters)], tool_choice="f"))


def test_keywords_that_forbid_nothing_pass_and_a_constant_may_hold_a_mark(speaker):
    properties = {
        "format": {"type": "string", "format": "path", "maxLength": 1},
        "n": {"type": "integer", "minimum": -(2**63), "maximum": 2**63 - 1},
        "list": {"type": "array", "uniqueItems": False, "items": False},
        "map": {"type": "object", "propertyNames": TEXT, "additionalProperties": False},
        "mark": {"const": f"ends with {speaker.marks[0]} so"},
    }
    schema = {"properties": properties, "required": list(properties), "additionalProperties": False}
    request = speaker.request(tools=[with_schema("f", schema)], tool_choice="f")
    replies = (speaker.babble(request, random.Random(seed)) for seed in range(5))
    (call,) = speaker.hear(request, next(filter(None, replies))).tool_calls
    jsonschema.validate(call.arguments, schema)


def tags(*parameters, end="</function>\n</tool_call>"):
    return "<tool_call>\n<function=save>\n" + "".join(parameters) + end


@pytest.mark.parametrize(
    "reply",
    [
        tags("<parameter=body>\nabc\n"),
        tags("<parameter=body>\nabc\n<parameter=n>\n3\n</parameter>\n"),
        tags("<parameter=body>\nabc\n") + "\n" + tags("<parameter=body>\nd\n</parameter>\n"),
        tags("<parameter=n>\n1\n</parameter>\n" * 2),
    ],
)
def test_a_call_that_lacks_a_closing_tag_stays_text(speakers, reply):
    assert heard(speakers["Qwen3-Coder"], reply) == ("", reply, [])


def test_a_call_that_is_cut_off_stays_text(speakers):
    reply = tags("<parameter=path>\na.txt\n</parameter>\n<parameter=body>\nfirst", end="")
    for ending in "length", "stop":
        assert heard(speakers["Qwen3-Coder"], reply, ending=ending) == ("", reply, [])


@pytest.mark.parametrize(
    ("schema", "text", "wanted"),
    [
        ({"enum": [1, 2]}, "2", {"x": 2}),
        ({"const": True}, "true", {"x": True}),
        ({"allOf": [{"$ref": "#/$defs/Box"}]}, '{"x": 1}', {"x": {"x": 1}}),
        ({"$ref": "#/$defs/Version"}, "3.10", {"x": "3.10"}),
        ({"type": ["string", "number"]}, "007", {"x": "007"}),
        (WHOLE, "", {}),
        ({"type": ["integer", "null"]}, "", {"x": None}),
        (TEXT, "", {"x": ""}),
        (WHOLE, "many", {"x": "many"}),
        ({"anyOf": 3}, "2", {"x": "2"}),
        ({"$ref": "#/properties/x"}, "2", {"x": "2"}),
    ],
    ids=str,
)
def test_a_parameter_has_the_type_that_its_schema_allows(speakers, schema, text, wanted):
    definitions = {"Box": {"type": "object"}, "Version": {"enum": ["3.10"]}}
    tools = [with_schema("save", {"properties": {"x": schema}, "$defs": definitions})]
    reply = tags(f"<parameter=x>{text}</parameter>\n")
    assert repr(heard(speakers["Qwen3-Coder"], reply, tools)[2]) == repr([("save", wanted)])


CALL = '<tool_call>\n{"name": "save", "arguments": {"n": 1}}\n</tool_call>'
MADE = [("save", {"n": 1})]
ANALYSIS = "<|channel|>analysis<|message|>Hm<|end|><|start|>assistant"
PAIRS = "<tool_call>save\n<arg_key>n</arg_key>\n<arg_value>1</arg_value>\n</tool_call>"


def pythonic(calls):
    return f"<|tool_call_start|>[{calls}]<|tool_call_end|>"


@pytest.mark.parametrize(
    ("name", "reply", "wanted"),
    [
        ("Hermes", f"Use the `<tool_call>` tag. {CALL}", ("", "Use the `<tool_call>` tag.", MADE)),
        ("Hermes", "<think>hm.</think>Use `<think>`, do.", ("hm.", "Use `<think>`, do.", [])),
        ("Hermes", "Use `<think>`, do.", ("", "Use `<think>`, do.", [])),
        ("Mistral Small", "Use [THINK] here", ("", "Use [THINK] here", [])),
        ("Gemma 4", "A <|channel>thought\nb", ("", "A <|channel>thought\nb", [])),
        ("Hermes", f"<think>I should.\n{CALL}", ("I should.", "", MADE)),
        ("Hermes", f"<think>Or {CALL}? No.</think>Hi", (f"Or {CALL}? No.", "Hi", [])),
        ("Hermes", f"<think>Or {CALL}? No.", (f"Or {CALL}? No.", "", [])),
        ("Hermes", CALL.removesuffix("</tool_call>") + CALL, ("", "", MADE * 2)),
        ("Hermes", t := CALL.replace("1}", '1}}, "path": "a"'), ("", t, [])),
        ("Hermes", t := '<tool_call>{"name": "save", "n": 1}</tool_call>', ("", t, [])),
        (
            "Hermes",
            CALL.replace('"n": 1', '"body": "a\nb"'),
            ("", "", [("save", {"body": "a\nb"})]),
        ),
        ("Qwen3-Coder", tags("<parameter=n>1</parameter>")[12:], ("", "", MADE)),
        ("GLM-4.5", f"\n<think>hm.</think>\nSure.\n{PAIRS}", ("hm.", "Sure.", MADE)),
        ("GLM-4.7", PAIRS, ("", "", MADE)),
        ("GLM-4.5", t := PAIRS.replace("1</arg_value>", "1"), ("", t, [])),
        (
            "GLM-4.5",
            t := PAIRS.replace("<arg_key>", "<arg_key>body</arg_key>\n<arg_value>a\n<arg_key>"),
            ("", t, []),
        ),
        ("LFM2", pythonic("save( n = 1, ), save(n=1)") + "Done.", ("", "Done.", MADE * 2)),
        (
            "LFM2",
            pythonic("save(body='it's\n(a), b', path=\"\\d\\t\")"),
            ("", "", [("save", {"body": "it's\n(a), b", "path": "\\d\t"})]),
        ),
        *(
            ("LFM2", pythonic(calls), ("", pythonic(calls), []))
            for calls in ("save(1)", "save(n=1, n=2)", "save(n=x)", "save(n=1e999)", "save(n=1), 2")
        ),
        ("Mistral Small", '[TOOL_CALLS]save[ARGS]{"n": 1} Done.', ("", "Done.", MADE)),
        ("Llama 3", '{"name": "save", "parameters": {"n": 1}}; ' * 2, ("", "", MADE * 2)),
        (
            "gpt-oss",
            '<|channel|>commentary to=save <|constrain|>json<|message|>{"n":1}',
            ("", "", MADE),
        ),
        (
            "gpt-oss",
            f"{ANALYSIS}<|channel|>final <|constrain|>json<|message|>{{}}",
            ("Hm", "{}", []),
        ),
    ],
)
def test_replies_as_models_really_write_them(speakers, name, reply, wanted):
    assert heard(speakers[name], reply) == wanted


def test_a_mark_inside_a_string_closes_nothing(speaker):
    for mark in *speaker.marks, "</parameter>":
        calls = [("save", {"body": f"a {mark} b"})]
        assert heard(speaker, speaker.written(calls)) == ("", "", calls)


def test_a_string_stays_one_behind_a_reference_and_any_name_will_do(speaker):
    calls = [("f", {"level": "3.10", "max-age": 3})]
    assert heard(speaker, speaker.written(calls), [with_schema("f", SCHEMA)]) == ("", "", calls)


def test_a_grammar_keeps_the_end_of_a_call_out_of_json_between_tags(speakers):
    speaker = speakers["GLM-4.5"]
    request = speaker.request(tools=[tool(x={"type": "array", "items": TEXT})], tool_choice="f")
    assert speaker.allows(request, speaker.written([("f", {"x": ['"a"\n</tool_call>']})]))
    assert not speaker.allows(
        request, speaker.written([("f", {"x": ["</arg_value></tool_call>"]})])
    )


def test_past_calls_are_written_for_a_template_that_leaves_them_out(tmp_path):
    """As the first templates of LFM2 do."""
    speaker = Speaker(tmp_path, "LFM2", template("", before="{# <|im_start|> List of tools: #}"))
    given = {"body": 'a "b"\n', "n": None, "a=b": [True]}
    call = {"id": "1", "type": "function", "function": {"name": "save", "arguments": given}}
    answered = [
        {"role": "assistant", "content": "", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": "Saved."},
    ]
    written = pythonic('save(body="a \\"b\\"\\n", n=None, "a=b"=[true])')
    assert written in speaker.prompt([*ASKING, *answered], tools=SAVE)
    assert heard(speaker, written) == ("", "", [("save", given)])


@pytest.mark.parametrize(
    ("name", "thought"), [("GLM-4.5", "\n<think>Hm.</think>\n"), ("GLM-4.7", "<think>Hm.</think>")]
)
def test_a_grammar_lets_reasoning_end_as_the_model_learnt_to(speakers, name, thought):
    speaker = speakers[name]
    request = speaker.request(tools=SAVE, tool_choice="required")
    assert speaker.allows(request, thought + speaker.written(MADE))
    assert speaker.hear(request, thought + speaker.written(MADE)).reasoning == "Hm."


def test_a_call_ends_reasoning_that_the_prompt_began(speakers):
    speaker, reply = (
        speakers["Qwen3-Coder"],
        "I should.\n" + tags("<parameter=n>\n1\n</parameter>\n"),
    )
    request = speaker.request(tools=SAVE, chat_template_kwargs={"enable_thinking": True})
    out = speaker.hear(request, reply)
    assert (out.reasoning, out.tool_calls, out.finish_reason) == (
        "I should.",
        [ToolCall("save", {"n": 1})],
        "tool_calls",
    )
    assert speaker.hear(request, reply, "length").tool_calls == []


@pytest.mark.parametrize(
    ("reply", "stop", "wanted"),
    [
        (f"{CALL}\n{CALL}", "\n", ("", "", MADE * 2)),
        ("<think>a\nb</think>\n\nc \nd", "\n", ("a\nb", "c", [])),
        (f"Wait. {CALL}", ".", ("", "Wait", [])),
        (f"{CALL}\n{CALL}", "</tool_call>", ("", "", MADE)),
        ("<think>a</think>b", "</think>", ("a", "", [])),
    ],
)
def test_a_stop_string_ends_text_but_no_call(speakers, reply, stop, wanted):
    assert heard(speakers["Hermes"], reply, sampling=Sampling(stop=stop)) == wanted


@pytest.mark.parametrize(
    "tools", [[], [with_schema("f", NOTHING, strict=True)]], ids=["alone", "with tools"]
)
def test_a_constrained_answer_is_kept_to_the_letter(speaker, tools):
    answer = f"  return {' '.join(speaker.marks)}\n"
    request = speaker.request(Sampling(grammar=f"start: {json.dumps(answer)}"), tools=tools)
    dice = random.Random(1)
    replies = [
        speaker.hear(request, ids) for _ in range(12) if (ids := speaker.babble(request, dice))
    ]
    assert {out.text for out in replies if not out.tool_calls} == {answer}


@pytest.mark.parametrize(
    "calls",
    [
        "<tool_call>{{ fs[0].name }} {{ fs[0].arguments | tojson }}</tool_call>",
        "{# <tool_call> #}<tool_calls>{{ fs | tojson }}</tool_calls>",
        "{# ipython #}<calls>{{ fs[0] | tojson }}</calls>",
    ],
)
def test_a_format_that_does_not_undo_its_template_is_not_taken(tmp_path, calls):
    source = template(calls)
    with pytest.raises(errors.ToolsNotSupported):
        Speaker(tmp_path, "Hermes", source).request(tools=SAVE)


def test_a_checkpoints_own_description_is_enforced_where_it_agrees(tmp_path):
    calls = {"open": "<tool_call>", "close": "</tool_call>", "content": "json"}
    own = {"start_anchor": "<s>assistant ", "fields": {"content": {}, "tool_calls": calls}}
    speaker = Speaker(tmp_path, "Hermes", response_template=own)
    assert speaker.allows(speaker.request(tools=SAVE, tool_choice="save"), CALL)


PATCH = r"""
start: begin hunk+ end  // As in Codex's tool for patches.
begin: "*** Begin" LF
end: "*** End"i LF?
hunk: "*** Add: " /[^\n\/]+/ ["/" "a".."c"~1..2] LF line* -> add
line: ("+" | " ") /(.*)/ LF
%import common.LF
"""


def allows_input(speaker, request, text):
    form, arguments = speaker.processor.response_template.calls, {"input": text}
    reply = form.write([{"name": "patch", "arguments": arguments}])
    reply = reply or speaker.written([("patch", arguments)])
    return speaker.allows(request, reply.removesuffix(form.end_token))


@pytest.mark.parametrize("choice", ["auto", "required"])
def test_a_custom_tools_input_is_held_to_its_grammar(speaker, choice):
    custom = with_schema("patch", FreeText(lark.as_pattern(PATCH)))
    request = speaker.request(tools=[custom], tool_choice=choice)
    allows = partial(allows_input, speaker, request)
    assert allows('*** Begin\n*** Add: f/ab\n+say "a\\b"\n*** END\n')
    assert not allows("*** Begin\n*** Add: f/abc\n*** End")
    assert not allows("*** Begin\n*** Add: f\n-x\n*** End")
    assert "pattern" not in speaker.prompt(ASKING, tools=[custom])


@pytest.mark.parametrize(("lacked", "other"), [('"', "\\"), ("\\", '"')])
def test_a_custom_tools_input_has_no_character_that_its_grammar_lacks(speaker, lacked, other):
    custom = with_schema("patch", FreeText(f"a[^{re.escape(lacked)}]+z"))
    request = speaker.request(tools=[custom], tool_choice="required")
    assert allows_input(speaker, request, f"a{other}z")
    assert not allows_input(speaker, request, f"a{lacked}z")


@pytest.mark.parametrize(
    ("grammar", "part"),
    [
        ('start: "(" start? ")"', "start"),
        ("start: other", "other"),
        ('start: "a"\n%ignore " "', "%ignore"),
        ('start: "a"\nstart: "b"', "start:"),
    ],
)
def test_a_grammar_that_is_no_pattern_is_refused(grammar, part):
    with pytest.raises(errors.InvalidConstraint.ToolGrammar) as caught:
        lark.as_pattern(grammar)
    assert caught.value.part == part


def test_a_grammar_cannot_grow_without_bound():
    rules = "".join(f"r{n}: r{n + 1} r{n + 1}\n" for n in range(50))
    with pytest.raises(errors.ConstraintTooLarge):
        lark.as_pattern(f'start: r0\n{rules}r50: "a"')


@pytest.mark.parametrize("value", ["'{{ v }}'", "{{ v | tojson }}"])
@pytest.mark.parametrize("path", ["C:\\new", "C:\\", "\\\\host", "\\d"])
def test_a_past_backslash_reads_back_whether_or_not_the_template_escapes(tmp_path, value, path):
    call = "{{ f.name }}({% for k, v in f.arguments | items %}{{ k }}=" + value + "{% endfor %})"
    calls = pythonic("{% for f in fs %}" + call + "{% endfor %}")
    speaker = Speaker(tmp_path, "LFM2", template(calls, before="{# <|im_start|> List of tools: #}"))
    past = {"id": "1", "function": {"name": "save", "arguments": {"path": path}}}
    turn = {"role": "assistant", "content": "", "tool_calls": [past]}
    prompt = speaker.prompt([*ASKING, turn, {"role": "tool", "content": "Saved."}], tools=SAVE)
    (written,) = re.findall(r"<\|tool_call_start.*tool_call_end\|>", prompt)
    assert heard(speaker, written) == ("", "", [("save", {"path": path})])


def test_the_tokens_that_end_reasoning_early_are_read_as_its_end(speaker):
    request = speaker.request(max_reasoning_tokens=1)
    if not (field := speaker.processor.response_template.find("reasoning")):
        assert request.reasoning_limit is None
        return
    opening = "" if request.parser().is_reasoning else field.opens[0]
    parser = request.parser()
    parser.add(f"{opening}Hm")
    assert parser.is_reasoning
    parser.add(speaker.tokenizer.decode(request.reasoning_limit.closing, specials=True))
    assert not parser.is_reasoning


@pytest.mark.parametrize(
    ("escaped", "text"),
    [(r"\ud83c\udf1e", "🌞"), (r"\U0001f31e\xe9", "🌞é"), (r"\ud83c", "\ufffd")],
)
def test_escapes_in_a_python_call_give_valid_unicode(speakers, escaped, text):
    reply = pythonic(f'save(body="{escaped}")')
    assert heard(speakers["LFM2"], reply) == ("", "", [("save", {"body": text})])
