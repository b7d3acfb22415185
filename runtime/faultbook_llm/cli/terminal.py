"""What the commands write to standard error, and how text is made safe for a terminal."""

import io
import logging
import os
import re
import signal
import sys
import warnings
from typing import NoReturn

from faultbook_errors import FaultbookError

# Set by a command that was given --json, so that a failure is reported as JSON too.
wants_json = False

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_STYLES = {"error": "1;31", "warning": "1;33", "help": "1;36", "note": "1", "dim": "2"}


def printable(text: str) -> str:
    """Models and checkpoints must not be able to send commands to the terminal."""
    return _CONTROLS.sub(lambda found: repr(found[0])[1:-1], text)


def styled(style: str, text: str) -> str:
    coloured = sys.stderr.isatty() and not os.environ.get("NO_COLOR")
    return f"\x1b[{_STYLES[style]}m{text}\x1b[0m" if coloured else text


def say(text: str) -> None:
    print(styled("dim", printable(text)), file=sys.stderr)


def write_answer(piece: str) -> None:
    try:
        print(printable(piece) if sys.stdout.isatty() else piece, end="", flush=True)
    except BrokenPipeError:
        leave_closed_pipe()


def leave_closed_pipe() -> NoReturn:
    # Python flushes again as it exits, and would complain again.
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    sys.exit(128 + signal.SIGPIPE)


def describe(error: FaultbookError) -> list[tuple[str, str]]:
    """The lines of an error, each with its label."""
    notes = getattr(error, "__notes__", [])
    return [
        (f"error[{error.code}] {type(error).__name__}", printable(str(error).rstrip())),
        *(("  note", printable(note)) for note in notes),
        ("  help", printable(error.help or "")),
    ]


def show_error(error: FaultbookError) -> None:
    for label, text in describe(error):
        style = "error" if label.startswith("error") else label.strip()
        print(f"{styled(style, label)}: {text}", file=sys.stderr)


class _Warnings(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # The message, and the traceback if there is one.
        _warn(self.format(record))


def _warn(message: object, *_: object, **__: object) -> None:
    print(f"{styled('warning', 'warning')}: {printable(str(message))}", file=sys.stderr)


def set_up() -> None:
    warnings.showwarning = _warn
    logging.getLogger("faultbook_llm").addHandler(_Warnings(logging.WARNING))
    # A model can say things that the locale cannot spell.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
