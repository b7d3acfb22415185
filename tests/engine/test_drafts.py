"""A draft changes how many steps an answer takes, and none of its tokens."""

import numpy as np
import pytest

import faultbook_errors as errors
from faultbook_llm import Sampling, load, open_device
from support.checkpoints import FIXTURES, LLAMA, expected, greedy
from support.devices import command
from support.server import worker_of

PROMPT, ANSWER, _ = expected(LLAMA)
# Few tokens are likely, so that the context repeats itself.
FEW = dict.fromkeys(range(100, 104), 30.0)
HYBRIDS = [
    pytest.param(name, marks=pytest.mark.slow)
    for name in ("granite-hybrid", "lfm2", "nemotron-h", "qwen3-next")
]


def policy(temperature, seed=7, **settings):
    settings = {"max_tokens": 80, "logprobs": 2, "ignore_eos": True} | settings
    return Sampling(temperature=temperature, seed=seed, **settings)


def similar(folder, noise=0.03):
    """A copy whose choices are often the same, and that seems cheap enough to be asked."""
    rng, tensors = np.random.default_rng(0), folder.tensors()
    scaled = {n: a * (1 + noise * rng.standard_normal(a.shape)) for n, a in tensors.items()}
    return folder.store({name: scaled[name].astype(a.dtype) for name, a in tensors.items()})


def drafting(model, device, draft, **options):
    loaded = load(model, device, draft=draft, **options)
    loaded._engine._speculation.drafter.cost = 0.02
    return loaded


def some_right_and_some_wrong(model):
    counts = model._engine.occupancy()
    return 0 < counts.accepted < counts.drafted


@pytest.mark.parametrize("temperature", [0, 1])
@pytest.mark.parametrize("name", ["llama", "gemma4", "qwen3.5", "phi3", *HYBRIDS])
@pytest.mark.parametrize("kind", ["ngram", "model"])
def test_the_same_tokens_and_logprobs(cpu, checkpoint, name, kind, temperature):
    prompts = [PROMPT, PROMPT[:3], [1]]
    bias = FEW if kind == "ngram" else {}
    policies = [policy(temperature, i, logit_bias=bias, presence_penalty=i / 9) for i in range(3)]
    with load(FIXTURES / name, cpu, draft=None) as model:
        wanted = model.generate_batch(prompts, policies)
    draft = similar(checkpoint(name)) if kind == "model" else kind
    with drafting(FIXTURES / name, cpu, draft) as model:
        assert model.generate_batch(prompts, policies) == wanted
        assert model.generate(PROMPT, policies[0]).logprobs == wanted[0].logprobs
        assert some_right_and_some_wrong(model)


# A greedy draft is cut short where it is unsure, as a model of random weights mostly is.
@pytest.mark.parametrize(("temperature", "least"), [(0, 40), (1, 60)])
def test_a_draft_that_is_the_model_is_always_right(cpu, temperature, least):
    with drafting(LLAMA, cpu, LLAMA) as model:
        model.generate(PROMPT, policy(temperature, top_k=50))
        counts = model._engine.occupancy()
    assert counts.accepted == counts.drafted > least


@pytest.mark.parametrize("start", [1, 6, 15, 16])
def test_a_recurrent_answer_is_cached_to_its_last_whole_page(cpu, start):
    repeating = policy(0, max_tokens=66 - start, logit_bias={5: 99})
    with load(FIXTURES / "lfm2", cpu, draft="ngram") as model:
        answer = model.generate([5] * start, repeating).token_ids
        assert model._engine.occupancy().accepted > 30
        assert model.generate([5] * start + answer, greedy(1)).cached_tokens == 64


def test_only_the_cpu_drafts_unasked(device):
    for options, drafts in ({}, device.kind == "cpu"), ({"draft": None}, False):
        with load(LLAMA, device, **options) as model:
            model.generate([5, 6, 7] * 4, Sampling(temperature=0, max_tokens=6, logit_bias={5: 99}))
            assert bool(model._engine.occupancy().drafted) == drafts


def test_a_poor_draft_is_seldom_asked(cpu):
    with load(LLAMA, cpu, draft=FIXTURES / "smollm3") as model:
        model.generate(PROMPT, greedy(400))
        assert 0 < model._engine.occupancy().drafted < 30


@pytest.mark.parametrize("name", ["llama", "qwen3.5", *HYBRIDS[:2]])
def test_on_cuda(cuda, checkpoint, name):
    prompt, answer, _ = expected(FIXTURES / name)
    with drafting(FIXTURES / name, cuda, similar(checkpoint(name), noise=0.1)) as model:
        assert model.generate(prompt, greedy()).token_ids == answer
        assert some_right_and_some_wrong(model)


@pytest.mark.parametrize("kind", ["ngram", "model"])
def test_under_a_grammar_and_up_to_a_stop(cpu, checkpoint, kind):
    folder = checkpoint().with_tokenizer()
    policies = [
        policy(1, seed, logit_bias=FEW, regex="([ab]{4}, [0-2]\\.){9}") for seed in range(3)
    ]
    policies += [policy(1, 1, logit_bias=FEW, stop=["abab", "dcd"])]
    with load(folder, cpu, draft=None) as model:
        wanted = [model.generate("a", one) for one in policies]
    with drafting(folder, cpu, folder if kind == "model" else kind) as model:
        assert [model.generate("a", one) for one in policies] == wanted
        assert model._engine.occupancy().accepted > 10
    assert {answer.finish_reason for answer in wanted} == {"stop"}


def test_with_too_few_pages_for_all(cpu):
    prompts, policies = [PROMPT[:n] for n in (1, 9, 17, 30)], [policy(1, i) for i in range(4)]
    with load(LLAMA, cpu, draft=None) as model:
        wanted = model.generate_batch(prompts, policies)
    with drafting(LLAMA, cpu, LLAMA, kv_memory=10 * 9216) as model:
        assert model.generate_batch(prompts, policies) == wanted
        counts = model._engine.occupancy()
    assert counts.preemptions and counts.accepted and not counts.pages_held


def test_through_the_death_of_a_worker(cpu):
    long = policy(0.3, max_tokens=1900, logit_bias=FEW)
    with load(LLAMA, cpu, draft=None) as model:
        wanted = model.generate(PROMPT, long)
    with load(LLAMA, "cpu", draft="ngram", supervised=True) as model:
        stream = model.stream(PROMPT, long)
        stream._take()
        worker_of(model).kill()
        assert stream.result() == wanted
        assert model._engine.restarts == 1 and model._engine.occupancy().accepted


def test_a_broken_or_short_draft_model_leaves_the_answer_alone(cpu, checkpoint, caplog):
    with drafting(LLAMA, cpu, checkpoint().with_nan("model.norm.weight")) as model:
        assert model.generate(PROMPT, greedy()).token_ids == ANSWER
    assert caplog.text.count("draft model's logits are not finite") == 1
    with drafting(LLAMA, cpu, checkpoint("qwen2", max_position_embeddings=50)) as model:
        assert model.generate(PROMPT, greedy(40)).token_ids[:12] == ANSWER


def test_closing_frees_both_models(simulator, closing):
    gpu = simulator()
    cuda = closing(open_device("cuda"))
    with drafting(LLAMA, cuda, LLAMA) as model:
        model.generate([1], greedy(4))
    cuda.memory()
    assert gpu.calls.count("cuMemFree") == gpu.calls.count("cuMemAlloc")


def test_an_error_says_that_it_is_about_the_draft(cpu):
    with pytest.raises(errors.CheckpointNotFound, match="either `ngram` or a model"):
        load(LLAMA, cpu, draft="ngarm")


def test_the_command(checkpoint):
    run = "run", checkpoint().with_tokenizer(), "abcabcabc", "--device", "cpu", "--max-tokens", "9"
    plain, drafted = command(*run, "--draft", "none"), command(*run, "--draft", "ngram")
    assert (drafted.returncode, drafted.stdout) == (0, plain.stdout)
