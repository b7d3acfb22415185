"""An error as the attributes of a span or a log record."""

from __future__ import annotations

from ._fault import _show
from ._lookup import is_retryable
from ._wire import _original, _Wire


def otel_attributes(error: BaseException) -> dict[str, str | bool | int | float]:
    """Return OpenTelemetry's attributes for any exception, with no sensitive field.

    `error.type` is the code, where there is one, so that errors group by it.
    """
    import json

    error = _original(error)
    cls = type(error)
    name = f"{cls.__module__}.{cls.__qualname__}".removeprefix("builtins.")
    found: dict[str, str | bool | int | float] = {"error.type": name}
    found |= {"exception.type": name, "exception.message": _show(error)}
    if not isinstance(error, _Wire):
        return found
    data = error.to_dict()
    found["error.type"] = data.get("code") or name
    found["faultbook.retryable"] = is_retryable(error)
    found["faultbook.poisoned"] = error.poisoned
    if "case" in data:
        found["faultbook.case"] = data["case"]
    for key, value in data.get("fields", {}).items():
        is_small = isinstance(value, int) and abs(value) < 1 << 63
        is_plain = is_small or isinstance(value, str | float)
        if value is not None:
            found[f"faultbook.fields.{key}"] = value if is_plain else json.dumps(value)
    return found
