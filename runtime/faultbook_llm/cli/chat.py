"""`faultbook-llm chat`."""

from __future__ import annotations

import re
import sys
import time
from bisect import bisect_left
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from select import select
from typing import TYPE_CHECKING, Annotated, Any

import typer

import faultbook_llm
from faultbook_errors import ContextOverflow, FaultbookError, InvalidImage, http_status

from . import options, terminal

if TYPE_CHECKING:
    from .. import Model, Sampling, Stream

# Tokens that are kept free for an answer, unless --max-tokens says how many.
_ANSWER_ROOM = 256
_COMMAND = re.compile(r"/[A-Za-z?][\w-]*(\s|$)")
_HELP = """\
/clear       start a new conversation
/undo        forget the last question and its answer
/image FILE  show a picture with the next message
/exit        leave, as does Ctrl-D
Ctrl-C stops an answer. End a line with \\ to go on in the next."""


def chat(
    model: options.ModelName,
    device: options.DeviceSpec = "auto",
    system: options.System = None,
    max_tokens: Annotated[
        int | None,
        typer.Option(metavar="N", help="The most tokens in an answer. Default: what fits."),
    ] = None,
    temperature: Annotated[float, typer.Option(metavar="X", help="0 is greedy.")] = 0.7,
    top_p: options.TopP = 0.9,
    seed: options.Seed = None,
    threads: options.Threads = None,
    max_context: options.MaxContext = None,
    kv_memory: options.KvMemory = None,
    max_sequences: options.MaxSequences = None,
    draft: options.Draft = "auto",
) -> None:
    """Talk with a model in the terminal."""
    sampling = faultbook_llm.Sampling(
        temperature=temperature, top_p=top_p, seed=seed, max_tokens=max_tokens
    )
    with options.loaded(
        model, device, threads, max_context, kv_memory, max_sequences, draft=draft
    ) as llm:
        _Chat(llm, sampling, system).run()


class _Chat:
    def __init__(self, model: Model, sampling: Sampling, system: str | None) -> None:
        self._model = model
        self._sampling = sampling
        self._opening = [{"role": "system", "content": system}] if system else []
        # A model that cannot chat should say so before the user has typed anything.
        model.encode_chat([*self._opening, {"role": "user", "content": "Hello"}])
        self._session = model.session(self._opening)
        self._pictures: list[dict[str, Any]] = []
        self._has_ended = False
        self._interactive = sys.stdin.isatty()

    def run(self) -> None:
        if self._interactive:
            with suppress(ImportError):  # Importing it gives `input` editing and history.
                import_module("readline").parse_and_bind("set enable-bracketed-paste on")
            terminal.say("/help lists the commands. Ctrl-C stops an answer, and Ctrl-D leaves.")
        while not self._has_ended:
            try:
                if not self._handle(self._read()):
                    return
            except EOFError:
                terminal.write_answer("\n" if self._interactive else "")
                return
            except KeyboardInterrupt:
                if not self._interactive:
                    raise
                terminal.say("\n(Ctrl-D leaves)")
            except FaultbookError as error:
                if not self._interactive or http_status(error) >= 500:
                    raise
                terminal.show_error(error)

    def _read(self) -> str:
        lines = [input("> " if self._interactive else "")]
        while True:
            if lines[-1].endswith("\\"):
                lines[-1:] = lines[-1][:-1], input(". " if self._interactive else "")
            # Lines that are waiting already were pasted, on a terminal that does not mark a paste.
            elif (
                self._interactive and not _COMMAND.match(lines[0]) and select([0], [], [], 0.02)[0]
            ):
                try:
                    lines.append(input(". "))
                except EOFError:
                    self._has_ended = True
                    return "\n".join(lines).rstrip()
            else:
                return "\n".join(lines).rstrip()

    def _handle(self, text: str) -> bool:
        """Whether to go on."""
        if "\n" in text or not _COMMAND.match(text):
            if text:
                self._answer(text if "\n" in text else text.lstrip())
            return True
        match text.split(maxsplit=1):
            case ["/exit" | "/quit"]:
                return False
            case ["/clear"]:
                self._session, self._pictures = self._model.session(self._opening), []
                terminal.say("a new conversation")
            case ["/undo"]:
                turns = self._session.messages[len(self._opening) :]
                self._session = self._model.session([*self._opening, *turns[:-2]])
                terminal.say("forgot the last turn" if turns else "there is nothing to forget")
            case ["/image", name]:
                self._attach(name.strip("'\""))
            case ["/help"]:
                terminal.say(_HELP)
            case _:
                terminal.say(f"{text} is not a command. To send it, start with a space.\n{_HELP}")
        return True

    def _attach(self, name: str) -> None:
        # Read now, so that later turns do not depend on the file.
        try:
            picture = {"type": "image", "image": Path(name).expanduser().read_bytes()}
        except (OSError, RuntimeError, ValueError) as error:
            raise InvalidImage(name, getattr(error, "strerror", None) or str(error)) from error
        self._model.encode_chat([{"role": "user", "content": [picture]}])
        self._pictures.append(picture)
        terminal.say("it goes with your next message")

    def _start(self, content: list[dict[str, Any]]) -> Stream:
        """Forgets the oldest turns, until there is room for an answer."""
        turns, model = self._session.messages[len(self._opening) :], self._model
        room = self._sampling.max_tokens or min(_ANSWER_ROOM, model.max_context // 4)

        def fits(first: int, share: float = 1) -> bool:
            messages = [*self._opening, *turns[first:], {"role": "user", "content": content}]
            try:
                return len(model.encode_chat(messages)) <= share * (model.max_context - room)
            except ContextOverflow:
                return False

        # Whatever follows a forgotten turn is computed again, so many go at once, and seldom.
        starts = range(0, len(turns), 2)
        first = 0 if fits(0) else 2 * bisect_left(starts, True, key=lambda at: fits(at, 0.5))
        session = model.session([*self._opening, *turns[first:]]) if first else self._session
        # A question that is too long even alone costs no turn.
        stream, self._session = session.stream(content, self._sampling), session
        if first:
            terminal.say(f"(the context is full; forgot the oldest {first // 2} of the turns)")
        return stream

    def _answer(self, text: str) -> None:
        content: list[dict[str, Any]] = [*self._pictures, {"type": "text", "text": text}]
        with self._start(content) as stream:
            self._pictures, began = [], time.perf_counter()
            try:
                terminal.show_stream(stream)
            except KeyboardInterrupt:
                terminal.say("\n(stopped)")
                return
            terminal.write_answer("\n")
            out = stream.result()
        count, seconds = len(out.token_ids), time.perf_counter() - began
        cut = "cut off at " if out.finish_reason == "length" else ""
        if self._interactive or cut:
            used = f"context {out.prompt_tokens + count} of {self._model.max_context}"
            terminal.say(f"({cut}{count} tokens in {seconds:.1f} s, {used})")
