"""Who is blamed for a worker's end, against a worker that is only imagined."""

from hypothesis import given, settings
from hypothesis import strategies as st

import faultbook_errors as errors
from faultbook_llm import Sampling
from faultbook_llm.engine.prompts.encoded import Encoded
from faultbook_llm.engine.sequence import Token
from faultbook_llm.engine.supervision.ledger import Job, Ledger
from faultbook_llm.engine.supervision.protocol import Cancel, Update

LENGTH = 12


def play(count, fatal):
    """Request r's tokens are 0, 1, 2 and so on. `fatal(step, {r: position})` ends the worker."""
    ledger, held, step, deaths = Ledger(), {}, 0, 0
    jobs = [Job(Encoded([r]), Sampling(), 1 + LENGTH) for r in range(count)]
    for job in jobs:
        ledger.add(job)
    while ledger.unfinished:
        for command in ledger.commands():
            if not isinstance(command, Cancel):
                at = len(command.generated)
                held[command.ticket] = [
                    command.prompt.ids[0],
                    at,
                    command.quota and at + command.quota,
                ]
        step += 1
        if fatal(step, {request: at for request, at, _ in held.values()}):
            ledger.blame(errors.DevicePoison("700"))
            held, deaths = {}, deaths + 1
        for ticket, (_, at, quota) in list(held.items()):
            ledger.record(Update(ticket, [Token(at, None, "length" if at + 1 == LENGTH else None)]))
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
    ledger = Ledger()
    ledger.add(Job(Encoded([1]), Sampling(), 9))
    (first,) = ledger.commands()
    ledger.blame(errors.WorkerDied("killed"))
    _, again = ledger.commands()
    assert again.sampling.seed == first.sampling.seed is not None


def test_a_cancelled_request_is_recalled_from_the_worker_once():
    ledger, job = Ledger(), Job(Encoded([1]), Sampling(), 9)
    ledger.add(job)
    (sent,) = ledger.commands()
    for wanted in [Cancel(sent.ticket)], []:
        ledger.remove(job)
        assert (list(ledger.commands()), ledger.unfinished) == (wanted, 0)


def test_a_newcomer_waits_for_the_whole_of_a_trial():
    ledger, (suspect, newcomer) = Ledger(), (Job(Encoded([r]), Sampling(), 9) for r in range(2))
    ledger.add(suspect)
    list(ledger.commands())
    ledger.blame(errors.DevicePoison("700"))
    *_, trial = ledger.commands()
    ledger.add(newcomer)
    for token in range(trial.quota):
        assert list(ledger.commands()) == []
        ledger.record(Update(trial.ticket, [Token(token)]))
    assert len(list(ledger.commands())) == 2


def test_failing_all_ends_the_sent_and_the_waiting():
    ledger, jobs = Ledger(), [Job(Encoded([r]), Sampling(), 9) for r in range(2)]
    ledger.add(jobs[0])
    list(ledger.commands())
    ledger.add(jobs[1])
    ledger.fail_all(errors.WorkerUnavailable("WorkerDied"))
    assert [(job.done, type(job.error)) for job in jobs] == [(True, errors.WorkerUnavailable)] * 2
