"""The base class, which makes an error's text from its fields."""

from __future__ import annotations

from . import _WITH_ARGS, _WITH_WORDING
from ._wording import _Words

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def _fill(form: str, values: dict[str, Any]) -> str:
    try:
        if _WITH_WORDING:
            return form.format_map({name: _Words(values[name]) for name in values})
        else:
            return form.format_map(values)
    except Exception:  # noqa: BLE001, RUF100
        import re  # Try each placeholder alone, and then without its format.

        if (one := re.fullmatch(r"{(\w+)([^{}]*)}", form)) is None:
            return re.sub(r"{{|}}|{\w[^{}]*}", lambda m: _fill(m[0], values), form)
        stand_in = f"<unprintable {type(values.get(one[1])).__name__}>"
        return stand_in if one[2] == "!s" else _fill(f"{{{one[1]}!s}}", values)


class _Fault(BaseException):
    code: str | None = None
    __fault_message__: str | None = None
    __fault_fields__: tuple[str, ...] = ()
    __fault_assigned__: tuple[object, ...] | None = None

    @property
    def args(self) -> tuple[Any, ...]:
        if self.__fault_message__ is None or self.__fault_assigned__ is not None:
            return self.__fault_assigned__ or super().args
        if _WITH_ARGS:
            return self.__fault_args__()
        else:
            return (_Fault.__str__(self),)

    @args.setter
    def args(self, value: tuple[Any, ...]) -> None:
        vars(BaseException)["args"].__set__(self, value)
        self.__fault_assigned__ = None if self.__fault_message__ is None else (*value,)

    def __str__(self) -> str:
        if self.__fault_assigned__ is not None:
            return _fill("{a!s}", {"a": BaseException(*self.__fault_assigned__)})
        text = self.__fault_message__
        return super().__str__() if text is None else _fill(text, self.__fault_get__())

    def __repr__(self) -> str:
        if self.__fault_message__ is None:
            return super().__repr__()
        pairs = ", ".join(f"{name}={{{name}!r}}" for name in self.__fault_fields__)
        return f"{type(self).__name__}({_fill(pairs, self.__fault_get__())})"

    def __reduce__(self) -> str | tuple[Any, ...]:
        own = self.__new__, (type(self),), _Fault.__fault_get__(self) | vars(self)
        return super().__reduce__() if self.__fault_message__ is None else own

    def __fault_get__(self) -> dict[str, Any]:
        return {name: getattr(self, name, None) for name in self.__fault_fields__}

    if _WITH_ARGS:

        def __fault_args__(self) -> tuple[Any, ...]:
            return (_Fault.__str__(self),)


def _show(value: object) -> str:
    return _fill("{value!s}", {"value": value})
