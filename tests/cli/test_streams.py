"""The command among pipes, redirections and signals."""

import os
import pty
import signal
import subprocess
import sys

import pytest

import faultbook_errors as errors
from support.devices import command, python

pytestmark = pytest.mark.slow

PROGRAM = sys.executable, "-m", "faultbook_llm"
COMMANDS = ["--help", "--version", "doctor", "inspect . --device cpu", "run . hi --device cpu"]
CHAT = "chat . --device cpu --temperature 0 --max-tokens 3"


@pytest.fixture
def folder(checkpoint):
    return checkpoint(eos_token_id=None).write("generation_config.json", {}).with_tokenizer()


def shell(folder, line, **options):
    script = f'exec "$@" {line}'
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    return subprocess.run(["sh", "-c", script, "sh", *PROGRAM], cwd=folder, timeout=240, **options)


@pytest.mark.parametrize("ending", [signal.SIGPIPE, signal.SIGINT])
def test_a_closed_pipe_and_ctrl_c_end_an_answer_quietly(folder, ending):
    folder.configure(max_position_embeddings=1 << 17)
    arguments = "run", folder, "hi", "--max-tokens", 100_000, "--device", "cpu", "--seed", 1
    with subprocess.Popen(
        [*PROGRAM, *map(str, arguments)],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    ) as process:
        process.stdout.read(1)
        process.stdout.close() if ending == signal.SIGPIPE else process.send_signal(ending)
        assert (process.wait(60), process.stderr.read()) == (128 + ending, b"")


def test_ctrl_c_while_the_command_is_still_being_imported():
    script = (
        "import signal, sys\n"
        "sys.addaudithook(lambda _, given: given[:1] == ('typer',) and signal.raise_signal(2))\n"
        "from faultbook_llm.cli import main; main()"
    )
    done = python("-c", script, "--help")
    assert (done.returncode, done.stderr) == (130, "")


@pytest.mark.parametrize("line", COMMANDS)
def test_a_pipe_that_nobody_reads(folder, line):
    reader, writer = os.pipe()
    os.close(reader)
    done = shell(folder, line, stdout=writer)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
@pytest.mark.parametrize("line", [*COMMANDS, "run . hi --device cpu --json"])
def test_a_full_disk(folder, line):
    done = shell(folder, f"{line} >/dev/full")
    assert done.returncode == errors.exit_code(errors.OutputFailed("", ""))
    assert done.stderr.startswith(
        b"error[FB0014] OutputFailed: cannot write to standard output: No"
    )


def test_streams_that_are_closed(folder):
    line = "run . hi --max-tokens 3 --device cpu"
    wanted = shell(folder, line)
    assert shell(folder, f"{line} 2>&- <&-").stdout == wanted.stdout
    assert shell(folder, f"{line} >&-").stderr == wanted.stderr
    assert shell(folder, f"{CHAT} <&-").returncode == 0


def test_chat_input_as_windows_saves_it(folder):
    clean = shell(folder, CHAT, input=b"/clear\none\\\nmore\n")
    saved = shell(folder, CHAT, input=b"\xef\xbb\xbf/clear\r\none\\\r\nmore\r\n")
    assert saved.stdout == clean.stdout != b""


def test_chat_input_that_is_not_text(folder):
    strict = os.environ | {"PYTHONIOENCODING": "utf-8:strict"}
    done = shell(folder, CHAT, input=b"caf\xe9\n", env=strict)
    assert done.stderr.startswith(b"error[FB0414] InvalidPrompt")


@pytest.mark.parametrize(("no_color", "coloured"), [("", True), ("1", False)])
def test_colour_on_a_terminal(folder, no_color, coloured):
    ours, theirs = pty.openpty()
    shell(folder, "run absent hi", stderr=theirs, env=os.environ | {"NO_COLOR": no_color})
    shown = os.read(ours, 4096)
    os.close(ours)
    os.close(theirs)
    assert b"FB0211" in shown
    assert (b"\x1b[" in shown) == coloured


def test_the_version():
    assert command("--version").stdout.startswith("faultbook-llm 0.")
