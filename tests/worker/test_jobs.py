"""Who is blamed for a worker's end, against a worker that is only imagined."""

from hypothesis import given, settings
from hypothesis import strategies as st

import faultbook_errors as errors
from faultbook_llm import Sampling
from faultbook_llm.engine.sequence import Token
from faultbook_llm.request.encoded import Encoded
from faultbook_llm.worker.jobs import Job, JobTable
from faultbook_llm.worker.protocol import Cancel, Update

LENGTH = 12


def play(count, fatal):
    """Request r's tokens are 0, 1, 2 and so on. `fatal(step, {r: position})` ends the worker."""
    table, held, step, deaths = JobTable(), {}, 0, 0
    jobs = [Job(Encoded([r]), Sampling(), 1 + LENGTH) for r in range(count)]
    for job in jobs:
        table.add(job)
    while table.unfinished:
        for command in table.commands():
            if not isinstance(command, Cancel):
                at = len(command.generated)
                held[command.ticket] = [
                    command.prompt.ids[0],
                    at,
                    command.quota and at + command.quota,
                ]
        step += 1
        if fatal(step, {request: at for request, at, _ in held.values()}):
            table.take_back(errors.DevicePoison("700"))
            held, deaths = {}, deaths + 1
        for ticket, (_, at, quota) in list(held.items()):
            table.record(Update(ticket, [Token(at, None, "length" if at + 1 == LENGTH else None)]))
            held[ticket][1] += 1
            if at + 1 in (LENGTH, quota):
                del held[ticket]
    return [([token.id for token in job.output], type(job.error)) for job in jobs], deaths


WHOLE = list(range(LENGTH)), type(None)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.integers(1, 8), st.integers(0, 7), st.integers(0, LENGTH - 1))
def test_a_request_that_is_fatal_twice_fails_alone(count, culprit, position):
    culprit %= count
    outcomes, deaths = play(count, lambda step, batch: batch.get(culprit) == position)
    assert outcomes.pop(culprit) == (list(range(position)), errors.RequestAbandoned)
    # The fault in company proves nothing.
    assert (outcomes, deaths) == ([WHOLE] * (count - 1), 2 if count == 1 else 3)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.integers(1, 8), st.integers(1, 4), st.integers(1, 6))
def test_separate_faults_fail_nobody(count, first, gap):
    steps = first, first + gap + (2 if count == 1 else 0)
    assert play(count, lambda step, batch: step in steps) == ([WHOLE] * count, 2)


def test_an_unseeded_request_keeps_its_seed_across_workers():
    table = JobTable()
    table.add(Job(Encoded([1]), Sampling(), 9))
    (first,) = table.commands()
    table.take_back(errors.WorkerDied("killed"))
    _, again = table.commands()
    assert again.sampling.seed == first.sampling.seed is not None


def test_a_cancelled_request_is_recalled_from_the_worker_once():
    table, job = JobTable(), Job(Encoded([1]), Sampling(), 9)
    table.add(job)
    (sent,) = table.commands()
    for wanted in [Cancel(sent.ticket)], []:
        table.remove(job)
        assert (list(table.commands()), table.unfinished) == (wanted, 0)


def test_a_newcomer_waits_while_a_request_runs_alone():
    table, (isolated, newcomer) = JobTable(), (Job(Encoded([r]), Sampling(), 9) for r in range(2))
    table.add(isolated)
    list(table.commands())
    table.take_back(errors.DevicePoison("700"))
    *_, trial = table.commands()
    table.add(newcomer)
    for token in range(trial.quota):
        assert list(table.commands()) == []
        table.record(Update(trial.ticket, [Token(token)]))
    assert len(list(table.commands())) == 2


def test_failing_all_ends_the_sent_and_the_waiting():
    table, jobs = JobTable(), [Job(Encoded([r]), Sampling(), 9) for r in range(2)]
    table.add(jobs[0])
    list(table.commands())
    table.add(jobs[1])
    table.fail_all(errors.WorkerUnavailable("WorkerDied"))
    assert [(job.done, type(job.error)) for job in jobs] == [(True, errors.WorkerUnavailable)] * 2
