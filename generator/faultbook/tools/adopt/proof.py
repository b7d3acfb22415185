"""Running the old classes beside those of the draft, to list each difference."""

import inspect
import io
import pickle
import re
import sys
import typing
from collections.abc import Callable, Iterator
from operator import attrgetter
from types import ModuleType, SimpleNamespace, UnionType
from typing import Any

from faultbook.tools.adopt.calls import Call, calls_of, parameters_of, vars_of
from faultbook.tools.adopt.draft import Draft
from faultbook.tools.adopt.modules import Note

_FAILS = "fails with "
_ALWAYS = (
    "each class with a `message`",
    "its `repr` names its fields, each field is an attribute, "
    "and its text follows a field that is changed later",
)

# What differs, and the sentence that says how. A child is not listed for what its parent is.
_Found = Iterator[tuple[object, str]]


class Proof:
    def __init__(self, draft: Draft, trial: ModuleType) -> None:
        self._draft = draft
        self._new = {old: getattr(trial, name) for old, name in draft.names.items()}
        self._names = draft.names | {self._new[old]: name for old, name in draft.names.items()}

    def differences(self) -> list[Note]:
        """What proves to need a mixin is added to the draft's own list instead."""
        found: dict[type, dict[object, str]] = {}
        for old in self._new:
            found[old] = {}
            for key, text in (*self._classes(old), *self._instances(old)):
                found[old].setdefault(key, text)
        notes = []
        for old, own in found.items():
            for key, text in own.items():
                if not any(key in found.get(ancestor, ()) for ancestor in old.__mro__[1:]):
                    notes.append((self._names[old], text))
        return notes + [_ALWAYS] * self._draft.has_messages

    def _classes(self, old: type) -> _Found:
        new = self._new[old]
        before, after = (self._ancestry(each) for each in (old, new))
        if lost := [name for name in before if name not in after]:
            yield tuple(lost), f"no longer derives from {', '.join(f'`{n}`' for n in lost)}"
        elif before != [name for name in after if name in before]:
            yield "order", "its bases are in another order, as the catalog's own come first"
        if type(old) is not type(new):
            yield "metaclass", f"its metaclass `{type(old).__name__}` is gone"
        words = self._draft.doc_of(old).split()
        if words != (new.__doc__ or "").split()[: len(words)]:
            yield old, "its docstring differs"
        if self._is_kept(old, "__init__") and inspect.isfunction(init := vars(old).get("__init__")):
            if init.__doc__ and not init.__doc__.startswith("Method generated"):
                yield init, "the docstring of its `__init__` is gone"
            yield from self._signatures(old, init)
        fields = {p.name for p in parameters_of(new)} | self._draft.stored_in(old)
        for name in inspect.get_annotations(old).keys() - vars(old).keys() - fields:
            if self._is_kept(old, "__init__"):
                yield ("hint", name), f"the type hint of `{name}` is gone"
        for name, value in vars_of(old).items():
            is_data = not hasattr(value, "__get__") and not name.startswith(("__", "_abc"))
            if is_data and self._is_kept(old, name):
                was, now = (_seen(getattr, each, name) for each in (old, new))
                if was != now:
                    yield (name, was), f"the class attribute `{name}` {_change(was, now)}"
        places = vars(old).get("__match_args__", ())
        if getattr(new, "__match_args__", ())[: len(places)] != places:
            yield places, f"a `case` pattern no longer matches {places} by position"

    def _ancestry(self, cls: type) -> list[str]:
        return [self._names.get(each, each.__qualname__) for each in cls.__mro__]

    def _signatures(self, old: type, init: Any) -> _Found:
        new = self._new[old]
        before, after = parameters_of(old), {p.name: p for p in parameters_of(new)}
        for parameter in before:
            name, now = parameter.name, after.get(parameter.name)
            if parameter.kind is parameter.VAR_POSITIONAL:
                continue
            if now is None:
                yield ("parameter", name), f"its constructor has no parameter `{name}`"
            elif parameter.annotation is not parameter.empty:
                was = self._hint(parameter, init.__globals__)
                hint = self._hint(now, vars(sys.modules[new.__module__]))
                # A name that only type checkers import cannot be looked up, but is not `Any`.
                is_kept = "Any" not in now.annotation if was is None else hint in (None, was)
                if not is_kept:
                    yield ("hint", name), f"the type hint of `{name}` is now `{now.annotation}`"

    def _hint(self, parameter: inspect.Parameter, names: dict[str, Any]) -> object:
        """In a form that is equal for every spelling of one type. None if it is unknown."""

        def form(hint: Any) -> object:
            origin, args = typing.get_origin(hint), typing.get_args(hint)
            if origin in (typing.Union, UnionType):
                implied = {type(None)} if parameter.default is None else set()
                options = frozenset(map(form, args)) - implied
                return options if len(options) > 1 else next(iter(options))
            if origin is None:
                return self._names.get(hint, hint) if isinstance(hint, type) else repr(hint)
            return origin if {*args} <= {Any, ...} else (origin, *map(form, args))

        try:
            holder = SimpleNamespace(__annotations__={"hint": parameter.annotation})
            return form(typing.get_type_hints(holder, names)["hint"])
        except Exception:
            return None

    def _is_kept(self, cls: type, name: str) -> bool:
        """What the draft has listed as left behind need not be compared."""
        owners = [each for each in cls.__mro__ if name in vars(each)][:1] or cls.__mro__
        return not any(name in self._draft.lost.get(each, ()) for each in owners)

    def _instances(self, old: type) -> _Found:
        if not (self._is_kept(old, "__init__") and self._is_kept(old, "__new__")):
            return
        calls = [call for call in calls_of(old) if not _seen(call, old).startswith(_FAILS)]
        if not calls:
            yield "calls", "no instance was compared, as its constructor refused made-up values"
        changed = set()
        for call in calls:
            try:
                before, after = call(old), call(self._new[old])
            except Exception as error:
                yield "call", f"{self._names[old]}{call} {_FAILS}{error!r}"
                continue
            for what, change in self._changes(before, after):
                if what in changed:
                    continue
                changed.add(what)
                # Children pass other texts, so only an attribute's value tells them apart.
                is_alike = what in ("the text", "`args`") or "__init__" not in vars(old)
                key = what if is_alike else (what, change)
                yield key, f"for {self._names[old]}{call}, {what} {change}"
            yield from self._pickles(old, call, changed)
        for call in calls[:1]:
            yield from self._subclasses(old, call)

    def _changes(self, before: BaseException, after: BaseException) -> Iterator[tuple[str, str]]:
        cls = type(before)
        held = [n for n, value in vars_of(cls).items() if inspect.isdatadescriptor(value)]
        names = [name for name in (*held, *vars(before)) if not name.startswith("__")]
        readers: dict[str, tuple[str, Callable[[Any], object]]] = {
            f"`{name}`": (name, attrgetter(name)) for name in names
        }
        for what, (name, read) in ({"the text": ("__str__", str)} | readers).items():
            was, now = _seen(read, before), _seen(read, after)
            if was != now and not was.startswith(_FAILS) and self._is_kept(cls, name):
                yield what, _change(was, now)

    def _pickles(self, old: type, call: Call, known: set[str]) -> _Found:
        """`known` has what differs even before an error is pickled."""
        if not all(self._is_kept(old, name) for name in ("__getstate__", "__setstate__")):
            return
        try:
            stored = pickle.dumps(call(old))
            before = pickle.loads(stored)
        except Exception:
            return  # Nothing can have relied on it.
        owner = next(each for each in old.__mro__ if "__reduce__" in vars(each))
        moved = {(each.__module__, each.__qualname__): new for each, new in self._new.items()}

        class Moved(pickle.Unpickler):
            def find_class(self, module: str, name: str) -> Any:
                return moved.get((module, name)) or super().find_class(module, name)

        def fault(load: Callable[[], Any], expected: Any) -> str | None:
            try:
                changes = self._changes(expected, load())
            except Exception as error:
                return f"{_FAILS}{type(error).__name__}"
            return next((f"differs: {w} {change}" for w, change in changes if w not in known), None)

        def again() -> Any:
            return pickle.loads(pickle.dumps(call(self._new[old])))

        if owner in self._new and fault(again, before):
            self._draft.leave_behind(owner, ["__reduce__"])
            return
        loads = {"a pickle of": again, "an old pickle of": lambda: Moved(io.BytesIO(stored)).load()}
        for what, load in loads.items():
            # Python's own pickles often garble the text, and one that stays true is no loss.
            if fault(load, call(old)) and (found := fault(load, before)):
                yield what, f"{what} {self._names[old]}{call} {found}"

    def _subclasses(self, old: type, call: Call) -> _Found:
        class Later(Exception):
            def __init__(self, *args: object) -> None:
                self.has_run = True
                super().__init__(*args)

        def with_later_base(cls: type) -> object:
            return hasattr(call(type("Own", (cls, Later), {})), "has_run")

        def with_own_text(cls: type) -> object:
            own = type("Own", (cls,), {"__init__": BaseException.__init__})
            return str(own("text"))

        probes = {
            "in a caller's subclass, a later base's `__init__` no longer runs": with_later_base,
            "a caller's subclass that skips its `__init__` has another text": with_own_text,
            "two with equal arguments are no longer equal": lambda cls: call(cls) == call(cls),
        }
        for (text, probe), name in zip(probes.items(), ("", "__str__", "__eq__"), strict=True):
            was, now = _seen(probe, old), _seen(probe, self._new[old])
            if was != now and not was.startswith(_FAILS) and self._is_kept(old, name):
                yield text, text


def _seen(function: Callable[..., object], *arguments: object) -> str:
    """The result as text that can be compared, or else how it failed."""
    try:
        return re.sub(r" at 0x\w+>", ">", repr(function(*arguments)))
    except Exception as error:
        return f"{_FAILS}{type(error).__name__}"


def _change(was: str, now: str) -> str:
    now = "is gone" if now == f"{_FAILS}AttributeError" else f"is now {now}"
    return f"was {was}, and {now}"
