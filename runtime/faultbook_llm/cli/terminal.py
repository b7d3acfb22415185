"""What the commands write to standard error, and how text is made safe for a terminal."""

import logging
import os
import re
import sys
import warnings
from typing import TYPE_CHECKING

from faultbook_errors import FaultbookError

if TYPE_CHECKING:
    from .. import Stream

# A command that was given --json sets this, so that a failure is reported as JSON too.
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
    print(printable(piece) if sys.stdout.isatty() else piece, end="", flush=True)


def show_stream(stream: "Stream") -> None:
    """The answer goes to standard output, and any reasoning, dimmed, to standard error."""
    reasons = False
    while delta := stream.take():
        if delta.reasoning:
            print(styled("dim", printable(delta.reasoning)), end="", file=sys.stderr, flush=True)
            reasons = True
        if reasons and (delta.text or delta.finish_reason):
            print(file=sys.stderr)
            reasons = False
        write_answer(delta.text)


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


def show_warnings() -> None:
    warnings.showwarning = _warn
    logging.getLogger("faultbook_llm").addHandler(_Warnings(logging.WARNING))
