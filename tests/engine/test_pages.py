"""The scheduler and the pools of state, driven at random against a model of what each holds."""

from collections import Counter

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from faultbook_llm import Sampling
from faultbook_llm.engine.allocations import RecurrentSlots
from faultbook_llm.engine.scheduler import Scheduler
from faultbook_llm.engine.sequence import Sequence
from faultbook_llm.engine.state import SequenceStates
from faultbook_llm.kernels.arguments import PAGE
from faultbook_llm.models.state import StateSize
from faultbook_llm.request.encoded import Encoded

PAGES, STEP_TOKENS, ROWS = 7, 24, 3


class Bookkeeping(RuleBasedStateMachine):
    def __init__(self, pages, slots):
        super().__init__()
        states = SequenceStates(StateSize(pages, slots, 1000, ROWS))
        self.windows = [*pages, *["recurrent"] * bool(slots)]
        self.pools = [*states.pools.values(), *[states.slots] * bool(slots)]
        self.scheduler = Scheduler(states, STEP_TOKENS, ROWS, ROWS)
        self.sequences = []
        # For each place in each pool, the whole prefix that it was computed from.
        self.memory = {}

    @rule(
        blocks=st.lists(st.integers(0, 1), max_size=3),
        tail=st.integers(1, PAGE),
        new=st.integers(1, 3 * PAGE),
    )
    def submit(self, blocks, tail, new):
        prompt = [token for token in blocks for _ in range(PAGE)] + [0] * tail
        self.sequences.append(Sequence(Encoded(prompt), Sampling(), len(prompt) + new))
        self.scheduler.waiting.append(self.sequences[-1])

    @precondition(lambda self: self.sequences)
    @rule(data=st.data())
    def cancel(self, data):
        data.draw(st.sampled_from(self.sequences)).done = True

    @rule(steps=st.integers(1, 20), draft=st.lists(st.integers(0, 1), max_size=3))
    def run(self, steps, draft):
        for _ in range(steps):
            self.step(draft)

    def step(self, draft=()):
        chunks = self.scheduler.schedule()
        assert sum(len(chunk.ids) for chunk in chunks) <= STEP_TOKENS
        assert chunks or all(sequence.done for sequence in self.sequences)
        chunks = self.scheduler.append_drafts(
            chunks, {chunk.sequence: list(draft) for chunk in chunks}
        )
        for chunk in chunks:
            for window, allocation in zip(self.windows, chunk.sequence.allocations, strict=True):
                self.compute(chunk, window, allocation)
        for chunk in chunks:
            # The model always chooses 0.
            sequence, guessed = chunk.sequence, chunk.ids[len(chunk.ids) - chunk.drafted :]
            right = [*guessed, 1].index(1)
            sequence.tokens += [0] * min(chunk.outputs, 1 + right)
            sequence.done = len(sequence.tokens) >= sequence.limit
            self.scheduler.commit(chunk, chunk.end - chunk.drafted + right)

    def compute(self, chunk, window, allocation):
        """Check all that the chunk reads, and write what it would."""
        tokens = chunk.sequence.tokens[: chunk.start] + chunk.ids
        if isinstance(allocation, RecurrentSlots):
            source, target = allocation.source_and_target(chunk.start)
            assert self.memory.get((window, source), []) == tokens[: chunk.start]
            self.memory[window, target] = tokens[: chunk.end - chunk.drafted]
            return
        for at in range(max(chunk.start + 1 - (window or chunk.end), 0), chunk.end):
            place = window, allocation.pages[at // PAGE], at % PAGE
            if at >= chunk.start:
                self.memory[place] = tokens[: at + 1]
            assert self.memory[place] == tokens[: at + 1]

    @invariant()
    def counts_match_the_holders(self):
        running = self.scheduler.running
        for kind, pool in enumerate(self.pools):
            assert pool._holders == Counter(
                page for s in running for page in s.allocations[kind].held
            )
            assert sorted([*pool._holders, *pool._free, *pool._idle]) == [*range(pool._untouched)]
            assert pool._untouched <= pool.total
        assert len({sequence.row for sequence in running}) == len(running)

    def teardown(self):
        while not all(sequence.done for sequence in self.sequences):
            self.step()
        self.scheduler.reap()
        assert not any(pool.held for pool in self.pools)


@pytest.mark.parametrize(
    ("pages", "slots"),
    [({None: PAGES}, 0), ({20: 3}, 0), ({None: 9, 16: 4}, 0), ({}, 2), ({None: PAGES}, 6)],
    ids=str,
)
def test_bookkeeping(pages, slots):
    quick = settings(derandomize=True, deadline=None, max_examples=25)
    run_state_machine_as_test(lambda: Bookkeeping(pages, slots), settings=quick)
