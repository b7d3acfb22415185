import json

import pytest

import faultbook_errors as errors
from faultbook_llm import Sampling, load
from support.agents import ASKING, CITY, TEMPLATE, as_agent
from support.checkpoints import FIXTURES, LLAMA, greedy
from support.devices import command, has_driver, python


@pytest.fixture
def folder(checkpoint):
    return checkpoint(eos_token_id=None).write("generation_config.json", {}).with_tokenizer()


def test_run_prints_the_answer_alone_on_standard_output(folder, cpu):
    with load(folder, cpu) as model:
        chat = model.chat([{"role": "user", "content": "hi"}], greedy(5))
        raw = model.generate("hi", greedy(5))
    done = command("run", folder, "hi", "--max-tokens", 5, "--device", "cpu")
    assert (done.returncode, done.stdout) == (0, chat.text + "\n")
    done = command("run", folder, "hi", "--max-tokens", 5, "--raw", "--json", simulate=[])
    wanted = {"text": raw.text, "token_ids": raw.token_ids, "finish_reason": "length"}
    assert json.loads(done.stdout) == wanted
    assert "using cuda:0" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        (["/no/such/folder", "hi", "--device", "cpu"], errors.CheckpointNotFound),
        ([LLAMA, "hi", "--device", "tpu"], errors.InvalidDevice),
        ([LLAMA, "hi", "--device", "cuda"], errors.NativeError),
        ([LLAMA, "hi", "--kv-memory", "lots"], errors.InvalidSetting),
    ],
)
def test_failures_are_catalog_errors(arguments, error):
    if error is errors.NativeError and (has_driver() or python("-c", "import cuda").returncode):
        pytest.skip("needs the bindings and no driver")
    done = command("run", *arguments, "--json")
    assert done.returncode == errors.exit_code(errors.from_dict(json.loads(done.stdout))) > 1
    assert f"error[{error.code}] {error.__name__}: " in done.stderr
    assert "  help: " in done.stderr
    assert "Traceback" not in done.stderr


def test_control_characters_from_a_checkpoint_are_shown_as_text(checkpoint):
    done = command("inspect", checkpoint(**{"rope\x1b[2J": 1}), "--device", "cpu")
    assert "rope\\x1b[2J" in done.stderr
    assert "\x1b" not in done.stderr


def test_bench():
    done = command("bench", LLAMA, "--device", "cpu", "--prefill", 40, "--decode", 4, "--json")
    result = json.loads(done.stdout)
    assert result["prefill_tokens_per_s"] > 0 < result["decode_tokens_per_s"]


def test_run_takes_a_piped_prompt_a_system_prompt_and_a_schema(checkpoint, tmp_path):
    folder, schema = as_agent(checkpoint()), tmp_path / "city.json"
    schema.write_text(json.dumps(CITY), encoding="utf-8-sig")
    options = "--device", "cpu", "--system", "Be brief.", "--json-schema", schema, "--json"
    piped = json.loads(command("run", folder, *options, stdin="Rain?\n").stdout)
    messages = [{"role": "system", "content": "Be brief."}, *ASKING]
    with load(folder, "cpu") as model:
        wanted = model.chat(messages, Sampling(temperature=0, json_schema=CITY))
    assert (piped["token_ids"], piped["finish_reason"]) == (wanted.token_ids, "stop")


def test_chat_shows_reasoning_apart_and_forgets_old_turns(checkpoint):
    template = TEMPLATE.replace("if enable_thinking", "if messages[-1].content == 'think'")
    folder = as_agent(checkpoint()).configure(max_position_embeddings=128)
    folder.write("tokenizer_config.json", {"chat_template": template})
    options = "--device", "cpu", "--temperature", "0", "--max-tokens", "8"
    done = command("chat", folder, *options, stdin="think\n" + "What is new today?\n" * 4)
    assert done.returncode == 0
    assert done.stdout.startswith("\n") and len(done.stdout.strip()) > 8
    assert not done.stderr.startswith("(")
    assert "forgot the oldest" in done.stderr


def test_inspect_shows_formats_memory_and_the_plan():
    folder = FIXTURES / "mlx-affine-moe-4bit"
    report = json.loads(command("inspect", folder, "--device", "cpu", "--json").stdout)
    assert report["formats"] == {"affine 4-bit, group 64": 322560, "affine 8-bit, group 64": 2176}
    assert (report["family"], report["experts"]) == ("qwen3_moe", "2 of 8")
    text = command("inspect", folder, simulate=[]).stdout
    assert "8 x 128 x 128" in text
    assert "gemm" in text


def test_inspect_gives_every_reason(checkpoint):
    changes = {"hidden_act": "relu2", "clip_qkv": 8, "quantization_config": {"quant_method": "hqq"}}
    done = command("inspect", checkpoint(**changes), "--device", "cpu", "--json")
    assert done.returncode == 65
    assert {problem["error"] for problem in json.loads(done.stdout)["problems"]} == {
        "MissingCapability",
        "UnsupportedDecoderLayer",
        "UnsupportedGatedActivation",
    }


def verdicts(done):
    return {line[8:19].strip(): line.split()[0] for line in done.stdout.splitlines()}


def test_doctor_runs_a_kernel_on_each_device():
    done = command("doctor", simulate=["--devices", "2"])
    parts = "cache", "C compiler", "cpu", "driver", "NVRTC", "cuda:0", "cuda:1"
    assert (done.returncode, verdicts(done)) == (0, dict.fromkeys(parts, "ok"))


def test_doctor_says_what_is_wrong_and_how_to_mend_it():
    done = command("doctor", CC="no-such-compiler")
    assert (done.returncode, verdicts(done)["C compiler"]) == (1, "FAILED")
    assert "ziglang" in done.stdout
    done = command("doctor", simulate=["--fail", "cuLaunchKernel:719"])
    assert (done.returncode, verdicts(done)["cpu"], verdicts(done)["cuda:0"]) == (1, "ok", "FAILED")
    done = command("doctor", simulate=["--fail", "cuInit:100"])
    assert (done.returncode, verdicts(done)["GPUs"]) == (0, "absent")


def test_a_missing_extra_names_the_install_command():
    script = "import sys; sys.modules['numpy'] = None; from faultbook_llm.cli import main; main()"
    done = python("-c", script, "run", LLAMA, "hi")
    assert done.returncode == 69
    assert 'pip install ".[llm]"' in done.stderr


@pytest.mark.parametrize(
    "name", ["tokenizer.json", "tokenizer_config.json", "generation_config.json"]
)
def test_inspect_refuses_the_text_files_that_loading_would(folder, name):
    (folder / name).write_text("{")
    done = command("inspect", folder.configure(clip_qkv=8), "--device", "cpu")
    assert done.returncode == 65
    assert str(folder / name) in done.stderr
    assert "clip_qkv" in done.stderr


def test_the_default_token_limit_yields_to_a_small_context(folder):
    arguments = "run", folder, "0123456789", "--raw", "--max-context", 32, "--device", "cpu"
    done = command(*arguments)
    assert (done.returncode, done.stderr) == (0, "stopped at 22 tokens; the context is full\n")
    assert "ContextOverflow" in command(*arguments, "--max-tokens", 23).stderr


@pytest.mark.parametrize(("status", "words"), [(803, "after a driver update"), (304, "dmesg")])
def test_doctor_never_advises_running_doctor(status, words):
    done = command("doctor", simulate=["--fail", f"cuInit:{status}"])
    assert words in done.stdout
    assert "doctor" not in done.stdout
