"""How steps reach a device: as one graph each, queued ahead of the host, in the planned memory."""

from unittest.mock import Mock

import numpy as np
import pytest

import faultbook_errors as errors
from faultbook_llm import Sampling, load, open_device
from faultbook_llm.checkpoint.location import locate
from faultbook_llm.engine.engine import Engine
from faultbook_llm.models.memory import Budget
from faultbook_llm.models.plan import plan_from_files
from faultbook_llm.models.problems import Problems
from support.checkpoints import FIXTURES, LLAMA, expected, greedy

PROMPT, ANSWER, _ = expected(LLAMA)
DENSE = ["gemm", "rotate_and_store", "attention", "gemm", "gemm", "gemm"]
LAYERS = {
    "llama": DENSE,
    "mlx-affine-4bit": DENSE,
    "gemma3-text": [*DENSE[:4], "rms_norm", *DENSE[4:], "rms_norm"],
    "mixtral": [*DENSE[:5], "route", *DENSE[4:], "combine"],
}


def calls_of(gpu, work):
    before = len(gpu.calls)
    work()
    return [call for call in gpu.calls[before:] if not call.startswith("cuCtx")]


@pytest.mark.parametrize("name", LAYERS)
def test_a_batch_takes_the_launches_of_one_token(simulator, name):
    gpu = simulator()
    with load(FIXTURES / name, "cuda") as model:
        for batch in (1, 8, 19):
            before = len(gpu.launches)
            model.generate_batch([[1]] * batch, greedy(1))
            kernels = [run.kernel for run in gpu.launches[before:] if run.kernel != "angles"]
            assert kernels == ["embed", "narrow_rows", *2 * LAYERS[name], "gemm", "sample"]


def test_every_step_is_one_graph_launch(simulator):
    gpu, policy = simulator(), greedy(3, repetition_penalty=1.2, logit_bias={5: 1}, logprobs=2)

    def serve(first, lengths):
        model.generate_batch([[first + i] * length for i, length in enumerate(lengths)], policy)

    with load(LLAMA, "cuda") as model:
        serve(3, [37, 1, 5, 2, 9])
        # Other sizes, which are padded to those that have been recorded.
        calls = calls_of(gpu, lambda: serve(30, [20, 1, 11, 3, 2, 2, 4]))
    assert calls.count("cuGraphLaunch") == calls.count("cuMemcpyDtoHAsync") == 3
    assert not {"cuLaunchKernel", "cuLaunchKernelEx", "cuMemAlloc", "cuStreamSynchronize"} & set(
        calls
    )


def test_the_cpu_replays_the_shapes_that_it_used_last(monkeypatch):
    monkeypatch.setattr("faultbook_llm.engine.graphs._MOST_GRAPHS", 2)
    with load(LLAMA, "cpu") as model:
        capture, recorded = Mock(wraps=model.device.capture), []
        monkeypatch.setattr(model.device, "capture", capture)
        for length in (3, 4, 3, 5, 3, 4):
            before = capture.call_count
            model.generate([1] * length, greedy(1))
            recorded.append(capture.call_count - before)
        assert model.generate(PROMPT, greedy()).token_ids == ANSWER
    assert recorded == [1, 1, 0, 1, 0, 1]


@pytest.mark.parametrize("policy", [{}, {"presence_penalty": 1e-6, "logit_bias": {5: 0}}], ids=len)
def test_the_next_step_is_queued_before_the_host_reads_this_one(simulator, policy):
    gpu = simulator()
    with load(LLAMA, "cuda") as model:
        stream = model.stream(PROMPT, greedy(**policy))
        for _ in range(3):
            model._engine.step()
        launches = len(gpu.launches)
        calls = calls_of(gpu, model._engine.step)
        # The simulator runs only what is waited for: the step that was queued earlier.
        assert [run.kernel for run in gpu.launches[launches:]].count("sample") == 1
        assert calls[-4:] == [
            "cuGraphLaunch",
            "cuMemcpyDtoHAsync",
            "cuEventRecord",
            "cuEventSynchronize",
        ]
        assert calls.count("cuGraphLaunch") == calls.count("cuMemcpyHtoDAsync") == 1
        assert gpu.calls.count("cuGraphLaunch") == len(stream._sequence.output) + 1
        assert stream.result().token_ids == ANSWER
        # No step was queued past the limit.
        assert gpu.calls.count("cuGraphLaunch") == len(ANSWER)


@pytest.mark.parametrize("call", ["cuGraphLaunch", "cuMemcpyDtoDAsync", "cuEventSynchronize:1:2"])
def test_a_failure_with_a_step_in_flight_loses_no_token(simulator, call):
    gpu, policy = simulator(), Sampling(temperature=2, seed=1, max_tokens=20, ignore_eos=True)
    with load(LLAMA, "cuda") as model:
        wanted = model.generate(PROMPT[:9], policy).token_ids
        stream = model.stream(PROMPT[:9], policy)
        for _ in range(4):
            model._engine.step()
        gpu.fail(call if ":" in call else f"{call}:1")
        with pytest.raises((errors.ExecutionFailed, errors.CopyFailed)):
            model._engine.step()
        assert stream.result().token_ids == wanted


def test_sequences_may_end_and_join_while_a_step_is_in_flight(cuda, checkpoint, monkeypatch):
    prompts = [PROMPT, PROMPT[:7], PROMPT[3:18], PROMPT[5:9]]

    def serve(**settings):
        policy = Sampling(temperature=0, max_tokens=14, logprobs=1, **settings)
        with load(folder, cuda) as model:
            streams = [model.stream(prompt, policy) for prompt in prompts[:3]]
            for _ in range(7):
                model._engine.step()
            streams[1].close()
            streams[1] = model.stream(prompts[3], policy)
            outs = [stream.result() for stream in streams]
            assert model._engine.occupancy().pages_held == 0
            return [(out.token_ids, out.finish_reason) for out in outs]

    folder = checkpoint(eos_token_id=ANSWER[3])
    ahead = serve()
    assert ahead[0] == (ANSWER[:4], "stop")
    penalties = {"repetition_penalty": 0.6, "frequency_penalty": 1.5, "logit_bias": {5: 3}}
    penalized = serve(**penalties)
    monkeypatch.setattr(Engine, "_start_ahead", lambda *_: None)
    assert ahead == serve() != penalized == serve(**penalties)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["mlx-affine-moe-4bit", "gemma3-text"])
def test_the_plan_counts_all_the_memory_that_steps_take(simulator, closing, name):
    simulator(checks=())
    cuda = closing(open_device("cuda"))
    plan = plan_from_files(locate(FIXTURES / name), cuda, Budget(kv_memory=1 << 20), Problems())
    room = plan.footprint
    del plan
    # Compiled modules take memory of the driver's own, and stay with the device.
    load(FIXTURES / name, cuda).close()
    free = cuda.memory().free
    with load(FIXTURES / name, cuda, kv_memory=1 << 20) as model:
        policy = greedy(2, repetition_penalty=1.2, logprobs=1)
        model.generate_batch([np.arange(1, 40)] + [[i] for i in range(9)], policy)
        model.generate([1], policy)
        taken = free - cuda.memory().free
    planned = room.weight_bytes + room.work_bytes + room.state_bytes
    assert 0.98 * planned <= taken <= planned
