"""The filters that every template has."""

import json
import re
from collections.abc import Callable
from typing import Any

from faultbook.catalog.names import snake_case
from faultbook.diagnostics import printable
from faultbook.targets.markdown import filters as markdown
from faultbook.targets.python import filters as python


def comment(text: str) -> str:
    """One line that is safe between `/*` and `*/`, in C and in the languages that follow it."""
    line = printable(" ".join(text.split()))
    # These would end the comment, open another, make a trigraph or start a JSDoc tag.
    return re.sub(r"(?<=\*)(?=/)|(?<=/)(?=\*)|(?<=\?)(?=\?)|(?<!\w)(?=@)", "\\\\", line)


FILTERS: dict[str, Callable[..., Any]] = {
    "comment": comment,
    "json": json.dumps,
    "snake_case": snake_case,
    **markdown.FILTERS,
    **python.FILTERS,
}
