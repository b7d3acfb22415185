"""The scheduler and the page pool, driven at random against a model of what each page holds."""

from collections import Counter

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from faultbook_llm import Sampling
from faultbook_llm.engine.pages import PagePool
from faultbook_llm.engine.prompts.encoded import Encoded
from faultbook_llm.engine.scheduler import Scheduler
from faultbook_llm.engine.sequence import Sequence
from faultbook_llm.kernels.arguments import PAGE

PAGES, STEP_TOKENS, ROWS = 7, 24, 3


class Bookkeeping(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.pool = PagePool(PAGES, retain=2)
        self.scheduler = Scheduler(self.pool, STEP_TOKENS, ROWS)
        self.sequences = []
        # For each slot of each page, the whole prefix that its keys were computed from.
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

    @rule(steps=st.integers(1, 20))
    def run(self, steps):
        for _ in range(steps):
            self.step()

    def step(self):
        chunks = self.scheduler.schedule()
        assert sum(chunk.size for chunk in chunks) <= STEP_TOKENS
        assert chunks or all(sequence.done for sequence in self.sequences)
        for sequence, size, _ in chunks:
            for at in range(sequence.computed, sequence.computed + size):
                self.memory[sequence.pages[at // PAGE], at % PAGE] = sequence.tokens[: at + 1]
        for sequence, size, outputs in chunks:
            self.scheduler.advance(sequence, size)
            for at in range(sequence.computed):
                slot = sequence.pages[at // PAGE], at % PAGE
                assert self.memory[slot] == sequence.tokens[: at + 1]
            if outputs:
                sequence.tokens.append(0)
                sequence.done = len(sequence.tokens) == sequence.limit

    @invariant()
    def counts_match_the_holders(self):
        running = self.scheduler.running
        assert self.pool._holders == Counter(page for s in running for page in s.pages)
        places = [*self.pool._holders, *self.pool._free, *self.pool._idle]
        assert sorted(places) == list(range(self.pool._untouched))
        assert self.pool._untouched <= PAGES
        assert len({sequence.row for sequence in running}) == len(running)

    def teardown(self):
        while not all(sequence.done for sequence in self.sequences):
            self.step()
        self.scheduler.reap()
        assert self.pool.held == 0


TestBookkeeping = Bookkeeping.TestCase
TestBookkeeping.settings = settings(derandomize=True, deadline=None, max_examples=60)
