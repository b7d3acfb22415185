"""The base class, which makes an error's text from its fields."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def _show(value: object, form: str = "{!s}") -> str:
    try:
        return form.format(value)
    except Exception:  # noqa: BLE001, RUF100
        plain = form == "{!s}"
        return f"<unprintable {type(value).__name__}>" if plain else _show(value)


def _fill(template: str, values: dict[str, Any]) -> str:
    try:
        return template.format_map(values)
    except Exception:  # noqa: BLE001, RUF100
        from string import Formatter

        text = ""  # A value that refuses its format must not hide the error.
        for words, name, spec, mode in Formatter().parse(template):
            form = f"{{!{mode}:{spec}}}" if mode else f"{{:{spec}}}"
            text += words + (_show(values.get(name, "<unset>"), form) if name else "")
        return text


class _Fault(BaseException):
    code: str | None = None
    __fault_message__: str | None = None
    __fault_fields__: tuple[str, ...] = ()
    __fault_assigned__: tuple[Any, ...] | None = None

    @property
    def args(self) -> tuple[Any, ...]:
        if self.__fault_assigned__ is not None:
            return self.__fault_assigned__
        return super().args if self.__fault_message__ is None else self.__fault_args__()

    @args.setter
    def args(self, value: tuple[Any, ...]) -> None:
        vars(BaseException)["args"].__set__(self, value)
        self.__fault_assigned__ = None if self.__fault_message__ is None else (*value,)

    def __str__(self) -> str:
        if self.__fault_assigned__ is not None:
            return _show(BaseException(*self.__fault_assigned__))
        text = self.__fault_message__
        return super().__str__() if text is None else _fill(text, self.__fault_get__())

    def __repr__(self) -> str:
        if self.__fault_message__ is None:
            return super().__repr__()
        pairs = (f"{k}={_show(v, '{!r}')}" for k, v in self.__fault_get__().items())
        return f"{type(self).__name__}({', '.join(pairs)})"

    def __reduce__(self) -> str | tuple[Any, ...]:
        own = self.__new__, (type(self),), _Fault.__fault_get__(self) | vars(self)
        return super().__reduce__() if self.__fault_message__ is None else own

    def __fault_args__(self) -> tuple[Any, ...]:
        return (_Fault.__str__(self),)

    def __fault_get__(self) -> dict[str, Any]:
        return {name: getattr(self, name, None) for name in self.__fault_fields__}
