import os
import threading

import numpy as np
import pytest
from PIL import Image

import faultbook_errors as errors
from faultbook_llm import Sampling, load
from faultbook_llm.api.chat import Request
from faultbook_llm.worker import supervisor
from faultbook_llm.worker.watchdog import Watchdog
from support.checkpoints import LLAMA, greedy
from support.server import eventually, worker_of


def test_the_same_answers_through_two_kills(cpu):
    prompts = [[5, 6, 7 + i] for i in range(8)]
    sampling = Sampling(seed=3, max_tokens=300, ignore_eos=True, presence_penalty=1, logprobs=1)
    with load(LLAMA, cpu) as local, load(LLAMA, "cpu", threads=1, supervised=True) as model:
        np.testing.assert_array_equal(model.logits(prompts[0]), local.logits(prompts[0]))
        streams = [model.stream(prompt, sampling) for prompt in prompts]
        for kills, tokens in (1, 1), (2, 30):
            for _ in range(tokens):
                streams[-1]._take()
            worker_of(model).kill()
            eventually(lambda kills=kills: model._engine.restarts == kills)
        assert [stream.result() for stream in streams] == local.generate_batch(prompts, sampling)
        unfinished, worker = model.stream([1], greedy(2000)), worker_of(model)
    assert not worker.is_running()
    with pytest.raises(errors.InvalidState):
        unfinished.result()


def test_a_request_during_a_replacement_waits_and_finds_the_same_limits():
    with load(LLAMA, "cpu", threads=1, supervised=True) as model:
        prompt = [1] * (model.max_context - 1)
        with pytest.raises(errors.ContextOverflow):
            model.logits([*prompt, 1, 1])
        assert not model._engine.faults
        worker_of(model).kill()
        eventually(lambda: model._engine.failure or model._engine.restarts)
        first, second = (model.generate(prompt, greedy(1)) for _ in range(2))
        assert (first, first.cached_tokens, second.cached_tokens) == (second, 0, 2032)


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
    monkeypatch.setattr(supervisor, "_BACK_OFF", (0,))
    weights = (folder := checkpoint()) / "model.safetensors"
    with load(folder, "cpu", supervised=True) as model:
        wanted = model.generate([1], greedy())
        aside = weights.rename(weights.with_suffix(".aside"))
        worker_of(model).kill()
        with pytest.raises(errors.WorkerUnavailable):
            model.generate([1], greedy())
        aside.rename(weights)
        eventually(lambda: model._engine.failure is None)
        assert model.generate([1], greedy()) == wanted


@pytest.mark.slow
def test_a_new_worker_never_serves_other_weights(checkpoint, monkeypatch):
    monkeypatch.setattr(supervisor, "_STARTS", 1)
    weights = (folder := checkpoint()) / "model.safetensors"
    with load(folder, "cpu", threads=1, supervised=True) as model:
        wanted, first, times = model.generate([1], greedy()), weights.read_bytes(), weights.stat()
        (folder / "other").write_bytes(first[:-4096] + bytes(4096))
        os.utime(folder / "other", ns=(times.st_atime_ns, times.st_mtime_ns))
        (folder / "other").replace(weights)
        worker_of(model).kill()
        with pytest.raises(errors.WorkerUnavailable, match="CheckpointChanged"):
            model.generate([1], greedy())
        weights.write_bytes(first)
        eventually(lambda: model._engine.failure is None)
        assert model.generate([1], greedy()) == wanted


def test_the_choices_of_a_request_share_their_picture(checkpoint):
    folder = checkpoint("idefics3").with_eyes(size={"longest_edge": 384})
    noise = np.random.default_rng(0).integers(256, size=(384, 384, 3), dtype=np.uint8)
    with load(folder, "cpu", threads=1, supervised=True, kv_memory=2 << 20) as model:
        prompt = model._processor.encode("<image>", [Image.fromarray(noise)])
        picture = sum(span.tile.pixels.nbytes for span in prompt.spans)
        model._frontend.start(Request(prompt, greedy(1))).result()
        before, streams = worker_of(model).memory_info().rss, []
        for _ in range(64):
            streams.append(model._frontend.start(Request(prompt, greedy(None))))
            # One at a time, so that each reaches the worker in a message of its own.
            eventually(lambda: streams[-1]._sequence.ticket >= 0)
        seen = len(streams[0]._sequence.output)
        eventually(
            lambda: len(streams[0]._sequence.output) > seen + 20 or streams[0]._sequence.done
        )
        assert worker_of(model).memory_info().rss - before < 16 * picture


def test_an_open_device_cannot_go_to_a_worker(cpu):
    with pytest.raises(errors.InvalidSetting):
        load(LLAMA, cpu, supervised=True)


@pytest.mark.slow
@pytest.mark.parametrize("ending", ["waited for", "given up", "too large for the pipe"])
def test_a_worker_that_hangs_is_replaced(ending, caplog):
    with load(LLAMA, "cpu", threads=1, supervised=True, step_timeout=2) as model:
        wanted, hung = model.generate([1] * 1900, greedy()), worker_of(model)
        hung.suspend()
        streams = [model.stream([1] * 1900, greedy()) for _ in range(99 if "pipe" in ending else 1)]
        if ending == "given up":
            eventually(lambda: model._engine.occupancy().waiting)
            streams.pop().close()
        assert all(stream.result() == wanted for stream in streams)
        eventually(lambda: model._engine.restarts)
        assert not hung.is_running()
    assert "a step took over 2 s" in caplog.text


def test_the_watchdog_counts_only_while_it_watches():
    expired = threading.Event()
    watchdog = Watchdog(0.001, expired.set)
    assert not expired.wait(0.2)
    watchdog.watching = True
    assert expired.wait(60)


@pytest.mark.parametrize(
    ("seconds", "supervised"), [(0, True), (float("nan"), True), ("9", True), (9, False)]
)
def test_a_step_timeout_that_means_nothing(seconds, supervised):
    with pytest.raises(errors.InvalidSetting, match="step_timeout"):
        load(LLAMA, "cpu", supervised=supervised, step_timeout=seconds)
