import random
from collections import defaultdict

import pytest

pytest.importorskip("cuda.bindings")

from support import sweep

pytestmark = pytest.mark.usefixtures("simulator")

PARTS = 4


def sample(calls, depth):
    """One seeded pick among the calls that share an entry point and their innermost frames."""
    sites = defaultdict(list)
    for call in calls:
        sites[call.op, call.site[:depth]].append(call)
    return [random.Random(index).choice(alike) for index, alike in enumerate(sites.values())]


def run(calls, statuses):
    assert calls
    for call in calls:
        try:
            for status in statuses:
                sweep.survive_ordinary_fault(call, status)
            sweep.survive_poison(call)
        except BaseException as error:
            error.add_note(f"while failing call {call.nth} of {call.op}, from {call.site}")
            raise


@pytest.mark.slow
def test_each_entry_point():
    run(sample(sweep.record_calls(), depth=0), [sweep.INVALID_VALUE])


@pytest.mark.slow
@pytest.mark.parametrize("part", range(PARTS))
def test_each_call_site(part, request):
    """With --whole-sweep, every call."""
    calls = sweep.record_calls()
    if not request.config.getoption("--whole-sweep"):
        calls = sample(calls, depth=6)
    run(calls[part::PARTS], [sweep.INVALID_VALUE, sweep.OUT_OF_MEMORY])
