"""Which errors a handler or a boundary stops, and what a boundary makes of them."""

import ast

from faultbook.catalog.model import Rule, Target
from faultbook.tools.raises.program import Program
from faultbook.tools.raises.values import (
    ANYTHING,
    GROUPED,
    THROWN,
    Frame,
    Raised,
    keeping,
    names_in,
)

_UNSEEN = frozenset([ANYTHING, THROWN])
_GROUP = frozenset(
    f"builtins.{name}"
    for name in ("ExceptionGroup", "BaseExceptionGroup", "Exception", "BaseException")
)


def split(
    program: Program, raised: list[Raised], classes: frozenset[str], *, opens_groups: bool
) -> tuple[list[Raised], list[Raised]]:
    """What a handler of these classes may catch, and what may get past it."""

    def is_stopped(name: str) -> bool:
        if name in _UNSEEN:
            return all(program.ancestors(root) & classes for root in program.roots)
        kind = name.removeprefix(GROUPED)
        return bool(classes & (program.ancestors(kind) if opens_groups or kind == name else _GROUP))

    names = names_in(raised)
    stopped = frozenset(filter(is_stopped, names))
    return keeping(raised, stopped | _UNSEEN), keeping(raised, names - stopped)


def convert(
    program: Program, boundary: str, raised: list[Raised], frame: Frame, node: ast.AST
) -> list[Raised]:
    rules, names = _rules(program, boundary), names_in(raised)
    # Other exceptions are not followed, so any block may raise those that a rule takes.
    made = {
        program.name_of(rule.target.error)
        for rule in rules
        if rule.source not in program.labelled or names & _UNSEEN
    }
    kept = {*_UNSEEN}
    for name in names - _UNSEEN:
        kind = name.removeprefix(GROUPED)
        for outcome in _outcomes(program, kind, rules):
            (kept if outcome == kind else made).add(name.removesuffix(kind) + outcome)
    followed = frozenset(name for name in made if program.is_followed(name.removeprefix(GROUPED)))
    return [*keeping(raised, frozenset(kept)), Raised(frame, node, followed)]


def _rules(program: Program, boundary: str) -> tuple[Rule, ...]:
    if cls := program.declared.get(boundary):
        target = Target(cls, {}, cls.span)
        return tuple(Rule(kind, target) for kind in (cls.source.types if cls.source else ()))
    if (catalog := program.catalog) and boundary in catalog.boundaries:
        return catalog.boundaries[boundary].rules
    return catalog.conversions if catalog and boundary == "converting" else ()


def _outcomes(program: Program, name: str, rules: tuple[Rule, ...]) -> set[str]:
    """What an error may be once a boundary has seen it. The nearest source's rules go first."""
    ancestors, cls = program.ancestors(name), program.declared.get(name)
    fitting = [
        (program.ancestors(source), rule)
        for rule in rules
        if rule.source in program.labelled
        if (source := program.name_of(program.labelled[rule.source])) in ancestors
    ]
    found = set()
    for above_source, rule in sorted(fitting, key=lambda pair: -len(pair[0])):
        target = program.name_of(rule.target.error)
        found.add(name if target in ancestors - above_source else target)
        # A poisoned error is never made a harmless one.
        if rule.target.error.poison == "never" and cls and cls.poison_rule in ("always", "status"):
            found.add(name)
        if not (rule.statuses or rule.if_poisoned):
            return found
    return found | {name}
