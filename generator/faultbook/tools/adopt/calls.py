"""Made-up arguments for a constructor."""

import inspect
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from unittest.mock import MagicMock

# A value for an annotation that starts with one of these words.
_TYPED: dict[str, object] = {
    "int": 7,
    "float": 1.5,
    "bool": True,
    "bytes": b"data",
    "list|List|Sequence|Collection|Iterable": ["item", "other"],
    "tuple|Tuple": ("item", "other"),
    "set|Set|frozenset": {"item"},
    "dict|Dict|Mapping": {"key": "item"},
    r"\w*(Error|Exception)": ValueError("the cause"),
}
_STYLES = ("plain", "awkward", "absent", "object")


@dataclass(frozen=True)
class Call:
    args: tuple[object, ...]
    keywords: dict[str, object]

    def __call__(self, cls: type) -> Any:
        return cls(*self.args, **self.keywords)

    def __str__(self) -> str:
        named = [f"{name}={value!r}" for name, value in self.keywords.items()]
        return f"({', '.join([*map(repr, self.args), *named])})"


class _Anything(MagicMock):
    """It has every attribute, and cannot be pickled."""

    def __repr__(self) -> str:
        return "<unpicklable>"


def parameters_of(cls: Any) -> list[inspect.Parameter]:
    return list(inspect.signature(cls.__init__).parameters.values())[1:]


def calls_of(cls: type) -> Iterator[Call]:
    """With the required arguments and with all, by position and by keyword."""
    parameters = parameters_of(cls)
    kinds = {each.kind for each in parameters}
    named = [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    rests: list[tuple[object, ...]] = [()]
    rests += [("text",), (2, "text")] * (inspect.Parameter.VAR_POSITIONAL in kinds)
    others: dict[str, object] = {}
    if inspect.Parameter.VAR_KEYWORD in kinds and inspect.isfunction(vars_of(cls)["__init__"]):
        # A template in a class attribute names the keywords that the class needs.
        texts = [v for k, v in vars_of(cls).items() if isinstance(v, str) and k[:2] != "__"]
        others = {name: name for text in texts for name in re.findall(r"{(\w+)", text)}
    for style in _STYLES:
        for taken in ([p for p in named if p.default is p.empty], named):
            values = {p.name: _value(p, style) for p in taken}
            keywords = {p.name: values[p.name] for p in taken if p.kind is p.KEYWORD_ONLY}
            args = [value for name, value in values.items() if name not in keywords]
            rest_keywords = {name: name for name in others if name not in values} | keywords
            yield from (Call((*args, *rest), rest_keywords) for rest in rests)
        yield Call((), others | values)


def vars_of(cls: type) -> dict[str, Any]:
    """What the class and its ancestors hold, with no descriptor run."""
    return {name: value for each in reversed(cls.__mro__) for name, value in vars(each).items()}


def _value(parameter: inspect.Parameter, style: str) -> object:
    hint = parameter.annotation
    text = "" if hint is parameter.empty else inspect.formatannotation(hint)
    if style == "absent" and (parameter.default is None or re.search(r"None|Optional", text)):
        return None
    first = re.sub(r"\w+\.|Optional\[|['\"]", "", text)
    for words, value in _TYPED.items():
        if re.match(rf"({words})\b", first):
            return len(parameter.name) if words == "int" else value
    if style == "plain" or re.match(r"str\b", first):
        return f'it\'s "{{{parameter.name}}}" 100%' if style == "awkward" else parameter.name
    return {"awkward": 7, "absent": [parameter.name], "object": _Anything()}[style]
