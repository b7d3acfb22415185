"""The tools of a chat request, and what the model may do with them."""

from collections.abc import Mapping, Sequence
from typing import Any

from faultbook_errors import InvalidTool, UnknownTool

# {"type": "function", "function": {"name": ..., "description": ..., "parameters": a JSON schema}}
Tool = Mapping[str, Any]
_ANY_OBJECT = {"type": "object"}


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
        # What a grammar allows, where there is one.
        self.allowed = {
            name: _ANY_OBJECT | dict(self.schemas[name] if self.required or f.get("strict") else {})
            for name, f in functions.items()
            if name == choice or not named
        }
        self.enforced = self.required or any(f.get("strict") for f in functions.values())
        self.parallel &= not named
