import time

import pytest

from faultbook_errors import QueueFull
from faultbook_llm.serve.quota import Quota


class Request:
    def __init__(self, quota, amount, waited=None):
        self.quota, self.error = quota, None
        self.waiting_since = None if waited is None else time.monotonic() - waited
        quota.hold(self, amount)

    def drop(self, error):
        self.error = error
        self.quota.release(self)


@pytest.fixture
def quota():
    return Quota(100, lambda: QueueFull(100), patience=1000)


def test_only_as_many_give_way_as_must_and_the_costliest_first(quota):
    held = [Request(quota, *r) for r in ((40, None), (5, 9000), (30, 2000), (25, 1500))]
    Request(quota, 30)
    assert [request.error is not None for request in held] == [False, False, True, False]
    assert quota.total == 100


def test_nobody_gives_way_who_has_not_stalled(quota):
    held = [Request(quota, 50), Request(quota, 50, waited=1)]
    with pytest.raises(QueueFull):
        Request(quota, 1)
    assert ([request.error for request in held], quota.total) == ([None, None], 100)


def test_a_request_that_stalls_most_is_itself_refused(quota):
    other, stalled = Request(quota, 50, waited=2000), Request(quota, 50, waited=9000)
    with pytest.raises(QueueFull):
        quota.hold(stalled, 51)
    assert (other.error, quota.total) == (None, 100)
