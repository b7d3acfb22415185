"""`faultbook-sim` and the pytest fixture, as other programs meet them."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from cuda.bindings import driver as cu

import faultbook_sim
from faultbook_sim.toolchain import build_library, find_compiler

from .host import status

pytestmark = pytest.mark.slow

COMMAND = [sys.executable, "-m", "faultbook_sim"]
ENVIRONMENT = os.environ | {"PYTHONPATH": str(Path(faultbook_sim.__file__).parents[1])}


def program(name):
    return ["--", sys.executable, Path(__file__).with_name("programs.py"), name]


def run(*arguments, command=COMMAND, **environment):
    return subprocess.run(
        [*command, *arguments],
        capture_output=True,
        text=True,
        env=ENVIRONMENT | environment,
        timeout=120,
        start_new_session=True,  # some commands signal their whole process group
    )


def test_a_program_runs_unchanged(tmp_path):
    counters = tmp_path / "a b'c.jsonl"
    done = run("--arch", "sm_86", "--memory", "1.5GiB", "--counters", counters, *program("add"))
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout == f"Simulated GPU (sm_86) {3 << 29} {sum(range(10, 42))}\n"
    record = json.loads(counters.read_text())
    assert (record["kernel"], record["counters"]["sectors_read"]) == ("add", 4)


def test_calls_are_counted_across_processes():
    failures = ["--fail", "cuMemAlloc:2:3", "--fail", "cuMemAlloc:1:6+"]
    done = run(*failures, "--trace", *program("allocate_in_family"))
    assert done.stdout.splitlines() == ["0 0", "2 0", "0 1"]
    assert "faultbook-sim: cuMemAlloc -> CUDA_ERROR_OUT_OF_MEMORY: injected\n" in done.stderr


def test_a_failure_that_never_fired_is_reported(tmp_path):
    rules = "cuMemAlloc:2:4", "cuMemAlloc:1:4", "cuMemAlloc:2:7+", "cuMemFree:1"
    failures = [f"--fail={rule}" for rule in rules]
    done = run(*failures, *program("allocate_in_family"), TMPDIR=str(tmp_path))
    assert (done.returncode, done.stdout.splitlines()) == (0, ["0 0", "0 2", "0 0"])
    assert done.stderr.replace("faultbook-sim: ", "").splitlines() == [
        "--fail cuMemAlloc:1:4 never fired: another rule failed the same call",
        "--fail cuMemAlloc:2:7+ never fired: cuMemAlloc was called 6 times",
        "--fail cuMemFree:1:1 never fired: cuMemFree was never called",
        "run with --trace to see which calls the program makes",
    ]
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("script", "code"),
    [("exit 7", 7), ("kill -KILL $$", -signal.SIGKILL), ("kill -TERM 0", -signal.SIGTERM)],
)
def test_that_report_comes_last_and_leaves_the_status_alone(script, code):
    script = f"exec 3>&2 4>&2; sleep 0.2; echo last >&2; {script}"
    done = run("--fail", "cuInit:1", "--", "sh", "-c", script)
    assert done.returncode == code
    assert done.stderr.startswith("last\nfaultbook-sim: --fail cuInit:1:1 never fired")


def test_the_command_has_no_child_that_it_did_not_start():
    done = run("--fail", "cuInit:1", "--", sys.executable, "-c", "import os; os.wait()")
    assert "ChildProcessError" in done.stderr


def test_a_command_that_never_started_gets_no_report():
    done = run("--fail", "cuInit:1", "--", "no-such-program")
    assert (done.returncode, done.stderr.count("\n")) == (127, 1)


def test_nvrtc_uses_up_no_failure_and_the_runtime_api_is_refused():
    done = run("--fail", "cuInit:803", *program("compile_first"))
    assert done.stdout.splitlines() == ["803 0", "801"]
    assert "the CUDA runtime API" in done.stderr


def test_cuda_does_not_survive_fork():
    assert run(*program("fork")).stdout.splitlines() == ["3 3", "0"]


@pytest.mark.parametrize(
    ("script", "code"),
    [("exit 7", 7), ("kill -TERM $$", -signal.SIGTERM), ("kill -PIPE $$", -signal.SIGPIPE)],
)
def test_the_commands_end_is_passed_on(script, code):
    done = run("--", "sh", "-c", script)
    assert (done.returncode, done.stderr) == (code, "")


@pytest.mark.parametrize(
    ("number", "code"), [(signal.SIGINT, 42), (signal.SIGTERM, -signal.SIGTERM)]
)
def test_a_signal_reaches_a_program_whose_kernel_never_ends(number, code):
    with subprocess.Popen(
        [*COMMAND, *program("spin")],
        stdout=subprocess.PIPE,
        env=ENVIRONMENT,
        # A test run in the background inherits an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        assert process.stdout.readline() == b"spinning\n"
        time.sleep(0.2)
        process.send_signal(number)
        assert process.wait(60) == code


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        (["--version"], 0, "faultbook-sim "),
        ([], 2, "name a command"),
        (["--fail", "cuInit", "--", "true"], 2, "OP:STATUS"),
        (["--", "no-such-program"], 127, "cannot run no-such-program"),
        (["train.py"], 127, "try `python train.py`"),
        (["--", "python train.py"], 127, "without quotes"),
        (["--", "/"], 126, "cannot run /"),
        (["--counters", "/", "--", "true"], 125, "cannot write /"),
    ],
)
def test_the_command_line(arguments, code, words):
    done = run(*arguments)
    assert done.returncode == code
    assert words in done.stdout + done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize(
    ("arguments", "stream", "code"),
    [
        (["--help"], "stdout", -signal.SIGPIPE),
        (["--trace", *program("allocate_twice")], "stderr", 0),
    ],
)
def test_a_closed_pipe_makes_no_noise_and_fails_no_program(arguments, stream, code):
    reader, writer = os.pipe()
    os.close(reader)
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, stream: writer}
    buffered = ENVIRONMENT | {"PYTHONUNBUFFERED": ""}
    done = subprocess.run([*COMMAND, *arguments], env=buffered, **streams)
    os.close(writer)
    assert (done.returncode, done.stderr or b"") == (code, b"")


@pytest.mark.parametrize(("no_color", "styled"), [("", True), ("1", False)])
def test_a_terminal_gets_bold_text_unless_no_color_is_set(no_color, styled):
    screen, terminal = os.openpty()
    environment = ENVIRONMENT | {"NO_COLOR": no_color}
    subprocess.run([*COMMAND, "no-such-program"], stderr=terminal, env=environment)
    printed = os.read(screen, 1000)
    for descriptor in (screen, terminal):
        os.close(descriptor)
    assert b"cannot run" in printed
    assert (b"\x1b[" in printed) == styled


def test_ctrl_c_while_the_simulator_is_being_built():
    done = run("--", "true", CC="sh -c 'kill -INT 0'")
    assert (done.returncode, done.stderr) == (-signal.SIGINT, "")


@pytest.mark.parametrize(
    ("compiler", "words"),
    [('"', "CC is not a command"), ("no-such-cc", "cannot run the C"), ("false", "false failed")],
)
def test_a_broken_compiler(compiler, words):
    done = run("--", "true", CC=compiler)
    assert done.returncode == 125
    assert words in done.stderr


def test_a_program_that_is_not_python_is_told_so(tmp_path):
    (tmp_path / "main.c").write_text("int cuInit(int); int main(void) { return cuInit(0) == 801; }")
    script = '"$@" main.c "${LD_LIBRARY_PATH%%:*}/libcuda.so.1" -o main && ./main'
    done = run("--", "env", "-C", tmp_path, "sh", "-c", script, "sh", *find_compiler())
    assert done.returncode == 1
    assert "only Python programs" in done.stderr


@pytest.mark.sim_gpu(fail=["cuMemAlloc:2:3"])
def test_the_fixture_reaches_child_processes(gpu):
    assert status(cu.cuMemAlloc(4)) == 0
    child = subprocess.run(program("allocate_twice")[1:], capture_output=True, text=True)
    assert (child.stdout, gpu.unfired()) == ("0 2\n", [])


def test_a_child_that_outlives_the_simulation_is_failed_no_more():
    with faultbook_sim.simulated_gpu(fail=["cuMemAlloc:2"], children=True) as gpu:
        environment = dict(os.environ)
    child = subprocess.run(program("allocate_twice")[1:], capture_output=True, env=environment)
    assert child.stdout == b"0 0\n"
    assert gpu.unfired() == ["cuMemAlloc:2:1 never fired: cuMemAlloc was never called"]


def run_pytest(folder, source):
    (folder / "test_user.py").write_text(source)
    arguments = ["-m", "pytest", "-p", "faultbook_sim.pytest_plugin", folder]
    return run(*arguments, command=[sys.executable], PYTEST_DISABLE_PLUGIN_AUTOLOAD="1").stdout


def test_the_fixture_warns_of_a_failure_that_never_fired(tmp_path):
    printed = run_pytest(tmp_path, "def test_nothing(sim_gpu): sim_gpu.fail('cuInit:1')")
    assert "test_user.py:1: PytestWarning: the injected failure cuInit:1:1 never fired" in printed


def test_the_fixture_is_free_until_used_and_refuses_to_replace_a_real_driver(tmp_path):
    other = build_library("libcuda.so.1", {"a.c": "int cuInit;"}, ["-Wl,-soname,libcuda.so.1"])
    printed = run_pytest(
        tmp_path,
        "import ctypes, sys\n"
        "def test_unused():\n"
        "    assert not {'cuda.bindings', 'numpy', 'faultbook_sim.driver'} & set(sys.modules)\n"
        f"    ctypes.CDLL({str(other)!r})\n"
        "def test_used(sim_gpu): pass\n",
    )
    assert "1 passed, 1 error" in printed
    assert "a real CUDA driver is already loaded" in printed
