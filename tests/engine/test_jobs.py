"""Who is blamed for a worker's end, against a worker that is only imagined."""

from hypothesis import given, settings
from hypothesis import strategies as st

import faultbook_errors as errors
from faultbook_llm import Sampling
from faultbook_llm.engine.prompts.encoded import Encoded
from faultbook_llm.engine.sequence import Token
from faultbook_llm.engine.supervision.jobs import Job, JobTable
from faultbook_llm.engine.supervision.protocol import Cancel, Update

LENGTH = 12


def play(count, fatal):
    """Request r's tokens are 0, 1, 2 and so on. `fatal(step, {r: position})` ends the worker."""
    jobs, held, step, deaths = JobTable(), {}, 0, 0
    jobs = [Job(Encoded([r]), Sampling(), 1 + LENGTH) for r in range(count)]
    for job in jobs:
        jobs.add(job)
    while jobs.unfinished:
        for command in jobs.commands():
            if not isinstance(command, Cancel):
                at = len(command.generated)
                held[command.ticket] = [
                    command.prompt.ids[0],
                    at,
                    command.quota and at + command.quota,
                ]
        step += 1
        if fatal(step, {request: at for request, at, _ in held.values()}):
            jobs.take_back(errors.DevicePoison("700"))
            held, deaths = {}, deaths + 1
        for ticket, (_, at, quota) in list(held.items()):
            jobs.record(Update(ticket, [Token(at, None, "length" if at + 1 == LENGTH else None)]))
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
    jobs = JobTable()
    jobs.add(Job(Encoded([1]), Sampling(), 9))
    (first,) = jobs.commands()
    jobs.take_back(errors.WorkerDied("killed"))
    _, again = jobs.commands()
    assert again.sampling.seed == first.sampling.seed is not None


def test_a_cancelled_request_is_recalled_from_the_worker_once():
    jobs, job = JobTable(), Job(Encoded([1]), Sampling(), 9)
    jobs.add(job)
    (sent,) = jobs.commands()
    for wanted in [Cancel(sent.ticket)], []:
        jobs.remove(job)
        assert (list(jobs.commands()), jobs.unfinished) == (wanted, 0)


def test_a_newcomer_waits_for_the_whole_of_a_trial():
    jobs, (suspect, newcomer) = JobTable(), (Job(Encoded([r]), Sampling(), 9) for r in range(2))
    jobs.add(suspect)
    list(jobs.commands())
    jobs.take_back(errors.DevicePoison("700"))
    *_, solo_tokens = jobs.commands()
    jobs.add(newcomer)
    for token in range(solo_tokens.quota):
        assert list(jobs.commands()) == []
        jobs.record(Update(solo_tokens.ticket, [Token(token)]))
    assert len(list(jobs.commands())) == 2


def test_failing_all_ends_the_sent_and_the_waiting():
    jobs, jobs = JobTable(), [Job(Encoded([r]), Sampling(), 9) for r in range(2)]
    jobs.add(jobs[0])
    list(jobs.commands())
    jobs.add(jobs[1])
    jobs.fail_all(errors.WorkerUnavailable("WorkerDied"))
    assert [(job.done, type(job.error)) for job in jobs] == [(True, errors.WorkerUnavailable)] * 2
