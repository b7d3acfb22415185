"""The process that holds a supervised model's device. It runs until the device is poisoned."""

import os
import sys
import threading
import traceback
from contextlib import AbstractContextManager, ExitStack, nullcontext, suppress
from dataclasses import replace
from multiprocessing.connection import Connection
from queue import SimpleQueue
from typing import Any, NoReturn
from weakref import WeakValueDictionary

from faultbook_errors import FaultbookError, exit_code

from ..device import Device
from ..engine.engine import Engine
from ..engine.pooling import PoolingEngine
from ..engine.sequence import Sequence
from ..models.tower import Tile
from .protocol import Cancel, Fatal, Progress, Ready, RemoteDevice, StepFailed, Submit, Update
from .sharing import Turns
from .startup import start


class Worker:
    def __init__(
        self, engine: Engine | PoolingEngine, device: Device, connection: Connection
    ) -> None:
        self._engine = engine
        self._device = device
        self._connection = connection
        self._tickets: dict[Sequence, int] = {}
        self._sequences: dict[int, Sequence] = {}
        self._quotas: dict[int, int] = {}

    def run(self, inbox: SimpleQueue[Any], turn: AbstractContextManager[None]) -> NoReturn:
        while True:
            if not self._sequences:
                self._apply(inbox.get())
            while not inbox.empty():
                self._apply(inbox.get())
            with turn:
                stepped = self._step()
            updates = [update for s in stepped if (update := self._collect(s))]
            self._connection.send(Progress(updates, self._engine.occupancy()))

    def _apply(self, command: Submit | Cancel) -> None:
        if isinstance(command, Cancel):
            self._drop(command.ticket)
            return
        if command.sampling is None:
            sequence = self._engine.submit_for_logits(command.prompt)
        else:
            sequence = self._engine.submit(command.prompt, command.sampling, command.generated)
        self._tickets[sequence], self._sequences[command.ticket] = command.ticket, sequence
        if command.quota:
            self._quotas[command.ticket] = len(sequence.tokens) + command.quota

    def _step(self) -> list[Sequence]:
        try:
            return [chunk.sequence for chunk in self._engine.step()]
        except FaultbookError as error:
            if error.poisoned or not self._device.usable:
                raise
            self._connection.send(StepFailed(error, list(self._sequences)))
            for ticket in list(self._sequences):
                self._drop(ticket)
            return []

    def _collect(self, sequence: Sequence) -> Update | None:
        if not (sequence.output or sequence.done):
            return None
        ticket, tokens = self._tickets[sequence], list(sequence.output)
        sequence.output.clear()
        if sequence.done or len(sequence.tokens) >= self._quotas.get(ticket, sequence.limit + 1):
            self._drop(ticket)
        scores, sequence.prompt_logprobs = sequence.prompt_logprobs, []
        return Update(ticket, tokens, sequence.reused, sequence.error, sequence.logits, scores)

    def _drop(self, ticket: int) -> None:
        if sequence := self._sequences.pop(ticket, None):
            self._engine.cancel(sequence)
            self._quotas.pop(ticket, None)
            del self._tickets[sequence]


def _share_tiles(
    command: Submit | Cancel, held: WeakValueDictionary[bytes, Tile]
) -> Submit | Cancel:
    """Each message brings its own copy of a picture, but one is enough for all its requests."""
    if isinstance(command, Cancel):
        return command
    spans = (s._replace(tile=held.setdefault(s.tile.digest, s.tile)) for s in command.prompt.spans)
    return command._replace(prompt=replace(command.prompt, spans=tuple(spans)))


def _listen(connection: Connection, inbox: SimpleQueue[Any]) -> NoReturn:
    """Always reading, so that the two sides never both wait to write, and no orphan is left."""
    tiles: WeakValueDictionary[bytes, Tile] = WeakValueDictionary()
    try:
        inbox.put(connection.recv())
        while True:
            for command in [_share_tiles(command, tiles) for command in connection.recv()]:
                inbox.put(command)
    except (EOFError, OSError):
        os._exit(0)
    except Exception:
        traceback.print_exc()
        os._exit(1)


def main() -> NoReturn:
    descriptor = int(sys.argv[1])
    # A compiler that inherited it would hide this process's death from the supervisor.
    os.set_inheritable(descriptor, False)
    connection = Connection(descriptor)
    inbox: SimpleQueue[Any] = SimpleQueue()
    threading.Thread(target=_listen, args=(connection, inbox), daemon=True).start()
    status = 0
    # A broken connection means that the supervisor is gone, and nobody is left to tell.
    with suppress(ConnectionError):
        try:
            device, engine, _, _, info = start(options := inbox.get(), ExitStack())
            remote = RemoteDevice(device.kind, device.name, device.description, device.reason)
            connection.send(Ready(remote, engine.limits, info))
            turn = Turns(options.turns) if options.turns and device.kind == "cpu" else nullcontext()
            Worker(engine, device, connection).run(inbox, turn)
        except FaultbookError as error:
            status = exit_code(error)
            connection.send(Fatal(error))
    # The system takes the device back, which a poisoned driver could not be asked to do.
    os._exit(status)


if __name__ == "__main__":
    main()
