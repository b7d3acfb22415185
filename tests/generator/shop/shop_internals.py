"""Frames here are skipped when a location is recorded."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any


def call(function: Callable[..., Any], *arguments: object) -> Any:
    return function(*arguments)


def call_within(boundary: AbstractContextManager[None], function: Callable[[], Any]) -> None:
    with boundary:
        function()
