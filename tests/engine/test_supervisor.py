import os
import signal

import numpy as np
import pytest

import faultbook_errors as errors
from faultbook_llm import Sampling, load
from faultbook_llm.engine import supervisor
from support.checkpoints import LLAMA, greedy
from support.server import eventually


def test_the_same_answers_through_two_kills(cpu):
    prompts = [[5, 6, 7 + i] for i in range(8)]
    sampling = Sampling(seed=3, max_tokens=300, ignore_eos=True, presence_penalty=1, logprobs=1)
    with load(LLAMA, cpu) as local, load(LLAMA, "cpu", threads=1, supervised=True) as model:
        np.testing.assert_array_equal(model.logits(prompts[0]), local.logits(prompts[0]))
        streams = [model.stream(prompt, sampling) for prompt in prompts]
        for kills, tokens in (1, 1), (2, 30):
            for _ in range(tokens):
                streams[-1]._take()
            os.kill(model._engine._worker.pid, signal.SIGKILL)
            eventually(lambda kills=kills: model._engine.restarts == kills)
        assert [stream.result() for stream in streams] == local.generate_batch(prompts, sampling)
        unfinished, pid = model.stream([1], greedy(2000)), model._engine._worker.pid
    with pytest.raises(ProcessLookupError):
        os.kill(pid, 0)
    with pytest.raises(errors.InvalidState):
        unfinished.result()


def test_an_error_crosses_the_boundary_whole(checkpoint):
    folder = checkpoint()
    (folder / "config.json").write_text("{")
    seen = []
    for supervised in False, True:
        with pytest.raises(errors.ModelError) as caught:
            load(folder, "cpu", supervised=supervised)
        seen.append((caught.value.to_dict(), caught.value.__notes__, repr(caught.value.__cause__)))
    assert seen[0] == seen[1]


@pytest.mark.slow
def test_requests_fail_while_no_worker_starts_and_work_once_one_does(checkpoint, monkeypatch):
    monkeypatch.setattr(supervisor, "BACK_OFF", (0,))
    weights = (folder := checkpoint()) / "model.safetensors"
    with load(folder, "cpu", supervised=True) as model:
        wanted = model.generate([1], greedy())
        aside = weights.rename(weights.with_suffix(".aside"))
        os.kill(model._engine._worker.pid, signal.SIGKILL)
        with pytest.raises(errors.WorkerUnavailable):
            model.generate([1], greedy())
        aside.rename(weights)
        eventually(lambda: model._engine.failure is None)
        assert model.generate([1], greedy()) == wanted


def test_an_open_device_cannot_go_to_a_worker(cpu):
    with pytest.raises(errors.InvalidSetting):
        load(LLAMA, cpu, supervised=True)
