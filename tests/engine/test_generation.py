import itertools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import faultbook_errors as errors
from faultbook_llm import Sampling, load, open_device
from support.checkpoints import FIXTURES, LLAMA, expected, greedy

PROMPT, ANSWER, _ = expected(LLAMA)
PAGE_BYTES = 9216


@pytest.fixture
def model(device, closing):
    return closing(load(LLAMA, device))


def prompts(lengths):
    rng = np.random.default_rng(0)
    return [rng.integers(3, 320, length).tolist() for length in lengths]


def test_finish_reasons(cpu, checkpoint):
    with load(checkpoint(eos_token_id=ANSWER[3]), cpu, max_context=50) as model:
        out = model.generate(PROMPT, Sampling(temperature=0, max_tokens=10))
        assert (out.token_ids, out.finish_reason, out.prompt_tokens) == (ANSWER[:4], "stop", 40)
        out = model.generate(PROMPT, greedy(None))
        assert (out.token_ids, out.finish_reason) == (ANSWER[:10], "length")
        with pytest.raises(errors.ContextOverflow, match=r"51 .* 50"):
            model.generate(PROMPT, greedy(11))


@pytest.mark.parametrize("place", ["config", "generation", "tokenizer"])
def test_any_of_the_end_tokens_stops(cpu, checkpoint, place):
    folder = checkpoint().with_tokenizer()
    if place == "config":
        folder.configure(eos_token_id=[2, 73])
    elif place == "generation":
        folder.write("generation_config.json", {"eos_token_id": [73]})
    else:
        folder.with_tokenizer(eos_token={"content": "F"})
    with load(folder, cpu) as model:
        out = model.generate(PROMPT)
    assert (out.token_ids, out.text, out.finish_reason) == ([73], "", "stop")


def test_a_seed_repeats_and_no_seed_varies(model):
    def draw(seed):
        return tuple(
            model.generate([1], Sampling(temperature=5, seed=seed, max_tokens=8)).token_ids
        )

    assert draw(1) == draw(1)
    assert len({draw(1), draw(2), draw(None), draw(None)}) == 4


def test_penalties_bias_and_logprobs_follow_their_definitions(model, monkeypatch):
    # A step that is queued ahead would replace the logits before they are read.
    monkeypatch.setattr(model._engine, "_start_ahead", lambda *_: None)
    monkeypatch.setattr(model._engine, "_speculation", None)
    bias = {5: 3.0, PROMPT[1]: 6.0, ANSWER[0]: -100}
    policy = greedy(
        repetition_penalty=1.3,
        presence_penalty=0.4,
        frequency_penalty=-1.5,
        logit_bias=bias,
        logprobs=3,
    )
    stream, rows = model.stream(PROMPT, policy), []
    while model._engine.step():
        rows.append(model._engine._runner.logits(0, 1)[0].astype(np.float64))
    out = stream.result()
    assert np.allclose(rows, model.logits(PROMPT + out.token_ids[:-1])[len(PROMPT) - 1 :], atol=0.1)
    for step, (token, logits) in enumerate(zip(out.token_ids, rows, strict=True)):
        exact = logits - np.log(np.exp(logits).sum())
        chosen, top = out.logprobs[step]
        assert list(top) == np.argsort(-exact)[:3].tolist()
        assert np.allclose([chosen, *top.values()], exact[[token, *top]], atol=1e-5)
        seen = list({*PROMPT, *out.token_ids[:step]})
        logits[seen] = np.where(logits[seen] > 0, logits[seen] / 1.3, logits[seen] * 1.3)
        counts = np.bincount(np.array(out.token_ids[:step], int), minlength=320)
        logits += 1.5 * counts - 0.4 * (counts > 0)
        logits[list(bias)] += list(bias.values())
        assert token == logits.argmax()


@pytest.mark.parametrize(
    "settings",
    [
        {"temperature": -1},
        {"temperature": float("nan")},
        {"temperature": "1"},
        {"top_p": 0},
        {"top_k": -1},
        {"top_k": 1.5},
        {"min_p": 2},
        {"max_tokens": 0},
        {"seed": True},
        {"stop": [""]},
        {"logprobs": 21},
        {"logit_bias": {"5": 1}},
        {"logit_bias": {5: float("inf")}},
        {"repetition_penalty": 0},
    ],
    ids=str,
)
def test_policies_out_of_range(settings):
    with pytest.raises(errors.InvalidSampling, match=next(iter(settings))):
        Sampling(**settings)


def test_bad_tokens_are_refused_before_any_launch(simulator):
    gpu = simulator()
    with load(LLAMA, "cuda") as model:
        calls = len(gpu.calls)
        for token in (-1, 320, 1 << 70):
            for attempt in (
                lambda token=token: model.generate([1, token]),
                lambda token=token: model.logits([token]),
                lambda token=token: model.generate([1], Sampling(logit_bias={token: 1})),
                lambda token=token: model.generate_batch([[1], [token]]),
            ):
                with pytest.raises(errors.InvalidToken):
                    attempt()
        for prompt in ([], [1.5], [[1]], b"hi", None):
            with pytest.raises(errors.InvalidPrompt):
                model.generate(prompt)
        assert len(gpu.calls) == calls
        assert model.generate(np.array(PROMPT), greedy()).token_ids == ANSWER


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "tensor", "layer"),
    [
        ("llama", "layers.0.input_layernorm.weight", 0),
        ("llama", "layers.0.self_attn.v_proj.weight", 0),
        ("llama", "layers.0.mlp.down_proj.weight", 0),
        ("llama", "layers.1.self_attn.q_proj.weight", 1),
        ("llama", "layers.1.self_attn.k_proj.weight", 1),
        ("llama", "layers.1.mlp.gate_proj.weight", 1),
        ("llama", "norm.weight", None),
        ("gemma3-text", "layers.0.self_attn.o_proj.weight", 0),
        ("mixtral", "layers.0.block_sparse_moe.gate.weight", 0),
        ("mlx-affine-4bit", "layers.0.mlp.up_proj.scales", 0),
        ("mlx-affine-4bit", "layers.1.self_attn.o_proj.biases", 1),
    ],
)
def test_a_nan_in_the_weights_names_its_layer(device, checkpoint, name, tensor, layer):
    with load(checkpoint(name).with_nan(f"model.{tensor}"), device) as model:
        for prompt in [3], PROMPT:
            with pytest.raises(errors.NonFiniteLogits) as caught:
                model.generate(prompt, greedy())
            assert getattr(caught.value, "layer", None) == layer
            assert caught.value.position == len(prompt) - 1
    with load(LLAMA, device) as model:
        assert model.generate(PROMPT, greedy()).token_ids == ANSWER


def test_a_fault_outlasts_its_step_but_not_its_sequence(cpu, checkpoint):
    with load(checkpoint("qwen2").with_nan("model.embed_tokens.weight", 7), cpu) as model:
        for prompt in [1, 7] + [9] * 300, [1, 2, 3, 7]:
            with pytest.raises(errors.NonFiniteLogits.InEmbedding) as caught:
                model.generate(prompt, greedy())
            error = caught.value
            assert (error.origin, error.position) == (prompt.index(7), len(prompt) - 1)


def test_nan_logits_raise_and_spare_the_rest_of_the_batch(device, checkpoint):
    folder = checkpoint("qwen2")
    prompt, answer, _ = expected(folder)
    with load(folder.with_nan("model.embed_tokens.weight", 7), device) as model:
        bad, good = model.stream([1, 7, 9], greedy()), model.stream(prompt, greedy())
        assert good.result().token_ids == answer
        with pytest.raises(errors.NonFiniteLogits, match="position 2"):
            bad.result()
        with pytest.raises(errors.NonFiniteLogits, match="position 1"):
            model.logits([1, 7, 9])
        with pytest.raises(errors.NonFiniteLogits, match="position 21"):
            model.logits([1] * 21 + [7] * 9)
        assert model.generate(prompt, greedy()).token_ids == answer


@pytest.mark.parametrize("name", ["llama", "gemma4", "mlx-affine-moe-4bit", "phi3"])
def test_on_the_cpu_company_and_preemption_change_nothing(name):
    batch = prompts([1, 300, 17, 16, 40, 2, 90] + [5] * 30)
    policies = [Sampling(temperature=i % 2, seed=i, max_tokens=30, logprobs=0) for i in range(37)]
    with load(FIXTURES / name, "cpu", threads=1) as model:
        alone = list(map(model.generate, batch, policies))
        layout = model._engine._runner._decoder.spec.state
        tight = layout.nbytes(dict.fromkeys(layout.paged, 21), slots=0)
    for kv_memory in (None, tight):
        with load(FIXTURES / name, "cpu", threads=3, kv_memory=kv_memory) as model:
            assert model.generate_batch(batch, policies) == alone
            occupancy = model._engine.occupancy()
            assert (occupancy.pages_held, occupancy.preemptions > 0) == (0, kv_memory is not None)


def test_a_batch_on_cuda(cuda):
    with load(LLAMA, cuda) as model:
        outs = model.generate_batch([PROMPT, *prompts([1, 1000, 3, 9, 5]), PROMPT], greedy())
    assert outs[0].token_ids == outs[-1].token_ids == ANSWER


def test_threads_and_streams_share_one_model(cpu):
    batch = prompts(range(1, 25))
    with load(LLAMA, cpu) as model, ThreadPoolExecutor(8) as pool:
        alone = [model.generate(prompt, greedy()) for prompt in batch]
        assert list(pool.map(model.generate, batch, itertools.repeat(greedy()))) == alone


def test_a_shared_prefix_is_computed_once(model):
    assert model.generate(PROMPT, greedy()).token_ids == ANSWER
    again, other = model.stream(PROMPT, greedy()), model.stream([9, *PROMPT[1:]], greedy())
    assert again.result().token_ids == ANSWER
    other.result()
    assert (again._sequence.reused, other._sequence.reused) == (32, 0)


def test_dropping_a_stream_frees_its_pages(cpu, checkpoint):
    with load(checkpoint().with_tokenizer(), cpu) as model:
        stream = model.stream(PROMPT, greedy(500))
        next(stream)
        assert model._engine.occupancy().pages_held == 3
        del stream
        assert model._engine.occupancy().pages_held == 0


def test_a_request_that_can_never_fit_is_refused_at_once(cpu):
    with load(LLAMA, cpu, max_context=1000, kv_memory=4 * PAGE_BYTES) as model:
        with pytest.raises(errors.KvCacheExhausted, match="needs 5"):
            model.stream(PROMPT, greedy(25))
        assert len(model.generate(PROMPT, greedy(None)).token_ids) == 24


def test_a_closed_model_refuses_and_leaves_a_lent_device_open(simulator, closing):
    gpu = simulator()
    cuda = closing(open_device("cuda"))
    model = load(LLAMA, cuda)
    stream = model.stream(PROMPT)
    model.generate(PROMPT[::-1], greedy(3))
    model.close()
    model.close()
    for use in (lambda: model.generate([1]), lambda: model.logits([1]), stream.result):
        with pytest.raises(errors.InvalidState, match="closed"):
            use()
    cuda.memory()
    assert gpu.calls.count("cuMemFree") == gpu.calls.count("cuMemAlloc")
    assert (
        gpu.calls.count("cuGraphExecDestroy") == gpu.calls.count("cuGraphInstantiateWithFlags") == 2
    )
