"""Running frames again and again, until no set of values or of errors grows any more."""

import ast
from collections import defaultdict
from collections.abc import Callable, Hashable
from functools import cache
from typing import Any, NamedTuple

from faultbook.tools.modules import Module
from faultbook.tools.raises.program import Program
from faultbook.tools.raises.values import (
    THROWN,
    Definition,
    Entry,
    Frame,
    Instance,
    Raised,
    Values,
    names_in,
)

# A new frame runs at once, which saves running its caller again, but only up to this depth.
MAX_DEPTH = 25
_EMPTY: frozenset[Any] = frozenset()

# Gives what a frame raises, if these errors are thrown in at its `yield`.
Walk = Callable[["Flow", Frame, list[Raised] | None], list[Raised]]


class Scope(NamedTuple):
    variables: dict[str, ast.AST]
    # The variables whose values matter, here or within, because their types say too little.
    open_names: set[str]
    is_generator: bool


class Flow:
    """Each set is kept under an owner and a name, such as a frame and one of its variables."""

    def __init__(self, program: Program, walk: Walk) -> None:
        self.program, self._walk = program, walk
        self.frames: dict[ast.AST, dict[Hashable, Frame]] = defaultdict(dict)
        self.entries: dict[ast.AST, dict[Frame, Frame]] = defaultdict(dict)
        # For each `except` clause, the classes that it names, and if its block can raise them.
        self.handlers: dict[ast.ExceptHandler, dict[str, bool]] = defaultdict(dict)
        self.scope, self.instances = cache(self._scope), cache(self._instances)
        self.resolve = cache(program.symbols.resolve)
        self._sets: dict[Hashable, frozenset[Any]] = {}
        self._readers: dict[Hashable, dict[Frame, None]] = defaultdict(dict)
        self._waiting: dict[Frame, None] = {}
        self._running: list[Frame] = []
        self._resumed: set[Frame] = set()

    def solve(self) -> None:
        for module in self.program.modules:
            self._waiting[Frame(module, module.tree, None, module.name)] = None
        self._drain()
        self.write(self, "settled", frozenset([True]))
        self._drain()

    def is_settled(self) -> bool:
        """Whether an empty set of values will stay so. If not, the frame is run again later."""
        return bool(self.read(self, "settled"))

    def read(self, owner: Hashable, name: str) -> frozenset[Any]:
        """The running frame is run again if this grows."""
        if self._running:
            self._readers[owner, name][self._running[-1]] = None
        return self._sets.get((owner, name), _EMPTY)

    def write(self, owner: Hashable, name: str, values: frozenset[Any]) -> None:
        if values and not values <= (old := self._sets.get((owner, name), _EMPTY)):
            self._sets[owner, name] = old | values
            self._waiting |= self._readers.pop((owner, name), {})

    def frame(self, node: ast.AST, parent: Frame, key: Hashable = None) -> Frame:
        frames = self.frames[node]
        if (parent, key) not in frames:
            name = f"{parent.name}.{node.name}" if hasattr(node, "name") else parent.name
            frames[parent, key] = Frame(parent.module, node, parent, name)
            self._waiting[frames[parent, key]] = None
        return frames[parent, key]

    def entry(self, node: Definition, parent: Frame) -> Frame:
        if parent not in self.entries[node]:
            self.entries[node][parent] = self.frame(Entry(node), parent)
        return self.entries[node][parent]

    def run_now(self, frame: Frame) -> None:
        if frame in self._waiting and frame not in self._running and len(self._running) < MAX_DEPTH:
            self._run(frame)

    def resume(self, frame: Frame, thrown: list[Raised]) -> list[Raised]:
        """What comes out of a generator into which errors are thrown, as `with` does."""
        if frame in self._resumed:
            return thrown
        self._resumed.add(frame)
        raised = self._walk(self, frame, thrown)
        self._resumed.remove(frame)
        return raised

    def _drain(self) -> None:
        while self._waiting:
            self._run(next(iter(self._waiting)))

    def _run(self, frame: Frame) -> None:
        del self._waiting[frame]
        self._running.append(frame)
        frame.raised = self._walk(self, frame, None)
        self._running.pop()
        self.write(frame, "<raises>", names_in(frame.raised) - {THROWN})

    def _instances(self, classes: frozenset[str]) -> Values:
        return frozenset(Instance(name) for name in classes if name in self.program.members)

    def _scope(self, module: Module, node: ast.AST) -> Scope:
        if isinstance(node, Entry):
            return Scope({}, set(), False)
        nodes, static = module.scopes[node], self.program.types.of
        names = {each.id for each in nodes if type(each) is ast.Name and static(each).is_open}
        names.update(*(self.scope(module, n).open_names for n in nodes if n in module.scopes))
        is_generator = not {ast.Yield, ast.YieldFrom}.isdisjoint(map(type, nodes))
        return Scope(module.bound_in(node), names, is_generator)
