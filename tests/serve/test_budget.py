import time

import pytest

from faultbook_errors import QueueFull
from faultbook_llm.serve.budget import Budget


class Request:
    def __init__(self, budget, amount, waited=None):
        self.budget, self.error = budget, None
        self.waiting_since = None if waited is None else time.monotonic() - waited
        budget.hold(self, amount)

    def drop(self, error):
        self.error = error
        self.budget.release(self)


@pytest.fixture
def budget():
    return Budget(100, lambda: QueueFull(100), patience=1000)


def test_only_as_many_give_way_as_must_and_the_costliest_first(budget):
    held = [Request(budget, *r) for r in ((40, None), (5, 9000), (30, 2000), (25, 1500))]
    Request(budget, 30)
    assert [request.error is not None for request in held] == [False, False, True, False]
    assert budget.total == 100


def test_nobody_gives_way_who_has_not_stalled(budget):
    held = [Request(budget, 50), Request(budget, 50, waited=1)]
    with pytest.raises(QueueFull):
        Request(budget, 1)
    assert ([request.error for request in held], budget.total) == ([None, None], 100)


def test_a_request_that_stalls_most_is_itself_refused(budget):
    other, stalled = Request(budget, 50, waited=2000), Request(budget, 50, waited=9000)
    with pytest.raises(QueueFull):
        budget.hold(stalled, 51)
    assert (other.error, budget.total) == (None, 100)
