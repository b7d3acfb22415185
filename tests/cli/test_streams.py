"""The command among pipes, redirections and signals."""

import os
import pty
import select
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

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


def prompt_of(folder, line, **options):
    """The template refuses a conversation that speaks of a pear, and says what it was."""
    telling = "{{ raise_exception(messages | map(attribute='content') | list | tojson) }}"
    template = "{% if 'PEAR' in messages | string %}" + telling + "{% endif %}{{ messages }}"
    folder.with_tokenizer(chat_template=template)
    return shell(folder, line, **options).stderr.decode()


def test_piped_text_goes_before_the_prompt(folder):
    shown = prompt_of(folder, "run . 'Which word?' --device cpu", input=b"It is PEAR.\n")
    assert r"It is PEAR.\n\nWhich word?" in shown


def test_an_empty_pipe_is_no_prompt(folder):
    done = shell(folder, "run . --device cpu", input=b"")
    assert (done.returncode, done.stdout) == (64, b"")


@pytest.mark.parametrize("paste", ["{}", "\x1b[200~{}\x1b[201~"], ids=["plain", "marked"])
@pytest.mark.slow
def test_a_paste_is_one_message_and_an_unknown_command_is_none(folder, paste):
    ours, theirs = pty.openpty()

    def wait_for(text, shown=b""):
        while text not in shown:
            assert select.select([ours], [], [], 120)[0], shown
            shown += os.read(ours, 4096)
        return shown

    with ThreadPoolExecutor() as pool:
        terminal = {"stdin": theirs, "stdout": theirs, "env": os.environ | {"TERM": "xterm"}}
        shown = pool.submit(prompt_of, folder, CHAT, **terminal)
        for typed in "/pear PEAR", paste.format("one\n  PEAR\nthree"), "/exit":
            wait_for(b"> ")
            os.write(ours, f"{typed}\n".encode())
        assert "/pear PEAR is not a command" in shown.result()
    os.close(ours)
    os.close(theirs)
    assert shown.result().count("refuses") == 1 and r"one\n  PEAR\nthree" in shown.result()
