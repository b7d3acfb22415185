"""The answers: each function's errors, and how one of them gets there."""

import gc
import sys
from collections import defaultdict, deque
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple, TypedDict

from faultbook.catalog.model import Catalog
from faultbook.diagnostics import Report
from faultbook.tools.modules import FUNCTIONS, Module, read_modules
from faultbook.tools.raises import values as v
from faultbook.tools.raises.flow import Flow
from faultbook.tools.raises.program import Program
from faultbook.tools.raises.statements import walk


class Answer(NamedTuple):
    """For one `def`."""

    module: Module
    node: v.Definition
    frames: list[v.Frame]
    errors: frozenset[str]
    complete: bool
    # What a route's `responses` name, with those of its router.
    responses: v.Values


class Summary(TypedDict):
    raises: list[str]
    complete: bool


class Analysis:
    def __init__(self, modules: list[Module], catalog: Catalog | None, base: str | None) -> None:
        limit, thresholds = sys.getrecursionlimit(), gc.get_threshold()
        try:
            self.modules, self.program = modules, Program(modules, catalog, base)
            # A long chain of `elif` or `+` is a deep tree.
            sys.setrecursionlimit(max(limit, 50_000))
            self.flow = Flow(self.program, walk)
            self.flow.solve()
        finally:
            # mypy's build changes both.
            sys.setrecursionlimit(limit)
            gc.set_threshold(*thresholds)
        # A name may have several definitions, as a property with a setter does.
        self.answers: dict[str, list[Answer]] = defaultdict(list)
        for module in modules:
            for node in module.scopes:
                if isinstance(node, FUNCTIONS) and (entries := [*self.flow.entries[node].values()]):
                    self.answers[entries[0].name].append(self._answer(module, node, entries))

    @classmethod
    def of(cls, paths: list[Path], catalog: Catalog | None, base: str | None = None) -> "Analysis":
        report = Report()
        known = [name for name in (catalog and catalog.package, base) if name]
        modules = read_modules(paths, known, report)
        report.raise_if_failed()
        return cls(modules, catalog, base)

    def functions(self) -> dict[str, Summary]:
        return {
            name: {
                "raises": sorted({self.program.label(e) for each in answers for e in each.errors}),
                "complete": all(each.complete for each in answers),
            }
            for name, answers in sorted(self.answers.items())
        }

    def overrides(self, answer: Answer) -> list[Answer]:
        name, owner = answer.node.name, answer.module.parents[answer.node]
        givers = self.program.givers(
            f"{answer.module.name}.{getattr(owner, 'name', '')}", name, "below"
        )
        return [each for giver in givers for each in self.answers.get(f"{giver}.{name}", ())]

    def chain(self, frames: list[v.Frame], is_sought: Callable[[str], bool]) -> list[v.Raised]:
        """A shortest chain of calls from one of these frames to where a sought error is raised."""
        waiting = deque((frame, list[v.Raised]()) for frame in frames)
        seen = {*frames}
        while waiting:
            frame, path = waiting.popleft()
            for step in sorted(frame.raised, key=_place):
                if any(is_sought(name.removeprefix(v.GROUPED)) for name in step.names):
                    if step.via is None:
                        return [*path, step]
                    if step.via not in seen:
                        seen.add(step.via)
                        waiting.append((step.via, [*path, step]))
        return []

    def _answer(self, module: Module, node: v.Definition, entries: list[v.Frame]) -> Answer:
        read, frames = self.flow.read, [*entries]
        values = v.union(read(entry, "<function>") for entry in entries)
        # What the code's own callers hand to a function adds to its errors, unless a decorator
        # stands between them.
        if all(map(_is_bare, values)) and all(
            getattr(v.core(f), "node", 0) is node for f in values
        ):
            frames += self.flow.frames[node].values()
        names = {name for frame in frames for name in read(frame, "<raises>")}
        errors = frozenset(name.removeprefix(v.GROUPED) for name in names - {v.ANYTHING})
        responses = v.union(read(entry, "<responses>") for entry in entries)
        return Answer(module, node, frames, errors, v.ANYTHING not in names, responses)


def _is_bare(value: v.Value) -> bool:
    return all(isinstance(wrapper, v.Outside) for wrapper in v.wrappers(value))


def _place(step: v.Raised) -> tuple[int, str]:
    """Orders equal chains, so that the same one is shown each time."""
    return getattr(step.node, "lineno", 0), step.via.name if step.via else ""
