"""Reshapes a conversation to fit its template. What the template takes as it is stays as it is."""

import hashlib
import itertools
import json
import re
from collections.abc import Callable, Sequence
from typing import Any

from .messages import REASONING, Message, as_parts, as_text, joined
from .parameters import Parameters
from .probes import Probes
from .replies.formats import CallFormat
from .spellings import SECRET
from .tools import Tool

Turn = dict[str, Any]

_SHORT_ID = re.compile("[A-Za-z0-9]{9}")
_PLACE = re.compile(f"{SECRET[::-1]}_([0-9]+)_")


class Reshaped:
    """The messages and tools to render. `finish` completes the text that they give."""

    def __init__(
        self,
        messages: Sequence[Message],
        tools: Sequence[Tool] | None,
        probes: Probes,
        form: CallFormat | None,
    ) -> None:
        self._probes, self._form = probes, form
        # Texts that the template would drop from beside their calls.
        self._preambles: list[str] = []
        turns = self._with_system(self._with_answers([dict(message) for message in messages]))
        if any("tool_calls" in turn for turn in turns):
            turns = self._with_calls(self._with_results_answered(turns))
        self.messages = list(map(self._in_form, self._alternating(turns)))
        self.tools = tools and [self._described(tool) for tool in tools]

    def finish(self, text: str) -> str:
        """Put each preamble where the model wrote it, before its turn's first call."""
        if not (self._preambles and self._form):
            return text
        *pieces, last = _PLACE.split(text)
        mark, done = self._form.turn_mark, []
        for before, number in zip(pieces[::2], pieces[1::2], strict=True):
            at = before.rfind(mark)
            preamble = self._form.preamble.replace("$text", self._preambles[int(number)])
            done += [before[:at], preamble, before[at:]] if at >= 0 else [before]
        return "".join([*done, last])

    def _with_answers(self, turns: list[Turn]) -> list[Turn]:
        """Chat programs may open with a greeting, and a model may once have answered nothing."""
        takes = self._probes.takes
        if any(map(_is_empty, turns)) and not takes("ueu"):
            turns = [turn for turn in turns if not _is_empty(turn)] or turns
        first = next((turn for turn in turns if turn["role"] not in ("system", "developer")), None)
        if first and first["role"] == "assistant" and takes("uau") and not takes("au"):
            turns.insert(turns.index(first), {"role": "user", "content": ""})
        return turns

    def _with_system(self, turns: list[Turn]) -> list[Turn]:
        takes = self._probes.takes
        for turn in turns:
            if turn["role"] == "developer" and not (takes("du") and takes("sdu") and takes("uadu")):
                turn["role"] = "system"
        leading = list(itertools.takewhile(lambda turn: turn["role"] == "system", turns))
        rest = turns[len(leading) :]
        for turn in rest:
            if turn["role"] == "system" and not (takes("suasu") and takes("uasu")):
                turn["role"] = "user"
        if leading[1:] and not takes("ssu"):
            leading = _merged(leading, lambda role: True)
        users = [turn for turn in rest if turn["role"] == "user"]
        # Some templates put the system prompt into the last turn, but only if that is the user's.
        if leading and users and not takes("su" if rest[-1]["role"] == "user" else "sua"):
            user = users[-1 if takes("su") else 0]
            user["content"] = joined(leading.pop()["content"], user["content"])
        return leading + rest

    def _alternating(self, turns: list[Turn]) -> list[Turn]:
        twice = {"user": "uu", "assistant": "uaau"}
        return _merged(turns, lambda role: role in twice and not self._probes.takes(twice[role]))

    def _with_results_answered(self, turns: list[Turn]) -> list[Turn]:
        """A user may interrupt an agent, but some templates want an answer after every result."""
        takes, answered = self._probes.takes, turns[:1]
        for before, turn in itertools.pairwise(turns):
            is_interrupted = (before["role"], turn["role"]) == ("tool", "user")
            if is_interrupted and takes("unau") and not takes("unu"):
                answered.append({"role": "assistant", "content": "" if takes("ueu") else "..."})
            answered.append(turn)
        return answered

    def _with_calls(self, turns: list[Turn]) -> list[Turn]:
        ids: dict[str, str] = {}
        last_answer = max((at for at, turn in enumerate(turns) if _is_answer(turn)), default=-1)
        reshaped, at = [], 0
        while at < len(turns):
            turn, at = turns[at], at + 1
            if "tool_calls" not in turn:
                reshaped.append(turn)
                continue
            first, is_answered = at, at <= last_answer
            while at < len(turns) and turns[at]["role"] == "tool":
                at += 1
            pairs, others = self._paired(turn["tool_calls"], turns[first:at], ids)
            if pairs[1:] and self._probes.call_style and not self._probes.takes("up"):
                groups = [[pair] for pair in pairs]
            else:
                groups = [pairs]
            for group in groups:
                reshaped.append(self._calling(turn, [call for call, _ in group], is_answered))
                reshaped += [result for _, result in group if result]
                turn = {"role": turn["role"], "content": ""}
            reshaped += others
        return reshaped

    def _paired(
        self, calls: list[Turn], results: list[Turn], ids: dict[str, str]
    ) -> tuple[list[tuple[Turn, Turn | None]], list[Turn]]:
        """Each call with its result, since many templates show no ids and rely on the order."""
        takes, pairs = self._probes.takes, []
        by_id: dict[str | None, list[Turn]] = {}
        known = {str(call["id"]) for call in calls if "id" in call}
        for turn in reversed(results):
            given = str(turn.get("tool_call_id"))
            by_id.setdefault(given if given in known else None, []).append(turn)
        for call in calls:
            waiting = by_id.get(str(call.get("id"))) or by_id.get(None)
            result = waiting.pop() if waiting else None
            if "id" not in call or (takes("un") and not takes("ui")):
                call = call | {"id": _short_id(str(call.get("id", f"#{len(ids)}")), ids)}
            if result:
                result["tool_call_id"] = call["id"]
                if takes("un") and not takes("uc"):
                    result.setdefault("name", call["function"]["name"])
            pairs.append((call, result))
        return pairs, [result for waiting in by_id.values() for result in reversed(waiting)]

    def _calling(self, turn: Turn, calls: list[Turn], is_answered: bool) -> Turn:
        style, form, text = self._probes.call_style, self._form, as_text(turn["content"])
        functions = [dict(call["function"]) for call in calls]
        if style is None:
            if not (written := form and form.write(functions)):
                return turn | {"tool_calls": calls}
            plain = {key: value for key, value in turn.items() if key != "tool_calls"}
            return plain | {"content": text + written}
        for function in functions:
            given = function["arguments"]
            if style.arguments_as_text:
                function["arguments"] = json.dumps(given, ensure_ascii=False, default=str)
            elif form and not self._probes.escapes_backslashes:
                function["arguments"] = {key: form.syntax.escaped(x) for key, x in given.items()}
        letter = "r" if any(map(turn.get, REASONING)) else "t"
        if text.strip() and form and not self._probes.takes(f"u{letter}{'au' * is_answered}"):
            place = f"{SECRET[::-1]}_{len(self._preambles)}_"
            functions[0]["name"] = place + functions[0]["name"]
            self._preambles.append(text)
            text = ""
        calls = [
            call | {"function": function} for call, function in zip(calls, functions, strict=True)
        ]
        content = turn["content"] if text else style.no_content
        if turn.get("thinking") and not is_answered and self._probes.wants_reasoning_as_part:
            thought = {"type": "thinking", "thinking": turn["thinking"]}
            content = [thought, *(as_parts(turn["content"]) if text else ())]
        return turn | {"content": content, "tool_calls": calls}

    def _described(self, tool: Tool) -> Tool:
        function = {key: value for key, value in tool["function"].items() if value is not None}
        blank = {"description": "", "parameters": {"type": "object", "properties": {}}}
        if blank.keys() <= function.keys() or self._probes.takes("ub"):
            function = dict(tool["function"])
        else:
            function = {"name": "", **blank, **function}
        if function.get("parameters"):
            function["parameters"] = Parameters(function["parameters"], self._probes).shown()
        return {**tool, "function": function}

    def _in_form(self, turn: Turn) -> Turn:
        """The content as it is, unless the template takes it only in the other form."""
        role, content, forms = turn["role"], turn["content"], self._probes.forms
        if (role, False) not in forms and (role, True) not in forms:
            role = "user"
        takes_text, takes_parts = ((role, in_parts) in forms for in_parts in (False, True))
        if content is None or takes_text == takes_parts:
            return turn
        return turn | {"content": as_parts(content) if takes_parts else as_text(content)}


def _is_answer(turn: Turn) -> bool:
    return turn["role"] == "assistant" and "tool_calls" not in turn


def _is_empty(turn: Turn) -> bool:
    return _is_answer(turn) and not turn["content"]


def _merged(turns: list[Turn], must_merge: Callable[[str], bool]) -> list[Turn]:
    merged: list[Turn] = []
    for turn in turns:
        last = merged[-1] if merged else {}
        are_plain = "tool_calls" not in turn and "tool_calls" not in last
        if last.get("role") == turn["role"] and are_plain and must_merge(turn["role"]):
            merged[-1] = last | turn | {"content": joined(last["content"], turn["content"])}
        else:
            merged.append(turn)
    return merged


def _short_id(given: str, ids: dict[str, str]) -> str:
    """Nine letters and digits, which are the same on every turn and differ for other ids."""
    short = given
    while not _SHORT_ID.fullmatch(short) or ids.setdefault(short, given) != given:
        short = hashlib.sha256(short.encode(errors="surrogatepass")).hexdigest()[:9]
    return short
