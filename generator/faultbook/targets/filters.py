"""The filters that every template has."""

from collections.abc import Callable
from typing import Any

from faultbook.catalog.names import snake_case
from faultbook.targets.markdown import filters as markdown
from faultbook.targets.python import filters as python

FILTERS: dict[str, Callable[..., Any]] = {
    "snake_case": snake_case,
    **markdown.FILTERS,
    **python.FILTERS,
}
