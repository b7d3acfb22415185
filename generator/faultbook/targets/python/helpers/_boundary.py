"""Turning the exceptions of a block or a function into catalog errors."""

from __future__ import annotations

import sys

from ._catalog import _locate
from ._fault import _Fault, _fill
from ._names import _keywords, _parameters, _setting, _status_of
from ._poison import _members
from ._registry import _registry

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping, Sequence
    from types import TracebackType
    from typing import Any, TypeVar

    _C = TypeVar("_C", bound=Callable[..., Any])


def _loaded(kind: type | str) -> Any:
    """Resolve a dotted name. A module that nobody imported has raised nothing."""
    if not isinstance(kind, str):
        return kind
    if "." not in kind and kind not in _registry.deferred:
        return _registry.find(kind)
    if "." not in kind:
        module = _registry.module + _registry.deferred[kind]
        return getattr(sys.modules.get(module), kind, None)
    owner, _, name = kind.rpartition(".")
    found = sys.modules.get(owner)
    if found is None and "." in owner:
        found = _loaded(owner)
    return getattr(found, name, None)


class _Rule:
    """One conversion: which exceptions it takes, and the error that it makes."""

    def __init__(
        self,
        source: type | str,
        target: type[_Fault] | str,
        *,
        statuses: tuple[int, ...] = (),
        if_poisoned: bool = False,
        texts: Mapping[str, str] | None = None,
        private: tuple[str, ...] = (),
    ) -> None:
        self.source = source
        self.target = target
        self.statuses = statuses
        self.if_poisoned = if_poisoned
        self.texts = texts or {}
        # Those of the texts that quote what a client must not see.
        self.private = private
        self.keywords: dict[str, str] = {}

    def distance(self, error: BaseException) -> int | None:
        """How far up the ancestry of `error` this rule matches; None if nowhere."""
        source = _loaded(self.source)
        if source not in type(error).__mro__:
            return None
        # A catalog error that is also an OSError has been converted already.
        if isinstance(error, _Fault) and not issubclass(source, _Fault):
            return None
        if self.statuses and getattr(error, "status", None) not in self.statuses:
            return None
        if self.if_poisoned and not _setting(error, "poisoned", False):
            return None
        return type(error).__mro__.index(source)

    def apply(self, error: BaseException, given: Mapping[str, object]) -> _Fault | None:
        """Make the new error, or return None if `error` must go on as it is."""
        cls = self.target
        target = _registry.find(cls) if isinstance(cls, str) else cls
        if isinstance(error, target) and not issubclass(_loaded(self.source), target):
            return None
        is_harmless = _setting(target, "__fault_poison__") == "never"
        if is_harmless and _setting(error, "poisoned"):
            return None
        known = dict(given)
        if _setting(target, "__fault_sources__"):
            known["source"] = error
        for name, template in self.texts.items():
            known[name] = _fill(template, {"source": error, **given})
        if _setting(target, "__fault_located__", False):
            known["location"] = _locate(None, error.__traceback__)
        keys = self.keywords = self.keywords or _keywords(target)
        made: _Fault = target(**{keys[n]: known[n] for n in known if n in keys})
        # Advice for one status is more exact than advice for a whole class.
        status = _status_of(error)
        if status is not None and status.help:
            vars(made)["__fault_advice__"] = status.help
        if self.private:
            vars(made)["__fault_quoting__"] = self.private
        return made


class Boundary:
    """Converts the exceptions that leave a `with` block or a decorated function."""

    __slots__ = ("_given", "_rules")

    def __init__(self, rules: Sequence[_Rule], given: Mapping[str, object]) -> None:
        self._rules = rules
        self._given = given

    def __enter__(self) -> None:
        return None

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        trace: TracebackType | None,
    ) -> None:
        if error is not None and (converted := self._convert(error)) is not error:
            raise converted from converted.__cause__

    def _convert(self, error: Any) -> Any:
        """Return the new error, a group with its members converted, or `error`."""
        best, nearest = None, sys.maxsize
        for rule in self._rules:
            far = rule.distance(error)
            if far is not None and far < nearest:
                best, nearest = rule, far
            if far == 0:
                break  # Among equals the first wins, and none can be nearer.
        made = None if best is None else best.apply(error, self._given)
        if made is not None:
            made.__cause__ = error
            return made
        members = [*map(self._convert, _members(error))]
        if all(new is old for new, old in zip(members, _members(error), strict=True)):
            return error
        group: BaseException = error.derive(members).with_traceback(error.__traceback__)
        vars(group).update(error.__dict__)
        group.__cause__ = error.__cause__
        return group

    def __call__(self, function: _C) -> _C:
        import functools
        import inspect

        def plain(*args: Any, **kwargs: Any) -> Any:
            with self:
                return function(*args, **kwargs)

        def generator(*args: Any, **kwargs: Any) -> Any:
            with self:
                return (yield from function(*args, **kwargs))  # pyright: ignore

        async def coroutine(*args: Any, **kwargs: Any) -> Any:
            with self:
                return await function(*args, **kwargs)

        async def async_generator(*args: Any, **kwargs: Any) -> Any:
            with self:
                inner = function(*args, **kwargs)
                step = inner.asend(None)
                while True:
                    try:
                        item = await step
                    except StopAsyncIteration:
                        return
                    try:
                        step = inner.asend((yield item))
                    except GeneratorExit:
                        await inner.aclose()
                        raise
                    except BaseException as thrown:  # noqa: BLE001, RUF100
                        step = inner.athrow(thrown)

        wrapper: Any = plain
        if inspect.isgeneratorfunction(function):
            wrapper = generator
        elif inspect.iscoroutinefunction(function):
            wrapper = coroutine
        elif inspect.isasyncgenfunction(function):
            wrapper = async_generator
        functools.update_wrapper(wrapper, function)
        decorated: _C = wrapper
        return decorated


class _Wrapper:
    """What `context` needs to know of a class, worked out once."""

    def __init__(self, error: type[_Fault]) -> None:
        sources: tuple[type | str, ...] = _setting(error, "__fault_sources__", ())
        if not sources:
            text = f"{error!r} declares no source, so nothing converts to it"
            raise TypeError(text)
        self.rules = [_Rule(source, error) for source in sources]
        self.names = {key: n for n, key in _keywords(error).items() if n != "source"}
        required = _parameters(error).items()
        self.required = [n for n, needed in required if needed and n in self.names]


_wrappers: dict[type, _Wrapper] = {}


def _context(error: type[_Fault], /, **fields: object) -> Boundary:
    """Convert the declared sources of `error` into it, adding these fields."""
    wrapper = _wrappers.get(error) or _wrappers.setdefault(error, _Wrapper(error))
    # Checked on entry, so that a misspelling does not wait for the first failure.
    for name in fields:
        if name not in wrapper.names:
            raise TypeError(f"{error.__name__} takes no field {name!r} here")
    for name in wrapper.required:
        if name not in fields:
            raise TypeError(f"{error.__name__} needs the field {name!r}")
    given = {wrapper.names[name]: value for name, value in fields.items()}
    return Boundary(wrapper.rules, given)
