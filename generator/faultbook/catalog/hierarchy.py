"""Ordering classes by descent, and refusing ancestries that Python would refuse."""

from collections.abc import Iterator

from faultbook.catalog.model import ErrorClass
from faultbook.catalog.names import builtin_exception, short_name
from faultbook.diagnostics import Report, Span, listed

MAX_ANCESTORS = 64


def parents_first(classes: list[ErrorClass], report: Report) -> list[ErrorClass]:
    """Keep the declared order as far as descent allows. Cycles are reported and cut."""
    done: dict[ErrorClass, None] = {}
    for start in classes:
        trail: dict[ErrorClass, Iterator[ErrorClass]] = {start: iter(list(start.parents))}
        while trail:
            cls = next(reversed(trail))
            parent = next(trail[cls], None)
            if parent is None:
                done[cls] = None
                del trail[cls]
            elif parent in trail:
                names = [each.name for each in trail]
                cycle = " -> ".join([cls.name, *names[names.index(parent.name) :][:10]])
                report.error(cls.span, f"`{cls.name}` is its own ancestor: {cycle}")
                cls.parents.remove(parent)
            elif parent not in done and not parent.imported:
                trail[parent] = iter(list(parent.parents))
    return list(done)


class Ancestry:
    """Builds an empty twin of each class, so that Python itself orders and judges the bases.

    Outside classes are never imported. Each is taken to be a plain exception.
    """

    def __init__(self, report: Report) -> None:
        self._report = report
        self._fault = type("Fault", (BaseException,), {})
        self._twins: dict[ErrorClass, type] = {}
        self._originals: dict[type, ErrorClass] = {}
        self._placed: dict[object, ErrorClass] = {}
        self._outside: dict[str, type] = {}

    def place(self, cls: ErrorClass, bases_span: Span) -> None:
        # A parent says nothing more beside a later one that derives from it.
        cls.parents = [
            parent
            for n, parent in enumerate(cls.parents)
            if not any(parent in later.lineage for later in cls.parents[n + 1 :])
        ]
        if sum(len(parent.lineage) for parent in cls.parents) > MAX_ANCESTORS:
            ancestors = {each for parent in cls.parents for each in parent.lineage}
            if len(ancestors) > MAX_ANCESTORS:
                message = f"`{cls.name}` passes the limit of {MAX_ANCESTORS} ancestors"
                self._report.error(cls.span, message)
                cls.parents = []
        # Most classes have the same ancestry as one before them, and Python has judged that.
        ancestry = (tuple(cls.parents), cls.bases, cls.mixin)
        if (alike := self._placed.get(ancestry)) is None:
            self._judge(cls, bases_span)
        else:
            cls.lineage, cls.builtin_ancestors = [cls, *alike.lineage[1:]], alike.builtin_ancestors
        for parent in cls.parents:
            parent.children.append(cls)

    def _judge(self, cls: ErrorClass, bases_span: Span) -> None:
        try:
            twin = self._twin(cls)
            if cls.kind != "root":
                self._placed[tuple(cls.parents), cls.bases, cls.mixin] = cls
        except TypeError as error:
            self._refuse(cls, bases_span, str(error))
            twin = type(cls.name, (self._twin(cls.parents[0]) if cls.parents else self._fault,), {})
            self._twins[cls], self._originals[twin] = twin, cls
        cls.lineage = [self._originals[each] for each in twin.__mro__ if each in self._originals]
        if any(each.imported for each in cls.lineage):
            # An imported parent says more about a class than this catalog's root does.
            cls.lineage.sort(key=lambda each: each.kind == "root" and not each.imported)
        cls.builtin_ancestors = tuple(c for c in twin.__mro__ if c.__module__ == "builtins")

    def _twin(self, cls: ErrorClass) -> type:
        if cls not in self._twins:
            package = cls.name.rpartition(".")[0]
            fault = self._twin_of(f"{package}._Fault", BaseException) if package else self._fault
            parents = [self._twin(parent) for parent in cls.parents] or [fault]
            mixin = [self._twin_of(cls.mixin.name, object)] if cls.mixin else []
            bases = [self._twin_of(base, Exception) for base in cls.bases]
            twin = type(cls.name, (*mixin, *parents, *bases), {})
            self._twins[cls], self._originals[twin] = twin, cls
        return self._twins[cls]

    def _twin_of(self, name: str, base: type) -> type:
        if name not in self._outside:
            self._outside[name] = builtin_exception(name) or type(name, (base,), {})
        return self._outside[name]

    def _refuse(self, cls: ErrorClass, span: Span, reason: str) -> None:
        names = [each.name for each in cls.parents if each.kind != "root"]
        names += [short_name(base) for base in cls.bases]
        if "lay" in reason:
            hint = "they keep their attributes in the same place in memory; drop one"
        elif "duplicate" in reason:
            hint = "two of these names are the same class; drop one"
        else:
            hint = "list each class before its own ancestors, and in one order everywhere"
        message = f"Python cannot derive `{cls.name}` from {listed(names or [cls.name])} together"
        self._report.error(span, message, hint)
