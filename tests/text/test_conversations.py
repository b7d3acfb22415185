"""Every piece of a conversation is in its prompt, or the request is refused."""

import itertools
import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import faultbook_errors as errors
from support.formats import FORMATS, Speaker, template, tool, with_schema

TOOLS = [tool("save"), {"type": "function", "function": {"name": "bare"}}]
JSON_CALLS = "[TOOL_CALLS]{{ fs | tojson }}"
FIRST_ONLY = "{{ raise_exception('system goes first') if m.role == 'system' and not loop.first }}"
# Each has a habit of some published template.
HABITS = {
    "one system message": template(JSON_CALLS, FIRST_ONLY),
    "no system role": template(JSON_CALLS, "{{ raise_exception('no') if m.role == 'system' }}"),
    "short ids": template(
        JSON_CALLS + "{{ m.tool_calls | map(attribute='id') | join(' ') }}",
        "{% set ids = (m.tool_calls or []) | map(attribute='id') | list %}"
        "{% for id in ids + [m.tool_call_id or 'x' * 9] %}"
        "{{ raise_exception('nine') if id | length != 9 }}{% endfor %}{{ m.tool_call_id }}",
    ),
    "turns alternate": template(
        JSON_CALLS,
        "{% if m.role == 'user' and loop.previtem and loop.previtem.role == 'user' %}"
        "{{ raise_exception('alternate') }}{% endif %}" + FIRST_ONLY,
    ),
    "an answer between questions": template(
        JSON_CALLS,
        "{% if m.role in ('user', 'assistant') and not m.tool_calls %}"
        "{{ raise_exception('alternate') if m.role == last.role }}{% set last.role = m.role %}"
        "{{ raise_exception('empty') if m.role == 'assistant' and not m.content }}{% endif %}"
        + FIRST_ONLY,
        before="{% set last = namespace(role='assistant') %}",
    ),
    "arguments as text": template(
        "{% for f in fs %}{{ '[TOOL_CALLS]' + f.name + '[ARGS]' + f.arguments }}{% endfor %}"
    ),
    "no past calls": template("{# [TOOL_CALLS] #}"),
    "no text beside calls": template(JSON_CALLS).replace(
        "m.content", "m.content if not m.tool_calls"
    ),
    "system in the last turn": template(
        JSON_CALLS,
        "{% if m.role == 'system' %}{% continue %}{% endif %}"
        "{% if loop.last and m.role == 'user' and messages[0].role == 'system' %}"
        "{{ messages[0].content }}{% endif %}",
    ),
    "first part only": template(JSON_CALLS).replace(
        "m.content", "m.content if m.content is string else m.content[0].text"
    ),
}


def say(role, content, **more):
    return {"role": role, "content": content, **more}


def call(id, arguments, name="save"):
    return {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}


def called(*calls, content=None, **more):
    results = [say("tool", f"result of {entry['id']}", tool_call_id=entry["id"]) for entry in calls]
    return [say("assistant", content, tool_calls=list(calls), **more), *results]


def conversation(kinds):
    """Each piece is a word of its own."""
    words = (f"w{number}w" for number in itertools.count())
    messages = []
    for kind in ["system"] * kinds.count("leading") + ["user", *kinds]:
        if kind in ("system", "developer", "user", "assistant"):
            messages.append(say(kind, next(words)))
        elif kind == "parts":
            messages.append(say("user", [{"type": "text", "text": next(words)} for _ in range(2)]))
        elif kind != "leading":
            calls = [call(f"call_{len(messages)}_{i}", {"a": next(words)}) for i in range(kind)]
            turn, *results = called(
                *calls, content=next(words) if kind > 1 else None, reasoning="Hm"
            )
            messages += [turn, *(result | {"content": next(words)} for result in results)]
    return messages, re.findall(r"w\d+w", str(messages))


@pytest.mark.parametrize("name", [*FORMATS, *HABITS])
def test_a_conversation_is_reshaped_until_all_of_it_shows(tmp_path, name):
    speaker = Speaker(tmp_path, name if name in FORMATS else "Mistral Small", HABITS.get(name))
    kinds = ["leading", "system", "developer", "user", "assistant", "parts", 1, 2, 3]

    @settings(derandomize=True, deadline=None, max_examples=20, database=None)
    @given(st.lists(st.sampled_from(kinds), max_size=6))
    def check(kinds):
        messages, words = conversation(kinds)
        prompt = speaker.prompt(messages, tools=TOOLS)
        assert sorted(re.findall(r"w\d+w", prompt)) == sorted(words)
        assert not re.search(r"\d{20}", prompt)

    check()


def test_system_messages_are_joined_in_order_only_where_they_must_be(tmp_path):
    messages = [say("system", "a"), say("system", "b"), say("user", "c"), say("system", "d")]
    strict, free = (
        Speaker(tmp_path, "Mistral", source).prompt(messages)
        for source in (HABITS["one system message"], None)
    )
    assert strict == "<s>system a\n\nb</s><s>user c</s><s>user d</s><s>assistant "
    assert free == "<s>system a</s><s>system b</s><s>user c</s><s>system d</s><s>assistant "


def test_a_turn_with_reasoning_text_and_calls_is_written_as_the_model_wrote_it(tmp_path):
    turn = called(call("1", {"n": 1}), call("2", {}, "bare"), content="Saving.", reasoning="Hm")
    assert Speaker(tmp_path, "gpt-oss").prompt([say("user", "Go"), *turn], tools=TOOLS) == (
        "savebare<|start|>user<|message|>Go<|end|>"
        "<|start|>assistant<|channel|>analysis<|message|>Hm<|end|>"
        "<|start|>assistant<|channel|>commentary<|message|>Saving.<|end|>"
        '<|start|>assistant to=functions.save<|channel|>commentary json<|message|>{"n": 1}<|call|>'
        "<|start|>tool<|message|>result of 1<|end|>"
        "<|start|>assistant to=functions.bare<|channel|>commentary json<|message|>{}<|call|>"
        "<|start|>tool<|message|>result of 2<|end|><|start|>assistant"
    )


@pytest.mark.parametrize("arguments", ['{"text": "ab', "null", '"x"', "[1]", "", '{"n": 1}'])
def test_a_past_call_may_have_any_arguments(tmp_path, arguments):
    messages = [say("user", "Go"), *called(call("1", arguments))]
    shown = {"null": "", "": "", '{"n": 1}': "<parameter=n>\n1\n</parameter>\n"}.get(
        arguments, f"<parameter=invalid_arguments>\n{arguments}\n</parameter>\n"
    )
    assert f"<function=save>\n{shown}</function>" in Speaker(tmp_path, "Qwen3-Coder").prompt(
        messages
    )


def test_foreign_ids_are_shortened_and_stay_paired_and_distinct(tmp_path):
    calls = [call(id, {}) for id in ("call_0123456789abcdef", "call_0123456789abcdeg", "keptAsIs1")]
    turn, *results = called(*calls)
    prompt = Speaker(tmp_path, "Mistral", HABITS["short ids"]).prompt(
        [say("user", "Go"), turn, *results[::-1]]
    )
    ids = re.search(r"\](\w{9}) (\w{9}) (keptAsIs1)</s>", prompt).groups()
    pairs = re.findall(r"(\w{9})<s>tool result of (\w+)", prompt)
    assert pairs == [(id, entry["id"]) for id, entry in zip(ids, calls, strict=True)]
    assert len(set(ids)) == 3


@pytest.mark.parametrize(
    ("dropping", "message"),
    [
        # Each of these is in the prompt all the same, as part of some other text.
        ("m.role == 'critic'", say("critic", "user")),
        ("m.role == 'assistant' and not loop.last", say("assistant", "s")),
        ("'secret' in m.content", say("user", "A secret word")),
    ],
)
def test_a_piece_that_would_be_dropped_is_refused_by_number(tmp_path, dropping, message):
    source = template("", "{% if " + dropping + " %}{% continue %}{% endif %}")
    speaker, asking = Speaker(tmp_path, "Hermes", source), say("user", "Go")
    speaker.prompt([asking] * 3)
    for _ in range(2):
        with pytest.raises(errors.InvalidPrompt.TextLeftOut) as caught:
            speaker.prompt([asking, message, asking])
        assert (caught.value.number, caught.value.role) == (1, message["role"])


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("function_call", {"name": "save", "arguments": "{}"}),
        ("images", ["a.png"]),
        ("audio", {"id": "a"}),
    ],
)
def test_a_piece_under_another_apis_key_is_refused_by_name(tmp_path, key, value):
    speaker, asking = Speaker(tmp_path, "Hermes"), say("user", "Go")
    assert "Hi" in speaker.prompt([asking, say("assistant", "Hi", **{key: None}), asking])
    with pytest.raises(errors.InvalidPrompt.UnreadKey) as caught:
        speaker.prompt([asking, say("assistant", None, **{key: value}), asking])
    assert (caught.value.number, caught.value.key) == (1, key)


@pytest.mark.parametrize(
    ("fields", "shown"),
    [
        ({"refusal": "No"}, "No"),
        ({"content": "Well", "refusal": "No"}, "Well\n\nNo"),
        ({"content": [{"type": "refusal", "refusal": "No"}]}, "No"),
    ],
)
def test_a_past_refusal_is_what_the_assistant_said(tmp_path, fields, shown):
    messages = [say("user", "Go"), {"role": "assistant", **fields}, say("user", "Why?")]
    assert f"<s>assistant {shown}</s>" in Speaker(tmp_path, "Hermes").prompt(messages)


def test_a_text_that_would_be_cut_short_is_refused(tmp_path):
    speaker = Speaker(tmp_path, "Hermes", template("").replace("m.content", "m.content[:200]"))
    assert "Go" in speaker.prompt([say("user", "Go")])
    with pytest.raises(errors.InvalidPrompt.TextLeftOut):
        speaker.prompt([say("user", "word " * 100 + "last")])


def test_a_template_may_drop_old_reasoning_and_its_own_switches(tmp_path):
    shown = "m.content.split('</think>')[-1].replace('/quiet', '') | upper"
    speaker = Speaker(tmp_path, "Hermes", template("").replace("m.content", shown))
    messages = [say("user", "/quiet"), say("assistant", "<think>a</think>b", reasoning="c")]
    assert speaker.prompt(messages) == "<s>user </s><s>assistant B</s><s>assistant "


def test_a_greeting_an_empty_answer_and_an_interruption_are_fitted_in(tmp_path):
    messages = [say("assistant", "Hi"), say("user", "a"), say("assistant", None), say("user", "b")]
    turn, result = called(call("1", {}))
    messages += [turn, result | {"content": None}, say("user", "Stop")]
    prompt = Speaker(tmp_path, "Mistral", HABITS["an answer between questions"]).prompt(messages)
    assert re.sub(r"\[TOOL.*\]", "CALL", prompt).split("</s><s>") == [
        *("<s>user ", "assistant Hi", "user a\n\nb", "assistant CALL", "tool "),
        *("assistant ...", "user Stop", "assistant "),
    ]


@pytest.mark.parametrize(
    ("answer", "shown"),
    [
        ("End it with `</think>`, so.", "End it with `</think>`, so."),
        ("Write <think>x</think> first", "Write <think>x</think> first"),
        ("<think>Hm </think>The </think> tag", "The </think> tag"),
        ("Hm\n</think>Yes", "Yes"),
    ],
)
def test_an_answer_that_speaks_of_the_end_of_reasoning_keeps_its_start(tmp_path, answer, shown):
    source = template("").replace("m.content", "m.content.split('</think>')[-1]")
    prompt = Speaker(tmp_path, "Hermes", source).prompt([say("assistant", answer)])
    assert prompt == f"<s>assistant {shown}</s><s>assistant "


def test_the_text_of_a_call_never_follows_its_result(tmp_path):
    source = (
        "{% for m in messages if m.role != 'tool' %}{% for c in m.tool_calls or [] %}"
        "[TOOL_CALLS]{{ c.function.name }}[ARGS]{{ c.function.arguments | tojson }}"
        "{% for r in messages if r.tool_call_id == c.id %}</s>{{ r.content }}{% endfor %}"
        "{% endfor %}{{ m.content }}{% endfor %}"
    )
    messages = [say("user", "Go."), *called(call("1", {}), content="Saving.")]
    prompt = Speaker(tmp_path, "Mistral Small", source).prompt(messages)
    assert prompt == "Go.Saving.[TOOL_CALLS]save[ARGS]{}</s>result of 1"


def test_the_reasoning_of_a_call_may_be_a_part_of_its_content(tmp_path):
    parts = (
        "{% if m.content is string %}{{ m.content }}{% else %}{% for p in m.content %}"
        "{{ '[THINK]' + p.thinking + '[/THINK]' if p.thinking else p.text }}{% endfor %}{% endif %}"
    )
    source = FORMATS["Mistral Small"][0].replace("{{ m.content }}", parts)
    messages = [say("user", "Go."), *called(call("1", {}), content="Saving.", reasoning="Hm")]
    prompt = Speaker(tmp_path, "Mistral Small", source).prompt(messages)
    assert "assistant [THINK]Hm[/THINK]Saving.[TOOL_CALLS]save" in prompt


def test_a_template_with_its_own_notation_shows_every_parameter(tmp_path):
    notation = (
        "{% macro fields(s) %}{% for k, v in (s.properties or {}).items() if k != 'type' %}"
        "{{ k }}{{ '!' if k in s.required }}{{ '?' if v.nullable }}:{{ v.type }}"
        "{{ '=' + v.default if v.enum and v.default is defined }}"
        "({{ v.description }}{{ fields(v) }}{{ fields(v['items']) if 'items' in v }}){% endfor %}"
        "{% endmacro %}{% for t in tools or [] %}{{ t.function.name }} "
        "{{ fields(t.function.parameters) }}{% endfor %}"
    )
    node = {"$ref": "#/$defs/Node"}
    fields = {"type": {"type": "string"}, "more": {"type": "array", "items": node}}
    schema = {
        "$defs": {"Node": {"type": "object", "properties": fields, "required": ["type"]}},
        "properties": {
            "tree": {"anyOf": [node, {"type": "null"}]},
            "n": {"type": "integer", "enum": [1, 2], "default": 2},
            "lost": {"$ref": "#/nowhere"},
        },
    }
    speaker = Speaker(tmp_path, "Hermes", notation + "{{ messages[0].content }}")
    assert speaker.prompt([say("user", ".")], tools=[with_schema("f", schema)]) == (
        "f tree?:object(type!:string()more:array())n:integer=2()lost:()."
    )
    whole = Speaker(tmp_path, "Hermes").prompt([say("user", ".")], tools=[with_schema("f", schema)])
    assert json.dumps(schema) in whole


@pytest.mark.parametrize("name", ["Hermes", "Qwen3-Coder", "Gemma 4", "Mistral"])
def test_what_a_template_takes_is_left_as_it_is(tmp_path, name):
    source = FORMATS[name][0].replace("{{ m.content }}", "{{ m.thinking }}({{ m.content }})")
    turn = called(call("1", {"n": 1}), call("2", {}), content="Saving.", thinking="Hm")
    messages = [say("system", "a"), say("system", "b"), say("user", "c"), *turn, say("user", "d")]
    speaker = Speaker(tmp_path, name, source)
    unshaped = speaker.processor._template._render(messages, {"tools": TOOLS}, True)
    assert speaker.prompt(messages, tools=TOOLS) == unshaped
