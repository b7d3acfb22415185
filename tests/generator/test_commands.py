"""`init`, `explain`, and the manners that every command shares."""

import json
import os
import pty
import shlex
import signal
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest
import yaml
from jsonschema import Draft202012Validator

ROOT = Path(__file__).parents[2]
FAULTBOOK = [sys.executable, "-m", "faultbook"]
COMMANDS = ["init", "generate", "diff", "lint", "raises", "explain", "schema"]


def test_from_init_to_passing_tests(project, command):
    project.write("pyproject.toml", "[project]\nname = 'Tea-Shop'")
    assert command("init")[0] == command("generate")[0] == 0
    assert (project.out / "tea_shop_errors" / "py.typed").exists()
    assert "2 passed, 2 skipped" in project.run("pytest", "-q", "generated/tests").stdout


@pytest.mark.parametrize("name", ["catalog.yaml", "my errors.yaml"])
def test_init_names_a_next_step_that_works(project, command, name):
    _, *arguments = shlex.split(command("init", name)[1].split("`")[1])
    assert command(*arguments)[0] == 0


def test_init_never_overwrites(project, command):
    path = project.write("catalog.yaml", "mine")
    assert (command("init")[0], path.read_text()) == (2, "mine")


def test_init_writes_no_yaml_into_a_json_file(project, command):
    status, _, errors = command("init", "errors.json")
    assert (status, (project.folder / "errors.json").exists()) == (2, False)
    assert "errors.yaml" in errors


def test_an_editor_accepts_real_catalogs_with_the_published_schema(project, command):
    command("init")
    schema = json.loads(command("schema")[1])
    assert schema == json.loads((project.folder / "catalog.schema.json").read_text())
    Draft202012Validator.check_schema(schema)
    validator = Draft202012Validator(schema)
    for path in (project.folder / "catalog.yaml", ROOT / "catalog.yaml"):
        validator.validate(json.loads(json.dumps(yaml.safe_load(path.read_bytes()))))
    assert not validator.is_valid({"package": "a", "errors": {"A": {"mesage": "m"}}})


@pytest.mark.parametrize(
    ("query", "text"),
    [
        ("FB0203", "FB0203 InvalidTensorSize"),
        ("invalidtensorsize", "FB0203 InvalidTensorSize"),
        ("faultbook_errors.InvalidTensorSize", "FB0203 InvalidTensorSize"),
        ("700", "Poisons     yes"),
        ("0x2BC", "CUDA_ERROR_ILLEGAL_ADDRESS"),
        ("CUDA_ERROR_OUT_OF_MEMORY", "OutOfMemory at a boundary"),
        ("100", "DeviceUnavailable in opening()"),
        ("6", "NVRTC_ERROR_COMPILATION"),
        ("CheckpointError", "Members"),
    ],
)
def test_explain_finds_the_installed_errors(project, command, query, text):
    status, output, _ = command("explain", query)
    assert (status, text in output) == (0, True)


def test_explain_looks_in_the_folder_first(project, command):
    project.catalog("""
        errors:
          Mine: {code: FB0203, message: m, fields: {op: str, status: int}, renamed_from: Old}
        statuses: {api: {error: Mine, values: {-5: EIO}}}
    """)
    assert command("explain", "FB0203")[1].startswith("FB0203 Mine")
    assert command("explain", "Old")[1].startswith("FB0203 Mine")
    assert command("explain", "-5")[1].startswith("EIO")
    assert command("explain", "MissingTensor")[0] == 0
    status, _, errors = command("explain", "Mien")
    assert (status, "did you mean `Mine`?" in errors) == (1, True)


@pytest.mark.parametrize("words", [[], *([name] for name in COMMANDS)], ids=str)
def test_version(project, command, words):
    assert command(*words, "--version")[:2] == (0, f"faultbook {version('faultbook')}\n")


def test_help_lists_every_command_in_full(project, command):
    rows = command("--help")[1].partition("Commands:\n")[2].partition("\n\n")[0].splitlines()
    assert [row.split()[0] for row in rows] == COMMANDS
    assert not [row for row in rows if row.endswith("...")]


def test_help_imports_nothing_heavy(project):
    result = project.run("faultbook", "--help", PYTHONPROFILEIMPORTTIME="1")
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "typer" in imported
    assert not {"yaml", "jinja2", "jsonschema", "rich.console"} & imported


@pytest.mark.parametrize(
    "arguments", [["generate"], ["generate", "."], ["lint"], ["diff", "a", "b"]]
)
def test_a_missing_catalog_is_one_line(project, command, arguments):
    status, _, errors = command(*arguments)
    assert (status, errors.count("\n"), errors.startswith("error: ")) == (2, 1, True)


@pytest.mark.parametrize(("no_color", "coloured"), [("", True), ("1", False)])
def test_colour_only_on_a_terminal_that_wants_it(project, no_color, coloured):
    project.catalog("errors: {A: {}}")
    ours, theirs = pty.openpty()
    environment = os.environ | {"NO_COLOR": no_color, "TERM": "xterm"}
    subprocess.run([*FAULTBOOK, "generate"], stderr=theirs, env=environment, timeout=60)
    shown = os.read(ours, 4096)
    os.close(ours)
    os.close(theirs)
    assert (b"needs a `message`" in shown, b"\x1b[" in shown) == (True, coloured)


@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_a_closed_pipe_is_quiet(project, unbuffered):
    reader, writer = os.pipe()
    os.close(reader)
    environment = os.environ | {"PYTHONUNBUFFERED": unbuffered}
    command = [*FAULTBOOK, "explain", "700"]
    result = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, env=environment)
    os.close(writer)
    assert (result.returncode, result.stderr) == (1, b"")


def test_a_closed_pipe_is_quiet_when_it_takes_the_errors_too(project):
    reader, writer = os.pipe()
    os.close(reader)
    result = subprocess.run([*FAULTBOOK, "generate"], stdout=writer, stderr=writer)
    os.close(writer)
    assert result.returncode == 1, "Python exits with 120 if it cannot flush a stream"


@pytest.mark.parametrize(("words", "status"), [("schema >&-", 0), ("generate absent 2>&-", 2)])
def test_a_stream_that_was_never_open_keeps_the_exit_status(project, words, status):
    result = subprocess.run(f"{shlex.join(FAULTBOOK)} {words}", shell=True, capture_output=True)
    assert (result.returncode, result.stdout, result.stderr) == (status, b"", b"")


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
@pytest.mark.parametrize("unbuffered", ["", "1"])
@pytest.mark.parametrize(
    ("words", "report"),
    [
        ("explain 700 >/dev/full", "error: cannot write the output: No space left on device\n"),
        ("generate absent 2>/dev/full", ""),
    ],
)
def test_a_full_disk_is_one_line_at_most(project, words, report, unbuffered):
    command = f"PYTHONUNBUFFERED={unbuffered} {shlex.join(FAULTBOOK)} {words}"
    result = subprocess.run(command, shell=True, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (2, report)


def test_ctrl_c_is_quiet_while_the_command_loads(project):
    project.write("typer.py", "raise KeyboardInterrupt")
    result = project.run("faultbook", "generate")
    assert (result.returncode, result.stderr) == (130, "")


def test_ctrl_c_is_quiet(project):
    os.mkfifo("catalog.yaml")
    running = subprocess.Popen(
        [*FAULTBOOK, "generate"],
        stderr=subprocess.PIPE,
        # A job that a shell put in the background starts with the signal ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    with Path("catalog.yaml").open("w"):  # Opens once the command is reading.
        running.send_signal(signal.SIGINT)
        errors = running.communicate(timeout=60)[1]
    assert (running.returncode, errors) == (130, b"")


def test_the_hooks_run_real_commands(project, command):
    project.generate("errors: {Gone: {message: m}}")
    project.write("app.py", "import demo\nraise demo.Gone")
    hooks = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_bytes())
    assert [command(*hook["entry"].split()[1:])[0] for hook in hooks] == [0, 0]
    project.catalog("errors: {Gone: {message: m}, Lost: {message: m}}")
    assert [command(*hook["entry"].split()[1:])[0] for hook in hooks] == [1, 1]
