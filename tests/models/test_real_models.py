"""Real models against transformers' float32 greedy output."""

import json
import shutil
from pathlib import Path

import pytest

from faultbook_llm import load
from faultbook_llm.cli.quantize import quantize
from support.checkpoints import Checkpoint, greedy
from support.manual import blocks, editions, run_examples, run_python, shell
from support.server import serving

pytestmark = pytest.mark.hub

REFERENCES = Path(__file__).parents[1] / "references"
# A first mismatch is excused only where the reference's two best logits are this close.
NEAR_TIE = {"cpu": 0.05, "cuda": 0.3}


def reference(name):
    stored = json.loads((REFERENCES / f"{name}.json").read_text())
    return stored["model"], {case["name"]: case for case in stored["cases"]}


def check(model, case, count=32):
    got = model.generate(case["prompt_ids"], greedy(count)).token_ids
    assert len(got) == count
    compare(got, case, model.device.kind)


def compare(got, case, kind):
    for step, (ours, theirs) in enumerate(zip(got, case["greedy_ids"][: len(got)], strict=True)):
        if ours != theirs:
            assert case["margins"][step] < NEAR_TIE[kind], (case["name"], step)
            print(f"{case['name']} parts at step {step}, margin {case['margins'][step]}")
            return


def test_smollm2_on_the_cpu(cpu):
    name, cases = reference("SmolLM2-135M-Instruct")
    with load(name, cpu) as model:
        for case in cases.values():
            message = {"role": "user", "content": case["prompt"]}
            chat = case["chat_templated"]
            ids = model.encode_chat([message]) if chat else model.encode(case["prompt"])
            assert ids == case["prompt_ids"]
            check(model, case)
        emoji = cases["non-latin"]
        assert "".join(model.stream(emoji["prompt"], greedy(32))) == emoji["text"]


@pytest.mark.parametrize("size", [8, 40], ids=["eight", "forty"])
def test_smollm2_on_cuda_alone_and_in_a_batch(cuda, size):
    """Each short prompt comes again with some of its answer, so that all of a batch differ."""
    name, cases = reference("SmolLM2-135M-Instruct")
    shortest = sorted(cases.values(), key=lambda case: len(case["prompt_ids"]))[:2]
    batch = [
        {
            "name": f"{case['name']} from step {at}",
            "prompt_ids": case["prompt_ids"] + case["greedy_ids"][:at],
            "greedy_ids": case["greedy_ids"][at:],
            "margins": case["margins"][at:],
        }
        for case in shortest
        for at in range(size // 2)
    ]
    with load(name, cuda) as model:
        outs = model.generate_batch([case["prompt_ids"] for case in batch], greedy(3))
        check(model, cases["english"], 8)
        check(model, cases["code"], 8)
    for out, case in zip(outs, batch, strict=True):
        compare(out.token_ids, case, "cuda")


def test_the_135m_model_at_four_bits_on_cuda(cuda, cpu, tmp_path):
    name, cases = reference("SmolLM2-135M-Instruct")
    quantize(name, tmp_path / "packed")
    prompt = cases["english"]["prompt_ids"]
    with load(tmp_path / "packed", cpu) as model:
        wanted = model.generate(prompt, greedy(6, logprobs=2))
    margins = [first - second for first, second in (step.top.values() for step in wanted.logprobs)]
    with load(tmp_path / "packed", cuda) as model:
        got = model.generate(prompt, greedy(6))
    compare(
        got.token_ids, {"name": "4-bit", "greedy_ids": wanted.token_ids, "margins": margins}, "cuda"
    )


@editions("released/0.1.0/examples/README.md", "docs/runtime/index.md", "docs/runtime/sessions.md")
def test_smollm2_examples_in_the_manual(page, tmp_path):
    run_examples(page, tmp_path)


@editions(
    *(f"docs/runtime/{name}.md" for name in ("index", "sessions", "models")), languages=["sh"]
)
def test_smollm2_commands_in_the_manual(page, tmp_path):
    for line in blocks(page, "sh"):
        done = shell(line, tmp_path, stdin="Hello\n")
        assert (done.returncode, bool(done.stdout.strip())) == (0, True), done.stderr


@editions("docs/runtime/serving.md", languages=["sh", "python"])
def test_smollm2_server_examples_in_the_manual(page, tmp_path):
    address = "http://127.0.0.1:8000"
    start, request, _ = blocks(page, "sh")
    with serving(start.removeprefix("faultbook-llm serve ").strip()) as server:
        reply = json.loads(shell(request.replace(address, server.url), tmp_path).stdout)
        printed = run_python(blocks(page, "python")[0].replace(address, server.url), tmp_path)
        assert server.metric("requests_total") == 2
    assert reply["choices"][0]["message"]["role"] == "assistant"
    assert printed.strip()


@editions("docs/runtime/vision.md", languages=["sh", "python"])
def test_smolvlm_examples_in_the_manual(page, tmp_path):
    shutil.copy(REFERENCES / "red-circle.png", tmp_path / "shape.png")
    assert shell(blocks(page, "sh")[0], tmp_path).stdout.strip() == "Red"
    assert run_examples(page, tmp_path) == [" Red\n"]


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_granite_4_on_cuda_gives_the_tokens_of_the_cpu(cpu, cuda, tmp_path, dtype):
    """Its residual stream times the norms' weights is far past float16's range."""
    with load("ibm-granite/granite-4.0-350m", cpu) as model:
        prompt = model.encode_chat([{"role": "user", "content": "Name a colour."}])[-12:]
        wanted = model.generate(prompt, greedy(6)).token_ids
        folder = Checkpoint(shutil.copytree(model._processor._container.path, tmp_path / "copy"))
    folder.store({name: tensor.astype(dtype) for name, tensor in folder.tensors().items()})
    for device in cpu, cuda:
        with load(folder, device) as model:
            assert model.generate(prompt, greedy(6)).token_ids == wanted


def test_granite_on_the_cpu(cpu):
    name, cases = reference("granite-3.1-1b-a400m-instruct")
    with load(name, cpu) as model:
        for case in cases.values():
            check(model, case)


def test_granite_4_calls_a_tool(cpu):
    name, cases = reference("granite-4.0-350m")
    with load(name, cpu) as model:
        for case in cases.values():
            messages, tools = [{"role": "user", "content": case["prompt"]}], case["tools"]
            assert model.encode_chat(messages, tools=tools) == case["prompt_ids"]
            check(model, case)
        (call,) = model.chat(messages, tools=tools).tool_calls
    assert (call.name, call.arguments["city"]) == ("get_weather", "Oslo")


def test_the_examples_for_agents_in_the_manual(tmp_path):
    answer, calling = run_examples("docs/runtime/agents.md", tmp_path)
    assert set(json.loads(answer)) == {"city"}
    assert calling.startswith("temperature {'city': 'Oslo'}\n") and "7" in calling


def test_smolvlm_on_the_cpu(cpu):
    wanted = json.loads((REFERENCES / "red-circle.json").read_text())
    picture = {"type": "image", "image": REFERENCES / "red-circle.png"}
    content = [picture, {"type": "text", "text": wanted["prompt"]}]
    with load(wanted["model"], cpu) as model:
        out = model.chat([{"role": "user", "content": content}])
    assert out.prompt_tokens == wanted["prompt_tokens"]
    assert (out.token_ids, out.text) == (wanted["greedy_ids"], wanted["text"])
