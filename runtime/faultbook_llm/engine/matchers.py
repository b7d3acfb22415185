"""Starts the processes of `matcher.py`, talks to them, and keeps idle ones for their grammar."""

import os
import pickle
import signal
import socket
import subprocess
import threading
from collections import deque
from collections.abc import Collection
from contextlib import suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from typing import IO, NamedTuple

from faultbook_errors import ConstraintTooComplex, InvalidState, ModelError, RuntimeFailure

from .._processes import start_module
from ..request.grammar import Vocabulary
from . import matcher


class Answer(NamedTuple):
    masks: list[bytes]
    # What llguidance says if it cannot go on.
    complaint: str
    # The processor time that the answer took.
    seconds: float


class Matcher:
    """One process, which ends when this is dropped. It answers one query at a time."""

    def __init__(self, connection: Connection, grammar: str, tokenizer_path: str) -> None:
        self.connection, self.grammar = connection, grammar
        self.started = self.busy = False
        self._tokenizer_path = tokenizer_path

    def ask(self, tokens: list[int], draft: list[int], *, restart: bool) -> None:
        self._query, self.busy = (self.grammar if restart else None, tokens, draft), True
        # Until the process has started, a long query would block.
        if self.started:
            self._send()

    def answer(self, seconds: float | None) -> Answer | None:
        """None if nothing comes for that long."""
        while self.connection.poll(seconds):
            try:
                message = self.connection.recv()
            except (EOFError, OSError):
                if not self.started:
                    raise RuntimeFailure.NoMatcher() from None
                raise ConstraintTooComplex(matcher.MAX_SECONDS, matcher.MAX_MEBIBYTES) from None
            if self.started:
                self.busy = False
                return Answer(*message)
            if message:
                raise ModelError(message, path=self._tokenizer_path)
            self.started = True
            self._send()
        return None

    def _send(self) -> None:
        # If the process is dead, `answer` says so.
        with suppress(ConnectionError):
            self.connection.send(self._query)


class Matchers:
    """Any thread may use it. No process starts until the first is taken."""

    def __init__(self, vocabulary: Vocabulary, size: int, ends: Collection[int], keep: int) -> None:
        text, changes, tokens, least_size, self._path = vocabulary
        ends = sorted(token for token in ends if 0 <= token < size)
        self._arguments = text, changes, tokens, max(size, least_size), ends
        self._idle: deque[Matcher] = deque(maxlen=keep)
        self._forker: tuple[subprocess.Popen[bytes], socket.socket] | None = None
        self._closed = False
        self._lock = threading.Lock()

    def take(self, grammar: str) -> Matcher:
        with self._lock:
            if self._closed:
                raise InvalidState.Closed("model")
            for idle in reversed(self._idle):
                # An idle process has nothing to say, unless it has been killed.
                if idle.grammar == grammar and not idle.connection.poll():
                    self._idle.remove(idle)
                    return idle
            try:
                control = self._control()
                ours, theirs = Pipe()
                with theirs:
                    socket.send_fds(control, [b"!"], [theirs.fileno()])
            except OSError as error:
                raise RuntimeFailure.NoMatcher() from error
            return Matcher(ours, grammar, self._path)

    def give_back(self, idle: Matcher) -> None:
        with self._lock:
            self._idle.append(idle)

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._idle.clear()
            self._stop()

    def _control(self) -> socket.socket:
        if self._forker is None or self._forker[0].poll() is not None:
            self._stop()
            control, theirs = socket.socketpair()
            with theirs:
                process = start_module(matcher.__name__, theirs.fileno(), subprocess.PIPE)
            # The vocabulary is too large for a pipe, and a step must not wait until it is read.
            feeding = process.stdin, self._arguments
            threading.Thread(target=_feed, args=feeding, daemon=True).start()
            self._forker = process, control
        return self._forker[1]

    def _stop(self) -> None:
        if self._forker:
            (process, control), self._forker = self._forker, None
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()
            control.close()


def _feed(pipe: IO[bytes], value: object) -> None:
    # If the process is dead, whoever waits for a mask finds that out.
    with suppress(BrokenPipeError), pipe:
        pickle.dump(value, pipe)
