"""The tools of a chat request, and what the model may do with them."""

from collections.abc import Mapping, Sequence
from typing import Any

from faultbook_errors import InvalidTool, UnknownTool

# {"type": "function", "function": {"name": ..., "description": ..., "parameters": a JSON schema}}
Tool = Mapping[str, Any]
_ANY_OBJECT = {"type": "object"}


class FreeText(dict[str, Any]):
    """The parameters of a tool that takes one string, which may have to match a pattern.

    The model is not shown the pattern, since one that is made from a grammar is unreadable.
    """

    def __init__(self, pattern: str | None) -> None:
        text = {"type": "string"}
        super().__init__(
            type="object",
            properties={"input": text},
            required=["input"],
            additionalProperties=False,
        )
        self.enforced: dict[str, Any] | None = None
        if pattern is not None:
            self.enforced = self | {"properties": {"input": text | {"pattern": f"^(?:{pattern})$"}}}


class Tools:
    def __init__(self, tools: Sequence[Tool] = (), choice: str = "auto", parallel: bool = True):
        """`choice` is "auto", "none", "required", or the name of the one to call."""
        self.parallel = parallel
        self.required = choice not in ("auto", "none")
        functions: dict[str, Any] = {}
        if not isinstance(tools, list | tuple):
            raise InvalidTool(0)
        for number, tool in enumerate(tools):
            function = tool.get("function") if isinstance(tool, Mapping) else None
            name = function.get("name") if isinstance(function, Mapping) else None
            if not (isinstance(name, str) and name.isprintable() and name.strip('"\\') == name):
                raise InvalidTool(number)
            functions[name] = function
            parameters = functions[name].get("parameters") or {}
            if not name or len(functions) <= number or not isinstance(parameters, Mapping):
                raise InvalidTool(number)
        named = self.required and (choice != "required" or not functions)
        if named and not (isinstance(choice, str) and choice in functions):
            raise UnknownTool(str(choice)[:100])
        if choice == "none":
            tools, functions = (), {}
        # What the chat template is shown.
        self.shown = list(tools) or None
        self.schemas = {name: f.get("parameters") or {} for name, f in functions.items()}
        strict = {name: self.schemas[name] for name, f in functions.items() if f.get("strict")}
        for name, schema in self.schemas.items():
            if isinstance(schema, FreeText) and schema.enforced:
                strict[name] = schema.enforced
        held_to = self.schemas | strict if self.required else strict
        # What a grammar allows, where there is one.
        self.allowed = {
            name: _ANY_OBJECT | dict(held_to.get(name, {}))
            for name in functions
            if name == choice or not named
        }
        self.enforced = self.required or bool(strict)
        self.parallel &= not named
